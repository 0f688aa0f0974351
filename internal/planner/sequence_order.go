package planner

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"teardown/config"
)

// minWholeGrace is the least that a kubelet waits before SIGKILL. Nothing can be told from a shorter grace period.
const minWholeGrace = 2

// arrange gives each pod its grace and limit, and sorts the pods into the order in which they go.
func (g *group) arrange() {
	grown := map[int]bool{}
	mustStore := g.Key.isRule()
	for _, pod := range g.pods {
		if pod.deleted() && (pod.fresh || g.revised) {
			grown[pod.Stage] = true
		}
		mustStore = mustStore || pod.Grace != nil
	}
	g.deal(grown)
	g.Stored = g.Stored || (len(g.pods) > 0 && (mustStore || g.pods[len(g.pods)-1].Batch > 0))
}

// deal numbers the batches of the given stages anew.
func (g *group) deal(stages map[int]bool) {
	slices.SortStableFunc(g.pods, func(a, b *pod) int { return cmp.Or(byReason(a, b), byStageAndOrder(a, b)) })
	for stage := range stages {
		g.numberBatches(stage)
	}
	slices.SortStableFunc(g.pods, func(a, b *pod) int { return cmp.Or(byReason(a, b), a.Stage-b.Stage, a.Batch-b.Batch) })
	g.turn.head, g.turn.firstStage = nil, len(g.Rule.Stages)
	var last, ahead *pod
	for _, pod := range g.pods {
		if pod.setGrace(); pod.inherited() {
			continue
		}
		if g.turn.firstStage = min(g.turn.firstStage, pod.Stage); pod.deleted() {
			if last != nil && (last.Stage != pod.Stage || last.Batch != pod.Batch) {
				ahead = last
			}
			g.turn.head, pod.ahead, last = cmp.Or(g.turn.head, pod), ahead, pod
		}
	}
	g.setLimits()
}

// arrange does for one pod that joins late what the group's arrange has done for the others.
func (pod *pod) arrange() {
	pod.setGrace()
	pod.setLimit(false)
}

// byReason puts the requested pods first, in their callers' order. It is zero for two deleted ones.
func byReason(a, b *pod) int {
	switch {
	case a.deleted() && b.deleted():
		return 0
	case a.deleted():
		return 1
	case b.deleted():
		return -1
	default:
		return byRequest(a, b)
	}
}

func byStageAndOrder(a, b *pod) int {
	if a.Stage != b.Stage {
		return a.Stage - b.Stage
	}
	switch order := a.stage().Order; order {
	case config.Parallel:
		return 0
	case config.Ordinal:
		return cmp.Compare(a.object.Ordinal(), b.object.Ordinal())
	default:
		return cmp.Compare(b.object.Ordinal(), a.object.Ordinal())
	}
}

// numberBatches deals a stage's deleted pods into batches. A batch that has begun keeps its
// number, and those who wait are dealt again behind it.
func (g *group) numberBatches(stage int) {
	batch := g.Rule.Stage(stage).Batch
	if batch == 0 {
		return
	}
	begun := func(pod *pod) bool { return pod.Phase != Waiting || (!pod.fresh && pod.object.Terminating()) }
	first := 0
	for _, pod := range g.pods {
		if pod.deleted() && pod.Stage == stage && begun(pod) && !pod.inherited() {
			first = max(first, pod.Batch+1)
		}
	}
	dealt := 0
	for _, pod := range g.pods {
		if pod.deleted() && pod.Stage == stage && !begun(pod) {
			pod.Batch = first + dealt/batch
			dealt++
		}
	}
}

// skipDefaultOrder lets a StatefulSet's pods go together, as Kubernetes would, where the order that
// nobody asked for does harm: a pod that needs its peers to stop would take its whole grace period.
func (g *group) skipDefaultOrder() {
	if !g.DefaultOrder || !slices.ContainsFunc(g.pods, func(pod *pod) bool { return !pod.inTurn() && !pod.object.Terminating() }) {
		return
	}
	for _, pod := range g.pods {
		why := "has a preStop hook that waits for a quorum of its peers"
		if !pod.object.WaitsForQuorum {
			if why = "has used up its whole grace period, and may be waiting for its peers"; !pod.outlivedGrace() {
				continue
			}
		}
		g.DefaultOrder, g.Rule.Stages = false, []config.Stage{{Name: g.Rule.Stage(0).Name, Order: config.Parallel, Grace: g.Rule.Stage(0).Grace}}
		for _, pod := range g.pods {
			pod.Batch = 0
		}
		g.p.emit(g.summary(), OrderSkipped, g.Subject, fmt.Sprintf(
			"The pods of %s stop together, as they would without teardown: pod %s %s. Set %s to keep an order all the same.", g.Subject, pod.object.Name, why, config.KeyStatefulSetOrder))
		return
	}
}

func (pod *pod) outlivedGrace() bool {
	o := pod.object
	if _, set := pod.grace.Seconds(); set || !o.Terminating() || o.Grace <= minWholeGrace {
		return false
	}
	// The API rounds a deletionTimestamp down to the second.
	return o.Killed || (o.MayRun && pod.g.p.reached(o.Deletion.Add(time.Second)))
}
