package disruption

import "slices"

// Reason is why a pod is stopped, as a step's "when" has it.
type Reason string

// The reasons.
const (
	Delete      Reason = "delete"
	ScaleToZero Reason = "scale-to-zero"
	ScaleIn     Reason = "scale-in"
	Rollout     Reason = "rollout"
	Eviction    Reason = "eviction"
)

func (r Reason) strength() int {
	if r == ScaleToZero {
		r = ScaleIn
	}
	return slices.Index([]Reason{Eviction, Rollout, ScaleIn, Delete}, r)
}

// wants is the strongest reason for which the pod's controller, or the collector, would have it gone.
// Any of a ReplicaSet's pods will do, so there it depends on which of the others stay.
func (c *Cluster) wants(p *Pod, stays func(*Pod) bool) Reason {
	switch set := p.Set; {
	case set == nil:
	case set.Gone:
		return Delete
	case set.Kind == ReplicaSet:
		pods := count(c.Pods, func(other *Pod) bool { return other.Set == set && other.active() && (other == p || stays(other)) })
		switch {
		case pods <= set.Replicas:
		case set.Deployment == nil || pods > set.Deployment.Replicas:
			return ScaleIn
		default:
			return Rollout
		}
	case set.Replicas == 0:
		return ScaleToZero
	case set.condemns(p):
		return ScaleIn
	case set.outdates(p):
		return Rollout
	}
	return ""
}

func anyPod(*Pod) bool        { return true }
func notBegun(p *Pod) bool    { return p.begun.IsZero() }
func notScaledIn(p *Pod) bool { return !p.scaledIn }

// noteReasons adds what is true of a pod now, whichever way a ReplicaSet's surplus is shared out.
func (c *Cluster) noteReasons(p *Pod) {
	for _, reason := range []Reason{c.wants(p, notBegun), c.wants(p, notScaledIn)} {
		p.reasons = include(p.reasons, reason)
	}
}

func include(reasons []Reason, reason Reason) []Reason {
	if reason == "" || slices.Contains(reasons, reason) {
		return reasons
	}
	return append(reasons, reason)
}

// picks returns the reasons whose steps a pod should get now: the strongest that is true, or if that
// has no steps the one that was asked for. There are several where more than one reading is right.
func (c *Cluster) picks(p *Pod) (picks []Reason) {
	c.noteReasons(p)
	certain := c.wants(p, notBegun)
	// A StatefulSet shows its new revision only in its status.
	readable := certain == Delete || (!c.blind && (certain != Rollout || p.Set.Kind == ReplicaSet || p.Set.Status.Generation == p.Set.Generation))
	if readable && certain.strength() > p.atLeast.strength() {
		p.atLeast = certain
	}
	for _, reason := range p.reasons {
		switch {
		case reason.strength() < p.atLeast.strength():
		case len(p.stepsFor(reason)) > 0:
			picks = include(picks, reason)
		default:
			for _, other := range slices.Concat(p.reasons, p.askedFor) {
				if slices.Contains(p.askedFor, other) || len(p.stepsFor(other)) > 0 {
					picks = include(picks, other)
				}
			}
		}
	}
	return picks
}
