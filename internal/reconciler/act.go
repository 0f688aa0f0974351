package reconciler

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"knative.dev/pkg/logging"

	"teardown/internal/kube"
	"teardown/internal/ownership"
	"teardown/internal/planner"
)

const (
	// slice bounds how long a reconcile writes before it reads and plans again.
	slice = time.Second

	firstRetry = 50 * time.Millisecond
	lastRetry  = 10 * time.Second
	// failuresBeforeEvent lets a passing fault of the API server go without an Event.
	failuresBeforeEvent = 8
	maxFailureEvents    = 10
)

// backoff is the run of failed writes to one object.
type backoff struct {
	failures int
	retry    time.Time
	// refused is set when the API server said no, and denied when that was to a delete.
	refused, denied bool
	// version is set after a conflict: any other version can be tried at once.
	version string
}

func (r *Runner) refused() map[types.UID]bool {
	refused := map[types.UID]bool{}
	for uid, s := range r.backoffs {
		if s.denied {
			refused[uid] = true
		}
	}
	return refused
}

// writes is the acting part of one reconcile.
type writes struct {
	*Runner
	result Result
	events []planner.Event
}

// act makes the plan's writes, for one slice of time.
func (r *Runner) act(ctx context.Context, d decision, interrupted func() bool) Result {
	maps.DeleteFunc(r.backoffs, func(uid types.UID, _ *backoff) bool { return d.graph.Object(uid) == nil })
	w := &writes{Runner: r, result: Result{Recheck: d.Recheck}}
	end := time.Now().Add(slice)
	proceed := func() bool { return time.Now().Before(end) && !interrupted() }

	deletes := slices.DeleteFunc(d.Deletes, func(next planner.Delete) bool { return !w.due(next.Object) })
	for i, err := range r.cache.Delete(ctx, d.graph, deletes, proceed) {
		w.deleted(ctx, deletes[i], err)
	}
	for i, change := range slices.DeleteFunc(d.Finalizers, func(next planner.FinalizerChange) bool { return !w.due(next.Object) }) {
		if i > 0 && !proceed() {
			w.result.Again = true
			break
		}
		w.finalized(ctx, change, r.cache.Finalize(ctx, change))
	}
	w.relabel(ctx, d.Relabel, proceed)
	r.Reporter.Report(ctx, d.graph.Namespace, w.events[:min(len(w.events), maxFailureEvents)])
	return w.result
}

// due reports whether an object may be written to now, and otherwise asks for a reconcile when it may.
func (w *writes) due(o *ownership.Object) bool {
	s := w.backoffs[o.UID]
	if s == nil || !time.Now().Before(s.retry) || (s.version != "" && s.version != o.ResourceVersion) {
		return true
	}
	w.result.Busy = w.result.Busy || !s.refused
	if w.result.Recheck.IsZero() || s.retry.Before(w.result.Recheck) {
		w.result.Recheck = s.retry
	}
	return false
}

func (w *writes) deleted(ctx context.Context, d planner.Delete, err error) {
	log := logging.FromContext(ctx).With("teardown", d.Teardown, "kind", d.Object.Kind, "name", d.Object.Name)
	if w.settle(d.Object, err) {
		w.events = append(w.events, planner.Event{Reason: planner.DeleteRefused, Object: d.Object.Ref, Message: fmt.Sprintf(
			"The delete of %s did not go through, and what is below or behind it waits: %v", d.Object, err)})
	}
	if s := w.backoffs[d.Object.UID]; s != nil {
		s.denied = s.refused
	}
	switch {
	case err == nil:
		log.Infow("Deleted", "uid", d.Object.UID, "grace", d.Grace, "propagation", d.Propagation, "alreadyTerminating", d.Object.Terminating())
	case errors.Is(err, kube.ErrStale):
		log.Debugw("Not deleted", "error", err)
	default:
		log.Warnw("Delete failed", "error", err)
	}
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
	if err == nil {
		logging.FromContext(ctx).Infow("Changed a finalizer", "kind", o.Kind, "name", o.Name, "finalizer", change.Finalizer, "added", change.Add)
	}
}

// settle takes note of a write's result, and reports whether people should be told.
func (w *writes) settle(o *ownership.Object, err error) (tell bool) {
	// Even a failure changes the next plan, or when it is due.
	w.result.Again = true
	if err == nil {
		delete(w.backoffs, o.UID)
		return false
	}
	s := w.backoffs[o.UID]
	if s == nil {
		s = &backoff{}
		w.backoffs[o.UID] = s
	}
	s.retry = time.Now().Add(min(firstRetry<<min(s.failures, failuresBeforeEvent), lastRetry))
	s.failures++
	s.refused, s.version = kube.IsRefusal(err), ""
	if errors.Is(err, kube.ErrStale) {
		s.version = o.ResourceVersion
		return false
	}
	return s.refused || s.failures >= failuresBeforeEvent
}
