package planner

import (
	"cmp"
	"slices"

	"teardown/internal/ownership"
)

// maxPeers bounds the pods that one step tries in turn.
const maxPeers = 16

// peers returns the Ready pods of the pod's group, with those first that will be there the longest.
// Without groupBy the rule may select other releases too, so only the pod's own workload serves.
func (pod *pod) peers() []*ownership.Object {
	g, p := pod.g, pod.g.p
	if g.peers == nil {
		g.peers = slices.DeleteFunc(slices.Clone(p.Graph.Objects()), func(o *ownership.Object) bool {
			return !o.IsPod() || !o.Ready || o.Terminating() || !g.covers(o.Labels)
		})
	}
	// Counted from the end, so that a pod which stays has the lowest.
	goes := make(map[*ownership.Object]int, len(g.pods))
	for i, member := range g.pods {
		goes[member.object] = len(g.pods) - i
	}
	foreign := func(o *ownership.Object) int {
		if slices.Equal(o.Owners, pod.object.Owners) || p.Graph.Workload(o) == p.Graph.Workload(pod.object) {
			return 0
		}
		return 1
	}
	peers := slices.DeleteFunc(slices.Clone(g.peers), func(o *ownership.Object) bool { return o == pod.object || (g.Group == "" && foreign(o) > 0) })
	// A scale-in takes the highest ordinals, and may ask for only one at a time.
	slices.SortStableFunc(peers, func(a, b *ownership.Object) int {
		return cmp.Or(goes[a]-goes[b], foreign(a)-foreign(b), a.Ordinal()-b.Ordinal())
	})
	return peers[:min(len(peers), maxPeers)]
}
