package planner

import (
	"fmt"
	"slices"

	"teardown/config"
	"teardown/internal/ownership"
)

// deleteDependents stands in for the collector, which leaves an owner's dependents
// alone while our finalizer keeps it. Deleting the owner again in the foreground would
// be less work, but the collector passes that down, past a descendant's own finalizers.
func (f *finalizers) deleteDependents(owner *ownership.Object, key TeardownKey) {
	for _, o := range f.Graph.Dependents(owner.UID) {
		if !o.Terminating() && !f.waitsItsTurn(o) && !f.undeletable(o) {
			f.delete(key, o, config.Grace{})
		}
	}
}

// waitsItsTurn reports whether it is for a teardown to say when the object goes.
func (f *finalizers) waitsItsTurn(o *ownership.Object) bool {
	if o.IsPod() {
		return !config.Skipped(o.Labels) && !o.Finished
	}
	return o.GroupKind() == ownership.Route && slices.Contains(f.Kinds, ownership.Route)
}

func (f *finalizers) undeletable(o *ownership.Object) bool {
	return f.Refused[o.UID] || slices.Contains(ownership.NeverDeleted, o.GroupKind())
}

// obstacle says why an owner has to go before the descendants that are left, or is empty.
func (f *finalizers) obstacle(owner *ownership.Object, left []*ownership.Object) string {
	if shared := f.sharedDependent(owner); shared != "" {
		return shared
	}
	var stuck []*ownership.Object
	leadsFurther := false
	for _, o := range f.Graph.Dependents(owner.UID) {
		if o.Terminating() {
			continue
		}
		if f.undeletable(o) {
			stuck = append(stuck, o)
			leadsFurther = leadsFurther || len(f.Graph.Dependents(o.UID)) > 0
		}
	}
	switch {
	case leadsFurther || (len(stuck) > 0 && len(stuck) >= len(left)):
		return "teardown may not delete " + nameSome(stuck)
	case len(left) == 0 && !slices.Contains(config.DefaultKinds(), owner.GroupKind()):
		return f.hiddenKind()
	default:
		return ""
	}
}

// hiddenKind tells of a kind that may stand between a custom owner and its pods.
func (f *finalizers) hiddenKind() string {
	for _, o := range f.Graph.Objects() {
		for _, ref := range o.Owners {
			if _, absence := f.Graph.Owner(ref); absence == ownership.Unreadable {
				return fmt.Sprintf("teardown cannot read the kind %s, so it cannot tell whether %s is one", ref.GroupKind(), o)
			}
		}
	}
	return ""
}

// sharedDependent says why an owner that shares a dependent cannot wait, or is empty.
func (f *finalizers) sharedDependent(owner *ownership.Object) string {
	if o, other := f.cascade.SharedDependent(owner); o != nil {
		return fmt.Sprintf("%s also belongs to %s, and only the garbage collector may part it from one owner", o, other)
	}
	return ""
}
