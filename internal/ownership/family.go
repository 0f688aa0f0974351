package ownership

import (
	"slices"
	"strings"
	"sync"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
)

// Workload names what people know a pod by: its Deployment rather than its ReplicaSet.
func (g *Graph) Workload(pod *Object) Ref {
	if len(pod.Owners) == 0 {
		return pod.Ref
	}
	owner, scaled := ScaledOwner(pod)
	if !scaled {
		return pod.Owners[0]
	}
	if set, _ := g.Owner(owner); set != nil && set.GroupKind() == ReplicaSet && len(set.Owners) > 0 {
		return set.Owners[0]
	}
	return owner
}

// UnknownOwner returns an owner of which there is no telling whether it exists, and why, or else zero.
func (g *Graph) UnknownOwner(o *Object) (Ref, Absence) {
	for _, ref := range o.Owners {
		if _, absence := g.Owner(ref); absence.Unknown() {
			return ref, absence
		}
	}
	return Ref{}, 0
}

// Strays returns the ownerless objects that match an owner's selector.
func (g *Graph) Strays(owner *Object) (found []*Object) {
	if owner.Selector == nil || owner.Selector.Empty() {
		return nil
	}
	for _, o := range g.objects {
		if len(o.Owners) == 0 && !o.Terminating() && owner.Selector.Matches(labels.Set(o.Labels)) {
			found = append(found, o)
		}
	}
	return found
}

// named finds an object, or returns nil. The objects are in order.
func (g *Graph) named(ref Ref) *Object {
	i, _ := slices.BinarySearchFunc(g.objects, ref.Name, func(o *Object, name string) int { return strings.Compare(o.Name, name) })
	for ; i < len(g.objects) && g.objects[i].Name == ref.Name; i++ {
		if g.objects[i].SameName(ref) {
			return g.objects[i]
		}
	}
	return nil
}

// Successors returns the live objects that have taken the names of deleted ones.
func (f *Cascade) Successors(deleted ...Ref) (found []*Object) {
	for _, old := range deleted {
		if o := f.graph.named(old); o != nil && o.UID != old.UID && !o.Terminating() && !f.WillBeDeleted(o) && !slices.Contains(found, o) {
			found = append(found, o)
		}
	}
	return found
}

// DeletedAbove names the object whose deletion began a pod's end. It proves nothing.
//
// The collector removes a Deployment's ReplicaSets within milliseconds, and all that is
// then left of the Deployment is the start of their names.
func (f *Cascade) DeletedAbove(pod *Object) Ref {
	root := f.Root(pod)
	name, generated := strings.CutSuffix(root.Name, "-"+pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey])
	if !generated || root.GroupKind() != ReplicaSet || f.graph.Object(root.UID) != nil {
		return root
	}
	ref := Ref{APIVersion: root.APIVersion, Kind: Deployment.Kind, Name: name}
	switch deployment := f.graph.named(ref); {
	case deployment == nil:
		return ref
	case deployment.Terminating():
		return deployment.Ref
	default:
		return root
	}
}

// Below returns what goes once the roots have: their descendants, but for those that another
// owner keeps alive. It leaves out, with all below them, the objects for which stops is true.
func (f *Cascade) Below(roots []types.UID, stops func(parent types.UID, o *Object) bool) (found []*Object) {
	going := map[types.UID]bool{}
	for _, uid := range roots {
		going[uid] = true
	}
	listed := map[types.UID]bool{roots[0]: true}
	keptAlive := func(ref Ref) bool { return !going[ref.UID] && !f.LetsGo(ref) }
	for queue := slices.Clone(roots); len(queue) > 0; queue = queue[1:] {
		for _, o := range f.graph.Dependents(queue[0]) {
			if !listed[o.UID] && !stops(queue[0], o) && !slices.ContainsFunc(o.Owners, keptAlive) {
				listed[o.UID], going[o.UID], found, queue = true, true, append(found, o), append(queue, o.UID)
			}
		}
	}
	return found
}

// SharedDependent finds a dependent of an owner that another keeps alive. The collector would drop its
// reference to this owner now. Left in place, that would have it deleted if the other orphaned it later.
// It also finds one whose other owner goes in the foreground: the collector would take this
// owner for a live one, and drop the reference that makes the other wait.
func (f *Cascade) SharedDependent(owner *Object) (dependent *Object, other Ref) {
	waiting := sync.OnceValue(f.inTheForeground)
	for _, o := range f.graph.Dependents(owner.UID) {
		i := slices.IndexFunc(o.Owners, func(ref Ref) bool { return ref.UID != owner.UID && (!f.LetsGo(ref) || waiting()[ref.UID]) })
		if i >= 0 && !o.Terminating() {
			return o, o.Owners[i]
		}
	}
	return nil, Ref{}
}

// inTheForeground returns the objects that go in foreground deletion, which the collector passes down.
func (f *Cascade) inTheForeground() map[types.UID]bool {
	var roots []types.UID
	for _, o := range f.graph.objects {
		if o.HasFinalizer(metav1.FinalizerDeleteDependents) && (o.Terminating() || f.WillBeDeleted(o)) {
			roots = append(roots, o.UID)
		}
	}
	found := f.graph.Descendants(roots...)
	for _, uid := range roots {
		found[uid] = true
	}
	return found
}
