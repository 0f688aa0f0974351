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
	defer p.reportHeldPods(t)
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
	var all, draining []*ownership.Object
	behind := t.queue()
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

// drain runs a pod's hook, and reports whether the pod is ready for its delete.
func (p *planning) drain(t *teardown, pod *pod, behind queue) bool {
	if !t.needsDrain(pod) || pod.Pod.Terminating() {
		return true
	}
	result := p.Hooks[pod.Pod.UID]
	if result.Drained {
		t.update(pod, func(m *Member) { m.Drained = true })
		t.changed()
		p.emit(&t.Record, Drained, pod.Pod.Ref, fmt.Sprintf("Pod %s has drained.", pod.Pod.Name))
		return true
	}
	until := t.retryUntil(pod, result.FailingSince, behind)
	if !p.Now.Before(until) {
		t.update(pod, func(m *Member) { m.Undrained = true })
		t.changed()
		p.reportUndrained(t, pod, fmt.Sprintf("its hook has failed for %v, and other pods wait behind it (%s)", rounded(p.Now.Sub(result.FailingSince)), result.Failure))
		return true
	}
	p.recheckAt(until)
	pod.State = PodDraining
	// A hook changes the pod, so like a delete it waits until the pod is eligible.
	if ownership.Eligible(p.Graph, pod.Pod) {
		p.Drains = append(p.Drains, Drain{Pod: pod.Pod, Hook: *pod.Stage.Drain, Teardown: t.Key})
	}
	if result.Failure != "" {
		p.emit(&t.Record, HookFailed, pod.Pod.Ref, fmt.Sprintf("The drain hook of pod %s failed: %s. It is retried until %s.", pod.Pod.Name, result.Failure, clock(until)))
	}
	return false
}

func (t *teardown) needsDrain(pod *pod) bool {
	if pod.Stage.Drain == nil || !pod.Pod.MayRun {
		return false
	}
	member := t.Pods[pod.Pod.UID]
	return !member.Drained && !member.Undrained && !member.TimedOut
}

// reportHeldPods tells why each waiting pod is still there, since it shows as Running.
func (p *planning) reportHeldPods(t *teardown) {
	waiting := slices.DeleteFunc(slices.Clone(t.pods), func(pod *pod) bool { return pod.State != PodHeld && pod.State != PodDraining })
	for _, pod := range waiting[:min(len(waiting), maxHeldEvents)] {
		why := "its pods go " + DescribeStage(pod.Stage)
		if t.Key.isRule() {
			why = fmt.Sprintf("it is in stage %s, which follows the stages before it and whose pods go %s", pod.Stage.Name, DescribeStage(pod.Stage))
		}
		if pod.Stage.Batch > 0 {
			why += fmt.Sprintf("; this one is in batch %d", pod.Batch+1)
		}
		p.emit(&t.Record, Held, pod.Pod.Ref, fmt.Sprintf("Held by the teardown of %s: %s. The budget ends at %s.", t.Title(), why, clock(t.deadline(pod))))
	}
}
