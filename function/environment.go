package function

import (
	"context"
	"fmt"
	"os"

	"github.com/go-logr/zapr"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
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
	encoding := zap.NewProductionEncoderConfig()
	encoding.EncodeTime = zapcore.RFC3339NanoTimeEncoder
	logger := zap.New(zapcore.NewCore(zapcore.NewJSONEncoder(encoding), zapcore.Lock(os.Stderr), settings.LogLevel))
	klog.SetLogger(zapr.NewLogger(logger.Named("client-go")))

	ctx = logging.WithLogger(ctx, logger.Sugar())
	f, err := New(ctx, settings, cluster, options)
	return ctx, f, err
}
