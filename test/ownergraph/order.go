package ownergraph

import (
	"fmt"
	"slices"
	"time"
)

// place is where the policy puts a pod.
type place struct {
	Stage
	// line is the same for the pods that take turns with each other.
	line    string
	rule    string
	stage   int
	timeout time.Duration
}

func (j *judge) placeOf(i int) place {
	node := j.Nodes[i]
	if rules := j.policy.matching(node); len(rules) > 0 {
		return place{Stage: j.policy.stageOf(node), line: rules[0].Name, rule: rules[0].Name, stage: stageIndex(node), timeout: rules[0].Timeout}
	}
	for owner := range node.Owners.All() {
		if node.Owners == SetOf(owner) && j.Nodes[owner].Kind == StatefulSet {
			return place{Stage: j.policy.StatefulSets, line: fmt.Sprint("set ", owner), timeout: j.policy.Timeout}
		}
	}
	return place{Stage: Stage{Order: Parallel}, line: fmt.Sprint("pod ", i), timeout: j.policy.Timeout}
}

// precedes reports whether the policy lists one pod before another. A pod's index is its ordinal.
func (j *judge) precedes(first, second int) bool {
	a, b := j.placeOf(first), j.placeOf(second)
	if j.Nodes[first].Kind != Pod || a.line != b.line {
		return false
	}
	if a.stage != b.stage {
		return a.stage < b.stage
	}
	return (a.Order == Ordinal && first < second) || (a.Order == ReverseOrdinal && first > second)
}

// mayPrecede is precedes, or else a batch that began before the second pod was eligible.
func (j *judge) mayPrecede(first, second int) bool {
	a, b := j.placeOf(first), j.placeOf(second)
	return j.precedes(first, second) || (a.line == b.line && a.stage == b.stage && by(j.Lives[first].Called, j.Lives[second].Eligible))
}

func (j *judge) all(nodes Set, is func(int, Node) bool) bool {
	return !slices.ContainsFunc(slices.Collect(nodes.All()), func(i int) bool { return !is(i, j.Nodes[i]) })
}

// gated reports whether the gate keeps the collector from a pod.
func (j *judge) gated(i int) bool {
	return !j.deletedByUser(i) && j.all(j.Nodes[i].Owners, func(_ int, owner Node) bool { return IsWorkload(owner.Kind) })
}

// foreseen reports whether the function can tell that a pod will go as soon as the user has taken the step.
func (j *judge) foreseen(i int) bool {
	return j.gated(i) && j.all(j.Ancestors(i), func(n int, above Node) bool {
		return (IsWorkload(above.Kind) || above.Kind == ConfigMap) && !j.Refused.Has(n)
	})
}

// goesOnlyAfter reports whether nothing but the delete of one pod dooms another.
func (j *judge) goesOnlyAfter(i, ancestor int) bool {
	between := j.Ancestors(i) &^ j.Ancestors(ancestor)
	return j.Ancestors(i).Has(ancestor) && !j.Ancestors(ancestor).Has(ancestor) && j.eligible(i).Equal(j.eligible(ancestor)) &&
		j.all(between|SetOf(i), func(n int, node Node) bool {
			plain := len(node.Finalizers()) == 0 && node.Kind != Forbidden && node.Kind != Service && !j.deletedByUser(n)
			return plain && (n == ancestor || node.Owners&(node.Owners-1) == 0)
		})
}

// ahead returns the pods that a pod had to wait for, and those of them that it did not.
func (j *judge) ahead(i int, at time.Time) (all, overtaken []int) {
	place := j.placeOf(i)
	var peers []int
	for other := range j.Nodes {
		if !j.precedes(other, i) || !j.foreseen(other) || !by(j.eligible(other), at.Add(-time.Nanosecond)) {
			continue
		}
		all = append(all, other)
		switch {
		case by(j.Lives[other].Gone, at):
		// A teardown that has timed out is over for the pods that come later, though its deletes may need another try.
		case by(j.Lives[other].Deleted, at.Add(j.Slack)) && j.Lives[other].Reported && j.timedOut(other, at, false):
		case j.placeOf(other).stage < place.stage:
			overtaken = append(overtaken, other)
		// The order within a stage says who begins. A pod that has begun is not put back for one that comes later.
		case by(j.Lives[i].Called, j.eligible(other)):
		// Within a stage nothing waits for another workload's deletion to be seen.
		case j.Nodes[other].Owners == j.Nodes[i].Owners || j.Independent:
			peers = append(peers, other)
		}
	}
	if len(peers) >= place.Batch {
		overtaken = append(overtaken, peers...)
	}
	return all, overtaken
}

func (j *judge) checkAsAsked(i int) {
	life, place := j.Lives[i], j.placeOf(i)
	if slices.ContainsFunc(life.Rules, func(rule string) bool { return rule != place.rule || place.Hook == "" }) {
		j.fault(AsAsked, "#%d got the hooks of %v, and its first rule is %q", i, life.Rules, place.rule)
	}
	if life.Deleted.IsZero() || j.eligible(i).IsZero() || !j.gated(i) || j.released(i) {
		return
	}
	if place.Hook != "" {
		j.checkDrained(i)
	}
	if !life.Called.IsZero() {
		j.checkTurn(i, life.Called)
	}
	if j.checkTurn(i, life.Deleted) {
		j.Ordered++
	}
	for other := range j.Nodes {
		if j.precedes(other, i) && j.placeOf(other).stage < place.stage && j.goesOnlyAfter(other, i) && !j.blindBetween(j.eligible(i), life.Deleted) {
			j.excuse(i, fmt.Sprintf("went before #%d, which descends from it", other))
			if last := j.Lives[other].Deleted; j.Independent && by(last, j.History.Steps[0].Add(place.timeout)) && j.BlindFrom.IsZero() && !j.released(other) {
				j.excuse(other, fmt.Sprintf("went after #%d, from which it descends", i))
			}
		}
	}
}

// released reports whether an operator or a replacement may have ended the pod's teardown.
func (j *judge) released(i int) bool {
	recreated := slices.ContainsFunc(j.Graph.Steps, func(step Step) bool { return step.Create != 0 })
	return by(j.eligible(i), j.Released) || (recreated && j.policy.ReleaseOnRecreate)
}

func (j *judge) checkDrained(i int) {
	life, holds := j.Lives[i], j.policy.Holds(j.Nodes[i])
	switch {
	case by(life.Drained, life.Deleted):
		j.Drained++
	case j.timedOut(i, life.Deleted, holds), j.Nodes[i].Health == Failing && !holds && (life.Tried || !life.Called.IsZero()):
		j.excuse(i, "was not drained")
	default:
		j.fault(AsAsked, "#%d was deleted undrained", i)
	}
}

// checkTurn reports whether the pod had to wait for others, and did.
func (j *judge) checkTurn(i int, at time.Time) bool {
	all, overtaken := j.ahead(i, at)
	holds := slices.ContainsFunc(overtaken, func(other int) bool { return j.holdsAt(other, at) && !j.timedOut(other, at, true) })
	switch {
	case len(overtaken) == 0:
		return len(all) > 0
	case slices.ContainsFunc(overtaken, j.released):
	case j.blindBetween(j.eligible(i), at) && !j.mustPause(i, overtaken, at):
	case j.timedOut(i, at, holds):
		j.excuse(i, fmt.Sprint("did not wait for ", overtaken))
	default:
		j.fault(AsAsked, "#%d did not wait for %v", i, overtaken)
	}
	return false
}

// mustPause reports whether a pod has to wait, for half the timeout, behind one that
// was being drained when its owner could no longer be read.
func (j *judge) mustPause(i int, overtaken []int, at time.Time) bool {
	return at.Before(j.History.Steps[0].Add(j.placeOf(i).timeout/2)) && slices.ContainsFunc(overtaken, func(other int) bool {
		return by(j.Lives[other].Called, j.BlindFrom) && j.placeOf(other).stage < j.placeOf(i).stage
	})
}

// timedOut reports whether a pod's own time was up, and with good cause.
func (j *judge) timedOut(i int, at time.Time, held bool) bool {
	place := j.placeOf(i)
	limit := place.timeout
	if held {
		limit = max(limit, j.policy.MaxHold)
	}
	// The deletes of one uninstall share the first one's start.
	if at.Sub(j.eligible(i)) < limit-min(Settle, place.timeout/10) {
		return false
	}
	if place.timeout < Ample || j.blindBetween(j.eligible(i), at) {
		return true
	}
	// A pod that fails under "continue" may cost only its own drain.
	for other, node := range j.Nodes {
		theirs := j.placeOf(other)
		if theirs.line == place.line && (node.Health == Endless && theirs.Hook != "" || node.Health == Failing && (theirs.Hook == Hold || other == i)) {
			return true
		}
	}
	return false
}

// excuse lets a shortfall pass if the function has owned up to it.
func (j *judge) excuse(i int, what string) {
	j.Excused++
	if !j.Lives[i].Reported {
		j.fault(AsAsked, "#%d %s, and its teardown was reported as completed", i, what)
	}
}
