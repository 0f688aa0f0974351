// Package release is `teardown release`: it lets held pods go at once, with their own
// grace, and takes our finalizers off. It needs no function.
package release

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"teardown/config"
	"teardown/internal/cli/deletion"
	"teardown/internal/cli/live"
	"teardown/internal/ownership"
	"teardown/internal/planner"
	"teardown/internal/reconciler"
	"teardown/internal/state"
)

// Operation is one release, over all the namespaces of a scope.
type Operation struct {
	cluster *live.Connection
	scope   live.Scope
	// kinds has each namespace to visit, and the kinds in it that carry our finalizers.
	kinds map[string][]schema.GroupKind
	// Unsearched is why some kind could not be searched for finalizers, if so.
	Unsearched error
	// Notes name what could not be read, and so may still be held.
	Notes []string
	// CutShort has a warning for each teardown that Run has ended before its time.
	CutShort []string
}

// Pending is what a release would do in one namespace.
type Pending struct {
	Namespace string
	// Teardowns are those that still hold something.
	Teardowns []planner.Status
	// Hidden are those that only the function can release, since the caller may not read their records.
	Hidden     []planner.Status
	Finalizers []planner.FinalizerChange
	// Stranded are the pods to hand back to the garbage collector.
	Stranded []*ownership.Object
	// EndpointSlices are those that the gate still holds for a Service that is no longer kept.
	EndpointSlices []*ownership.Object
}

// New finds where there may be anything to release. It trusts neither the
// label nor the stored state, since an uninstall may have removed both.
func New(ctx context.Context, cluster *live.Connection, scope live.Scope) (*Operation, error) {
	r := &Operation{cluster: cluster, scope: scope, kinds: map[string][]schema.GroupKind{}}
	found, err := cluster.FindFinalizers(ctx, scope.Namespace, []string{config.KeepFinalizer, config.ForegroundFinalizer, deletion.StopFinalizer})
	r.Unsearched = err
	maps.Copy(r.kinds, found)
	names, err := cluster.Names(ctx, scope.Namespace)
	if err != nil {
		return nil, err
	}
	if scope.Namespace == "" {
		stored, err := state.Namespaces(ctx, cluster.Core.ConfigMaps(cluster.Settings.SystemNamespace))
		if names = append(names, stored...); err != nil && !apierrors.IsForbidden(err) {
			return nil, err
		}
	}
	for _, name := range names {
		r.kinds[name] = append(r.kinds[name], scope.Kinds()...)
	}
	return r, nil
}

// Pending says what Run would do, for the namespaces in which that is anything.
func (r *Operation) Pending(ctx context.Context) ([]Pending, error) {
	var all []Pending
	err := r.visit(nil, func(n *releasing) error {
		_, err := (&reconciler.Reconciler{Source: n, Clock: n.Clock, Planner: n.plan}).Plan(ctx)
		if len(n.pending.Teardowns)+len(n.pending.Hidden)+len(n.pending.Finalizers)+len(n.pending.Stranded)+len(n.pending.EndpointSlices) > 0 {
			all = append(all, n.pending)
		}
		return err
	})
	return all, err
}

// Run releases, and returns once every held pod has had its delete. A namespace
// that fails does not keep the others from being released.
func (r *Operation) Run(ctx context.Context, tell func(live.Write)) error {
	return r.visit(tell, func(n *releasing) error {
		err := errors.Join(n.Run(ctx, n, n.plan, n.holds), n.markHidden(ctx), n.handBack(ctx))
		if err != nil && !errors.Is(err, live.ErrNoNamespace) {
			return err
		}
		for _, title := range slices.Sorted(maps.Values(n.cutShort)) {
			r.CutShort = append(r.CutShort, fmt.Sprintf(
				"the %s in %s had not finished. Its remaining pods go at once, with their own grace, in no order and undrained.", title, n.Name))
		}
		return errors.Join(err, n.forget(ctx))
	})
}

func (r *Operation) visit(tell func(live.Write), do func(*releasing) error) error {
	var errs []error
	for _, name := range slices.Sorted(maps.Keys(r.kinds)) {
		n := newReleasing(r.cluster.In(name), r.scope, r.kinds[name], tell)
		err := do(n)
		r.Notes = append(r.Notes, n.Unreadable...)
		if r.scope.Namespace != "" || !errors.Is(err, live.ErrNoNamespace) {
			errs = append(errs, err)
		}
	}
	return errors.Join(errs...)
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

// Noun names a teardown as it follows "the".
func Noun(status *planner.Status) string {
	if status.Reason != config.ReasonDelete {
		return status.Title
	}
	return "teardown of " + status.Title
}
