package planner

import (
	"fmt"
	"slices"

	"teardown/internal/ownership"
)

// noteMissedPods finds the pods that someone else deleted first. Only a pod's
// first delete counts, so these do not go as the policy asks.
func (g *group) noteMissedPods() {
	// With the gate in place some pod is left to us, or its owners are still there.
	collected := g.was == nil && !slices.ContainsFunc(g.pods, func(pod *pod) bool {
		return !pod.object.Terminating() || !ownership.Eligible(g.p.Graph, pod.object)
	})
	for _, pod := range g.pods {
		switch {
		case pod.object.Released && !pod.Ending.cutShort():
			// A tenant can mark pods, but cannot write the record.
			pod.cutShort(ReleasedEnding, "a user of the namespace released it")
		case !pod.object.Terminating() || pod.Phase == Stopping:
		case pod.Phase == Gone:
			pod.Phase = Stopping
		default:
			pod.noteTerminating(collected)
		}
	}
}

func (pod *pod) noteTerminating(collected bool) {
	g, o := pod.g, pod.object
	shortfall := pod.shortfall()
	// A pod with the very grace that we would give had it from us, before a restart. Without a record, any may be another replica's work.
	seconds, set := pod.grace.Seconds()
	foreign := g.was == nil && g.Stored && pod.fresh && o.MayRun && (!set || seconds != o.Grace)
	if (shortfall == "" && !foreign) || pod.Ending == EvictedEnding {
		pod.stop(pod.Ending, g.p.Now)
		return
	}
	pod.stop(MissedEnding, g.p.Now)
	switch pod.cause = shortfall; {
	case shortfall == "" || (pod.fresh && !collected):
	case o.Evicted && pod.deleted():
		g.disorder(evictedOutOfTurn(o))
	default:
		g.Lost = true
		g.fallShort(IncompleteOutcome)
	}
}

// shortfall says, as a sentence to append, how a terminating pod departs from the policy.
func (pod *pod) shortfall() string {
	switch {
	case !pod.object.MayRun:
		return ""
	case pod.needsDrain():
		return " It has not been drained."
	case !pod.deleted():
		return ""
	// A stage that began, and then had to yield to an earlier one, has pods of ours on their way.
	case !pod.inTurn() && (pod.Stage == pod.g.turn.head.Stage || pod.Stage >= pod.g.Reached):
		return " It goes before its turn."
	case pod.graceTooLong():
		return fmt.Sprintf(" The policy asks for %s.", pod.grace)
	default:
		return ""
	}
}
