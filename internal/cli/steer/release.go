package steer

import (
	"context"
	"errors"
	"maps"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"teardown/config"
	"teardown/internal/cli/inspect"
	"teardown/internal/kube"
	"teardown/internal/ownership"
	"teardown/internal/planner"
	"teardown/internal/state"
)

// Release lets held pods go at once, with their own grace, and takes our finalizers off.
type Release struct {
	cluster *inspect.Cluster
	scope   inspect.Scope
	// kinds has each namespace to visit, and the kinds in it that carry our finalizers.
	kinds map[string][]schema.GroupKind
	// Unsearched is why some kind could not be searched for finalizers, if so.
	Unsearched error
	// Notes name the kinds of owner that could not be read, whose pods may still be held.
	Notes []string
}

// Pending is what a release would do in one namespace.
type Pending struct {
	Namespace  string
	Teardowns  []planner.Status
	Finalizers []planner.FinalizerChange
	// Stranded are the pods to hand back to the garbage collector.
	Stranded []*ownership.Object
}

// NewRelease finds where there may be anything to release. It trusts neither the
// label nor the stored state, since an uninstall may have removed both.
func NewRelease(ctx context.Context, cluster *inspect.Cluster, scope inspect.Scope) (*Release, error) {
	r := &Release{cluster: cluster, scope: scope, kinds: map[string][]schema.GroupKind{}}
	found, err := cluster.FindFinalizers(ctx, scope.Namespace, []string{config.KeepFinalizer, config.ForegroundFinalizer, stopFinalizer})
	r.Unsearched = err
	maps.Copy(r.kinds, found)
	names := []string{scope.Namespace}
	if scope.Namespace == "" {
		labelled, err := cluster.Labelled(ctx)
		if err != nil {
			return nil, err
		}
		if names, err = state.Namespaces(ctx, cluster.Core.ConfigMaps(cluster.Settings.SystemNamespace)); err != nil && !apierrors.IsForbidden(err) {
			return nil, err
		}
		for _, namespace := range labelled {
			names = append(names, namespace.Name)
		}
	}
	for _, name := range names {
		r.kinds[name] = append(r.kinds[name], scope.Kinds()...)
	}
	return r, nil
}

// Pending says what Run would do, for the namespaces in which that is anything.
func (r *Release) Pending(ctx context.Context) ([]Pending, error) {
	var all []Pending
	err := r.visit(nil, func(n *releasing) error {
		step, err := n.plan(ctx)
		if len(step.teardowns)+len(step.finalizers)+len(step.stranded) > 0 {
			all = append(all, Pending{Namespace: n.Name, Teardowns: step.teardowns, Finalizers: step.finalizers, Stranded: step.stranded})
		}
		return err
	})
	return all, err
}

// Run releases, and returns once every held pod has had its delete. A namespace
// that fails does not keep the others from being released.
func (r *Release) Run(ctx context.Context, tell func(Change)) error {
	return r.visit(tell, func(n *releasing) error {
		defer n.Cache.Reset()
		err := n.run(ctx)
		if err != nil && !errors.Is(err, inspect.ErrNoNamespace) {
			return err
		}
		return errors.Join(err, n.forget(ctx))
	})
}

func (r *Release) visit(tell func(Change), do func(*releasing) error) error {
	var errs []error
	for _, name := range slices.Sorted(maps.Keys(r.kinds)) {
		namespace := r.cluster.In(name)
		// No kind but pods is essential: one that cannot be read must not keep the others' pods held.
		namespace.Cache = r.cluster.NewCache(name, nil)
		err := do(newReleasing(namespace, r.scope, r.kinds[name], tell))
		r.Notes = append(r.Notes, namespace.Unreadable...)
		if r.scope.Namespace != "" || !errors.Is(err, inspect.ErrNoNamespace) {
			errs = append(errs, err)
		}
	}
	return errors.Join(errs...)
}

// releasing is a release at work in one namespace.
type releasing struct {
	*writer
	scope inspect.Scope
	kinds []schema.GroupKind
	// keys are the teardowns that the scope has been seen to cover.
	keys []planner.Key
	// freed keeps the release from a tug of war with a function that puts a finalizer back.
	freed map[finalizerOn]bool
}

type finalizerOn struct {
	uid  types.UID
	name string
}

func newReleasing(namespace *inspect.Namespace, scope inspect.Scope, kinds []schema.GroupKind, tell func(Change)) *releasing {
	return &releasing{writer: newWriter(namespace, tell), scope: scope, kinds: kinds, freed: map[finalizerOn]bool{}}
}

// step is the part of one plan that the release is about.
type step struct {
	graph *ownership.Graph
	// teardowns are those that still hold something.
	teardowns  []planner.Status
	deletes    []planner.Delete
	finalizers []planner.FinalizerChange
	stranded   []*ownership.Object
}

func (n *releasing) run(ctx context.Context) error {
	for {
		step, err := n.plan(ctx)
		if err != nil {
			return err
		}
		// A held pod that has no delete yet waits for the collector to reach its owner.
		holds := slices.ContainsFunc(step.teardowns, func(status planner.Status) bool { return HeldPods(&status) > 0 })
		if len(step.deletes)+len(step.finalizers) == 0 && (!holds || len(n.refusals) > 0) {
			return errors.Join(n.handBack(ctx, step.stranded), errors.Join(n.refusals...))
		}
		if err := n.markReleased(ctx); err != nil {
			return err
		}
		deleted, deleteErr := n.delete(ctx, step.graph, step.deletes)
		freed, freeErr := n.free(ctx, step.finalizers)
		if err := errors.Join(deleteErr, freeErr); err != nil {
			return err
		}
		if !deleted && !freed {
			if err := n.Await(ctx); err != nil {
				return err
			}
		}
	}
}

func (n *releasing) plan(ctx context.Context) (step, error) {
	in, err := n.Read(ctx, n.kinds...)
	if err != nil {
		return step{}, err
	}
	gated := in.Mode.Acts()
	// What the gate held stays held for a while after the label has gone.
	in.Mode, in.Refused = config.Enforce, n.refused
	if in, _, err = n.Resume(ctx, in); err != nil {
		return step{}, err
	}
	s := step{graph: in.Graph}
	unreleased := planner.Next(in)
	for _, status := range unreleased.Open {
		if !n.scope.Covers(&status) {
			continue
		}
		if !slices.Contains(n.keys, status.Key) {
			n.keys = append(n.keys, status.Key)
		}
		if len(status.Remaining) == 0 || HeldPods(&status) > 0 {
			s.teardowns = append(s.teardowns, status)
		}
	}
	for _, spared := range unreleased.Spared {
		if gated && spared.Stranded && n.scope.CoversPod(spared.Pod) {
			s.stranded = append(s.stranded, spared.Pod)
		}
	}
	in.Release = planner.Release{All: n.scope.Whole(), Teardowns: n.keys}
	released := planner.Next(in)
	s.deletes = slices.DeleteFunc(released.Deletes, func(d planner.Delete) bool {
		return n.refused[d.Object.UID] || (!slices.Contains(n.keys, d.Teardown) && !planner.KeptEndpointSlice(d.Object))
	})
	s.finalizers = n.removals(in.Graph, released.Finalizers, unreleased.Finalizers)
	return s, nil
}

// removals picks the finalizers to take off. For one owner they are its own, and
// those that come off only because of the release.
func (n *releasing) removals(graph *ownership.Graph, released, unreleased []planner.FinalizerChange) []planner.FinalizerChange {
	for _, o := range graph.Objects() {
		if o.HasFinalizer(stopFinalizer) {
			released = append(released, planner.FinalizerChange{Object: o, Finalizer: stopFinalizer})
		}
	}
	return slices.DeleteFunc(released, func(change planner.FinalizerChange) bool {
		o := change.Object
		ours := n.scope.Whole() || (o.Terminating() && (n.scope.Owner.SameName(o.Ref) || !slices.Contains(unreleased, change)))
		return change.Add || !ours || n.refused[o.UID] || n.freed[finalizerOn{o.UID, change.Finalizer}]
	})
}

func (n *releasing) free(ctx context.Context, changes []planner.FinalizerChange) (progress bool, _ error) {
	for _, change := range changes {
		if err := n.Cache.Finalize(ctx, change); err == nil {
			progress, n.freed[finalizerOn{change.Object.UID, change.Finalizer}] = true, true
			n.tell(Change{Namespace: n.Name, Object: change.Object, Finalizer: change.Finalizer})
		} else if err := n.failed("taking the finalizer off", change.Object, err); err != nil {
			return progress, err
		}
	}
	return progress, nil
}

// handBack opens the gate for pods that we cannot prove are to go, so that the collector decides.
func (n *releasing) handBack(ctx context.Context, pods []*ownership.Object) error {
	for _, pod := range pods {
		if err := n.patchPod(ctx, pod, podMetadata{Labels: map[string]string{config.SkipLabel: "true"}}); err == nil {
			n.tell(Change{Namespace: n.Name, Object: pod, HandedBack: true})
		} else if err := n.failed("handing back", pod, err); err != nil {
			return err
		}
	}
	return nil
}

// markReleased tells the function, through its records, that the pods go on purpose.
// A caller who may not write them releases all the same.
func (n *releasing) markReleased(ctx context.Context) error {
	if n.Store == nil {
		return nil
	}
	for i := range n.Stored.Teardowns {
		if record := &n.Stored.Teardowns[i]; record.Aborted == "" && slices.Contains(n.keys, record.Key) {
			record.Aborted = planner.ReleasedOutcome
			record.Revision++
		}
	}
	return unlessRefused(n.Store.SaveTeardowns(ctx, n.Stored.Teardowns))
}

// forget removes the stored state, unless the function is running and will see to that.
func (n *releasing) forget(ctx context.Context) error {
	function, err := n.Function(ctx)
	if err != nil || !function.Down() {
		return err
	}
	if n.scope.Whole() {
		store := state.NewStore(n.Core.ConfigMaps(n.Settings.SystemNamespace), n.Name, "")
		if _, err := store.Load(ctx); err != nil {
			return unlessRefused(err)
		}
		return unlessRefused(store.Clear(ctx))
	}
	if n.Store == nil {
		return nil
	}
	return unlessRefused(n.Store.SaveTeardowns(ctx, slices.DeleteFunc(n.Stored.Teardowns, func(r planner.Record) bool { return slices.Contains(n.keys, r.Key) })))
}

func unlessRefused(err error) error {
	if kube.IsRefusal(err) {
		return nil
	}
	return err
}

// HeldPods counts the pods of a teardown that have not had their delete.
func HeldPods(status *planner.Status) (held int) {
	for _, pod := range status.Remaining {
		if !pod.Pod.Terminating() {
			held++
		}
	}
	return held
}
