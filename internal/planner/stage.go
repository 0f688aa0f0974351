package planner

import (
	"fmt"
	"slices"

	"teardown/config"
	"teardown/internal/ownership"
)

// maxHeldEvents bounds the Held events of one teardown in one reconcile. The pods
// further back in the line get theirs as they move up.
const maxHeldEvents = 200

// runStage starts the batch whose turn it is, if nothing is in its way, and says
// what the teardown waits for. t.pods is in order and not empty.
func (p *planning) runStage(t *teardown) (waitsFor string) {
	defer func() { p.reportHeldPods(t, waitsFor) }()
	if awaited := p.probe(t); len(awaited) > 0 {
		return "the probes of " + nameSome(awaited)
	}
	head := t.pods[0]
	if p.settling(t, head) {
		return fmt.Sprintf("the earlier stages' workloads to be deleted too, until %s", clock(head.began.Add(t.Rule.Settle.Duration)))
	}
	p.moveToStage(t, head.stage+1)

	var batch []*pod
	var outOfOrder []*ownership.Object
	for _, pod := range t.pods {
		switch {
		case t.inCurrentBatch(pod):
			batch = append(batch, pod)
		case pod.stage == head.stage && pod.Pod.Terminating():
			outOfOrder = append(outOfOrder, pod.Pod)
		}
	}
	if len(outOfOrder) > 0 {
		return nameSome(outOfOrder) + " to be gone"
	}
	return p.runBatch(t, batch, t.queue())
}

// runBatch drains each pod, and stops it as soon as it has drained.
func (p *planning) runBatch(t *teardown, batch []*pod, behind queue) (waitsFor string) {
	var all, draining []*ownership.Object
	for _, pod := range batch {
		all = append(all, pod.Pod)
		if p.drain(t, pod, behind) {
			p.stop(t, pod)
		} else {
			draining = append(draining, pod.Pod)
		}
	}
	if len(draining) > 0 {
		return "the drain hook of " + nameSome(draining)
	}
	return nameSome(all) + " to be gone"
}

func (t *teardown) inCurrentBatch(pod *pod) bool {
	if t.Reason != "" {
		return pod.Batch == 0
	}
	return pod.stage == t.pods[0].stage && pod.Batch == t.pods[0].Batch
}

// settling reports whether a stage should wait a little for an earlier one, whose
// workload is still alive and may be deleted by the next call of the same uninstall.
func (p *planning) settling(t *teardown, head *pod) bool {
	until := head.began.Add(t.Rule.Settle.Duration)
	if head.stage == 0 || !p.Now.Before(until) {
		return false
	}
	for _, o := range p.Graph.Objects() {
		if p.livePod(o) && p.takes(t, o) && stageOf(t.Rule, o.Labels) < head.stage && !slices.Contains(t.Followers, o.UID) {
			p.recheckAt(until)
			return true
		}
	}
	return false
}

func (p *planning) livePod(o *ownership.Object) bool {
	return o.IsPod() && !o.Terminating() && !p.cascade.WillBeDeleted(o) && !config.Skipped(o.Labels)
}

// moveToStage reports the end of one stage of a rule and the start of another.
// Stages count from 1, and 0 is none.
func (p *planning) moveToStage(t *teardown, stage int) {
	if !t.Key.isRule() || t.Aborted != "" || stage == t.Stage {
		return
	}
	left := rounded(t.Deadline().Sub(p.Now))
	if t.Stage > 0 && (stage == 0 || stage > t.Stage) {
		p.emit(&t.Record, StageCompleted, t.Subject, fmt.Sprintf("Stage %s of %s completed, with %v of the budget left.", t.stage(t.Stage-1).Name, t.Title(), left))
	}
	if stage > 0 {
		next := t.stage(stage - 1)
		p.emit(&t.Record, StageStarted, t.Subject, fmt.Sprintf("Stage %s of %s starts, with %v of the budget left: %s.", next.Name, t.Title(), left, DescribeStage(next)))
	}
	t.Stage, t.Reached = stage, max(t.Reached, stage)
	t.changed()
}

// reportHeldPods tells why each waiting pod is still there, since it shows as Running.
func (p *planning) reportHeldPods(t *teardown, waitsFor string) {
	told := 0
	var ahead *pod
	for i, pod := range t.pods {
		if i > 0 && (pod.Batch != t.pods[i-1].Batch || pod.stage != t.pods[i-1].stage) {
			ahead = t.pods[i-1]
		}
		if pod.State != PodHeld && pod.State != PodDraining {
			continue
		}
		p.emit(&t.Record, Held, pod.Pod.Ref, t.whyHeld(pod)+" It now waits for "+t.podWaitsFor(pod, ahead, waitsFor)+".")
		p.Events[len(p.Events)-1].Pod = new(pod.PodStatus)
		if told++; told == maxHeldEvents {
			return
		}
	}
}

func (t *teardown) whyHeld(pod *pod) string {
	if t.Reason != "" {
		return fmt.Sprintf("Held by the %s, to be drained first. Its timeout ends at %s.", t.noun(), clock(t.deadline(pod)))
	}
	why := "its pods go " + DescribeStage(pod.Stage)
	if t.Key.isRule() {
		why = fmt.Sprintf("it is in stage %s, which follows the stages before it and whose pods go %s", pod.Stage.Name, DescribeStage(pod.Stage))
	}
	if pod.Stage.Batch > 0 {
		why += fmt.Sprintf("; this one is in batch %d", pod.Batch+1)
	}
	return fmt.Sprintf("Held by the teardown of %s: %s. The budget ends at %s.", t.Title(), why, clock(t.deadline(pod)))
}

// podWaitsFor names only what is next in a pod's way. What the whole teardown waits for
// would change the Events of all its pods each time that one goes.
func (t *teardown) podWaitsFor(pod, ahead *pod, teardownWaitsFor string) string {
	switch {
	case pod.State == PodDraining && len(pod.Steps) > 1:
		return fmt.Sprintf("step %d of %d of its drain", min(pod.Step+1, len(pod.Steps)), len(pod.Steps))
	case pod.State == PodDraining:
		return "its drain hook"
	case t.inCurrentBatch(pod):
		return teardownWaitsFor
	case t.Reason != "":
		return "its turn, behind the pods that were asked for first"
	case pod.stage != t.pods[0].stage:
		return "stage " + t.pods[0].Stage.Name + " to complete"
	case pod.Stage.Batch == 1:
		return "pod " + ahead.Pod.Name + " to be gone"
	default:
		return fmt.Sprintf("batch %d to be gone", ahead.Batch+1)
	}
}
