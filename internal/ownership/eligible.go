// Package ownership holds the one rule: which objects Kubernetes is already going to
// delete, and with which propagation. It imports no client and reads no clock.
package ownership

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Facts is what the rule asks of the world. A Graph answers from a snapshot, for
// planning; the delete itself asks again of the API server.
type Facts interface {
	NamespaceTerminating() bool
	// Owner returns the object that a reference leads to, or else why there is none.
	Owner(Ref) (*Object, Absence)
}

// Eligible is the garbage collector's own test, as it would turn out without us: the
// namespace is terminating, or the object has owners and each direct one has let go.
func Eligible(facts Facts, o *Object) bool {
	return OwnersLetGo(facts, o) || facts.NamespaceTerminating()
}

// OwnersLetGo is Eligible in a namespace that is not terminating.
func OwnersLetGo(facts Facts, o *Object) bool { return allOwners(facts, o, hasLetGo) }

// Collectable reports whether the collector itself tries to delete the object. To the
// collector, an owner that waits on our finalizer is alive.
func Collectable(facts Facts, o *Object) bool { return allOwners(facts, o, goneOrDeletingDependents) }

func allOwners(facts Facts, o *Object, test func(*Object, Absence) bool) bool {
	for _, ref := range o.Owners {
		if !test(facts.Owner(ref)) {
			return false
		}
	}
	return len(o.Owners) > 0
}

func goneOrDeletingDependents(owner *Object, absence Absence) bool {
	return absence == Gone || (owner != nil && owner.DeletingDependents())
}

// hasLetGo also counts an owner that would be gone but for our finalizer. One that
// waits on any other has not let go: its operator may still need the pods.
func hasLetGo(owner *Object, absence Absence) bool {
	return goneOrDeletingDependents(owner, absence) || (owner != nil && owner.WaitsOnlyForUs())
}

// Propagation is what the collector would send when it deletes an eligible object.
func (g *Graph) Propagation(o *Object) metav1.DeletionPropagation {
	orphans := o.HasFinalizer(metav1.FinalizerOrphanDependents)
	// The collector asks whether there are dependents of any kind, and we see only
	// some kinds. So a workload is assumed to have them, unless that undoes an orphaning.
	hasDependents := len(g.Dependents(o.UID)) > 0 || (!o.IsPod() && !orphans)
	switch {
	case hasDependents && g.ownerWaitsFor(o):
		return metav1.DeletePropagationForeground
	case orphans:
		return metav1.DeletePropagationOrphan
	case o.HasFinalizer(metav1.FinalizerDeleteDependents):
		return metav1.DeletePropagationForeground
	default:
		return metav1.DeletePropagationBackground
	}
}

// MayDeadlock reports whether deleting the object could close a cycle of foreground
// deletions. The collector first unblocks the object's references, so we wait for it.
func (g *Graph) MayDeadlock(o *Object) bool {
	return o.BlocksOwner && g.ownerWaitsFor(o) && slices.ContainsFunc(g.Dependents(o.UID), (*Object).DeletingDependents)
}

func (g *Graph) ownerWaitsFor(o *Object) bool {
	return slices.ContainsFunc(o.Owners, func(ref Ref) bool {
		owner, _ := g.Owner(ref)
		return owner != nil && owner.DeletingDependents()
	})
}
