package ownership

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"teardown/config"
)

// Cascade looks further up the owner chains than the rule does, to tell what will
// be eligible once the levels above have been deleted. It can be wrong, so it decides
// what to wait for and what to show, and never permits a delete.
type Cascade struct {
	graph         *Graph
	willBeDeleted map[types.UID]bool
	// foreground marks the objects that will be deleted with that propagation.
	foreground map[types.UID]bool
	refused    map[types.UID]bool
}

// NewCascade walks down from the eligible objects. The walk stops at those in
// refused, whose delete the API server has turned down.
func NewCascade(g *Graph, refused map[types.UID]bool) *Cascade {
	f := &Cascade{graph: g, willBeDeleted: map[types.UID]bool{}, foreground: map[types.UID]bool{}, refused: refused}
	for candidates := g.Objects(); len(candidates) > 0; {
		var next []*Object
		for _, o := range candidates {
			if !f.WillBeDeleted(o) && f.admit(o) {
				next = append(next, g.Dependents(o.UID)...)
			}
		}
		candidates = next
	}
	return f
}

// WillBeDeleted reports whether the object is eligible or is expected to be.
func (f *Cascade) WillBeDeleted(o *Object) bool { return f.willBeDeleted[o.UID] }

// Root returns the owner whose deletion began the end of an object that will be deleted, as far up
// as the graph still shows. For an object without owners it is the namespace.
func (f *Cascade) Root(o *Object) Ref {
	root := f.graph.Namespace.Ref
	seen := map[types.UID]bool{}
	for o != nil && len(o.Owners) > 0 && f.WillBeDeleted(o) && !seen[o.UID] {
		seen[o.UID] = true
		root = o.Owners[0]
		o, _ = f.graph.Owner(root)
	}
	return root
}

func (f *Cascade) admit(o *Object) bool {
	if f.graph.NamespaceTerminating() {
		f.willBeDeleted[o.UID] = true
		return true
	}
	foreground := false
	for _, ref := range o.Owners {
		owner, absence := f.graph.Owner(ref)
		switch {
		case absence == Gone:
		case owner == nil:
			return false
		case owner.DeletingDependents():
			foreground = true
		case owner.WaitsOnlyForUs():
		case f.willLetGo(owner):
			foreground = foreground || f.foreground[owner.UID] || owner.HasFinalizer(metav1.FinalizerDeleteDependents)
		default:
			return false
		}
	}
	if len(o.Owners) == 0 {
		return false
	}
	f.willBeDeleted[o.UID] = true
	if foreground {
		f.foreground[o.UID] = true
	}
	return true
}

func (f *Cascade) willLetGo(owner *Object) bool {
	switch {
	case f.refused[owner.UID] || owner.Terminating() || !f.WillBeDeleted(owner):
		return false
	case owner.IsPod():
		// A pod lets go only in its turn. Dependents that were to go before it would wait for it, and it for them.
		return false
	case f.foreground[owner.UID]:
		return true
	case owner.HasFinalizer(metav1.FinalizerOrphanDependents):
		return false
	case owner.HasFinalizer(metav1.FinalizerDeleteDependents):
		return true
	default:
		return !slices.ContainsFunc(owner.Finalizers, func(name string) bool { return name != config.ForegroundFinalizer })
	}
}

// LetsGo reports whether an owner has let go of its dependents or is expected to.
func (f *Cascade) LetsGo(ref Ref) bool {
	owner, absence := f.graph.Owner(ref)
	return hasLetGo(owner, absence) || (owner != nil && f.willLetGo(owner))
}
