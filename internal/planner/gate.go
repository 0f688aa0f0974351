package planner

import (
	"fmt"
	"slices"
	"time"

	"teardown/config"
	"teardown/internal/ownership"
)

const (
	// explainWithin lets the cache catch up with a deletion that the collector has seen first.
	explainWithin = 5 * time.Second
	// letThroughAfter is how long past its limit a pod stays held, should our own delete keep failing.
	letThroughAfter = 30 * time.Second
)

// VerdictKind is what the gate does with a request.
type VerdictKind string

// Wait and LetThrough stand until the next plan. Pass and Refuse answer only the request
// that was in this plan's input, which is then forgotten.
const (
	Wait       VerdictKind = "wait"
	LetThrough VerdictKind = "let through"
	Pass       VerdictKind = "pass"
	Refuse     VerdictKind = "refuse"
)

// Verdict is the plan's answer to requests for one object. Wait on a ReplicaSet means that
// each request for a pod of it needs a verdict. An object without one is undecided.
type Verdict struct {
	Action VerdictKind
	// Why is for the caller who is refused.
	Why string
	// Evictions is set if an eviction has to wait too.
	Evictions bool
}

// Holds reports whether the policy needs the collector and the namespace controller kept from an object.
func Holds(policy *config.Policy, o *ownership.Object, kinds config.Kinds) bool {
	if !o.IsPod() {
		return KeptEndpointSlice(o) || (GateHolds(o, kinds) && slices.Contains(kinds, o.GroupKind()))
	}
	_, knative := ownership.KnativeServiceOf(o)
	ordered := slices.ContainsFunc(o.Owners, func(ref ownership.Ref) bool { return ref.GroupKind() == ownership.StatefulSet })
	return Holdable(o) && (knative || ordered || o.GraceOverride != nil || ruleFor(policy, o) != nil)
}

// Holdable reports whether a hold could change how the pod stops.
func Holdable(pod *ownership.Object) bool {
	return pod.MayRun && !pod.Terminating() && !config.Skipped(pod.Labels)
}

// Drains reports whether the policy may have a step for a pod that stops for this reason.
func Drains(policy *config.Policy, pod *ownership.Object, reason config.Reason) bool {
	rule := ruleFor(policy, pod)
	return rule != nil && ruleDrains(rule, pod, reason) && !declined(pod, reason)
}

func ruleDrains(rule *config.Rule, pod *ownership.Object, reason config.Reason) bool {
	for i, stage := range rule.Stages {
		if len(stage.StepsFor(reason)) > 0 && MayBeInStage(rule, i, pod.Labels) {
			return true
		}
	}
	return false
}

// MayBeInStage reports whether a pod of the rule is in a stage by its labels, or could be by that stage's probe.
func MayBeInStage(rule *config.Rule, stage int, labels map[string]string) bool {
	return probes(rule.Stages[stage], labels) || stageOf(*rule, labels) == stage
}

// declined keeps the ReplicaSets of Knative revisions from being refused. Serving takes
// the ReplicaFailure condition that follows for a failed revision.
func declined(pod *ownership.Object, reason config.Reason) bool {
	return (reason == config.ReasonScaleIn || reason == config.ReasonRollout) && ownership.InKnativeRevision(pod)
}

// claim tells the gate of a teardown's objects, so that it holds them whatever the policy says by now.
func (p *planning) claim(t *teardown) {
	why := "it waits its turn in the " + t.noun()
	if t.Reason != "" {
		why = "it is drained first, for the " + t.noun()
	}
	for _, pod := range t.pods {
		uid := pod.Pod.UID
		if _, asked := p.Requests[uid]; pod.Pod.Terminating() || (!asked && !t.Stored()) {
			continue
		}
		result := p.DryRunResults[uid]
		drained := t.Reason == config.ReasonEviction && pod.State == PodDue
		if drained || p.Refused[uid] || result.Refusal != "" || p.Now.After(pod.limit.Add(letThroughAfter)) {
			p.Verdicts[uid] = Verdict{Action: LetThrough}
		} else {
			p.Verdicts[uid] = Verdict{Action: Wait, Why: why, Evictions: t.Reason == config.ReasonEviction || ruleDrains(&t.Rule, pod.Pod, config.ReasonEviction)}
		}
	}
	for _, o := range t.serviceObjects() {
		if ownership.Eligible(p.Graph, o) && !p.Refused[o.UID] && p.Now.Before(t.Deadline().Add(letThroughAfter)) {
			p.Verdicts[o.UID] = Verdict{Action: Wait, Why: why}
		}
	}
}

// letGoOfUnexplained leaves to the collector what it has asked for, and no teardown has taken up.
func (p *planning) letGoOfUnexplained() {
	told := 0
	for uid, request := range p.Requests {
		o := p.Graph.Object(uid)
		if _, decided := p.Verdicts[uid]; decided || o == nil || (p.deleting[uid] && !p.Refused[uid]) {
			continue
		}
		if o.Terminating() {
			p.Verdicts[uid] = Verdict{Action: Pass}
		}
		if o.Terminating() || request.By != ByCollector {
			continue
		}
		if until := request.At.Add(explainWithin); p.Now.Before(until) {
			p.recheckAt(until)
			continue
		}
		p.Verdicts[uid] = Verdict{Action: LetThrough}
		if told++; told <= maxHeldEvents {
			p.emit(nil, GateOpened, o.Ref, fmt.Sprintf("%s is left to Kubernetes, which has asked to delete it: teardown finds no deletion that it could carry out.", o))
		}
	}
}

// warnOfDeclinedPods warns, once a rule, of steps that never run.
func (p *planning) warnOfDeclinedPods() {
	for i := range p.Policy.Rules {
		rule := &p.Policy.Rules[i]
		if !rule.DrainsFor(config.ReasonScaleIn) && !rule.DrainsFor(config.ReasonRollout) {
			continue
		}
		at := slices.IndexFunc(p.Graph.Objects(), func(o *ownership.Object) bool {
			return p.livePod(o) && ownership.InKnativeRevision(o) && p.ruleFor(o) == rule
		})
		if at >= 0 {
			o := p.Graph.Objects()[at]
			p.emit(nil, NotHeld, o.Ref, fmt.Sprintf(
				"Rule %s matches pod %s of a Knative revision, which is not held for a scale-in or a rollout: Knative would mark the revision as failed. Use a preStop hook there.", rule.Name, o.Name))
		}
	}
}
