// Package function wires the parts into one running function, and serves it over HTTP.
package function

import (
	"context"
	"fmt"
	"net/http"
	"sync"

	"github.com/cloudevents/sdk-go/v2/event"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"go.uber.org/zap"
	"k8s.io/client-go/rest"
	"knative.dev/pkg/logging"

	"teardown/config"
	"teardown/eventing"
	"teardown/handlers"
	"teardown/internal/kube"
	"teardown/internal/lint"
	"teardown/internal/report"
	"teardown/internal/version"
	"teardown/internal/webhook"
)

// Options are the choices that the environment does not make.
type Options struct {
	// Watch runs the built-in source, for clusters without Eventing.
	Watch bool
}

// Function answers requests from the moment that it is made, and acts on them while Run runs.
type Function struct {
	http.Handler
	settings   config.Settings
	options    Options
	client     *kube.Client
	dispatcher *handlers.Dispatcher
	sink       *eventing.Sink
	received   receivedCounters
	// logLevel is nil if the logger is the caller's.
	logLevel *zap.AtomicLevel
	// webhook is nil unless it is the gate.
	webhook *webhook.Server
	// largeEvents holds a token for each large event that is being read.
	largeEvents chan struct{}
}

// New makes no request yet. It logs to the logger of ctx.
func New(ctx context.Context, settings config.Settings, cluster *rest.Config, options Options) (*Function, error) {
	cluster = rest.CopyConfig(cluster)
	cluster.UserAgent = "teardown/" + version.Get().Version
	client, err := kube.NewClient(cluster, settings.QPS)
	if err != nil {
		return nil, fmt.Errorf("starting the function: %w", err)
	}
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	f := &Function{
		settings: settings, options: options, client: client, sink: eventing.NewSink(settings.Sink, settings.SinkCACerts),
		received: newReceivedCounters(registry), largeEvents: make(chan struct{}, maxLargeEvents),
	}
	f.dispatcher = handlers.NewDispatcher(settings, client, registry, func(result report.Milestone) {
		if !f.sink.Add(result) {
			logging.FromContext(ctx).Warnw("Dropped a result: K_SINK is not keeping up", "namespace", result.Namespace, "teardown", result.Key)
		}
	})
	if settings.Gate == config.GateWebhook {
		if f.webhook, err = webhook.New(settings, cluster, f.dispatcher, lint.NewAdmission(client, settings), registry); err != nil {
			return nil, fmt.Errorf("starting the function: %w", err)
		}
	}
	f.Handler = f.routes(registry)
	return f, nil
}

// Run works until ctx ends. What it leaves open, the next process takes up from the records.
func (f *Function) Run(ctx context.Context) {
	logging.FromContext(ctx).Infow("Starting", "version", version.Get().Version, "watch", f.options.Watch, "reaper", f.settings.Reaper)
	if f.webhook != nil {
		ctx = f.startWebhook(ctx)
	}
	var parts sync.WaitGroup
	parts.Go(func() { f.dispatcher.Run(ctx) })
	parts.Go(func() { f.sink.Run(ctx) })
	if f.logLevel != nil {
		parts.Go(func() { f.watchLogLevel(ctx) })
	}
	if f.options.Watch {
		parts.Go(func() {
			// The built-in source makes no event that NamespaceOf refuses.
			eventing.Watch(ctx, f.client, f.settings.Kinds, func(e event.Event) { _ = f.accept(e, f.dispatcher.Overhear) })
		})
	}
	if f.settings.KeepAwakeURL != "" {
		parts.Go(func() { keepAwake(ctx, f.settings.KeepAwakeURL, f.dispatcher.Busy) })
	}
	parts.Wait()
}

// startWebhook returns a context that ends when the webhook has, some seconds after ctx.
// As long as it holds pods, the rest of the function has to work.
func (f *Function) startWebhook(ctx context.Context) context.Context {
	answering, stop := context.WithCancel(context.WithoutCancel(ctx))
	go func() {
		defer stop()
		f.webhook.Run(ctx)
	}()
	return answering
}

// Ready returns nil while the function reaches the API and its reconciles are completing.
func (f *Function) Ready() error {
	if err := f.dispatcher.Ready(); err != nil || f.webhook == nil {
		return err
	}
	return f.webhook.Ready()
}

// Alive returns nil unless only a restart can help.
func (f *Function) Alive() error {
	if err := f.dispatcher.Alive(); err != nil || f.webhook == nil {
		return err
	}
	return f.webhook.Alive()
}
