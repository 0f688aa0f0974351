package release

import (
	"context"
	"fmt"
	"maps"
	"slices"

	authorizationv1 "k8s.io/api/authorization/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"teardown/config"
	"teardown/internal/cli/deletion"
	"teardown/internal/cli/live"
	"teardown/internal/cli/term"
	"teardown/internal/ownership"
	"teardown/internal/planner"
	"teardown/internal/reconciler"
)

// releasing is a release at work in one namespace.
type releasing struct {
	*live.Actor
	scope live.Scope
	// keys are the teardowns that the scope has been seen to cover.
	keys []planner.TeardownKey
	// held are those of them that still hold something, as the last plan found them.
	held []planner.Status
	// hidden are those that only the function can release, since the caller may not read their records.
	hidden []planner.Status
	// stranded are the pods to hand back to the garbage collector.
	stranded []*ownership.Object
	// records are the stored ones, as the last plan leaves them.
	records map[planner.TeardownKey]planner.Record
	// cutShort names the teardowns that were open when the release began.
	cutShort map[planner.TeardownKey]string
}

func newReleasing(namespace *live.Namespace, scope live.Scope, kinds []schema.GroupKind, tell func(change string)) *releasing {
	// No kind but pods is essential: one that cannot be read must not keep the others' pods held.
	namespace.Kinds, namespace.Cache = kinds, namespace.NewCache(namespace.Name, nil)
	// What the gate held stays held for a while after the label has gone, but it holds nothing in the function's own namespace.
	namespace.AssumeMode = func(mode config.Mode) config.Mode {
		if mode.Acts() || namespace.Name == namespace.Settings.SystemNamespace {
			return mode
		}
		return config.Enforce
	}
	return &releasing{Actor: namespace.Act(tell), scope: scope, cutShort: map[planner.TeardownKey]string{}}
}

// plan keeps of the function's plan only what the release is about.
func (n *releasing) plan(in planner.Input) planner.Plan {
	n.held, n.hidden, n.stranded = nil, nil, nil
	// After an uninstall, the collector may have taken the pods already.
	for key, record := range n.Stored {
		if n.scope.Whole() && in.Mode.Acts() && record.Reason == config.ReasonDelete && record.Outcome != planner.ReleasedOutcome && n.cutShort[key] == "" {
			n.cutShort[key] = "teardown of " + record.Title()
		}
	}
	unreleased := planner.Next(in)
	for _, status := range unreleased.Open {
		if !n.scope.Covers(&status) {
			continue
		}
		if !slices.Contains(n.keys, status.Key) {
			n.keys = append(n.keys, status.Key)
		}
		if len(heldPods(status)) > 0 {
			n.cutShort[status.Key] = status.Noun()
		}
		if len(status.Remaining) == 0 || len(heldPods(status)) > 0 {
			n.held = append(n.held, status)
		}
	}
	// An Event is no proof that a pod is to go, so these are left to the function.
	for _, status := range n.Hidden(in.Graph, &unreleased) {
		if n.scope.Covers(&status) && len(heldPods(status)) > 0 {
			n.cutShort[status.Key], n.hidden = status.Noun(), append(n.hidden, status)
		}
	}
	for _, spared := range unreleased.Spared {
		if spared.Stranded && config.ModeOf(in.Graph.Namespace.Labels).Acts() && n.scope.CoversPod(spared.Pod) {
			n.stranded = append(n.stranded, spared.Pod)
		}
	}
	in.Release = planner.Release{All: n.scope.Whole(), Teardowns: n.keys}
	released := planner.Next(in)
	n.records = maps.Clone(n.Stored)
	for _, record := range released.Records {
		if _, stored := n.records[record.Key]; stored && slices.Contains(n.keys, record.Key) {
			n.records[record.Key] = record
		}
	}
	deletes := slices.DeleteFunc(released.Deletes, func(d planner.Delete) bool {
		return n.Refused[d.Object.UID] || (!planner.KeptEndpointSlice(d.Object) && !slices.Contains(n.keys, d.Teardown))
	})
	return planner.Plan{Deletes: deletes, Finalizers: n.removals(in.Graph, released.Finalizers, unreleased.Finalizers)}
}

// describe says what the last plan would do.
func (n *releasing) describe(next *planner.Plan) (lines []string) {
	for _, status := range slices.Concat(n.held, n.hidden) {
		lines = append(lines, fmt.Sprintf("  end the %s, which holds %s", status.Noun(), term.Count(len(heldPods(status)), "pod")))
	}
	for _, change := range next.Finalizers {
		lines = append(lines, fmt.Sprintf("  take the finalizer %s off %s", change.Finalizer, change.Object))
	}
	for _, pod := range n.stranded {
		lines = append(lines, fmt.Sprintf("  hand %s back to the garbage collector", pod))
	}
	for _, d := range next.Deletes {
		if planner.KeptEndpointSlice(d.Object) {
			lines = append(lines, fmt.Sprintf("  delete %s, whose Service has been deleted", d.Object))
		}
	}
	return lines
}

// heldPods are those that have not had their delete.
func heldPods(teardowns ...planner.Status) (held []*ownership.Object) {
	for i := range teardowns {
		for _, member := range teardowns[i].Remaining {
			if !member.Pod.Terminating() {
				held = append(held, member.Pod)
			}
		}
	}
	return held
}

// removals picks the finalizers to take off. For one owner they are its own, and
// those that come off only because of the release.
func (n *releasing) removals(graph *ownership.Graph, released, unreleased []planner.FinalizerChange) []planner.FinalizerChange {
	for _, o := range graph.Objects() {
		if o.HasFinalizer(deletion.StopFinalizer) {
			released = append(released, planner.FinalizerChange{Object: o, Finalizer: deletion.StopFinalizer})
		}
	}
	return slices.DeleteFunc(released, func(change planner.FinalizerChange) bool {
		o := change.Object
		ours := n.scope.Whole() || (o.Terminating() && (n.scope.Owner.SameName(o.Ref) || !slices.Contains(unreleased, change)))
		// One that is back was put there by the function, and is not worth a tug of war.
		return change.Add || !ours || n.Refused[o.UID] || slices.Contains(n.Freed[o.UID], change.Finalizer)
	})
}

// holds reports whether a held pod has no delete yet, and so waits for the collector to reach its owner.
func (n *releasing) holds(reconciler.Decision) bool { return len(heldPods(n.held...)) > 0 }

// Save tells the function, through its records, that the pods go on purpose. A caller
// who may not write them tells it through the pods.
func (n *releasing) Save(ctx context.Context, _ *planner.Plan) error {
	if len(n.held) == 0 {
		return nil
	}
	if err := n.markPods(ctx); err != nil {
		return err
	}
	return n.SaveRecords(ctx, slices.Collect(maps.Values(n.records)))
}

// Reload reads again, since the function may have changed a record.
func (n *releasing) Reload(ctx context.Context, _ planner.Input) (planner.Input, error) {
	return n.Load(ctx)
}

// markPods keeps a tenant's deletes from being reported as a lost race. One who may not patch pods releases all the same.
func (n *releasing) markPods(ctx context.Context) error {
	records := authorizationv1.ResourceAttributes{Verb: "update", Resource: "configmaps", Namespace: n.Settings.SystemNamespace}
	if allowed, err := n.Allowed(ctx, records); allowed || err != nil {
		return live.UnlessRefused(err)
	}
	for _, pod := range heldPods(n.held...) {
		if err := n.mark(ctx, pod); err != nil {
			return live.UnlessRefused(err)
		}
	}
	return nil
}

// markHidden asks the function to release what the caller cannot.
func (n *releasing) markHidden(ctx context.Context) error {
	for _, pod := range heldPods(n.hidden...) {
		if err := n.mark(ctx, pod); err != nil {
			return fmt.Errorf("marking %s in %s as released: %w", pod, n.Name, err)
		}
		n.Tell(pod.String() + " marked as released, for the function to stop")
	}
	return nil
}

func (n *releasing) mark(ctx context.Context, pod *ownership.Object) error {
	if pod.Released {
		return nil
	}
	err := n.PatchPod(ctx, pod, live.PodMetadata{Annotations: map[string]*string{config.ReleasedAnnotation: new(string(pod.UID))}})
	if apierrors.IsConflict(err) {
		return nil // the name is another pod's by now
	}
	return err
}

// handBack opens the gate for pods that we cannot prove are to go, so that the collector decides.
func (n *releasing) handBack(ctx context.Context) error {
	for _, pod := range n.stranded {
		if err := n.PatchPod(ctx, pod, live.PodMetadata{Labels: map[string]string{config.SkipLabel: "true"}}); err != nil {
			return fmt.Errorf("handing back %s in %s: %w", pod, n.Name, err)
		}
		n.Tell(pod.String() + " handed back to the garbage collector, which decides at its next try")
	}
	return nil
}

// forget removes the stored state, unless the function is running and will see to that.
func (n *releasing) forget(ctx context.Context) error {
	function, err := n.Function(ctx)
	if err != nil || !function.Down() {
		return err
	}
	if n.scope.Whole() {
		return live.UnlessRefused(n.Environment().Forget(ctx, n.Name))
	}
	for _, key := range n.keys {
		delete(n.records, key)
	}
	return n.SaveRecords(ctx, slices.Collect(maps.Values(n.records)))
}
