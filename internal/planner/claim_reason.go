package planner

import (
	"slices"

	"teardown/config"
	"teardown/internal/ownership"
)

// scaleReasons are those for which a workload's controller deletes a pod.
var scaleReasons = []config.Reason{config.ReasonScaleIn, config.ReasonScaleToZero, config.ReasonRollout}

// surplus counts the pods that a ReplicaSet has too many. A refused ReplicaSet controller
// names other pods each time, so its requests cannot be counted.
type surplus struct {
	// live is how many pods it has. held of them are members, and passed have been let through.
	live, held, passed int
}

func (c *claims) surplusOf(set ownership.Ref) *surplus {
	if c.surplus[set.UID] == nil {
		s := &surplus{}
		for _, o := range c.Graph.Dependents(set.UID) {
			// Pods that do not run count for nothing: the controller deletes them first, and is not refused.
			runs := o.MayRun && (!o.NeverStarted || DrainsOnScale(&c.Policy, o))
			if runs && !o.Terminating() && !slices.Contains(o.NonControllers, set.UID) {
				s.live++
			}
		}
		c.surplus[set.UID] = s
	}
	return c.surplus[set.UID]
}

// scaleReason says why a pod's controller wants it gone, besides the members so far. It is
// empty for a pod that the owner wants to keep. The answer is not sure while the owner has
// not been read, or its controller has yet to take up a new template or a reversed scale-in.
func (c *claims) scaleReason(o *ownership.Object) (reason config.Reason, sure bool) {
	owner, scaled := ownership.ScaledOwner(o)
	scale, read := c.Scales[owner.UID]
	switch {
	case !scaled || !read:
		return "", !scaled
	case owner.GroupKind() == ownership.ReplicaSet:
		if reason = c.surplusOf(owner).reason(scale); reason == config.ReasonRollout && scale.Lagging {
			return "", false
		}
		return reason, true
	case scale.Replicas == 0:
		return config.ReasonScaleToZero, true
	case scale.Condemns(o):
		return config.ReasonScaleIn, true
	case scale.Unobserved:
		return config.ReasonRollout, false
	case scale.Outdates(o):
		return config.ReasonRollout, true
	default:
		return "", true
	}
}

// reason is that of the next pod to go. It is a scale-in only if the whole workload wants fewer
// pods than this ReplicaSet alone has. A rollout, or its undoing, only moves pods between ReplicaSets.
func (s *surplus) reason(scale ownership.Scale) config.Reason {
	switch left := s.live - s.held - s.passed; {
	case left <= scale.Replicas:
		return ""
	case left > scale.Desired() && !scale.ForeignOwner:
		return config.ReasonScaleIn
	default:
		return config.ReasonRollout
	}
}

// hold counts a member against its ReplicaSet's surplus.
func (c *claims) hold(o *ownership.Object) {
	if owner, _ := ownership.ScaledOwner(o); owner.GroupKind() == ownership.ReplicaSet && !o.Terminating() && o.MayRun {
		c.surplusOf(owner).held++
		// Refused one pod, its controller asks for another. None of them may pass unseen.
		c.Verdicts[owner.UID] = Verdict{Action: Hold}
	}
}

// expectsMore reports whether a scale-in or a rollout will ask for further pods of the group.
func (c *claims) expectsMore(g *group) bool {
	return slices.Contains(scaleReasons, g.Reason) && slices.ContainsFunc(g.Owners, func(owner ownership.Ref) bool {
		return slices.ContainsFunc(c.Graph.Dependents(owner.UID), func(o *ownership.Object) bool {
			if !c.livePod(o) || !o.MayRun || !g.takes(o) {
				return false
			}
			reason, sure := c.scaleReason(o)
			if reason == "" && c.Scales[owner.UID].Superseded {
				reason = config.ReasonRollout
			}
			return sure && reason == g.Reason && Drains(&c.Policy, o, reason)
		})
	})
}
