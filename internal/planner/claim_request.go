package planner

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"teardown/config"
	"teardown/internal/ownership"
)

// resumeRequests gives each requested member the reason that is true now, and spares those
// that no longer have to go. The ones that are on their way come first, so they are the surplus.
func (c *claims) resumeRequests(pods []*pod) {
	slices.SortFunc(pods, byRequest)
	for _, pod := range pods {
		o, g := pod.object, pod.g
		reason, sure := c.scaleReason(o)
		switch {
		case c.overdue(o):
			c.spareOverdue(o, g)
			continue
		case pod.Ending == LeftBehindEnding:
			delete(g.Pods, o.UID)
			continue
		case c.cascade.WillBeDeleted(o):
			if !pod.deleted() {
				c.makeDeleted(pod)
			}
		case o.Terminating():
			if !pod.Stopped.IsZero() {
				// Its delete may have failed for a while, which must not use up its replacement's time.
				pod.Stopped = later(pod.Stopped, o.Deletion.Add(-time.Duration(o.Grace)*time.Second).Truncate(time.Second))
			}
		case pod.begun():
			changesSteps := func(r config.Reason) bool {
				return pod.Phase == Draining && r.StrongerThan(pod.Reason) && ruleDrains(&g.Rule, o, r)
			}
			if pod.unsure = !sure && slices.ContainsFunc(scaleReasons, changesSteps); sure && changesSteps(reason) {
				pod.Reason = reason
			}
		case config.Skipped(o.Labels) || o.Finished || pod.Request.By == ByEviction || (sure && (reason == "" || pod.Reason.StrongerThan(reason))):
			g.spare(pod, "it no longer has to go")
			continue
		case sure:
			pod.Reason = reason
		default:
			pod.unsure = true
		}
		if !pod.deleted() {
			if pod.Place == nil {
				pod.Place = c.placeOf(g, o) // a migrated member has none
			}
			g.raise(pod.Reason, pod.Place.Workload, pod.Place.Owner)
			c.hold(o)
		}
		g.pods, c.members[o.UID] = append(g.pods, pod), pod
		if pod.Phase != Waiting {
			c.capacity.take(o)
		}
	}
}

// byRequest puts pods in their callers' order, behind those that are on their way already.
// Of these the strongest reason comes first, so that a scale-in keeps the pods that it has.
func byRequest(a, b *pod) int {
	rank := func(pod *pod) int {
		if pod.Phase == Waiting {
			return len(config.Reasons())
		}
		return slices.Index(config.Reasons(), pod.Reason)
	}
	return cmp.Or(rank(a)-rank(b), a.Joined.Compare(b.Joined), b.object.Ordinal()-a.object.Ordinal(), ownership.ByName(a.object, b.object))
}

// spare forgets a requested pod to which nothing has been done.
func (g *group) spare(spared *pod, why string) {
	delete(g.Pods, spared.uid())
	g.pods = slices.DeleteFunc(g.pods, func(pod *pod) bool { return pod == spared })
	if !g.claimedByOther() {
		g.p.emit(g.summary(), PodSpared, spared.object.Ref, fmt.Sprintf("Pod %s is left out of the %s, with its drain not begun: %s.", spared.object.Name, spared.noun(), why))
	}
}

// claimRequests answers the workload controllers.
func (c *claims) claimRequests() {
	meant := c.controllersRequests(false)
	for _, request := range meant {
		c.answer(request, c.admit(c.Graph.Object(request.UID), request))
	}
	for _, request := range meant {
		c.admitSurplus(c.Graph.Object(request.UID), request)
	}
	// The requests that only want an answer come last, so that they get that of the real one.
	for _, request := range c.controllersRequests(true) {
		if _, answered := c.Answers[request.ID()]; !answered {
			c.answer(request, c.admit(c.Graph.Object(request.UID), request))
		}
	}
}

func (c *claims) controllersRequests(dryRun bool) []Request {
	return slices.DeleteFunc(slices.Clone(c.Requests), func(r Request) bool {
		return r.By != ByController || r.DryRun != dryRun || c.Graph.Object(r.UID) == nil
	})
}

// admit makes a pod a member if its controller's request is to be held.
func (c *claims) admit(o *ownership.Object, request Request) Verdict {
	owner, _ := ownership.ScaledOwner(o)
	reason, sure := c.scaleReason(o)
	if !c.Mode.Acts() {
		// The pod has gone through, and is no longer among its ReplicaSet's surplus.
		return c.observe(o, cmp.Or(reason, (&surplus{live: c.Scales[owner.UID].Replicas + 1}).reason(c.Scales[owner.UID])))
	}
	if pod := c.members[o.UID]; pod != nil {
		return pod.verdict()
	}
	counted := c.Verdicts[owner.UID].Action == Hold && !o.NeverStarted
	// A rollout takes the pods that we drain for available, so its own wait for room even without steps.
	named := Drains(&c.Policy, o, reason) || (reason == config.ReasonScaleIn && Prefers(&c.Policy, o)) ||
		(reason == config.ReasonRollout && o.Ready && c.capacity.disrupts(c.Graph.Workload(o)))
	switch {
	case !Holdable(o) || c.cascade.WillBeDeleted(o) || (!counted && !named && !HoldsOnScale(&c.Policy, o)):
		return Verdict{Action: Allow}
	case reason == "" && counted:
		return Verdict{Action: Refuse, Why: "other pods of " + owner.String() + " are being drained in its place"}
	case reason == "" || (named && !sure):
		return Verdict{}
	case !request.DryRun:
		warnings{c.planning}.ofSkippedSteps(o, reason)
	}
	if !named && !counted {
		c.surplusOf(owner).passed++
		return Verdict{Action: Allow}
	}
	switch result, known := c.dryRun(o, request); {
	case !known:
		return Verdict{}
	case result.Refusal != "":
		return Verdict{Action: Allow}
	case request.DryRun:
		return Verdict{Action: Refuse, Why: "it is drained first"}
	}
	request.Reason = reason
	return c.enqueue(c.candidate(o, request, reason)).verdict()
}

// observe says what would have been drained.
func (c *claims) observe(o *ownership.Object, reason config.Reason) Verdict {
	if Drains(&c.Policy, o, reason) {
		c.emit(nil, WouldTearDown, o.Ref, fmt.Sprintf(
			"Would drain pod %s by rule %s, whose steps name %s. Nothing is held or deleted in observe mode.", o.Name, c.Policy.RuleFor(o.Labels).Name, reason))
	}
	return Verdict{Action: Allow}
}

// admitSurplus takes the request for one pod as one for all that its controller would delete with it.
// That of a Parallel StatefulSet stops at the first refusal. A ReplicaSet's requests reach the replicas one
// by one, and prefer would ask every pod anew for each.
func (c *claims) admitSurplus(asked *ownership.Object, request Request) {
	owner, _ := ownership.ScaledOwner(asked)
	switch scale, member := c.Scales[owner.UID], c.members[asked.UID]; {
	case !c.Mode.Acts():
	case scale.Parallel && scale.Condemns(asked):
		for _, o := range c.Graph.Dependents(owner.UID) {
			if controller, _ := ownership.ScaledOwner(o); o != asked && o.IsPod() && controller == owner && scale.Condemns(o) {
				c.admit(o, request)
			}
		}
	case member != nil && member.fresh && member.choosable():
		c.admitPlaces(member)
	}
}

// candidate is the member that a request would make of a pod.
func (c *claims) candidate(o *ownership.Object, request Request, reason config.Reason) *pod {
	g := c.groupOf(o)
	place := c.placeOf(g, o)
	return &pod{g: g, object: o, Member: Member{Reason: reason, Phase: Waiting, Joined: c.Now, Stage: place.Stage, Request: &request, Place: place}}
}

func (c *claims) placeOf(g *group, o *ownership.Object) *Place {
	owner, _ := ownership.ScaledOwner(o)
	return &Place{Pod: o.Name, Owner: owner, Workload: c.Graph.Workload(o), Stage: g.Rule.StageOf(o.Labels)}
}

func (c *claims) enqueue(candidate *pod) *pod {
	g := candidate.g
	pod := c.join(g, candidate.object, candidate.Member)
	g.LastJoined, g.Stored, g.joined = c.Now, true, true
	g.raise(pod.Reason, pod.Place.Workload, pod.Place.Owner)
	pod.limit = pod.deadline()
	c.hold(pod.object)
	return pod
}
