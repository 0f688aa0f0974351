package reconciler

import (
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"teardown/internal/ownership"
	"teardown/internal/planner"
)

// lags reports whether a graph is older than what another replica has stored: it lacks
// a new member or its deletion, or still shows a member that may be gone.
func lags(graph *ownership.Graph, known, stored []planner.Record) bool {
	before, after := membersOf(known), membersOf(stored)
	for uid, member := range after {
		o := graph.Object(uid)
		if _, seen := before[uid]; !seen && member.Phase != planner.Gone && member.Phase != planner.Stopping && (o == nil || (!member.Requested() && !ownership.Eligible(graph, o))) {
			return true
		}
	}
	for i := range known {
		was := &known[i]
		// A member that has left such a record has been spared.
		if slices.ContainsFunc(stored, func(r planner.Record) bool {
			return r.Key == was.Key && r.Started.Equal(was.Started) && r.Tally == (planner.Tally{})
		}) {
			continue
		}
		for uid := range was.Pods {
			if _, kept := after[uid]; !kept && graph.Object(uid) != nil {
				return true
			}
		}
	}
	return false
}

func membersOf(records []planner.Record) map[types.UID]planner.Member {
	all := map[types.UID]planner.Member{}
	for i := range records {
		maps.Copy(all, records[i].Pods)
	}
	return all
}

// workloadKinds lists the kinds of open teardowns' workloads, to see whether they are still there, or have been created again.
func workloadKinds(records []planner.Record) []schema.GroupKind {
	var kinds []schema.GroupKind
	for i := range records {
		if !records[i].Stored {
			continue
		}
		for _, owner := range append(slices.Clip(records[i].Owners), records[i].Subject) {
			kinds = append(kinds, owner.GroupKind())
		}
		for _, member := range records[i].Pods {
			if member.Place != nil {
				kinds = append(kinds, member.Place.Workload.GroupKind())
			}
		}
	}
	slices.SortFunc(kinds, func(a, b schema.GroupKind) int { return strings.Compare(a.String(), b.String()) })
	return slices.Compact(kinds)
}
