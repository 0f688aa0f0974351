package reconciler

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"knative.dev/pkg/logging"

	"teardown/internal/kube"
	"teardown/internal/ownership"
	"teardown/internal/planner"
)

const (
	// writeFor bounds how long a reconcile writes before it reads and plans again.
	writeFor = time.Second
	// failuresBeforeEvent lets a brief fault of the API server go without an Event.
	failuresBeforeEvent = 8
	maxFailureEvents    = 10
)

// writeBackoff is copied for each object. flowcontrol.Backoff would keep the delay, but not why the write failed.
var writeBackoff = wait.Backoff{Duration: 50 * time.Millisecond, Factor: 2, Steps: 10, Cap: 10 * time.Second}

// backoff is the run of failed writes to one object.
type backoff struct {
	delays   wait.Backoff
	failures int
	retry    time.Time
	// refused is set when the API server said no, and denied when that was to a delete.
	refused, denied bool
	// version is set after a conflict: any other version can be tried at once.
	version string
}

func (r *Reconciler) refused() map[types.UID]bool {
	refused := map[types.UID]bool{}
	for uid, b := range r.backoffs {
		if b.denied {
			refused[uid] = true
		}
	}
	return refused
}

// lowerCosts goes on after a failure. The cost matters only if the gate opens, and another webhook may refuse it for good.
func (r *Reconciler) lowerCosts(ctx context.Context, pods []*ownership.Object) {
	refused := map[types.UID]bool{}
	for _, pod := range pods {
		if refused[pod.UID] = r.costRefused[pod.UID]; refused[pod.UID] {
			continue
		}
		if err := r.Writer.LowerDeletionCost(ctx, pod); err != nil && !errors.Is(err, kube.ErrStale) {
			logging.FromContext(ctx).Warnw("Could not lower a pod's deletion cost", "name", pod.Name, "error", err)
			refused[pod.UID] = kube.IsRefusal(err)
		}
	}
	r.costRefused = refused
}

// writes is the acting part of one reconcile.
type writes struct {
	*Reconciler
	result Result
	events []planner.Event
}

// write makes as many of the plan's writes as fit in writeFor.
func (r *Reconciler) write(ctx context.Context, d Decision) Result {
	if r.backoffs == nil {
		r.backoffs, r.relabelled = map[types.UID]*backoff{}, map[types.UID]time.Time{}
	}
	graph := d.Input.Graph
	maps.DeleteFunc(r.backoffs, func(uid types.UID, _ *backoff) bool { return graph.Object(uid) == nil })
	w := &writes{Reconciler: r, result: Result{Decision: d}}
	end := r.Clock.Now().Add(writeFor)
	proceed := func() bool {
		return ctx.Err() == nil && r.Clock.Now().Before(end) && (r.Interrupted == nil || !r.Interrupted())
	}

	var first, rest []planner.FinalizerChange
	for _, change := range d.Finalizers {
		if change.BeforeDeletes {
			first = append(first, change)
		} else {
			rest = append(rest, change)
		}
	}
	if underWay := w.finalize(ctx, first, proceed); !underWay {
		deletes := slices.DeleteFunc(slices.Clone(d.Deletes), func(next planner.Delete) bool { return !w.due(next.Object) })
		for i, err := range r.Writer.Delete(ctx, graph, deletes, proceed) {
			w.deleted(ctx, deletes[i], err)
		}
	}
	w.finalize(ctx, rest, proceed)
	w.relabel(ctx, d.Relabel, proceed)
	r.Observer.Report(ctx, graph.Namespace, w.events[:min(len(w.events), maxFailureEvents)])
	return w.result
}

// finalize reports whether it ran out of time while its writes were going through.
// Only then are the rest worth waiting for.
func (w *writes) finalize(ctx context.Context, changes []planner.FinalizerChange, proceed func() bool) (underWay bool) {
	for i, change := range slices.DeleteFunc(changes, func(next planner.FinalizerChange) bool { return !w.due(next.Object) }) {
		if i > 0 && !proceed() {
			w.result.Again = true
			return underWay
		}
		err := w.Writer.Finalize(ctx, change)
		w.finalized(ctx, change, err)
		underWay = underWay || err == nil
	}
	return false
}

// due reports whether an object may be written to now, and otherwise asks for a reconcile when it may.
func (w *writes) due(o *ownership.Object) bool {
	b := w.backoffs[o.UID]
	if b == nil || !w.Clock.Now().Before(b.retry) || (b.version != "" && b.version != o.ResourceVersion) {
		return true
	}
	w.result.Busy = w.result.Busy || !b.refused
	w.result.recheckAt(b.retry)
	return false
}

func (r *Result) recheckAt(when time.Time) {
	if r.Recheck.IsZero() || when.Before(r.Recheck) {
		r.Recheck = when
	}
}

func (w *writes) deleted(ctx context.Context, d planner.Delete, err error) {
	if w.settle(d.Object, err) {
		w.events = append(w.events, planner.Event{Reason: planner.DeleteRefused, Object: d.Object.Ref, Message: fmt.Sprintf(
			"The delete of %s did not go through, and what is below or behind it waits: %v", d.Object, err)})
	}
	if b := w.backoffs[d.Object.UID]; b != nil {
		b.denied = b.refused
	}
	w.Observer.Deleted(ctx, d, err)
}

func (w *writes) finalized(ctx context.Context, change planner.FinalizerChange, err error) {
	o := change.Object
	if w.settle(o, err) {
		event := planner.Event{Reason: planner.DeleteRefused, Object: o.Ref, Message: fmt.Sprintf("The finalizer %s could not be taken off %s: %v", change.Finalizer, o, err)}
		if change.Add {
			event.Reason, event.Message = planner.NotHeld, fmt.Sprintf("The finalizer %s could not be put on %s, which will not wait: %v", change.Finalizer, o, err)
		}
		w.events = append(w.events, event)
	}
	w.Observer.Finalized(ctx, change, err)
}

// settle takes note of a write's result, and reports whether people should be told.
func (w *writes) settle(o *ownership.Object, err error) (tell bool) {
	// Even a failure changes the next plan, or when it is due.
	w.result.Again = true
	if err == nil {
		delete(w.backoffs, o.UID)
		return false
	}
	b := w.backoffs[o.UID]
	if b == nil {
		b = &backoff{delays: writeBackoff}
		w.backoffs[o.UID] = b
	}
	b.retry = w.Clock.Now().Add(b.delays.Step())
	b.failures++
	b.refused, b.version = kube.IsRefusal(err), ""
	if errors.Is(err, kube.ErrStale) {
		b.version = o.ResourceVersion
		return false
	}
	return b.refused || b.failures >= failuresBeforeEvent
}
