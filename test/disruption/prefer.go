package disruption

import (
	"slices"
	"time"
)

// SaysIdle is the pod's answer to a rule's prefer.
func (p *Pod) SaysIdle() (idle, answered bool) {
	return p.idle, p.Phase == Running && p.Health != Failing
}

// shiftWork gives a job to an idle pod, or ends that of a busy one.
func (c *Cluster) shiftWork() {
	if len(c.Pods) > 0 {
		p := pick(c.dice, c.Pods...)
		p.idle, p.workChanged = !p.idle, c.Now
		c.Tell("%s is idle: %v", p, p.idle)
	}
}

// checkChoice judges a pod that is begun for a scale-in. It must be idle, if all along there
// have been enough idle pods for what is left of the surplus.
func (c *Cluster) checkChoice(p *Pod) {
	if !p.rule.Prefer || p.Set.Kind != ReplicaSet || !p.Ready || c.over(p) {
		return
	}
	if idle, answered := p.SaysIdle(); idle && answered {
		c.Seen["idle pods that were scaled in"]++
		return
	}
	staying := c.podsOf(p.Set, func(other *Pod) bool { return other.active() && notBegun(other) })
	idle := slices.DeleteFunc(slices.Clone(staying), func(other *Pod) bool {
		idle, answered := other.SaysIdle()
		return !idle || !answered || !other.Ready || other.workChanged.After(p.since)
	})
	// An answer takes a moment to arrive.
	if len(idle) >= len(staying)-p.Set.Replicas && c.Now.Sub(p.workChanged) > 2*time.Second {
		c.fault(Idle, "%s is begun, and is busy beside %v", p, idle)
	}
}
