package handlers

import (
	"context"
	"time"

	"k8s.io/client-go/tools/cache"
	"knative.dev/pkg/logging"

	"teardown/internal/kube"
	"teardown/internal/ownership"
	"teardown/internal/state"
)

const (
	resyncEvery = 30 * time.Second
	// minResyncGap bounds what a flood of pings can cost.
	minResyncGap = 5 * time.Second
)

// resync enqueues every labelled namespace now and then, and every one that has
// state left over from when it was labelled.
func (d *Dispatcher) resync(ctx context.Context) {
	if !cache.WaitForCacheSync(ctx.Done(), d.namespaces.HasSynced) {
		return
	}
	// The informer's first list has just enqueued each labelled namespace.
	for d.resyncSystem(ctx); d.sleep(ctx, minResyncGap, nil) && d.sleep(ctx, resyncEvery-minResyncGap, d.pings); d.resyncSystem(ctx) {
		for _, name := range d.namespaces.GetStore().ListKeys() {
			d.track(name, reload|resynced)
		}
	}
}

// ping brings the next resync forward.
func (d *Dispatcher) ping() {
	select {
	case d.pings <- struct{}{}:
	default:
	}
}

// sleep reports whether ctx is still live.
func (d *Dispatcher) sleep(ctx context.Context, duration time.Duration, wake <-chan struct{}) bool {
	select {
	case <-ctx.Done():
	case <-wake:
	case <-d.clock.After(duration):
	}
	return ctx.Err() == nil
}

// resyncSystem checks what is in the function's own namespace: the default policy and stored state.
func (d *Dispatcher) resyncSystem(ctx context.Context) {
	system, log := d.shared.Settings.SystemNamespace, logging.FromContext(ctx)
	defaults, err := d.shared.Defaults.Load(ctx, d.clock.Now().Add(-minResyncGap))
	if err != nil && ctx.Err() == nil {
		log.Warnw("Could not read the default policy", "error", err)
	}
	d.shared.Reporter.Report(logging.WithLogger(ctx, log.With("namespace", system)), &ownership.Object{Ref: ownership.Ref{Name: system}}, defaults.Refusals)

	stored, err := state.Namespaces(kube.LowPriority(ctx), d.shared.Client.Core.ConfigMaps(system))
	if err != nil && ctx.Err() == nil {
		log.Warnw("Could not list the state that is left over", "error", err)
	}
	for _, name := range stored {
		if d.cached(name) == nil {
			d.track(name, reload|resynced)
		}
	}
}
