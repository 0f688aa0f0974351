package ownergraph

import (
	"fmt"
	"slices"
	"time"
)

// Check is one of the function's four promises.
type Check string

// The checks. Survivors is a comparison of outcomes, and Judge makes the others.
const (
	Survivors Check = "the survivors are the collector's"
	NotEarly  Check = "no pod stops before it is eligible"
	AsAsked   Check = "each pod gets its rule's order and hook"
	HoldsEnd  Check = "every hold ends in time"
)

// Verdict is what Judge makes of a history.
type Verdict struct {
	// Faults start with the check that they fail.
	Faults []string
	// Drained and Ordered count the pods that had a hook, or pods ahead of them, and went
	// as asked. Excused counts those that did not, for a reason that the manual gives.
	Drained, Ordered, Excused int
}

type judge struct {
	*Graph
	*History
	Verdict
	policy *Policy
}

// Judge holds a finished history to the manual.
func Judge(g *Graph, p *Policy, h *History) Verdict {
	j := &judge{Graph: g, History: h, policy: p}
	for i, node := range g.Nodes {
		switch {
		case node.Kind != Pod:
			j.checkFreed(i)
			j.checkWaited(i)
		case !j.deletedByUser(i):
			j.checkNotEarly(i)
			j.checkLetGo(i)
			j.checkAsAsked(i)
		}
	}
	return j.Verdict
}

func (j *judge) fault(check Check, format string, args ...any) {
	j.Faults = append(j.Faults, string(check)+": "+fmt.Sprintf(format, args...))
}

func (j *judge) deletedByUser(i int) bool {
	return slices.ContainsFunc(j.Graph.Steps, func(step Step) bool { return step.Object == i && step.Propagation != "" })
}

// eligible is the time of the step after which stock Kubernetes deletes a node, or zero.
func (j *judge) eligible(i int) time.Time {
	exists := j.Start.Has(i)
	for n, step := range j.Graph.Steps {
		if exists = exists || step.Create.Has(i); exists && step.Outcome[i].Phase != Live {
			return j.History.Steps[n]
		}
	}
	return time.Time{}
}

func (j *judge) checkNotEarly(i int) {
	for _, at := range []time.Time{j.Lives[i].Called, j.Lives[i].Deleted} {
		if at.IsZero() {
			continue
		}
		if !by(j.eligible(i), at) {
			j.fault(NotEarly, "#%d was drained or deleted while stock Kubernetes keeps it", i)
		}
		for owner := range j.Nodes[i].Owners.All() {
			if !by(j.Lives[owner].Deleted, at) {
				j.fault(NotEarly, "#%d was drained or deleted before its owner #%d", i, owner)
			}
		}
	}
}

// checkLetGo bounds a pod's wait. One that never ends shows among the survivors.
func (j *judge) checkLetGo(i int) {
	life := j.Lives[i]
	if life.Eligible.IsZero() || life.Deleted.IsZero() {
		return
	}
	place := j.placeOf(i)
	limit := place.timeout
	for other := range j.Nodes {
		// Only one that was still undrained when the timeout ended can have held it longer.
		if (other == i || j.mayPrecede(other, i)) && j.holdsAt(other, life.Eligible.Add(place.timeout)) {
			limit = max(limit, j.policy.MaxHold)
		}
	}
	if held := life.Deleted.Sub(life.Eligible); held > limit+j.Slack {
		j.fault(HoldsEnd, "#%d was held for %v, and its limit is %v", i, held, limit)
	}
}

// checkFreed bounds the wait of an object under one of the function's finalizers.
func (j *judge) checkFreed(i int) {
	life := j.Lives[i]
	if life.Freed.IsZero() {
		return
	}
	end := life.Deleted.Add(j.policy.Timeout)
	if j.Nodes[i].Kind == Service {
		// It waits for pods, each of which has its own limit.
		end = life.Deleted.Add(Settle)
		for pod, node := range j.Nodes {
			if len(j.policy.matching(node)) > 0 && j.Lives[pod].Gone.After(end) {
				end = j.Lives[pod].Gone
			}
		}
	}
	if late := life.Freed.Sub(end); late > j.Slack {
		j.fault(HoldsEnd, "the finalizer came off #%d %v late", i, late)
	}
}

// checkWaited requires that a kept Service, or an owner under foreground, outlasts the pods that it waits for.
func (j *judge) checkWaited(i int) {
	life := j.Lives[i]
	if life.Freed.IsZero() || !j.Independent || j.Refused != 0 || by(j.Released, life.Freed) || by(j.BlindFrom, life.Freed) {
		return
	}
	for pod, node := range j.Nodes {
		if node.Kind != Pod || by(j.Lives[pod].Gone, life.Freed) {
			continue
		}
		rules := j.policy.matching(node)
		kept := j.Nodes[i].Kind == Service && len(rules) > 0 && rules[0].Keep && by(j.Lives[pod].Eligible, life.Deleted)
		awaited := j.Ancestors(pod).Has(i) && j.eligible(pod).Equal(life.Deleted) && life.Freed.Sub(life.Deleted) < j.policy.Timeout
		if kept || awaited {
			j.fault(AsAsked, "the finalizer came off #%d before #%d was gone", i, pod)
		}
	}
}

func (j *judge) blindBetween(from, until time.Time) bool {
	return by(j.BlindFrom, until) && !by(j.BlindUntil, from)
}

// holdsAt reports whether a pod whose hook says "hold" was still waiting to drain.
func (j *judge) holdsAt(i int, at time.Time) bool {
	return j.policy.Holds(j.Nodes[i]) && !j.eligible(i).IsZero() && !by(j.Lives[i].Drained, at) && !by(j.Lives[i].Deleted, at)
}
