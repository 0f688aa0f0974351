package planner

import (
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"teardown/config"
	"teardown/internal/ownership"
)

// FinalizerKinds lists the kinds on which a policy wants finalizers, and what those
// hold with them. Input.Graph has to include them, although no pod leads to them.
func FinalizerKinds(policy config.Policy, foreground []schema.GroupKind) []schema.GroupKind {
	if slices.ContainsFunc(policy.Rules, func(rule config.Rule) bool { return !rule.KeepServices.IsZero() }) {
		return append(slices.Clip(foreground), ownership.Service, ownership.EndpointSlice)
	}
	return foreground
}

// KindsToRead lists the kinds of open teardowns' workloads, to see whether they are still there, or have been created again.
func KindsToRead(records []Record) []schema.GroupKind {
	var kinds []schema.GroupKind
	for i := range records {
		if !records[i].Stored {
			continue
		}
		for _, owner := range append(slices.Clip(records[i].Owners), records[i].Subject) {
			kinds = union(kinds, owner.GroupKind())
		}
		for _, member := range records[i].Pods {
			if member.Place != nil {
				kinds = union(kinds, member.Place.Workload.GroupKind())
			}
		}
	}
	slices.SortFunc(kinds, func(a, b schema.GroupKind) int { return strings.Compare(a.String(), b.String()) })
	return kinds
}

// ScalesToRead lists the owners that Input.Scales has to have. An eviction needs none until its
// pod is gone, unless its rule has steps for a stronger reason.
func ScalesToRead(in Input) []ownership.Ref {
	var owners []ownership.Ref
	for _, request := range in.Requests {
		if o := in.Graph.Object(request.UID); o != nil && (request.By == ByController || (request.By == ByEviction && DrainsOnScale(&in.Policy, o))) {
			owner, _ := ownership.ScaledOwner(o)
			owners = union(owners, owner)
		}
	}
	for i := range in.Records {
		record := &in.Records[i]
		if slices.Contains(scaleReasons, record.Reason) {
			owners = union(owners, record.Owners...)
		}
		stronger := slices.ContainsFunc(scaleReasons, record.Rule.DrainsFor)
		for uid, member := range record.Pods {
			if member.Place != nil && member.Reason != config.ReasonDelete &&
				(stronger || member.Reason != config.ReasonEviction || (in.Graph.Object(uid) == nil && record.batchFor(member.Place.Stage) > 0)) {
				owners = union(owners, member.Place.Owner)
			}
		}
	}
	return slices.DeleteFunc(owners, func(owner ownership.Ref) bool { return owner.Name == "" })
}

// NeedsBudgets reports whether Input.Budgets has to be read.
func NeedsBudgets(in Input) bool {
	return in.Mode.Acts() && slices.ContainsFunc(in.Requests, func(request Request) bool { return request.By == ByEviction })
}

// Lags reports whether a graph is older than what another replica has stored: it lacks
// a new member or its deletion, or still shows a member of a teardown that is over.
func Lags(graph *ownership.Graph, known, stored []Record) bool {
	members := func(records []Record) map[types.UID]Member {
		all := map[types.UID]Member{}
		for i := range records {
			maps.Copy(all, records[i].Pods)
		}
		return all
	}
	before, after := members(known), members(stored)
	for uid, member := range after {
		o := graph.Object(uid)
		if _, seen := before[uid]; !seen && member.Phase != Gone && member.Phase != Stopping && (o == nil || (!member.Requested() && !ownership.Eligible(graph, o))) {
			return true
		}
	}
	for uid := range before {
		if _, kept := after[uid]; !kept && graph.Object(uid) != nil {
			return true
		}
	}
	return false
}
