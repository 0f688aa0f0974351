package live

import (
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"teardown/internal/ownership"
	"teardown/internal/planner"
)

// Scope is the teardowns that a command is about.
type Scope struct {
	// Namespace is empty for all of them.
	Namespace string
	// Owner, if it has a name, narrows the scope to that object. It may be long gone.
	Owner ownership.Ref
	// Pods are known to go with Owner, although nothing may lead from them to it any more.
	Pods map[types.UID]bool
}

// Whole reports whether the scope takes in all of a namespace.
func (s Scope) Whole() bool { return s.Owner.Name == "" || s.Owner.GroupKind() == ownership.Namespace }

// Kinds lists the kind that a graph must have if it is to show Owner.
func (s Scope) Kinds() []schema.GroupKind {
	if s.Whole() {
		return nil
	}
	return []schema.GroupKind{s.Owner.GroupKind()}
}

// Covers reports whether a teardown is in the scope.
func (s Scope) Covers(t *planner.Status) bool {
	return s.Whole() || s.Owner.SameName(t.Subject) || slices.ContainsFunc(t.Owners, s.Owner.SameName) ||
		slices.ContainsFunc(t.Remaining, func(pod planner.PodStatus) bool { return s.CoversPod(pod.Pod) })
}

// CoversRun reports whether a teardown that is over was in the scope. An owner with a UID has no part in its namesakes'.
func (s Scope) CoversRun(run *Run) bool {
	for uid, about := range run.About {
		set, _, numbered := ownership.SplitOrdinal(about.Name)
		member := numbered && about.GroupKind() == ownership.Pod && s.Owner.GroupKind() == ownership.StatefulSet && set == s.Owner.Name
		if s.Pods[uid] || uid == s.Owner.UID || (s.Owner.UID == "" && (s.Whole() || member || s.Owner.SameName(about))) {
			return true
		}
	}
	return false
}

// CoversPod reports whether a pod is in the scope.
func (s Scope) CoversPod(pod *ownership.Object) bool {
	if s.Whole() || s.Pods[pod.UID] || s.Owner.SameName(pod.Ref) {
		return true
	}
	if service, ok := ownership.KnativeServiceOf(pod); ok && s.Owner.SameName(service) {
		return true
	}
	// Once its ReplicaSet is gone, only that name is left of a Deployment.
	replicaSet := s.Owner.Name + "-" + pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey]
	return slices.ContainsFunc(pod.Owners, func(owner ownership.Ref) bool {
		return s.Owner.SameName(owner) || (s.Owner.GroupKind() == ownership.Deployment && owner.GroupKind() == ownership.ReplicaSet && owner.Name == replicaSet)
	})
}

// Find returns the object that has Owner's name now, or nil.
func (s Scope) Find(graph *ownership.Graph) *ownership.Object {
	if s.Owner.SameName(graph.Namespace.Ref) {
		return graph.Namespace
	}
	if i := slices.IndexFunc(graph.Objects(), func(o *ownership.Object) bool { return s.Owner.SameName(o.Ref) }); i >= 0 {
		return graph.Objects()[i]
	}
	return nil
}
