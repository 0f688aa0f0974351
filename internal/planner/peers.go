package planner

import (
	"cmp"
	"slices"

	"teardown/internal/ownership"
)

// maxPeers bounds the pods that one step tries in turn.
const maxPeers = 16

// peers returns the Ready pods of a pod's group, with those first that will be there the longest.
func (p *planning) peers(t *teardown, of *pod) []*ownership.Object {
	if t.group == nil {
		t.group = slices.DeleteFunc(slices.Clone(p.Graph.Objects()), func(o *ownership.Object) bool {
			return !o.IsPod() || !o.Ready || o.Terminating() || !t.Rule.Selector.Matches(o.Labels) || o.Labels[t.Rule.GroupBy] != t.Group
		})
	}
	// Counted from the end, so that a pod which stays has the lowest.
	goes := make(map[*ownership.Object]int, len(t.pods))
	for i, pod := range t.pods {
		goes[pod.Pod] = len(t.pods) - i
	}
	foreign := func(o *ownership.Object) int {
		if slices.Equal(o.Owners, of.Pod.Owners) {
			return 0
		}
		return 1
	}
	peers := slices.DeleteFunc(slices.Clone(t.group), func(o *ownership.Object) bool { return o == of.Pod })
	// A scale-in takes the highest ordinals, and asks for only one at a time.
	slices.SortStableFunc(peers, func(a, b *ownership.Object) int {
		return cmp.Or(goes[a]-goes[b], foreign(a)-foreign(b), ordinal(a.Name)-ordinal(b.Name))
	})
	return peers[:min(len(peers), maxPeers)]
}
