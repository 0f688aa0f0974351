package planner

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"teardown/config"
	"teardown/internal/ownership"
)

// maxFailing is the longest that a pod whose hook keeps failing makes others wait.
const maxFailing = time.Minute

// step is one of a stage's steps, with its index among them all.
type step struct {
	config.Hook
	index int
}

func (s step) holds() bool { return s.OnFailure == config.FailureHold }

func stepsOf(stage config.Stage, reason config.Reason) (steps []step) {
	for i, hook := range stage.Steps {
		if hook.RunsFor(reason) {
			steps = append(steps, step{Hook: hook, index: i})
		}
	}
	return steps
}

type stepsKey struct {
	stage  int
	reason config.Reason
}

func (g *group) stepsFor(stage int, reason config.Reason) []step {
	steps, known := g.steps[stepsKey{stage, reason}]
	if !known {
		steps = stepsOf(g.Rule.Stage(stage), reason)
		g.steps[stepsKey{stage, reason}] = steps
	}
	return steps
}

// stepsReason picks the pod's steps: its strongest reason, unless only the one for which it was asked has any.
func (pod *pod) stepsReason() config.Reason {
	if pod.StepReason != "" {
		return pod.StepReason
	}
	if pod.Request != nil && pod.Request.Reason != "" && len(pod.g.stepsFor(pod.Stage, pod.Reason)) == 0 {
		return pod.Request.Reason
	}
	return pod.Reason
}

// steps are those that drain the pod. One that has never started has only those that go to a peer.
func (pod *pod) steps() []step {
	steps := pod.g.stepsFor(pod.Stage, pod.stepsReason())
	if pod.object.NeverStarted {
		return slices.DeleteFunc(slices.Clone(steps), func(s step) bool { return !s.Peer })
	}
	return steps
}

// stepsLeft begins with the step that is running, which a stronger reason does not cut short.
func (pod *pod) stepsLeft() (left []step) {
	if !pod.started() {
		return pod.steps()
	}
	running := pod.StepReason != "" && !pod.StepBegan.IsZero()
	if running {
		left = append(left, step{Hook: pod.stage().Steps[pod.Step], index: pod.Step})
	}
	for _, s := range pod.steps() {
		if !slices.Contains(pod.Done, s.index) && (!running || s.index != pod.Step) {
			left = append(left, s)
		}
	}
	return left
}

func (pod *pod) needsDrain() bool {
	return (pod.Phase == Waiting || pod.Phase == Draining) && pod.object.MayRun && len(pod.stepsLeft()) > 0
}

// drain takes a pod that has begun through its steps.
func (pod *pod) drain(behind queue) {
	g, o := pod.g, pod.object
	if o.MayRun && !pod.mayStart() {
		return
	}
	for pod.needsDrain() && (!pod.unsure || pod.StepReason != "") {
		if !pod.runStep(pod.stepsLeft()[0], behind) {
			return
		}
	}
	if pod.unsure {
		pod.waitsFor = "its owner to say whether it is surplus"
		return
	}
	if pod.Ending == UndrainedEnding {
		g.fallShort(IncompleteOutcome)
	} else if pod.started() && o.MayRun {
		pod.Ending = DrainedEnding
	}
	pod.missOnce()
	pod.stop(pod.Ending, g.p.Now)
}

// lowerCost has a ReplicaSet pick a pod that is still draining, and no other besides, should the gate open.
func (pod *pod) lowerCost() {
	o := pod.object
	if owner, _ := ownership.ScaledOwner(o); owner.GroupKind() == ownership.ReplicaSet && pod.Phase == Draining && !pod.deleted() && !o.LowestCost {
		pod.g.p.LowerCosts = append(pod.g.p.LowerCosts, o)
	}
}

// mayStart reports whether the pod's stage is known, and has room for its first step.
func (pod *pod) mayStart() bool {
	switch {
	case !pod.probe():
		pod.waitsFor = awaitsProbes
	case !pod.started() && !pod.deleted() && pod.needsDrain() && pod.probedStageFull():
		pod.waitsFor = "room in the batch of stage " + pod.stage().Name
	default:
		return true
	}
	return false
}

// probedStageFull applies the batch of the stage that a probe has picked, which was not known when the pod began.
func (pod *pod) probedStageFull() bool {
	stage := pod.stage()
	if stage.Probe == nil || stage.Batch == 0 {
		return false
	}
	room := stage.Batch
	for _, other := range pod.g.pods {
		if other.Stage == pod.Stage && other.started() {
			room--
		}
	}
	return room <= 0
}

// runStep keeps a step going, and reports whether the pod has moved on from it.
func (pod *pod) runStep(s step, behind queue) (over bool) {
	g, runner := pod.g, pod
	if s.Once {
		if once := g.Once[pod.onceKey(s)]; once.Done {
			pod.endStep(s, once.Values)
			return true
		}
		runner = pod.onceRunner(s)
	}
	result, known := runner.result(s)
	if result.Drained {
		if result.Skipped {
			g.p.emit(g.summary(), StepsSkipped, runner.object.Ref, fmt.Sprintf("The drain of pod %s made no call%s, because its unless said yes.", runner.object.Name, pod.atStep()))
		}
		if s.Once {
			g.setOnce(pod.onceKey(s), Once{Done: true, Values: result.Captured})
		}
		pod.endStep(s, result.Captured)
		return true
	}
	if pod.Step != s.index {
		// It was only waiting for another pod's once step.
		pod.StepBegan = time.Time{}
	}
	if pod.Step, pod.StepBegan = s.index, cmp.Or(pod.StepBegan, g.p.Now); known {
		pod.noteAttempt(result)
	}
	until := pod.retryUntil(s, result.FailingSince, behind)
	if g.p.reached(until) {
		pod.giveUp(s, result)
		return true
	}
	runner.start(s)
	if result.Failure != "" {
		g.p.emit(g.summary(), HookFailed, runner.object.Ref, fmt.Sprintf("The drain hook of pod %s failed%s: %s. It is retried until %s.",
			runner.object.Name, pod.atStep(), result.Failure, clock(until)))
	}
	return false
}

// result leaves out one that is of another step, of another stage, or of the rule before its correction.
func (pod *pod) result(s step) (_ HookResult, known bool) {
	if result, known := pod.g.p.Hooks[pod.uid()]; known && result.Step == s.index && !pod.g.revised && !pod.moved {
		return result, true
	}
	return HookResult{}, false
}

// start asks for the step to be running. A pod that runs a once step ahead of its turn needs its own proof.
func (pod *pod) start(s step) {
	if pod.running || (!pod.Requested() && !ownership.Eligible(pod.g.p.presumed, pod.object)) || (!pod.begun() && !pod.proved()) {
		return
	}
	pod.running, pod.StepReason = true, pod.stepsReason()
	drain := Drain{Pod: pod.object, Hook: s.Hook, Step: s.index, Values: pod.Values, Requested: pod.Request != nil, Teardown: pod.g.Key}
	drain.Position, drain.Steps = pod.position(), len(pod.steps())
	if s.AllPeers {
		drain.Peers = pod.runningPeers()
	} else if s.NeedsPeer() {
		drain.Peers = pod.peers()
	}
	pod.g.p.Drains = append(pod.g.p.Drains, drain)
}

func (pod *pod) endStep(s step, captured config.Values) {
	pod.Done, pod.Step, pod.StepBegan, pod.StepReason = append(slices.Clip(pod.Done), s.index), 0, time.Time{}, ""
	pod.noteAttempt(HookResult{})
	if len(captured) > 0 {
		values := maps.Clone(captured)
		for name, value := range pod.Values {
			values[name] = cmp.Or(values[name], value)
		}
		pod.Values = values
	}
}

// giveUp skips the later steps too, which may rely on this one, up to one that must not be
// skipped. A once step is given up alone, or it would cost every pod of the stage its drain.
func (pod *pod) giveUp(s step, result HookResult) {
	g, p := pod.g, pod.g.p
	why := fmt.Sprintf("its hook did not end within %v%s", rounded(p.Now.Sub(pod.StepBegan)), pod.atStep())
	if pod.Unmet != "" {
		why += ", and was last told no on " + pod.Unmet
	}
	if !result.FailingSince.IsZero() {
		why = fmt.Sprintf("its hook has failed for %v%s, and other pods wait behind it (%s)", rounded(p.Now.Sub(result.FailingSince)), pod.atStep(), result.Failure)
	}
	if s.Once {
		g.setOnce(pod.onceKey(s), Once{Done: true, GivenUp: true})
		p.emit(g.summary(), HookFailed, g.Subject, fmt.Sprintf("Stage %s of the %s goes on without the step that runs once for it: %s.", pod.stage().Name, g.noun(), why))
		return
	}
	pod.Ending, pod.cause = UndrainedEnding, why
	for i, next := range pod.stepsLeft() {
		if i > 0 && next.holds() {
			p.emit(g.summary(), HookFailed, pod.object.Ref, fmt.Sprintf("Pod %s goes on with step %d, which says onFailure: hold: %s.", pod.object.Name, pod.position()+1, why))
			return
		}
		pod.endStep(next, nil)
	}
}

// retryUntil is when the pod's current step is given up. Where other batches wait behind a
// failing one, it gets an even share of the time left, so that it costs only its own drain.
func (pod *pod) retryUntil(s step, failingSince time.Time, behind queue) time.Time {
	if s.holds() {
		return pod.limit
	}
	ends := []time.Time{pod.limit}
	if s.Deadline.Duration > 0 {
		ends = append(ends, pod.StepBegan.Add(s.Deadline.Duration))
	}
	if pod.holds() {
		// A later step has put the limit off. This one ends with the timeout, but gets a try even after it.
		ends = append(ends, later(pod.deadline(), pod.StepBegan.Add(min(maxFailing, pod.g.Rule.Timeout.Duration))))
	}
	switch {
	case failingSince.IsZero():
	case pod.Requested():
		// Whoever asked for the pod to go waits behind it.
		ends = append(ends, failingSince.Add(maxFailing))
	case behind.batches > 0:
		ends = append(ends, failingSince.Add(min(behind.deadline.Sub(failingSince)/time.Duration(behind.batches+1), maxFailing)))
	}
	return slices.MinFunc(ends, time.Time.Compare)
}

// position counts the pod's steps that are over.
func (pod *pod) position() int { return max(len(pod.steps())-len(pod.stepsLeft()), 0) }

func (pod *pod) atStep() string {
	if len(pod.steps()) <= 1 {
		return ""
	}
	return fmt.Sprintf(" at step %d of %d", pod.position()+1, len(pod.steps()))
}

// toldNo is a clause about the pod's step, or empty.
func (pod *pod) toldNo() string {
	if pod.Unmet == "" {
		return ""
	}
	return fmt.Sprintf(", which has been told no since %s on %s", clock(pod.UnmetSince), pod.Unmet)
}
