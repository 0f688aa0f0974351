package planner

import (
	"fmt"
	"slices"

	"teardown/config"
	"teardown/internal/ownership"
)

// checkAbort gives up order and hooks when an operator, a replacement or the timeout says so.
func (p *planning) checkAbort(t *teardown) {
	if t.Aborted != "" {
		return
	}
	waiting := t.undeleted()
	// Where nothing takes turns, a replacement has nothing to wait for or to release.
	var replacements []*ownership.Object
	if t.Stored() {
		replacements = p.replacements(t)
	}
	waiting = append(waiting, t.serviceObjects()...)
	limit, allowed := t.lastLimit()
	switch {
	case len(waiting) == 0:
	case p.Release.covers(t.Key):
		p.abort(t, ReleasedOutcome, Released, "an operator released it", waiting)
	case len(replacements) > 0 && t.OnRecreate == config.RecreateRelease:
		p.abort(t, ReleasedOutcome, Released, replacements[0].String()+" was created again and on-recreate is release", waiting)
	case !p.Now.Before(limit) && p.joinerHasTime(t):
		p.recheckAt(t.Deadline())
	case !p.Now.Before(limit):
		p.abort(t, TimedOutOutcome, TimedOut, fmt.Sprintf("its budget of %v ran out", allowed), waiting)
	case !p.Now.Before(t.Deadline()):
		p.emit(&t.Record, TimedOut, t.Subject, fmt.Sprintf(
			"The teardown of %s is past its budget of %v. onFailure: hold keeps the pods that have not drained until %s.", t.Title(), t.Rule.Timeout.Duration, clock(limit)))
		p.recheckAt(limit)
	default:
		p.recheckAt(t.Deadline())
		p.recheckAt(limit)
	}
	if t.Aborted != "" || len(t.pods) == 0 {
		return
	}
	for _, replacement := range replacements {
		p.emit(&t.Record, SuccessorWaiting, replacement.Ref, fmt.Sprintf(
			"An earlier %s was deleted, and its pods are still being torn down, until %s at the latest. A pod of the same name can start only when the old one is gone. Set on-recreate: release to let them go at once in future.",
			replacement, clock(limit)))
	}
}

// checkReleased takes note of a release by a tenant, who can mark pods but cannot write the record.
func (p *planning) checkReleased(t *teardown) {
	if t.Aborted != "" || !slices.ContainsFunc(t.pods, func(pod *pod) bool { return pod.Pod.Released }) {
		return
	}
	left := make([]*ownership.Object, len(t.pods))
	for i, pod := range t.pods {
		left[i] = pod.Pod
	}
	p.abort(t, ReleasedOutcome, Released, "a user of the namespace released it", left)
}

func (p *planning) abort(t *teardown, outcome Outcome, reason Reason, why string, waiting []*ownership.Object) {
	t.Aborted = outcome
	t.changed()
	how := describeGrace(t.graceAfter(outcome))
	p.emit(&t.Record, reason, t.Subject, fmt.Sprintf("The %s is cut short: %s. What is left goes at once, %s: %s.", t.noun(), why, how, nameSome(waiting)))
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

// replacements finds the live objects that have taken a deleted owner's name.
func (p *planning) replacements(t *teardown) []*ownership.Object {
	names := map[string]bool{t.Subject.Name: true}
	for _, owner := range t.Owners {
		names[owner.Name] = true
	}
	var found []*ownership.Object
	for _, o := range p.Graph.Objects() {
		if !names[o.Name] || o.Terminating() || p.cascade.WillBeDeleted(o) {
			continue
		}
		replaces := func(old ownership.Ref) bool { return old.SameName(o.Ref) && old.UID != o.UID }
		if replaces(t.Subject) || slices.ContainsFunc(t.Owners, replaces) {
			found = append(found, o)
		}
	}
	return found
}

// letGo deletes all that is left of a teardown that was aborted.
func (p *planning) letGo(t *teardown) (waitsFor string) {
	left := make([]*ownership.Object, len(t.pods))
	for i, pod := range t.pods {
		pod.Grace, pod.Override = t.graceAfter(t.Aborted), "the teardown's being cut short"
		p.stop(t, pod)
		left[i] = pod.Pod
	}
	return nameSome(left) + " to be gone"
}
