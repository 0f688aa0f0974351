package release

import (
	"context"
	"fmt"
	"maps"
	"slices"

	authorizationv1 "k8s.io/api/authorization/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"teardown/config"
	"teardown/internal/cli/deletion"
	"teardown/internal/cli/live"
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
	// freed keeps the release from a tug of war with a function that puts a finalizer back.
	freed map[finalizerOn]bool
	// pending is what the last plan found.
	pending Pending
	// records are the stored ones, as that plan leaves them.
	records map[planner.TeardownKey]planner.Record
	// cutShort names the teardowns that were open when the release began.
	cutShort map[planner.TeardownKey]string
}

type finalizerOn struct {
	uid  types.UID
	name string
}

func newReleasing(namespace *live.Namespace, scope live.Scope, kinds []schema.GroupKind, tell func(live.Write)) *releasing {
	// No kind but pods is essential: one that cannot be read must not keep the others' pods held.
	namespace.Kinds, namespace.Cache = kinds, namespace.NewCache(namespace.Name, nil)
	// What the gate held stays held for a while after the label has gone, but it holds nothing in the function's own namespace.
	namespace.AssumeMode = func(mode config.Mode) config.Mode {
		if mode.Acts() || namespace.Name == namespace.Settings.SystemNamespace {
			return mode
		}
		return config.Enforce
	}
	n := &releasing{scope: scope, freed: map[finalizerOn]bool{}, cutShort: map[planner.TeardownKey]string{}}
	n.Actor = namespace.Act(func(write live.Write) {
		n.freed[finalizerOn{write.Object.UID, write.Finalizer}] = true
		tell(write)
	})
	return n
}

// plan keeps of the function's plan only what the release is about.
func (n *releasing) plan(in planner.Input) planner.Plan {
	n.pending = Pending{Namespace: n.Name}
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
		if HeldPods(&status) > 0 {
			n.cutShort[status.Key] = Noun(&status)
		}
		if len(status.Remaining) == 0 || HeldPods(&status) > 0 {
			n.pending.Teardowns = append(n.pending.Teardowns, status)
		}
	}
	// An Event is no proof that a pod is to go, so these are left to the function.
	for _, status := range n.Hidden(in.Graph, &unreleased) {
		if n.scope.Covers(&status) && HeldPods(&status) > 0 {
			n.cutShort[status.Key], n.pending.Hidden = Noun(&status), append(n.pending.Hidden, status)
		}
	}
	for _, spared := range unreleased.Spared {
		if spared.Stranded && config.ModeOf(in.Graph.Namespace.Labels).Acts() && n.scope.CoversPod(spared.Pod) {
			n.pending.Stranded = append(n.pending.Stranded, spared.Pod)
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
	n.pending.Finalizers = n.removals(in.Graph, released.Finalizers, unreleased.Finalizers)
	next := planner.Plan{Finalizers: n.pending.Finalizers}
	for _, d := range released.Deletes {
		switch {
		case n.Refused[d.Object.UID]:
		case planner.KeptEndpointSlice(d.Object):
			next.Deletes, n.pending.EndpointSlices = append(next.Deletes, d), append(n.pending.EndpointSlices, d.Object)
		case slices.Contains(n.keys, d.Teardown):
			next.Deletes = append(next.Deletes, d)
		}
	}
	return next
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
		return change.Add || !ours || n.Refused[o.UID] || n.freed[finalizerOn{o.UID, change.Finalizer}]
	})
}

// holds reports whether a held pod has no delete yet, and so waits for the collector to reach its owner.
func (n *releasing) holds(reconciler.Decision) bool {
	return slices.ContainsFunc(n.pending.Teardowns, func(status planner.Status) bool { return HeldPods(&status) > 0 })
}

// Save tells the function, through its records, that the pods go on purpose. A caller
// who may not write them tells it through the pods.
func (n *releasing) Save(ctx context.Context, _ *planner.Plan) error {
	if len(n.pending.Teardowns) == 0 {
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
	for _, status := range n.pending.Teardowns {
		for _, held := range status.Remaining {
			if err := n.mark(ctx, held.Pod); err != nil {
				return live.UnlessRefused(err)
			}
		}
	}
	return nil
}

// markHidden asks the function to release what the caller cannot.
func (n *releasing) markHidden(ctx context.Context) error {
	for _, status := range n.pending.Hidden {
		for _, held := range status.Remaining {
			if err := n.mark(ctx, held.Pod); err != nil {
				return fmt.Errorf("marking %s in %s as released: %w", held.Pod, n.Name, err)
			}
			if !held.Pod.Terminating() {
				n.Tell(live.Write{Namespace: n.Name, Object: held.Pod, Released: true})
			}
		}
	}
	return nil
}

func (n *releasing) mark(ctx context.Context, pod *ownership.Object) error {
	if pod.Released || pod.Terminating() {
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
	for _, pod := range n.pending.Stranded {
		if err := n.PatchPod(ctx, pod, live.PodMetadata{Labels: map[string]string{config.SkipLabel: "true"}}); err != nil {
			return fmt.Errorf("handing back %s in %s: %w", pod, n.Name, err)
		}
		n.Tell(live.Write{Namespace: n.Name, Object: pod, HandedBack: true})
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
