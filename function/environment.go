package function

import (
	"context"
	"fmt"
	"os"

	"github.com/go-logr/zapr"
	"go.uber.org/zap"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/klog/v2"
	"knative.dev/pkg/logging"

	"teardown/config"
)

// FromEnvironment makes the function that the environment describes: its settings,
// and the cluster of KUBECONFIG or else the one that it runs in. The context that it
// returns carries the logger, and is the one to pass to Run or Serve.
func FromEnvironment(ctx context.Context, options Options) (context.Context, *Function, error) {
	settings, err := config.ReadSettings()
	if err != nil {
		return nil, nil, fmt.Errorf("reading the environment: %w", err)
	}
	cluster, err := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(clientcmd.NewDefaultClientConfigLoadingRules(), nil).ClientConfig()
	if err != nil {
		return nil, nil, fmt.Errorf("finding the cluster; run in a pod or set KUBECONFIG: %w", err)
	}
	level := zap.NewAtomicLevelAt(settings.LogLevel)
	logger := newLogger(os.Stderr, level)
	klog.SetLogger(zapr.NewLogger(logger.Desugar().Named("client-go")))

	ctx = logging.WithLogger(ctx, logger)
	f, err := New(ctx, settings, cluster, options)
	if err == nil {
		f.logLevel = &level
	}
	return ctx, f, err
}
