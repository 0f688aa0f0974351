package planner

import (
	"slices"

	"teardown/config"
	"teardown/internal/ownership"
)

// scaleReason says why a pod's controller wants it gone, by what its owner asks for. It
// is empty for a pod that the owner wants to keep. The answer is not sure while the owner
// has not been read, or its controller has yet to say which revision it rolls out.
func (p *planning) scaleReason(o *ownership.Object) (reason config.Reason, sure bool) {
	owner, _ := ownership.ScaledOwner(o)
	scale, read := p.Scales[owner.UID]
	switch {
	case !read:
		return "", false
	case scale.Superseded:
		return config.ReasonRollout, true
	case owner.GroupKind() == ownership.ReplicaSet || scale.Condemns(o):
		return config.ReasonScaleIn, true
	case scale.Unobserved:
		return config.ReasonRollout, false
	case scale.Outdates(o):
		return config.ReasonRollout, true
	default:
		return "", true
	}
}

// hasSurplus reports whether a pod's owner has one too many, besides those that are taken. A
// refused ReplicaSet controller names other pods each time, so its requests cannot be counted.
func (p *planning) hasSurplus(r *requestRoster, o *ownership.Object) bool {
	owner, _ := ownership.ScaledOwner(o)
	if owner.GroupKind() != ownership.ReplicaSet {
		return true
	}
	surplus, counted := p.surplus[owner.UID]
	if !counted {
		surplus = -p.Scales[owner.UID].Replicas
		// Pods without a node count for nothing: the controller deletes them first, and is not refused.
		for _, sibling := range p.Graph.Dependents(owner.UID) {
			if sibling.MayRun && !sibling.Terminating() && !slices.Contains(sibling.Bystanders, owner.UID) {
				surplus++
			}
		}
		p.surplus[owner.UID] = surplus
	}
	return surplus > r.taken[owner.UID]
}

// expectsMore reports whether a scale-in or a rollout will ask for further pods.
func (p *planning) expectsMore(r *requestRoster, t *teardown) bool {
	return len(t.Owners) > 0 && t.Reason != config.ReasonEviction && slices.ContainsFunc(p.Graph.Dependents(t.Owners[0].UID), func(o *ownership.Object) bool {
		if !p.livePod(o) || !o.MayRun || !Drains(&p.Policy, o, t.Reason) {
			return false
		}
		reason, sure := p.scaleReason(o)
		return sure && reason == t.Reason && (reason == config.ReasonRollout || p.hasSurplus(r, o))
	})
}

// ScalesToRead lists the owners that Input.Scales has to have.
func ScalesToRead(in Input) []ownership.Ref {
	var owners []ownership.Ref
	for uid, request := range in.Requests {
		if o := in.Graph.Object(uid); o != nil && request.By == ByController {
			if owner, ok := ownership.ScaledOwner(o); ok {
				owners = union(owners, []ownership.Ref{owner})
			}
		}
	}
	for i := range in.Records {
		if reason := in.Records[i].Reason; reason == config.ReasonScaleIn || reason == config.ReasonRollout {
			owners = union(owners, in.Records[i].Owners)
		}
	}
	return owners
}
