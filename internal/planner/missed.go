package planner

import (
	"fmt"
	"slices"
	"time"

	"teardown/config"
	"teardown/internal/ownership"
)

// reportMissedPods tells of the pods that someone else deleted first. Only a pod's
// first delete counts, so these do not go as the policy asks.
func (p *planning) reportMissedPods(t *teardown) {
	if t.Aborted != "" {
		return
	}
	// With the gate in place some pod is left to us, or its owners are still there.
	collected := t.fresh && !slices.ContainsFunc(t.pods, func(pod *pod) bool {
		return !pod.Pod.Terminating() || !ownership.Eligible(p.Graph, pod.Pod)
	})
	var lost []*ownership.Object
	for _, pod := range t.pods {
		if !pod.Pod.Terminating() || t.Pods[pod.Pod.UID].Missed || t.Pods[pod.Pod.UID].TimedOut {
			continue
		}
		shortfall := t.shortfall(pod)
		// A pod with the very grace that we would give had it from us, before a restart.
		seconds, set := pod.Grace.Seconds()
		foreign := t.fresh && pod.Pod.MayRun && (!set || seconds != pod.Pod.Grace) && p.wasHeld(pod.Pod)
		if shortfall == "" && !foreign {
			continue
		}
		t.update(pod, func(m *Member) { m.Missed = true })
		t.changed()
		message := fmt.Sprintf("Pod %s was already terminating, with a grace of %v, when the %s reached it.",
			pod.Pod.Name, time.Duration(pod.Pod.Grace)*time.Second, t.noun())
		p.emit(&t.Record, AlreadyTerminating, pod.Pod.Ref, message+shortfall+p.reaperAdvice(pod))
		switch {
		case shortfall == "" || (pod.joined && !collected):
		case pod.Pod.Evicted:
			p.disorder(t, fmt.Sprintf("pod %s was evicted, which waits its turn only if a step of its stage says \"when: eviction\"", pod.Pod.Name))
		default:
			lost = append(lost, pod.Pod)
		}
	}
	if len(lost) > 0 && !t.Lost {
		t.Lost = true
		p.emit(&t.Record, LostRace, t.Subject, fmt.Sprintf(
			"The %s lost the race for %s: someone else deleted first. If that was the garbage collector, the gate is missing or was open; `teardown doctor` tells.",
			t.noun(), nameSome(lost)))
	}
}

// wasHeld reports whether the gate should have kept the collector from a pod that is now terminating.
func (p *planning) wasHeld(pod *ownership.Object) bool {
	running := *pod
	running.Deletion = time.Time{}
	return p.policyHolds() || Holds(&p.Policy, &running, p.Kinds)
}

// policyHolds reports whether the gate's admission policy is in force here, which holds by the owners' kinds.
func (p *planning) policyHolds() bool { return !p.Webhook || p.Mode == config.Strict }

// shortfall says, as a sentence to append, how a terminating pod departs from the policy.
func (t *teardown) shortfall(pod *pod) string {
	// A stage that began, and then had to yield to an earlier one, has pods of ours on their way.
	interrupted := pod.stage != t.pods[0].stage && pod.stage < t.Reached
	switch {
	case !pod.Pod.MayRun:
		return ""
	case t.needsDrain(pod):
		return " It has not been drained."
	case t.Reason != "":
		return ""
	case !t.inCurrentBatch(pod) && !interrupted:
		return " It goes before its turn."
	case pod.graceTooLong():
		return fmt.Sprintf(" The policy asks for %s.", pod.Grace)
	default:
		return ""
	}
}

func (pod *pod) graceTooLong() bool {
	seconds, set := pod.Grace.Seconds()
	return set && pod.Pod.MayRun && seconds < pod.Pod.Grace
}

func (p *planning) reaperAdvice(pod *pod) string {
	switch {
	case !pod.graceTooLong():
		return ""
	case p.Reaper:
		return " Its deadline is moved forward for the reaper."
	default:
		return " No API call can shorten a grace that has begun; the optional reaper can (chart value reaper.enabled)."
	}
}

// warnOfUnheldPods warns, once a rule, of a live pod that the gate will let the
// collector delete before its turn.
func (p *planning) warnOfUnheldPods() {
	if len(p.Policy.Rules) == 0 || p.Webhook {
		return
	}
	warned := map[*config.Rule]bool{}
	for _, o := range p.Graph.Objects() {
		if !p.livePod(o) {
			continue
		}
		why := whyUnheld(o, p.Kinds)
		if why == "" {
			continue
		}
		if rule := p.ruleFor(o); rule != nil && !warned[rule] {
			warned[rule] = true
			p.emit(nil, NotHeld, o.Ref, fmt.Sprintf("Rule %s matches pod %s, which the gate does not hold: %s. It may be deleted before its turn.", rule.Name, o.Name, why))
		}
	}
}

// GateHolds mirrors the gate's admission policy: whether it keeps the collector from deleting the object.
func GateHolds(o *ownership.Object, kinds config.Kinds) bool {
	if o.Terminating() || whyUnheld(o, kinds) != "" {
		return false
	}
	if o.IsPod() {
		return o.MayRun && !config.Skipped(o.Labels)
	}
	return o.GroupKind() == ownership.Route || o.GroupKind() == ownership.Configuration
}

func whyUnheld(o *ownership.Object, kinds config.Kinds) string {
	if len(o.Owners) == 0 {
		return "it has no owner"
	}
	for _, owner := range o.Owners {
		if !slices.Contains(kinds, owner.GroupKind()) {
			return fmt.Sprintf("its owner's kind, %s, is not among the chart's workload kinds", owner.GroupKind())
		}
	}
	return ""
}
