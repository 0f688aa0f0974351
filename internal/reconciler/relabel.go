package reconciler

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"teardown/config"
	"teardown/internal/kube"
	"teardown/internal/ownership"
	"teardown/internal/planner"
)

// relabelEvery keeps the function from a tug of war with an operator that resets
// its Service's labels: each round makes every node read the endpoints again.
const relabelEvery = time.Minute

// relabel puts config.KeepLabel right on Services. The finalizer works without it, so
// a failure must not delay the Service's other writes.
func (w *writes) relabel(ctx context.Context, services []*ownership.Object, proceed func() bool) {
	maps.DeleteFunc(w.relabelled, func(_ types.UID, at time.Time) bool { return w.Clock.Since(at) >= relabelEvery })
	for _, service := range services {
		if at, lately := w.relabelled[service.UID]; lately {
			w.result.recheckAt(at.Add(relabelEvery))
			continue
		}
		if !w.due(service) {
			continue
		}
		w.result.Again = true
		if !proceed() {
			return
		}
		err := w.Writer.Relabel(ctx, service)
		if errors.Is(err, kube.ErrStale) {
			w.settle(service, err)
			continue
		}
		w.relabelled[service.UID] = w.Clock.Now()
		if err != nil && service.HasFinalizer(config.KeepFinalizer) {
			w.events = append(w.events, planner.Event{Reason: planner.NotHeld, Object: service.Ref, Message: fmt.Sprintf(
				"The label %s could not be put on %s, which would lose its endpoints if deleted in the foreground: %v", config.KeepLabel, service, err)})
		}
	}
}
