package plan

import (
	"fmt"
	"slices"

	"teardown/config"
	"teardown/internal/doom"
)

// checkCut gives up order and hooks when an operator, a successor or the budget says so.
func (p *pass) checkCut(t *teardown) {
	if t.Cut != "" {
		return
	}
	var waiting []*doom.Object
	for _, pod := range t.pods {
		if !pod.Pod.Terminating() {
			waiting = append(waiting, pod.Pod)
		}
	}
	// Where nothing takes turns, a successor has nothing to wait for or to release.
	var successors []*doom.Object
	if t.Stored() {
		successors = p.successors(t)
	}
	waiting = append(waiting, t.serviceObjects()...)
	limit, allowed := t.lastLimit()
	switch {
	case len(waiting) == 0:
	case p.Release.covers(t.Key):
		p.cut(t, ReleasedOutcome, Released, "an operator released it", waiting)
	case len(successors) > 0 && t.OnRecreate == config.RecreateRelease:
		p.cut(t, ReleasedOutcome, Released, successors[0].String()+" was created again and on-recreate is release", waiting)
	case !p.Now.Before(limit):
		p.cut(t, TimedOutOutcome, TimedOut, fmt.Sprintf("its budget of %v ran out", allowed), waiting)
	case !p.Now.Before(t.Deadline()):
		p.notice(&t.Record, TimedOut, t.Subject, fmt.Sprintf(
			"The teardown of %s is past its budget of %v. onFailure: hold keeps the pods that have not drained until %s.", t.Title(), t.Rule.Timeout.Duration, clock(limit)))
		p.recheckAt(limit)
	default:
		p.recheckAt(t.Deadline())
		p.recheckAt(limit)
	}
	if t.Cut != "" || len(t.pods) == 0 {
		return
	}
	for _, successor := range successors {
		p.notice(&t.Record, SuccessorWaiting, successor.Ref, fmt.Sprintf(
			"An earlier %s was deleted, and its pods are still being torn down, until %s at the latest. A pod of the same name can start only when the old one is gone. Set on-recreate: release to let them go at once in future.",
			successor, clock(limit)))
	}
}

func (p *pass) cut(t *teardown, outcome Outcome, reason Reason, why string, waiting []*doom.Object) {
	t.Cut = outcome
	t.changed()
	how := describeGrace(t.graceAfter(outcome))
	p.notice(&t.Record, reason, t.Subject, fmt.Sprintf("The teardown of %s is cut short: %s. What is left goes at once, %s: %s.", t.Title(), why, how, nameSome(waiting)))
	for _, pod := range t.pods {
		if t.needsDrain(pod) && !pod.Pod.Terminating() && outcome == TimedOutOutcome {
			p.reportUndrained(t, pod, why)
		}
	}
}

// graceAfter is the grace of a pod that is let go with this outcome.
func (t *teardown) graceAfter(outcome Outcome) config.Grace {
	if outcome == TimedOutOutcome && t.OnTimeout == config.TimeoutKill {
		return config.GraceOf(0)
	}
	return config.Grace{}
}

func describeGrace(grace config.Grace) string {
	if seconds, set := grace.Seconds(); set {
		return fmt.Sprintf("with a grace of %ds", seconds)
	}
	return "with its own grace"
}

// successors finds the live objects that have taken a deleted owner's name.
func (p *pass) successors(t *teardown) []*doom.Object {
	names := map[string]bool{t.Subject.Name: true}
	for _, owner := range t.Owners {
		names[owner.Name] = true
	}
	var found []*doom.Object
	for _, o := range p.Graph.Objects() {
		if !names[o.Name] || o.Terminating() || p.forecast.Fated(o) {
			continue
		}
		replaces := func(old doom.Ref) bool { return old.SameName(o.Ref) && old.UID != o.UID }
		if replaces(t.Subject) || slices.ContainsFunc(t.Owners, replaces) {
			found = append(found, o)
		}
	}
	return found
}

// letGo deletes all that is left of a teardown that was cut short.
func (p *pass) letGo(t *teardown) (waitsFor string) {
	left := make([]*doom.Object, len(t.pods))
	for i, pod := range t.pods {
		pod.Grace, pod.Override = t.graceAfter(t.Cut), "the teardown's being cut short"
		p.stop(t, pod)
		left[i] = pod.Pod
	}
	return nameSome(left) + " to be gone"
}
