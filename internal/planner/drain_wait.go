package planner

import (
	"slices"
	"time"

	"teardown/config"
)

// waited asks the probes of a pod that its controller has asked for, runs its leading steps that only wait,
// and reports whether they are over. Until then nothing has been done to the pod, so it can be spared.
func (pod *pod) waited() bool {
	g := pod.g
	waits := func(stage config.Stage) bool { return slices.ContainsFunc(stage.Steps, config.Hook.WaitsOnly) }
	if pod.deleted() || !pod.object.MayRun || (!g.Rule.HasProbes() && !slices.ContainsFunc(g.Rule.Stages, waits)) {
		return true
	}
	g.claim()
	if !pod.mayStart() {
		return false
	}
	for pod.needsDrain() && pod.stepsLeft()[0].WaitsOnly() {
		if !pod.runStep(pod.stepsLeft()[0], queue{}) {
			return false
		}
	}
	return true
}

// forgetWait is for a pod that has lost its turn. A yes from before may be untrue by the next one.
func (pod *pod) forgetWait() {
	pod.Done, pod.Step, pod.StepBegan = nil, 0, time.Time{}
	pod.noteAttempt(HookResult{})
}

// noteAttempt keeps how the last attempt of the pod's step went, for people.
func (pod *pod) noteAttempt(result HookResult) {
	if pod.Failure, pod.Unmet = result.Failure, result.Unmet; pod.Unmet == "" {
		pod.UnmetSince = time.Time{}
	} else if pod.UnmetSince.IsZero() {
		pod.UnmetSince = pod.g.p.Now
	}
}
