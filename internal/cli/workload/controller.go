package workload

import (
	"cmp"
	"math"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"teardown/internal/ownership"
)

// Set is a StatefulSet or a ReplicaSet, and the pods that it wants.
type Set struct {
	Owner ownership.Ref
	ownership.Scale
}

// Sets says what a workload asks of the owners of its pods: itself, or a Deployment's
// ReplicaSets. With outdated, the pods that it has are of an earlier template.
func Sets(graph *ownership.Graph, workload ownership.Ref, desired Desired, outdated bool) (sets []Set) {
	replicas := ptr.Deref(desired.Replicas, math.MaxInt32)
	switch workload.GroupKind() {
	case ownership.StatefulSet:
		scale := desired.Scale
		if scale.Replicas = replicas; outdated && !scale.OnDelete {
			scale.UpdateRevision = cmp.Or(desired.Revision, desired.Template)
		}
		return []Set{{workload, scale}}
	case ownership.ReplicaSet:
		return []Set{{workload, ownership.Scale{Replicas: replicas}}}
	}
	if desired.Replicas == nil {
		replicas = 0
		for _, set := range graph.Dependents(workload.UID) {
			replicas += len(running(graph, set.UID))
		}
	}
	whole := ownership.ReplicaSetScale(&appsv1.ReplicaSet{}, &appsv1.Deployment{Spec: appsv1.DeploymentSpec{Replicas: new(int32(min(replicas, math.MaxInt32))), Strategy: desired.Strategy}})
	for _, set := range graph.Dependents(workload.UID) {
		if set.GroupKind() != ownership.ReplicaSet {
			continue
		}
		scale := ownership.Scale{Superseded: outdated, Deployment: whole.Deployment}
		if !outdated {
			scale.Replicas = min(replicas, len(running(graph, set.UID)))
			replicas -= scale.Replicas
		}
		sets = append(sets, Set{set.Ref, scale})
	}
	return sets
}

// Unwanted returns the pods that the controller will stop, in its order. A
// ReplicaSet's controller goes by their health, age and nodes, so first has the say there, if it is not nil.
func (s Set) Unwanted(graph *ownership.Graph, first func(a, b *ownership.Object) int) []*ownership.Object {
	if s.Owner.GroupKind() == ownership.ReplicaSet {
		pods := running(graph, s.Owner.UID)
		slices.Reverse(pods)
		if first != nil {
			slices.SortStableFunc(pods, first)
		}
		return pods[:max(len(pods)-s.Replicas, 0)]
	}
	pods := slices.DeleteFunc(slices.Clone(graph.Dependents(s.Owner.UID)), func(o *ownership.Object) bool {
		return !o.IsPod() || o.Terminating() || (!s.Condemns(o) && !s.Outdates(o))
	})
	rank := func(pod *ownership.Object) int64 {
		_, ordinal, _ := ownership.SplitOrdinal(pod.Name)
		if s.Condemns(pod) {
			return int64(ordinal) + math.MaxInt32
		}
		return int64(ordinal)
	}
	slices.SortFunc(pods, func(a, b *ownership.Object) int { return cmp.Compare(rank(b), rank(a)) })
	return pods
}

// OneAtATime reports whether the controller asks for the next pod only when the last is gone.
// A Deployment's rollout may take more, by its maxSurge and maxUnavailable.
func (s Set) OneAtATime() bool {
	return s.Superseded || (s.Owner.GroupKind() == ownership.StatefulSet && (!s.Parallel || s.UpdateRevision != ""))
}

func running(graph *ownership.Graph, owner types.UID) []*ownership.Object {
	return slices.DeleteFunc(slices.Clone(graph.Dependents(owner)), func(o *ownership.Object) bool { return !o.IsPod() || !o.MayRun || o.Terminating() })
}
