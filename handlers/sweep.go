package handlers

import (
	"context"
	"time"

	"k8s.io/client-go/tools/cache"
	"knative.dev/pkg/logging"

	"teardown/internal/doom"
	"teardown/internal/kube"
	"teardown/internal/store"
)

const (
	sweepEvery = 30 * time.Second
	// minSweepGap bounds what a flood of pings can cost.
	minSweepGap = 5 * time.Second
)

// sweep looks at every labelled namespace now and then, and at every one that has
// state left over from when it was labelled.
func (d *Dispatcher) sweep(ctx context.Context) {
	if !cache.WaitForCacheSync(ctx.Done(), d.namespaces.HasSynced) {
		return
	}
	// The informer's first list has just brought a pass over each labelled namespace.
	for d.sweepSystem(ctx); sleep(ctx, minSweepGap); d.sweepSystem(ctx) {
		select {
		case <-ctx.Done():
			return
		case <-d.pings:
		case <-time.After(sweepEvery - minSweepGap):
		}
		for _, name := range d.namespaces.GetStore().ListKeys() {
			d.assign(ctx, name, reload|swept)
		}
	}
}

// sweepSystem checks what is in the function's own namespace: the default policy and stored state.
func (d *Dispatcher) sweepSystem(ctx context.Context) {
	system, log := d.shared.Settings.SystemNamespace, logging.FromContext(ctx)
	defaults, err := d.shared.Defaults.Load(ctx, time.Now().Add(-minSweepGap))
	if err != nil && ctx.Err() == nil {
		log.Warnw("Could not read the default policy", "error", err)
	}
	d.shared.Reporter.Report(logging.WithLogger(ctx, log.With("namespace", system)), &doom.Object{Ref: doom.Ref{Name: system}}, defaults.Refusals)

	stored, err := store.Namespaces(kube.Bulk(ctx), d.shared.Client.Core.ConfigMaps(system))
	if err != nil && ctx.Err() == nil {
		log.Warnw("Could not look for state that is left over", "error", err)
	}
	for _, name := range stored {
		if d.cached(name) == nil {
			d.assign(ctx, name, reload|swept)
		}
	}
}
