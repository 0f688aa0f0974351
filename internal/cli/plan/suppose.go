package plan

import (
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"teardown/internal/ownership"
)

var longAgo = time.Unix(1, 0)

// after returns the graph as it is once the targets have been deleted.
func after(graph *ownership.Graph, targets []*ownership.Object) *ownership.Graph {
	gone := map[types.UID]bool{}
	for _, target := range targets {
		gone[target.UID] = true
	}
	result := graph.Suppose(func(o *ownership.Object) *ownership.Object {
		if gone[o.UID] {
			return nil
		}
		return o
	})
	if slices.ContainsFunc(targets, isNamespace) {
		namespace := *graph.Namespace
		namespace.Deletion, result.Namespace = longAgo, &namespace
	}
	return result
}

// family returns what the targets own, at any depth. A namespace owns all that is in it.
func family(graph *ownership.Graph, targets []*ownership.Object) map[types.UID]bool {
	var roots []types.UID
	for _, target := range targets {
		roots = append(roots, target.UID)
	}
	found := graph.Descendants(roots...)
	if slices.ContainsFunc(targets, isNamespace) {
		for _, o := range graph.Objects() {
			found[o.UID] = true
		}
	}
	return found
}

func isNamespace(o *ownership.Object) bool { return o.GroupKind() == ownership.Namespace }

// PodsOf marks the targets that are pods, and all that the others own.
func PodsOf(graph *ownership.Graph, targets []*ownership.Object) map[types.UID]bool {
	pods := family(graph, targets)
	for _, target := range targets {
		pods[target.UID] = true
	}
	maps.DeleteFunc(pods, func(uid types.UID, _ bool) bool { o := graph.Object(uid); return o == nil || !o.IsPod() })
	return pods
}

// Going returns what a delete of the target would take with it.
func Going(graph *ownership.Graph, target *ownership.Object) []*ownership.Object {
	targets := []*ownership.Object{target}
	deleted := after(graph, targets)
	cascade, owned := ownership.NewCascade(deleted, nil), family(graph, targets)
	return slices.DeleteFunc(slices.Clone(deleted.Objects()), func(o *ownership.Object) bool { return !owned[o.UID] || !cascade.WillBeDeleted(o) })
}
