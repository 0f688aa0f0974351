package planner

import (
	"fmt"
	"slices"

	"teardown/config"
	"teardown/internal/ownership"
)

// advance takes one teardown a step further.
func (p *planning) advance(t *teardown) {
	p.enrol(t)
	if waitsFor := p.pause(t); waitsFor != "" {
		p.carryOn(t, waitsFor)
		return
	}
	if t.fresh && !t.worthStarting() {
		t.pods = nil
		return
	}
	if len(t.pods) == 0 && len(t.serviceObjects()) == 0 {
		p.finish(t)
		return
	}
	if t.fresh {
		p.emit(&t.Record, TeardownStarted, t.Subject, fmt.Sprintf("Tearing down %s: %s. The budget ends at %s.", t.Title(), t.describe(), clock(t.Deadline())))
	}
	p.checkReleased(t)
	p.reportMissedPods(t)
	p.checkOrder(t)
	p.checkAbort(t)
	p.descend(t)
	var waitsFor string
	switch {
	case len(t.pods) == 0:
		waitsFor = nameSome(t.serviceObjects()) + " to be deleted"
	case t.Aborted != "":
		waitsFor = p.letGo(t)
	default:
		p.timeOutPods(t)
		waitsFor = p.runStage(t)
	}
	p.carryOn(t, waitsFor)
}

func (p *planning) carryOn(t *teardown, waitsFor string) {
	if p.Mode.Acts() {
		p.claim(t)
		for _, pod := range t.pods {
			if pod.Pod.Terminating() {
				p.recheckAt(pod.Pod.Deletion.Add(overdueAfter))
			}
		}
	}
	p.Plan.Records = append(p.Plan.Records, t.Record)
	p.Open = append(p.Open, t.status(waitsFor))
}

// worthStarting is false when every pod is already going the way that it should,
// as after a restart in the last seconds of a teardown.
func (t *teardown) worthStarting() bool {
	if len(t.serviceObjects()) > 0 {
		return true
	}
	return slices.ContainsFunc(t.pods, func(pod *pod) bool { return !pod.Pod.Terminating() || t.shortfall(pod) != "" })
}

// observe says once what advance would have done.
func (p *planning) observe(t *teardown) {
	if len(t.pods) == 0 && len(t.serviceObjects()) == 0 {
		return
	}
	p.enrol(t)
	if t.fresh {
		p.emit(&t.Record, WouldTearDown, t.Subject, fmt.Sprintf("Would tear down %s: %s. Nothing is held or deleted in observe mode.", t.Title(), t.describe()))
	}
	t.Revision = 0
	p.carryOn(t, "nothing: the namespace is only observed")
}

// descend deletes the eligible owners above the teardown's pods. Each level that goes
// makes the next eligible for deletion, and stops its controller from starting replacements.
func (p *planning) descend(t *teardown) {
	if p.Graph.NamespaceTerminating() {
		return
	}
	var climb func(o *ownership.Object)
	climb = func(o *ownership.Object) {
		for _, ref := range o.Owners {
			owner, _ := p.Graph.Owner(ref)
			if owner != nil && !owner.IsPod() && !p.descended[owner.UID] && p.cascade.WillBeDeleted(owner) {
				p.deleteOwner(t, owner)
				climb(owner)
			}
		}
	}
	for _, pod := range t.pods {
		climb(pod.Pod)
	}
	if t.service != nil {
		p.takeDownService(t)
	}
}

func (p *planning) deleteOwner(t *teardown, o *ownership.Object) {
	if !p.descended[o.UID] && !o.Terminating() && slices.Contains(p.Kinds, o.GroupKind()) {
		p.delete(t.Key, o, config.Grace{})
	}
	p.descended[o.UID] = true
}

// stop deletes a pod. One that is terminating gets a second delete only if the
// reaper is there to enforce it: the kubelet would not, and the API would mislead.
func (p *planning) stop(t *teardown, pod *pod) {
	switch {
	case pod.Pod.Terminating():
		if p.Reaper && pod.graceTooLong() {
			p.delete(t.Key, pod.Pod, pod.Grace)
		}
	case t.Reason != "":
		p.carryOut(t, pod)
	case p.requested(t, pod) && !ownership.Eligible(p.Graph, pod.Pod):
		pod.State = PodDue
		p.add(t.member(pod).Request.delete(t.Key, pod.Pod, pod.Grace))
	default:
		pod.State = PodDue
		p.delete(t.Key, pod.Pod, pod.Grace)
	}
}

func (p *planning) finish(t *teardown) {
	if !p.Mode.Acts() {
		return
	}
	p.moveToStage(t, 0)
	var left []*ownership.Object
	gone, missed, undrained, timedOut := 0, 0, 0, false
	for uid, member := range t.Pods {
		o := p.Graph.Object(uid)
		switch {
		case o == nil:
			gone++
		case p.overdue(o) || !p.cascade.WillBeDeleted(o):
			left = append(left, o)
		}
		if member.Missed {
			missed++
		}
		if member.Undrained {
			undrained++
		}
		timedOut = timedOut || member.TimedOut
	}
	outcome := t.Aborted
	switch {
	case outcome != "":
	case timedOut:
		outcome = TimedOutOutcome
	case t.Lost || t.Disordered || t.skippedOnce() || undrained > 0 || len(left) > 0:
		outcome = IncompleteOutcome
	default:
		outcome = CompletedOutcome
	}
	message := fmt.Sprintf("The %s is over after %v (%s): %s gone", t.noun(), rounded(p.Now.Sub(t.Started)), outcome, countPods(gone))
	if missed > 0 {
		message += fmt.Sprintf(", %d already terminating", missed)
	}
	if undrained > 0 {
		message += fmt.Sprintf(", %d undrained", undrained)
	}
	if t.Disordered {
		message += ", not in the order asked for"
	}
	if len(left) > 0 {
		slices.SortFunc(left, ownership.ByName)
		message += "; still there: " + nameSome(left)
	}
	p.emit(&t.Record, TeardownFinished, t.Subject, message+".")
	p.Events[len(p.Events)-1].Teardown.Outcome = outcome
}
