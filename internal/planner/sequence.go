package planner

import (
	"cmp"
	"fmt"
	"slices"

	"teardown/config"
	"teardown/internal/ownership"
)

// turn is where a group's deletion stands.
type turn struct {
	// head is the first of the deleted pods, or nil. Its batch is the one whose turn it is.
	head *pod
	// firstStage is the earliest stage that has a member, for whatever reason.
	firstStage int
	// waitsFor is what keeps the head's batch from beginning, if anything does.
	waitsFor string
}

// sequence puts a group's members in order, ends the waits that are over, and begins the pods that may.
func (g *group) sequence() {
	g.arrange()
	if !g.p.Mode.Acts() || (g.was == nil && !g.worthStarting()) {
		return
	}
	if !g.claimedByOther() {
		g.noteMissedPods()
		g.noteLostOperator()
		g.checkOrder()
		g.endWaits()
		g.skipDefaultOrder()
		g.descend()
		g.turn.waitsFor = g.blocker()
	}
	g.countOutOfService()
	// Beginning may spare a pod.
	for _, pod := range slices.Clone(g.pods) {
		if pod.Phase == Waiting && !pod.object.Terminating() {
			switch pod.waitsFor = pod.mayBegin(); {
			case pod.waitsFor != "":
				pod.forgetWait()
			case g.claimedByOther() || !pod.chosen() || !pod.proved():
			case pod.waited():
				pod.begin()
			default:
				g.takeRoom(pod.labelStage(), pod.object.Name, false)
			}
		}
	}
}

// worthStarting is false when every pod is already going the way that it should,
// as after a restart in the last seconds of a teardown, or in a deleted namespace with nothing to order.
func (g *group) worthStarting() bool {
	return len(g.serviceObjects()) > 0 || (len(g.pods) > 0 && (g.Stored && g.joined || !g.p.Mode.Acts())) ||
		slices.ContainsFunc(g.pods, func(pod *pod) bool {
			return (!pod.object.Terminating() && (g.Stored || !g.p.leaving)) || pod.Ending != "" || pod.shortfall() != ""
		})
}

// blocker says what keeps the deletion's next batch from beginning, or is empty.
func (g *group) blocker() string {
	if g.turn.head == nil {
		return ""
	}
	if waitsFor := g.pause(); waitsFor != "" {
		return waitsFor
	}
	if awaited := g.probeDeleted(); len(awaited) > 0 {
		return "the probes of " + nameSome(awaited)
	}
	head := g.turn.head
	if g.settling() {
		return "the earlier stages' workloads to be deleted too, until " + clock(head.began().Add(g.Rule.Settle.Duration))
	}
	if g.Key.isRule() && head.Stage == g.turn.firstStage && !head.Ending.cutShort() {
		g.Stage, g.Reached = head.Stage+1, max(g.Reached, head.Stage+1)
	}
	early := objectsOf(g.pods, func(pod *pod) bool {
		return pod.deleted() && pod.Stage == head.Stage && !pod.inTurn() && pod.object.Terminating()
	})
	if len(early) > 0 {
		return nameSome(early) + " to be gone"
	}
	if head.Stage > g.turn.firstStage {
		return ""
	}
	return g.awaitFinalizers()
}

// settling reports whether a stage should wait a little for an earlier one, whose
// workload is still alive and may be deleted by the next call of the same uninstall.
func (g *group) settling() bool {
	head := g.turn.head
	until := head.began().Add(g.Rule.Settle.Duration)
	return head.Stage > 0 && g.p.Now.Before(until) && slices.ContainsFunc(g.p.Graph.Objects(), func(o *ownership.Object) bool {
		return g.p.livePod(o) && g.takes(o) && g.Rule.StageOf(o.Labels) < head.Stage && !slices.Contains(g.Followers, o.UID)
	}) && !g.p.reached(until)
}

func (pod *pod) inTurn() bool {
	head := pod.g.turn.head
	return !pod.deleted() || pod.inherited() || (pod.Stage == head.Stage && pod.Batch == head.Batch)
}

// mayBegin is the one answer to "may this pod begin?", for a member and for an evictor. It is
// empty for a yes. Otherwise it names only what is next in the pod's way: what the whole group
// waits for would change the Events of all its pods each time that one goes.
func (pod *pod) mayBegin() (waitsFor string) {
	g, capacity := pod.g, pod.g.p.capacity
	switch {
	case pod.unsure:
		return "its owner to say whether it still has to go"
	case pod.deleted() && pod.Stage > g.turn.firstStage:
		return "stage " + g.Rule.Stage(g.turn.firstStage).Name + " to complete"
	case !pod.inTurn() && pod.stage().Batch == 1 && pod.ahead != nil:
		return "pod " + pod.ahead.object.Name + " to be gone"
	case !pod.inTurn():
		return fmt.Sprintf("batch %d to be gone", pod.Batch)
	case pod.deleted() && g.turn.waitsFor != "":
		return g.turn.waitsFor
	}
	// A requested pod without steps is a member only to be counted.
	delayed := pod.deleted() || ruleDrains(&g.Rule, pod.object, pod.Reason) || ruleDrains(&g.Rule, pod.object, pod.Request.Reason)
	if batch, taken := pod.batch(), g.outOfService[room{pod.labelStage(), pod.deleted()}]; delayed && batch > 0 && len(taken)-pod.replaces() >= batch {
		return fmt.Sprintf("room in its batch of %d, which counts pod %s until it is gone and any replacement is Ready", batch, taken[0])
	}
	switch {
	case pod.Request != nil && pod.Request.By == ByEviction:
		if budget, _ := capacity.fullBudget(pod.object); budget != "" {
			return "room in the disruption budget " + budget + ", counting the pods that are being drained"
		}
	case pod.Reason == config.ReasonRollout && !capacity.rolloutHasRoom(pod):
		return "room in its rollout's maxUnavailable, counting the pods that are being drained"
	case pod.Reason == config.ReasonRollout && slices.ContainsFunc(g.pods, pod.yieldsTo):
		return "the pods that are scaled in"
	}
	return ""
}

// yieldsTo keeps a rollout from using up the surplus of a scale-in, whose steps would then run in too few pods.
func (pod *pod) yieldsTo(other *pod) bool {
	return other.Phase == Waiting && other.Reason == config.ReasonScaleIn && other.Place.Owner == pod.Place.Owner
}

// proved makes sure, just before a pod begins, that Kubernetes is going to delete it: a drain cannot be taken back.
func (pod *pod) proved() bool {
	p := pod.g.p
	switch {
	case pod.deleted() && ownership.Eligible(p.Graph, pod.object):
		return true
	case pod.Request == nil || (pod.deleted() && !ownership.Eligible(p.presumed, pod.object)):
		return false
	case pod.deleted() && !pod.needsDrain():
		return true
	}
	result, known := p.dryRun(pod.object, *pod.Request)
	switch {
	case result.Refusal == "":
	case pod.choosable():
		pod.passOver()
	case pod.Requested():
		pod.g.spare(pod, result.Refusal)
	}
	return known && result.Refusal == ""
}

// begin commits the pod. A deleted one without steps needs no more than its delete.
func (pod *pod) begin() {
	g := pod.g
	g.takeRoom(pod.labelStage(), pod.object.Name, false)
	if pod.deleted() && !pod.needsDrain() {
		pod.due = true
		return
	}
	pod.Phase, pod.Began = Draining, g.p.Now
	pod.leaveService()
}

// leaveService counts the pod against its budget and its workload from now on.
func (pod *pod) leaveService() {
	capacity := pod.g.p.capacity
	capacity.take(pod.object)
	if pod.Place != nil {
		place := *pod.Place
		place.OldUntil = capacity.oldUntil(place.Workload)
		place.Serving, place.Standing = capacity.serving(place.Workload)+1, capacity.standing(&place)+1
		pod.Place = &place
	}
}

// act drains the pods that have begun, and stops each as soon as it has drained.
func (g *group) act() {
	if !g.p.Mode.Acts() || g.claimedByOther() {
		return
	}
	behind, usesSecret := g.queue(), g.Rule.UsesSecret()
	for _, pod := range g.pods {
		if pod.object.Terminating() {
			pod.shortenGrace()
			continue
		}
		// A replica that comes to the teardown later may find the Secret deleted.
		if pod.Phase == Draining || (pod.Phase == Waiting && usesSecret) {
			g.claim()
		}
		if pod.Phase == Draining {
			pod.drain(behind)
			pod.lowerCost()
		}
		if pod.Phase == Stopping || pod.due {
			pod.delete()
		}
	}
}

func (g *group) disorder(why string) {
	g.Disordered = true
	g.fallShort(IncompleteOutcome)
	g.p.emit(g.summary(), OrderNotKept, g.Subject, fmt.Sprintf("The order of %s cannot be kept: %s.", g.Title(), why))
}

// labelStage is the stage against whose batch the pod counts. A probe does not change
// it: a leader and its followers keep the same quorum.
func (pod *pod) labelStage() int {
	if !pod.g.Rule.HasProbes() {
		return pod.Stage
	}
	return pod.g.Rule.StageOf(pod.object.Labels)
}

// batch is how many pods may be out of service with this one, or zero for all.
func (pod *pod) batch() int {
	if pod.deleted() {
		return pod.stage().Batch
	}
	return cmp.Or(pod.stage().Batch, pod.g.Rule.BatchFor(pod.Stage))
}
