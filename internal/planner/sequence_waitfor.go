package planner

import (
	"fmt"
	"slices"
	"strings"

	"teardown/internal/ownership"
)

// awaitFinalizers keeps a stage in a deleted namespace while its operator has work left there, and says what that is.
// Only the webhook can have the namespace controller delete that work while pods are held.
func (g *group) awaitFinalizers() (waitsFor string) {
	stage := g.turn.head.Stage
	finalizers := g.Rule.Stage(stage).WaitFor.Finalizers
	if len(finalizers) == 0 || !g.p.Graph.NamespaceTerminating() || !g.p.Webhook || g.Waited > stage {
		return ""
	}
	left, known := g.p.Content.Remaining(finalizers)
	running := slices.ContainsFunc(g.pods, func(pod *pod) bool { return pod.Stage == stage && pod.object.MayRun && !pod.object.Terminating() })
	if !running || (known && len(left) == 0) || g.turn.head.Ending.cutShort() {
		g.Waiting, g.Waited = false, stage+1
		return ""
	}
	g.Waiting = true
	return describeWait(finalizers, left)
}

func describeWait(finalizers, left []string) string {
	if len(left) == 0 {
		return "Kubernetes to delete the objects with the finalizers " + strings.Join(finalizers, ", ")
	}
	return "the finalizers " + strings.Join(left, ", ") + " to be taken off"
}

// finalizersLeft says, as a clause to append, what a stage whose time is up was waiting for.
func (g *group) finalizersLeft() string {
	if !g.Waiting {
		return ""
	}
	finalizers := g.Rule.Stage(g.Stage - 1).WaitFor.Finalizers
	left, _ := g.p.Content.Remaining(finalizers)
	return " while it waited for " + describeWait(finalizers, left)
}

// noteLostOperator ends the wait of a stage whose pods have all stopped by themselves.
func (g *group) noteLostOperator() {
	stage := g.Stage - 1
	if !g.Waiting || slices.ContainsFunc(g.pods, func(pod *pod) bool {
		return pod.Stage == stage && (pod.Ending.cutShort() || (pod.object.MayRun && !pod.object.Terminating()))
	}) {
		return
	}
	g.Waiting = false
	g.fallShort(IncompleteOutcome)
	g.p.emit(g.summary(), LeftBehind, g.Subject, fmt.Sprintf(
		"The pods of stage %s have stopped, and nothing can replace them in a deleted namespace. Objects with the finalizers %s may stay until someone else takes those off.",
		g.Rule.Stage(stage).Name, strings.Join(g.Rule.Stage(stage).WaitFor.Finalizers, ", ")))
}

// onlyOperatorsLeft reports whether every pod that is still held waits for finalizers, or behind a pod that does.
// Until then the other pods need the namespace as it is.
func onlyOperatorsLeft(groups []*group) bool {
	waiting := func(g *group) bool { return g.Waiting }
	return slices.ContainsFunc(groups, waiting) && !slices.ContainsFunc(groups, func(g *group) bool {
		return !g.Waiting && slices.ContainsFunc(g.pods, func(pod *pod) bool { return !pod.object.Terminating() })
	})
}

// releaseContent words the refusals so that the namespace controller may delete all but what an operator needs.
func (p *planning) releaseContent() {
	for uid, verdict := range p.Verdicts {
		if o := p.Graph.Object(uid); verdict.Action == Hold && o != nil && o.IsPod() {
			p.Verdicts[uid] = Verdict{Action: Hold, Why: ownership.AwaitsFinalizers}
		}
	}
}

// NeedsContent reports whether Input.Content has to be read.
func NeedsContent(in Input) bool {
	return slices.ContainsFunc(in.Records, func(r Record) bool { return r.Waiting })
}
