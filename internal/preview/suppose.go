package preview

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"teardown/internal/doom"
)

var longAgo = time.Unix(1, 0)

// after returns the graph as it is once the targets have been deleted.
func after(graph *doom.Graph, targets []*doom.Object) *doom.Graph {
	gone := map[types.UID]bool{}
	for _, target := range targets {
		gone[target.UID] = true
	}
	result := graph.Suppose(func(o *doom.Object) *doom.Object {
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
func family(graph *doom.Graph, targets []*doom.Object) map[types.UID]bool {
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

func isNamespace(o *doom.Object) bool { return o.GroupKind() == doom.Namespace }

// Going returns what a delete of the target would take with it.
func Going(graph *doom.Graph, target *doom.Object) []*doom.Object {
	targets := []*doom.Object{target}
	deleted := after(graph, targets)
	forecast, owned := doom.NewForecast(deleted, nil), family(graph, targets)
	return slices.DeleteFunc(slices.Clone(deleted.Objects()), func(o *doom.Object) bool { return !owned[o.UID] || !forecast.Fated(o) })
}
