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

// Pending says line by line what Run would do, and is empty if that is nothing.
func (r *Operation) Pending(ctx context.Context) (lines []string, _ error) {
	err := r.visit(nil, func(n *releasing) error {
		next, err := (&reconciler.Reconciler{Source: n, Clock: n.Clock, Planner: n.plan}).Plan(ctx)
		if own := n.describe(&next.Plan); len(own) > 0 {
			lines = append(append(lines, "In namespace "+n.Name+":"), own...)
		}
		return err
	})
	return lines, err
}

// Run releases, and returns once every held pod has had its delete. A namespace
// that fails does not keep the others from being released.
func (r *Operation) Run(ctx context.Context, tell func(namespace, change string)) error {
	return r.visit(tell, func(n *releasing) error {
		err := errors.Join(n.Run(ctx, n, n.plan, n.holds), n.markHidden(ctx), n.handBack(ctx))
		if err != nil && !errors.Is(err, live.ErrNoNamespace) {
			return err
		}
		for _, title := range slices.Sorted(maps.Values(n.cutShort)) {
			// A running function may have sent all the deletes, and left nothing else to tell.
			n.Tell(title + " released")
			r.CutShort = append(r.CutShort, fmt.Sprintf(
				"the %s in %s had not finished. Its remaining pods go at once, with their own grace, in no order and undrained.", title, n.Name))
		}
		return errors.Join(err, n.forget(ctx))
	})
}

func (r *Operation) visit(tell func(namespace, change string), do func(*releasing) error) error {
	var errs []error
	for _, name := range slices.Sorted(maps.Keys(r.kinds)) {
		n := newReleasing(r.cluster.In(name), r.scope, r.kinds[name], func(change string) { tell(name, change) })
		err := do(n)
		r.Notes = append(r.Notes, n.Unreadable...)
		if r.scope.Namespace != "" || !errors.Is(err, live.ErrNoNamespace) {
			errs = append(errs, err)
		}
	}
	return errors.Join(errs...)
}
