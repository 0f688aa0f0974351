// Command reaper runs on each node and kills the containers of terminating pods
// whose deadline has passed, in the namespaces that opted in to teardown.
package main

import (
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"os"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/klog/v2"
	"knative.dev/pkg/signals"

	"teardown/internal/printable"
	"teardown/internal/reaper"
	"teardown/internal/version"
)

func main() {
	log := slog.New(slog.NewJSONHandler(printable.JSONWriter{To: os.Stderr}, nil))
	klog.SetSlogLogger(log)
	if err := run(log); err != nil {
		log.Error("stopping", "error", err)
		os.Exit(1)
	}
}

func run(log *slog.Logger) error {
	node := flag.String("node", "", "the `name` of the node that this runs on (required)")
	socket := flag.String("runtime-socket", "/run/containerd/containerd.sock", "the `path` of the container runtime's CRI socket")
	flag.Parse()
	if flag.NArg() > 0 {
		return fmt.Errorf("unexpected argument %q", flag.Arg(0))
	}
	if *node == "" {
		return errors.New("--node is required")
	}

	ctx := signals.NewContext()
	cluster, err := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(clientcmd.NewDefaultClientConfigLoadingRules(), nil).ClientConfig()
	if err != nil {
		return fmt.Errorf("finding the cluster: %w", err)
	}
	api, err := reaper.NewAPI(cluster, *node)
	if err != nil {
		return err
	}
	runtime, err := reaper.DialRuntime(ctx, *socket)
	if err != nil {
		return err
	}
	defer runtime.Close()

	log.Info("started", "version", version.Get().String(), "node", *node, "runtime", runtime.Name)
	tasks, ctx := errgroup.WithContext(ctx)
	tasks.Go(func() error { return runtime.Monitor(ctx, 30*time.Second) })
	tasks.Go(func() error { return reaper.Run(ctx, api, runtime, log) })
	return tasks.Wait()
}
