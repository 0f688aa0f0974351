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

// The kinds of verdict.
const (
	// Allow lets the request through to the API server.
	Allow VerdictKind = "allow"
	// Hold refuses it for now. We stop the pod ourselves.
	Hold VerdictKind = "hold"
	// Refuse refuses it, and nothing is remembered.
	Refuse VerdictKind = "refuse"
	// Accept tells an evictor yes. We drain the pod, and then evict it.
	Accept VerdictKind = "accept"
)

// Verdict is the plan's answer to the requests for one object.
type Verdict struct {
	Action VerdictKind
	// Why is for the caller.
	Why string
	// Provisional is set in an answer for a caller who cannot wait for that of a later plan.
	Provisional bool
}

// Holds reports whether the policy needs the collector and the namespace controller kept from an object.
func Holds(policy *config.Policy, o *ownership.Object, kinds config.Kinds) bool {
	if !o.IsPod() {
		return KeptEndpointSlice(o) || (GateHolds(o, kinds) && slices.Contains(kinds, o.GroupKind()))
	}
	_, knative := ownership.KnativeServiceOf(o)
	ordered := slices.ContainsFunc(o.Owners, func(ref ownership.Ref) bool { return ref.GroupKind() == ownership.StatefulSet })
	return Holdable(o) && (knative || ordered || o.GraceOverride != nil || policy.RuleFor(o.Labels) != nil)
}

// Holdable reports whether a hold could change how the pod stops.
func Holdable(pod *ownership.Object) bool {
	return pod.MayRun && !pod.Terminating() && !config.Skipped(pod.Labels)
}

// Drains reports whether the policy may have a step for a pod that stops for this reason.
func Drains(policy *config.Policy, pod *ownership.Object, reason config.Reason) bool {
	rule := policy.RuleFor(pod.Labels)
	// Serving takes the ReplicaFailure condition that follows a refusal for a failed revision.
	declined := slices.Contains(scaleReasons, reason) && ownership.InKnativeRevision(pod)
	return rule != nil && ruleDrains(rule, pod, reason) && !declined
}

// DrainsOnScale reports whether the policy may have a step for a pod that its controller deletes.
func DrainsOnScale(policy *config.Policy, pod *ownership.Object) bool {
	return slices.ContainsFunc(scaleReasons, func(reason config.Reason) bool { return Drains(policy, pod, reason) })
}

// HoldsOnScale reports whether the policy may have a use for a controller's request for the pod.
func HoldsOnScale(policy *config.Policy, pod *ownership.Object) bool {
	return DrainsOnScale(policy, pod) || Prefers(policy, pod)
}

func ruleDrains(rule *config.Rule, pod *ownership.Object, reason config.Reason) bool {
	runs := func(step config.Hook) bool {
		return reason != "" && step.RunsFor(reason) && (step.Peer || !pod.NeverStarted)
	}
	for i, stage := range rule.Stages {
		if slices.ContainsFunc(stage.Steps, runs) && rule.MayBeInStage(i, pod.Labels) {
			return true
		}
	}
	return false
}

// GateHolds mirrors the admission policy of strict namespaces: whether it keeps the collector from deleting the object.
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

func (p *planning) answer(request Request, verdict Verdict) {
	if verdict.Action != "" {
		p.Answers[request.ID()] = verdict
	}
}

// verdict holds a member, unless we cannot stop it ourselves.
func (pod *pod) verdict() Verdict {
	p := pod.g.p
	dryRun := p.DryRunResults[pod.uid()]
	overdue := !pod.limit.IsZero() && p.Now.After(pod.limit.Add(letThroughAfter))
	switch {
	case pod.object.Terminating() || p.leaving || p.Refused[pod.uid()] || (dryRun.Refusal != "" && !dryRun.ByBudget) || overdue:
		return Verdict{Action: Allow}
	case pod.deleted():
		return Verdict{Action: Hold, Why: "it waits its turn in the " + pod.noun()}
	default:
		return Verdict{Action: Hold, Why: "it is drained first, for the " + pod.noun()}
	}
}

// tellGate has the gate hold a teardown's objects, whatever the policy says by now.
func (g *group) tellGate() {
	p := g.p
	if !p.Mode.Acts() {
		return
	}
	for _, pod := range g.pods {
		if _, asked := p.collected[pod.uid()]; !pod.object.Terminating() && (asked || g.Stored || p.leaving) {
			p.Verdicts[pod.uid()] = pod.verdict()
		}
	}
	for _, o := range g.serviceObjects() {
		if ownership.Eligible(p.Graph, o) && !p.Refused[o.UID] && p.Now.Before(g.Deadline().Add(letThroughAfter)) {
			p.Verdicts[o.UID] = Verdict{Action: Hold, Why: "it waits its turn in the " + g.noun()}
		}
	}
}

// answerCollector leaves to the collector what it has asked for, and no teardown has taken up.
func (p *planning) answerCollector() {
	told := 0
	for uid, request := range p.collected {
		o := p.Graph.Object(uid)
		if _, decided := p.Verdicts[uid]; decided || o == nil || o.Terminating() || (p.deleting[uid] && !p.Refused[uid]) || !p.reached(request.At.Add(explainWithin)) {
			continue
		}
		p.Verdicts[uid] = Verdict{Action: Allow}
		if told++; told <= maxHeldEvents {
			p.emit(nil, GateOpened, o.Ref, fmt.Sprintf("%s is left to Kubernetes, which has asked to delete it: teardown finds no deletion that it could carry out.", o))
		}
	}
}
