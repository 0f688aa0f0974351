package planner

import (
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"teardown/internal/ownership"
)

// finalizers makes owners wait for their descendants, and Services for their pods.
type finalizers struct {
	*planning
	groups []*group
	// givingWay holds the owners that cannot wait for their descendants.
	givingWay map[types.UID]bool
}

func newFinalizers(p *planning, groups []*group) *finalizers {
	return &finalizers{planning: p, groups: groups, givingWay: map[types.UID]bool{}}
}

func (f *finalizers) plan() {
	for _, o := range f.Graph.Objects() {
		if !o.IsPod() {
			f.keep(o)
			f.foreground(o)
		}
	}
}

// setFinalizer plans whatever change makes the object carry the finalizer, or not.
func (f *finalizers) setFinalizer(o *ownership.Object, finalizer string, want bool) {
	has := o.HasFinalizer(finalizer)
	// The API refuses a new finalizer on a terminating object.
	want = want && f.Mode.Acts() && !f.Release.All && (has || !o.Terminating())
	if has != want {
		f.Finalizers = append(f.Finalizers, FinalizerChange{Object: o, Finalizer: finalizer, Add: want, BeforeDeletes: f.givingWay[o.UID]})
	}
	if (has || want) && !slices.Contains(f.Finalized, o.GroupKind()) {
		f.Finalized = append(f.Finalized, o.GroupKind())
	}
}
