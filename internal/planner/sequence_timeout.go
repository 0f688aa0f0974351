package planner

import (
	"fmt"
	"slices"
	"time"

	"teardown/config"
	"teardown/internal/ownership"
)

func later(a, b time.Time) time.Time { return slices.MaxFunc([]time.Time{a, b}, time.Time.Compare) }

func earlier(a, b time.Time) time.Time { return slices.MinFunc([]time.Time{a, b}, time.Time.Compare) }

// deadline is when the pod's timeout ends.
func (pod *pod) deadline() time.Time {
	return later(pod.began().Add(pod.g.Rule.Timeout.Duration), pod.g.Extended)
}

// setLimits lets each pod wait until its timeout ends, or up to the administrator's limit
// if it has a step under "onFailure: hold" to run, or waits behind a pod that has.
func (g *group) setLimits() {
	holder := len(g.Rule.Stages) + 1
	for _, pod := range g.pods {
		if pod.holds() {
			holder = min(holder, pod.Stage)
		}
	}
	for _, pod := range g.pods {
		pod.setLimit(pod.Stage >= holder && (pod.Phase == Waiting || !pod.Requested()))
	}
}

func (pod *pod) setLimit(behindHolder bool) {
	if pod.limit = pod.deadline(); behindHolder || pod.holds() {
		pod.limit = later(pod.limit, pod.began().Add(pod.g.p.Policy.Limits.MaxHold))
	}
}

func (pod *pod) holds() bool {
	return pod.needsDrain() && !pod.object.Terminating() && slices.ContainsFunc(pod.stepsLeft(), step.holds)
}

// endWaits lets go of the members whose time is up, or that have been released. It leaves
// nothing that a later member inherits.
func (g *group) endWaits() {
	p, successor := g.p, g.releasingSuccessor()
	for _, pod := range g.pods {
		switch {
		case pod.object.Terminating() || pod.Ending.cutShort() || pod.Ending == LeftBehindEnding:
		case pod.Phase == Stopping && !pod.deleted():
			// It waits for Kubernetes now, and not for us.
		case p.Release.covers(g.Key):
			pod.cutShort(ReleasedEnding, "an operator released it")
		case successor != nil && pod.deleted():
			pod.cutShort(ReleasedEnding, successor.String()+" was created again and on-recreate is release")
		case p.reached(pod.limit):
			pod.cutShort(TimedOutEnding, fmt.Sprintf("its timeout of %v ended", pod.limit.Sub(pod.began()))+g.finalizersLeft())
		default:
			p.recheckAt(pod.deadline())
		}
	}
	switch {
	case len(g.serviceObjects()) == 0:
	case p.Release.covers(g.Key) || successor != nil:
		g.fallShort(ReleasedOutcome)
	case p.reached(g.Deadline()):
		g.fallShort(TimedOutOutcome)
	}
}

func (pod *pod) cutShort(ending Ending, why string) {
	if pod.Phase == Waiting && !pod.object.Terminating() {
		pod.leaveService()
	}
	pod.undrained, pod.cause = pod.needsDrain() && !pod.object.Terminating(), why
	pod.stop(ending, pod.g.p.Now)
	pod.setGrace()
	pod.g.fallShort(map[Ending]Outcome{TimedOutEnding: TimedOutOutcome, ReleasedEnding: ReleasedOutcome}[ending])
}

// releasingSuccessor returns a successor that releases the present members, once.
func (g *group) releasingSuccessor() *ownership.Object {
	if g.OnRecreate != config.RecreateRelease {
		return nil
	}
	for _, successor := range g.successors() {
		if !slices.Contains(g.Recreated, successor.UID) {
			g.Recreated = append(g.Recreated, successor.UID)
			return successor
		}
	}
	return nil
}

// queue is what waits behind the batch whose turn it is in a deletion.
type queue struct {
	batches int
	// deadline is the first of their timeouts to end.
	deadline time.Time
}

func (g *group) queue() (q queue) {
	last := g.turn.head
	for _, pod := range g.pods {
		if pod.inTurn() || pod.Phase != Waiting {
			continue
		}
		if pod.Stage != last.Stage || pod.Batch != last.Batch {
			q.batches, last = q.batches+1, pod
		}
		if q.deadline.IsZero() || pod.limit.Before(q.deadline) {
			q.deadline = pod.limit
		}
	}
	return q
}

// successors have taken a deleted owner's name. Where nothing takes turns, one has nothing to wait for or to release.
func (g *group) successors() []*ownership.Object {
	if !g.Stored || g.Reason != config.ReasonDelete {
		return nil
	}
	return g.p.cascade.Successors(append(slices.Clip(g.Owners), g.Subject)...)
}
