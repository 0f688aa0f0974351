package planner

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"teardown/config"
	"teardown/internal/ownership"
)

// askAgainAfter spaces the reconciles of a request that a failed read has left undecided.
const askAgainAfter = 2 * time.Second

// requestRoster holds the teardowns of scale-ins, rollouts and evictions.
type requestRoster struct {
	roster
	// taken counts the pods that each ReplicaSet's teardowns have, and have not deleted yet.
	taken map[types.UID]int
	// known holds the pods whose requests have been taken on. If one is dropped, its caller has to ask again.
	known map[types.UID]bool
}

// resumeRequests takes up those teardowns, and spares the pods that no longer have to go.
func (p *planning) resumeRequests() *requestRoster {
	r := &requestRoster{roster: *newRoster(), taken: map[types.UID]int{}, known: map[types.UID]bool{}}
	type place struct {
		t *teardown
		o *ownership.Object
	}
	var places []place
	for i := range p.Input.Records {
		record := &p.Input.Records[i]
		for uid, member := range record.Pods {
			if o := p.Graph.Object(uid); o != nil && member.Begun && !member.Abandoned {
				p.disrupted[uid] = o
			}
		}
		if record.Reason == "" {
			continue
		}
		t := &teardown{Record: record.clone()}
		r.byKey[t.Key] = t
		p.revise(t)
		for uid, member := range t.Pods {
			if o := p.Graph.Object(uid); o != nil && !member.Abandoned {
				places, r.known[uid] = append(places, place{t, o}), true
			}
		}
	}
	slices.SortFunc(places, func(a, b place) int {
		return cmp.Or(byRequest(a.o, a.t.Pods[a.o.UID], b.o, b.t.Pods[b.o.UID]), cmp.Compare(a.t.Key, b.t.Key))
	})
	for _, at := range places {
		switch member := at.t.Pods[at.o.UID]; {
		case p.overdue(at.o):
			p.spareOverdue(at.o, at.t)
		case member.Begun || at.o.Terminating():
			p.take(r, at.t, at.o)
		case p.cascade.WillBeDeleted(at.o) || r.byPod[at.o.UID] != nil:
			p.drop(at.t, at.o, "")
		case !p.stillWanted(r, at.t, at.o):
			p.drop(at.t, at.o, "it no longer has to go")
		default:
			p.take(r, at.t, at.o)
		}
	}
	return r
}

func (p *planning) take(r *requestRoster, t *teardown, o *ownership.Object) {
	t.pods, r.byPod[o.UID] = append(t.pods, &pod{PodStatus: PodStatus{Pod: o}}), t
	switch owner, _ := ownership.ScaledOwner(o); {
	case o.Terminating():
	case t.Reason == config.ReasonEviction:
		p.promised[o.UID] = o
	case owner.GroupKind() == ownership.ReplicaSet:
		r.taken[owner.UID]++
		// Refused one pod, its controller asks for another. None of them may pass unseen.
		p.Verdicts[owner.UID] = Verdict{Action: Wait}
	}
}

// drop forgets the request for a pod whose hook has not begun.
func (p *planning) drop(t *teardown, o *ownership.Object, why string) {
	delete(t.Pods, o.UID)
	delete(p.promised, o.UID)
	t.pods = slices.DeleteFunc(t.pods, func(pod *pod) bool { return pod.Pod == o })
	t.changed()
	if why != "" {
		p.emit(&t.Record, PodSpared, o.Ref, fmt.Sprintf("Pod %s is left out of the %s, with its drain not begun: %s.", o.Name, t.noun(), why))
	}
}

// stillWanted asks the pod's owner. While that cannot be read, the pod keeps its place and waits.
func (p *planning) stillWanted(r *requestRoster, t *teardown, o *ownership.Object) bool {
	if config.Skipped(o.Labels) {
		return false
	}
	if t.Reason == config.ReasonEviction {
		return true
	}
	if _, owned := ownership.ScaledOwner(o); !owned {
		return false
	}
	reason, sure := p.scaleReason(o)
	return !sure || (reason == t.Reason && p.hasSurplus(r, o))
}

// admitRequests gives each new request of a controller, and each eviction, a teardown or a verdict.
func (p *planning) admitRequests(r *requestRoster) []*teardown {
	var pods []*ownership.Object
	for uid, request := range p.Requests {
		if o := p.Graph.Object(uid); o != nil && request.By != ByCollector && !r.known[uid] && !p.cascade.WillBeDeleted(o) {
			pods = append(pods, o)
		}
	}
	slices.SortFunc(pods, func(a, b *ownership.Object) int {
		return byRequest(a, Member{Request: new(p.Requests[a.UID])}, b, Member{Request: new(p.Requests[b.UID])})
	})
	for _, o := range pods {
		if verdict := p.admit(r, o, p.Requests[o.UID]); verdict.Action != "" {
			p.Verdicts[o.UID] = verdict
		} else if r.byPod[o.UID] == nil {
			p.recheckAt(p.Now.Add(askAgainAfter))
		}
	}
	return slices.SortedFunc(maps.Values(r.byKey), func(a, b *teardown) int { return cmp.Or(a.Started.Compare(b.Started), cmp.Compare(a.Key, b.Key)) })
}

// admit returns no verdict for a pod that it gives a teardown, or of which it cannot tell yet.
func (p *planning) admit(r *requestRoster, o *ownership.Object, request Request) Verdict {
	reason, sure := config.ReasonEviction, true
	owner, _ := ownership.ScaledOwner(o)
	if request.By == ByController {
		reason, sure = p.scaleReason(o)
	}
	rule, counted := p.ruleFor(o), request.By == ByController && r.taken[owner.UID] > 0
	named := reason != "" && Drains(&p.Policy, o, reason)
	switch {
	case named && !p.Mode.Acts():
		p.emit(nil, WouldTearDown, o.Ref, fmt.Sprintf("Would drain pod %s by rule %s, whose steps name %s. Nothing is held or deleted in observe mode.", o.Name, rule.Name, reason))
		return Verdict{Action: Pass}
	case o.Terminating() || !o.MayRun || (reason != "" && !named && !counted):
		return Verdict{Action: Pass}
	case reason == "" || !sure:
		return Verdict{}
	case request.By == ByController && !p.hasSurplus(r, o):
		if counted {
			return Verdict{Action: Refuse, Why: "other pods of " + owner.String() + " are being drained in its place"}
		}
		return Verdict{}
	case !named:
		rule = new(p.plainRule())
	}
	key := requestKey(reason, owner, rule, o)
	switch result, known := p.dryRun(key, o, request); {
	case !known:
		return Verdict{}
	case result.ByBudget:
		return Verdict{Action: Refuse, Why: result.Refusal}
	case result.Refusal != "":
		return Verdict{Action: Pass}
	}
	if request.By == ByEviction {
		if why, known := p.budgetsRefuse(o, p.promised); !known {
			return Verdict{}
		} else if why != "" {
			return Verdict{Action: Refuse, Why: why}
		}
	}
	t := p.open(&r.roster, key, p.workloadOf(o), func() config.Rule { return *rule })
	t.Reason, t.Group, t.LastJoined, t.Revision = reason, o.Labels[t.Rule.GroupBy], p.Now, t.Revision+1
	t.Pods[o.UID] = Member{Stage: stageOf(t.Rule, o.Labels), Joined: p.Now, Request: &request}
	p.take(r, t, o)
	return Verdict{}
}

// requestKey gives a rule's group one teardown for its evictions, so that replicas agree on a budget's room.
func requestKey(reason config.Reason, owner ownership.Ref, rule *config.Rule, o *ownership.Object) TeardownKey {
	key := string(reason) + "/" + rule.Origin.Source + "/" + rule.Name + "/" + o.Labels[rule.GroupBy]
	if reason != config.ReasonEviction {
		key += "/" + string(owner.UID)
	}
	return TeardownKey(key)
}

// workloadOf names what people know a pod by: its Deployment rather than its ReplicaSet.
func (p *planning) workloadOf(o *ownership.Object) ownership.Ref {
	if len(o.Owners) == 0 {
		return o.Ref
	}
	if owner, _ := p.Graph.Owner(o.Owners[0]); owner != nil && owner.GroupKind() == ownership.ReplicaSet && len(owner.Owners) > 0 {
		return owner.Owners[0]
	}
	return o.Owners[0]
}

// byRequest puts pods in their callers' order, behind those that are on their way already.
func byRequest(a *ownership.Object, aMember Member, b *ownership.Object, bMember Member) int {
	if aBegun, bBegun := aMember.Begun || a.Terminating(), bMember.Begun || b.Terminating(); aBegun != bBegun {
		if aBegun {
			return -1
		}
		return 1
	}
	return cmp.Or(aMember.asked().Compare(bMember.asked()), ordinal(b.Name)-ordinal(a.Name), ownership.ByName(a, b))
}
