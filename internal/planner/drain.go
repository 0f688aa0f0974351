package planner

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"teardown/config"
)

// maxFailing is the longest that a pod whose hook keeps failing makes others wait.
const maxFailing = time.Minute

// drain takes a pod through its steps, and reports whether it is ready for its delete.
func (p *planning) drain(t *teardown, pod *pod, behind queue) bool {
	if !t.needsDrain(pod) || pod.Pod.Terminating() {
		return true
	}
	for t.member(pod).Step < len(pod.Steps) {
		if !p.runStep(t, pod, behind) {
			pod.State, pod.Step = PodDraining, t.member(pod).Step
			return false
		}
	}
	t.update(pod, func(m *Member) { m.Drained, m.Undrained, m.Values = !m.Skipped, m.Skipped, nil })
	t.changed()
	if t.member(pod).Drained {
		p.emit(&t.Record, Drained, pod.Pod.Ref, fmt.Sprintf("Pod %s has drained.", pod.Pod.Name))
		p.Events[len(p.Events)-1].Pod = &PodStatus{Pod: pod.Pod, Stage: pod.Stage, State: PodDue}
	}
	return true
}

func (t *teardown) needsDrain(pod *pod) bool {
	if len(pod.Steps) == 0 || !pod.Pod.MayRun {
		return false
	}
	member := t.member(pod)
	return !member.Drained && !member.Undrained && !member.TimedOut
}

// runStep keeps the pod's current step going, and reports whether the pod has moved on from it.
func (p *planning) runStep(t *teardown, pod *pod, behind queue) (over bool) {
	index := t.member(pod).Step
	step, runner := pod.Steps[index], pod
	if step.Once {
		if once := t.Once[onceKey(pod.Stage, index)]; once.Done {
			t.moveToStep(pod, index+1, once.Values)
			return true
		}
		runner = p.onceRunner(t, pod, index)
	}
	result := p.hookResult(t, runner, index)
	if result.Drained {
		if step.Once {
			t.setOnce(onceKey(pod.Stage, index), Once{Done: true, Values: result.Captured})
		}
		t.moveToStep(pod, index+1, result.Captured)
		return true
	}
	if t.member(pod).StepBegan.IsZero() {
		t.update(pod, func(m *Member) { m.StepBegan = p.Now })
		t.changed()
	}
	until := t.retryUntil(pod, result.FailingSince, behind)
	if !p.Now.Before(until) {
		p.giveUpStep(t, pod, result)
		return true
	}
	p.recheckAt(until)
	p.startStep(t, runner, index)
	if result.Failure != "" {
		p.emit(&t.Record, HookFailed, runner.Pod.Ref, fmt.Sprintf("The drain hook of pod %s failed%s: %s. It is retried until %s.",
			runner.Pod.Name, pod.atStep(index), result.Failure, clock(until)))
	}
	return false
}

// hookResult leaves out a result that is of another step, or of the rule before its correction.
func (p *planning) hookResult(t *teardown, pod *pod, step int) HookResult {
	if result := p.Hooks[pod.Pod.UID]; result.Step == step && !t.revised {
		return result
	}
	return HookResult{}
}

// startStep needs the same proof as a delete: a drain cannot be taken back either.
func (p *planning) startStep(t *teardown, pod *pod, index int) {
	if p.draining[pod.Pod.UID] || !p.mayDrain(t, pod) {
		return
	}
	p.draining[pod.Pod.UID] = true
	member := t.member(pod)
	if !member.Begun {
		t.update(pod, func(m *Member) { m.Begun = true })
		p.disrupted[pod.Pod.UID] = pod.Pod
		t.changed()
	}
	drain := Drain{Pod: pod.Pod, Hook: pod.Steps[index], Step: index, Values: member.Values, Requested: member.Request != nil, Teardown: t.Key}
	if drain.Hook.NeedsPeer() {
		drain.Peers = p.peers(t, pod)
	}
	p.Drains = append(p.Drains, drain)
}

func (t *teardown) moveToStep(pod *pod, index int, captured config.Values) {
	t.update(pod, func(m *Member) {
		m.Step, m.StepBegan = index, time.Time{}
		if len(captured) > 0 {
			values := maps.Clone(captured)
			for name, value := range m.Values {
				values[name] = cmp.Or(values[name], value)
			}
			m.Values = values
		}
	})
	t.changed()
}

// giveUpStep skips the later steps too, which may rely on this one, up to one that must not be
// skipped. A once step is given up alone, or it would cost every pod of the stage its drain.
func (p *planning) giveUpStep(t *teardown, pod *pod, result HookResult) {
	member := t.member(pod)
	why := fmt.Sprintf("its hook did not end within %v%s", rounded(p.Now.Sub(member.StepBegan)), pod.atStep(member.Step))
	if !result.FailingSince.IsZero() {
		why = fmt.Sprintf("its hook has failed for %v%s, and other pods wait behind it (%s)", rounded(p.Now.Sub(result.FailingSince)), pod.atStep(member.Step), result.Failure)
	}
	if pod.Steps[member.Step].Once {
		t.setOnce(onceKey(pod.Stage, member.Step), Once{Done: true, GivenUp: true})
		p.emit(&t.Record, HookFailed, t.Subject, fmt.Sprintf("Stage %s of the %s goes on without the step that runs once for it: %s.", pod.Stage.Name, t.noun(), why))
		return
	}
	next := nextHold(pod.Steps, member.Step+1)
	t.update(pod, func(m *Member) { m.Skipped = true })
	t.moveToStep(pod, next, nil)
	if next == len(pod.Steps) {
		p.reportUndrained(t, pod, why)
	} else {
		p.emit(&t.Record, HookFailed, pod.Pod.Ref, fmt.Sprintf("Pod %s goes on with step %d, which says onFailure: hold: %s.", pod.Pod.Name, next+1, why))
	}
}

// nextHold finds the first step from an index on that says "onFailure: hold", or else the end.
func nextHold(steps []config.Hook, from int) int {
	for from < len(steps) && steps[from].OnFailure != config.FailureHold {
		from++
	}
	return min(from, len(steps))
}

// retryUntil is when the pod's current step is given up. Where other batches wait behind a
// failing one, it gets an even share of the time left, so that it costs only its own drain.
func (t *teardown) retryUntil(pod *pod, failingSince time.Time, behind queue) time.Time {
	member := t.member(pod)
	step, ends := pod.Steps[member.Step], []time.Time{pod.limit}
	if step.OnFailure == config.FailureHold {
		return pod.limit
	}
	if step.Deadline.Duration > 0 {
		ends = append(ends, member.StepBegan.Add(step.Deadline.Duration))
	}
	if nextHold(pod.Steps, member.Step) < len(pod.Steps) {
		// A later step has put the limit off. This one ends with the timeout, but gets a try even after it.
		ends = append(ends, later(t.deadline(pod), member.StepBegan.Add(min(maxFailing, t.Rule.Timeout.Duration))))
	}
	switch {
	case failingSince.IsZero():
	case t.Reason != "":
		// Whoever asked for the pod to go waits behind it.
		ends = append(ends, failingSince.Add(maxFailing))
	case behind.batches > 0:
		ends = append(ends, failingSince.Add(min(behind.deadline.Sub(failingSince)/time.Duration(behind.batches+1), maxFailing)))
	}
	return slices.MinFunc(ends, time.Time.Compare)
}

func (pod *pod) atStep(index int) string {
	if len(pod.Steps) == 1 {
		return ""
	}
	return fmt.Sprintf(" at step %d of %d", index+1, len(pod.Steps))
}

func (p *planning) reportUndrained(t *teardown, pod *pod, why string) {
	p.emit(&t.Record, HookFailed, pod.Pod.Ref, fmt.Sprintf("Pod %s is deleted without having drained: %s.", pod.Pod.Name, why))
}
