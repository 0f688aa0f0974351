package replay

import (
	"context"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/clock"

	"teardown/config"
	"teardown/internal/ownership"
	"teardown/internal/planner"
)

// reconcile is the function's part. It reports whether anything changed.
func (c *cluster) reconcile(ctx context.Context) bool {
	return (c.awake || (!c.due.IsZero() && !c.in.Now.Before(c.due))) && c.round(ctx)
}

// round is one reconcile, which takes the gate's requests and gives it its verdicts.
func (c *cluster) round(ctx context.Context) (changed bool) {
	before, round := c.hookChanges, c.gate.Begin(c.namespace.Name)
	c.reconciler.Callers, c.in.Requests = round, round.Requests()
	result, _ := c.reconciler.Reconcile(ctx) // the model has no read that can fail
	round.End(&result.Plan)
	changed = result.Again || c.hookChanges != before
	c.last, c.members = result.Plan, map[types.UID]bool{}
	for i := range result.Open {
		for _, pod := range result.Open[i].Remaining {
			c.members[pod.Pod.UID] = true
		}
	}
	c.due, c.awake = result.Recheck, changed || result.Busy || !result.Recheck.IsZero()
	return changed
}

// function is the model as the reconciler sees it: its clock, source, writer, drainer and observer.
type function struct {
	*cluster
	clock.RealClock
}

func (f function) Now() time.Time                  { return f.in.Now }
func (f function) Since(t time.Time) time.Duration { return f.in.Now.Sub(t) }

// After is over at once. The model's time stands still while the gate waits, so no better verdict can come.
func (function) After(time.Duration) <-chan time.Time {
	over := make(chan time.Time)
	close(over)
	return over
}

func (f function) Load(context.Context) (planner.Input, error) {
	f.graph()
	f.Reconciled, f.loaded = f.Reconciled+len(f.objects), f.changes
	in := f.in
	in.Scales = map[types.UID]ownership.Scale{}
	for _, owner := range planner.ScalesToRead(in, false) {
		if !f.isGone(owner.UID) {
			in.Scales[owner.UID] = f.scale(owner)
		}
	}
	return in, nil
}

func (function) Reload(_ context.Context, in planner.Input) (planner.Input, error) { return in, nil }

func (f function) Save(_ context.Context, next *planner.Plan) error {
	f.in.Records = next.Records
	return nil
}

func (f function) Report(_ context.Context, namespace *ownership.Object, events []planner.Event) {
	// The timeline itself shows who waits.
	events = slices.DeleteFunc(slices.Clone(events), func(event planner.Event) bool { return event.Reason == planner.Held })
	for _, event := range f.repeats.News(namespace.Name, events, f.in.Now) {
		f.log(Action{Action: Report, Reason: event.Reason, Message: event.Message}, event.Object)
	}
}

// The model logs each write as it makes it.
func (function) Deleted(context.Context, planner.Delete, error)            {}
func (function) Finalized(context.Context, planner.FinalizerChange, error) {}

func (f function) Results() map[types.UID]planner.HookResult { return f.in.Hooks }

func (f function) ProbeResults() map[planner.ProbeID]planner.ProbeResult { return f.in.ProbeResults }

// DryRun lets every request pass: the model has no other admission, and no disruption budget.
func (function) DryRun(_ context.Context, deletes []planner.Delete) (map[types.UID]planner.DryRunResult, error) {
	passed := map[types.UID]planner.DryRunResult{}
	for _, d := range deletes {
		passed[d.Object.UID] = planner.DryRunResult{}
	}
	return passed, nil
}

func (f function) Delete(_ context.Context, _ *ownership.Graph, deletes []planner.Delete, _ func() bool) []error {
	for _, d := range deletes {
		verb := Delete
		if d.RequestedBy == planner.ByEviction {
			verb = Evict
		}
		f.delete(verb, d.Object, d.Grace, d.Propagation)
	}
	return make([]error, len(deletes))
}

func (f function) Finalize(_ context.Context, change planner.FinalizerChange) error {
	switch {
	case f.objects[change.Object.UID] != change.Object:
		// A write of the same reconcile makes this one conflict, and the next plans it again.
	case change.Add:
		f.log(Action{Action: AddFinalizer, Finalizer: change.Finalizer}, change.Object.Ref)
		after := *change.Object
		after.Finalizers = append(slices.Clip(after.Finalizers), change.Finalizer)
		f.put(&after)
	default:
		f.log(Action{Action: RemoveFinalizer, Finalizer: change.Finalizer}, change.Object.Ref)
		f.dropFinalizer(change.Object, change.Finalizer)
	}
	return nil
}

// LowerDeletionCost has no line in the timeline: the model's controller keeps to the pods that it has asked for.
func (f function) LowerDeletionCost(_ context.Context, pod *ownership.Object) error {
	if f.objects[pod.UID] == pod {
		after := *pod
		after.LowestCost = true
		f.put(&after)
	}
	return nil
}

func (f function) Relabel(_ context.Context, service *ownership.Object) error {
	after := *service
	after.Labels = map[string]string{}
	maps.Copy(after.Labels, service.Labels)
	if delete(after.Labels, config.KeepLabel); service.HasFinalizer(config.KeepFinalizer) {
		after.Labels[config.KeepLabel] = string(service.UID)
	}
	f.put(&after)
	return nil
}
