package planner

import (
	"fmt"

	"teardown/config"
	"teardown/internal/ownership"
)

// claimEvictions gives each evictor a true answer. Some take a refusal as final and evict another
// pod instead, so a refusal starts nothing, and a pod is a member only once it has been promised.
func (c *claims) claimEvictions() {
	// An evicted pod of a ReplicaSet is surplus in place of one that still waits.
	for _, pod := range c.members {
		if pod.Phase == Waiting && pod.Place != nil && Holdable(pod.object) {
			c.surplusOf(pod.Place.Owner).held--
		}
	}
	for _, request := range c.Requests {
		_, answered := c.Answers[request.ID()]
		if o := c.Graph.Object(request.UID); o != nil && request.By == ByEviction && !answered {
			c.answer(request, c.evict(o, request))
		}
	}
}

func (c *claims) evict(o *ownership.Object, request Request) Verdict {
	reason, sure := c.evictionReason(o)
	switch {
	case !c.Mode.Acts():
		return c.observe(o, reason)
	case !Holdable(o):
		return Verdict{Action: Allow}
	case c.members[o.UID] != nil:
		return c.members[o.UID].evict(request)
	case !sure:
		return Verdict{}
	case reason == "":
		return c.evictUndrained(o)
	case c.Budgets == nil:
		return Verdict{}
	case len(c.capacity.budgetsOf(o)) > 1:
		return Verdict{Action: Allow} // the API server refuses it, and says why
	}
	switch result, known := c.dryRun(o, request); {
	case !known:
		return Verdict{}
	case result.ByBudget:
		return Verdict{Action: Refuse, Why: result.Refusal}
	case result.Refusal != "":
		return Verdict{Action: Allow}
	}
	request.Reason = config.ReasonEviction
	candidate := c.candidate(o, request, reason)
	if waitsFor := candidate.mayBegin(); waitsFor != "" {
		return Verdict{Action: Refuse, Why: "it cannot be drained yet, and would have to wait for " + waitsFor}
	}
	pod := c.enqueue(candidate)
	pod.arrange()
	pod.begin()
	return pod.accept()
}

// evictionReason is the strongest true reason for which an evicted pod has steps, or empty if it has none.
func (c *claims) evictionReason(o *ownership.Object) (_ config.Reason, sure bool) {
	if DrainsOnScale(&c.Policy, o) {
		owner, scaled := ownership.ScaledOwner(o)
		if _, read := c.Scales[owner.UID]; scaled && !read {
			return "", false
		}
		if reason, sure := c.scaleReason(o); sure && Drains(&c.Policy, o, reason) {
			return reason, true
		}
	}
	if Drains(&c.Policy, o, config.ReasonEviction) {
		return config.ReasonEviction, true
	}
	return "", true
}

// evictUndrained lets a pod without steps go, unless pods that we began have used up its budget.
func (c *claims) evictUndrained(o *ownership.Object) Verdict {
	if c.capacity.empty() {
		return Verdict{Action: Allow}
	}
	if c.Budgets == nil {
		return Verdict{}
	}
	if budget, ours := c.capacity.fullBudget(o); ours {
		return Verdict{Action: Refuse, Why: fmt.Sprintf("the disruption budget %s has no room for it, counting the pods that are being drained", budget)}
	}
	c.capacity.take(o)
	return Verdict{Action: Allow}
}

// evict answers for a pod that is going already.
func (pod *pod) evict(request Request) Verdict {
	g := pod.g
	switch {
	case pod.verdict().Action == Allow:
		return Verdict{Action: Allow}
	case pod.begun():
		if !pod.Requested() {
			// The promise outlasts the deletion, should the pod be adopted.
			pod.Request, g.joined = &request, true
		}
		return pod.accept()
	case pod.Phase == Waiting && (!pod.deleted() || pod.needsDrain() || ruleDrains(&g.Rule, pod.object, config.ReasonDelete) || ruleDrains(&g.Rule, pod.object, config.ReasonEviction)):
		// A probe may yet move it to a stage that has such a step.
		return Verdict{Action: Refuse, Why: pod.verdict().Why}
	case pod.Phase == Waiting && pod.waitsFor != "" && ownership.Eligible(g.p.Graph, pod.object):
		// We delete it ourselves: a budget that counts by the pod's owner refuses every eviction once that is gone.
		// That is tried only while the evictor waits, since it is told no if no try succeeds.
		pod.Ending, g.joined = EvictedEnding, true
		g.p.delete(g.Key, pod.object, pod.grace)
		g.disorder(evictedOutOfTurn(pod.object))
		return Verdict{Action: Allow, Provisional: true}
	}
	return Verdict{Action: Allow}
}

func (pod *pod) accept() Verdict {
	return Verdict{Action: Accept, Why: fmt.Sprintf("pod %s is drained first, and is stopped by %s at the latest", pod.object.Name, clock(pod.limit))}
}

func evictedOutOfTurn(o *ownership.Object) string {
	return fmt.Sprintf("pod %s was evicted, which waits its turn only if its stage has a step for delete or for eviction", o.Name)
}
