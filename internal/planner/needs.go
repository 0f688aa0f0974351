package planner

import (
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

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

// ScalesToRead lists the owners that Input.Scales has to have. An eviction needs none until its
// pod is gone, unless its rule has steps for a stronger reason. Those that could only end the
// wait for a replacement are left out if they were lately read.
func ScalesToRead(in Input, latelyRead bool) []ownership.Ref {
	var owners []ownership.Ref
	for _, request := range in.Requests {
		if o := in.Graph.Object(request.UID); o != nil && (request.By == ByController || (request.By == ByEviction && DrainsOnScale(&in.Policy, o))) {
			owner, _ := ownership.ScaledOwner(o)
			owners = union(owners, owner)
		}
	}
	for i := range in.Records {
		record := &in.Records[i]
		if len(in.Requests) == 0 && record.Claim.bars(in.Replica, in.Now) {
			continue
		}
		if slices.Contains(scaleReasons, record.Reason) {
			owners = union(owners, record.Owners...)
		}
		stronger := slices.ContainsFunc(scaleReasons, record.Rule.DrainsFor)
		for uid, member := range record.Pods {
			if member.Place != nil && member.Reason != config.ReasonDelete &&
				(stronger || member.Reason != config.ReasonEviction || (!latelyRead && in.Graph.Object(uid) == nil && record.Rule.BatchFor(member.Place.Stage) > 0)) {
				owners = union(owners, member.Place.scaled())
			}
		}
	}
	return slices.DeleteFunc(owners, func(owner ownership.Ref) bool { return owner.Name == "" })
}

// NeedsBudgets reports whether Input.Budgets has to be read.
func NeedsBudgets(in Input) bool {
	return in.Mode.Acts() && slices.ContainsFunc(in.Requests, func(request Request) bool { return request.By == ByEviction })
}
