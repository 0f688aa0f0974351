package planner

import (
	"cmp"
	"slices"

	"teardown/internal/ownership"
)

// maxPeers bounds the pods that one step tries in turn.
const maxPeers = 16

// runningPeers returns the other pods of the pod's group that run, Ready or not. Without
// groupBy the rule may select other releases too, so only the pod's own workload counts.
func (pod *pod) runningPeers() []*ownership.Object {
	g := pod.g
	if g.peers == nil {
		g.peers = slices.DeleteFunc(slices.Clone(g.p.Graph.Objects()), func(o *ownership.Object) bool {
			return !o.IsPod() || !o.MayRun || o.NeverStarted || o.Terminating() || !g.covers(o.Labels)
		})
	}
	return slices.DeleteFunc(slices.Clone(g.peers), func(o *ownership.Object) bool { return o == pod.object || (g.Group == "" && !pod.sameWorkload(o)) })
}

func (pod *pod) sameWorkload(o *ownership.Object) bool {
	return slices.Equal(o.Owners, pod.object.Owners) || pod.g.p.Graph.Workload(o) == pod.g.p.Graph.Workload(pod.object)
}

// peers returns the Ready ones, with those first that will be there the longest.
func (pod *pod) peers() []*ownership.Object {
	g := pod.g
	// Counted from the end, so that a pod which stays has the lowest.
	goes := make(map[*ownership.Object]int, len(g.pods))
	for i, member := range g.pods {
		goes[member.object] = len(g.pods) - i
	}
	foreign := func(o *ownership.Object) int {
		if pod.sameWorkload(o) {
			return 0
		}
		return 1
	}
	peers := slices.DeleteFunc(pod.runningPeers(), func(o *ownership.Object) bool { return !o.Ready })
	// A scale-in takes the highest ordinals, and may ask for only one at a time.
	slices.SortStableFunc(peers, func(a, b *ownership.Object) int {
		return cmp.Or(goes[a]-goes[b], foreign(a)-foreign(b), a.Ordinal()-b.Ordinal())
	})
	return peers[:min(len(peers), maxPeers)]
}
