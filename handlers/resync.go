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

// resync looks at every labelled namespace now and then, and at every one that has
// state left over from when it was labelled.
func (d *Dispatcher) resync(ctx context.Context) {
	if !cache.WaitForCacheSync(ctx.Done(), d.namespaces.HasSynced) {
		return
	}
	// The informer's first list has just brought a reconcile over each labelled namespace.
	for d.resyncSystem(ctx); sleep(ctx, minResyncGap); d.resyncSystem(ctx) {
		select {
		case <-ctx.Done():
			return
		case <-d.pings:
		case <-time.After(resyncEvery - minResyncGap):
		}
		for _, name := range d.namespaces.GetStore().ListKeys() {
			d.assign(ctx, name, reload|resynced)
		}
	}
}

// resyncSystem checks what is in the function's own namespace: the default policy and stored state.
func (d *Dispatcher) resyncSystem(ctx context.Context) {
	system, log := d.shared.Settings.SystemNamespace, logging.FromContext(ctx)
	defaults, err := d.shared.Defaults.Load(ctx, time.Now().Add(-minResyncGap))
	if err != nil && ctx.Err() == nil {
		log.Warnw("Could not read the default policy", "error", err)
	}
	d.shared.Reporter.Report(logging.WithLogger(ctx, log.With("namespace", system)), &ownership.Object{Ref: ownership.Ref{Name: system}}, defaults.Refusals)

	stored, err := state.Namespaces(kube.LowPriority(ctx), d.shared.Client.Core.ConfigMaps(system))
	if err != nil && ctx.Err() == nil {
		log.Warnw("Could not look for state that is left over", "error", err)
	}
	for _, name := range stored {
		if d.cached(name) == nil {
			d.assign(ctx, name, reload|resynced)
		}
	}
}
