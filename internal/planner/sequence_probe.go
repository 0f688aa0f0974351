package planner

import (
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"teardown/config"
	"teardown/internal/ownership"
)

// ProbeID names one asking of a stage's probe in one pod.
type ProbeID struct {
	Pod          types.UID
	Stage, Round int
}

// ProbeCall is a question to ask once, until its answer is among Input.ProbeResults.
type ProbeCall struct {
	ID       ProbeID
	Pod      *ownership.Object
	Probe    config.Probe
	Teardown TeardownKey
}

// ProbeResult is a probe's answer.
type ProbeResult struct {
	Passed bool
	// Failure says why there was no answer, and TimedOut that the pod was given all its time.
	Failure  string
	TimedOut bool
}

// ownRound is that of a requested pod, which is asked once and by itself, and peersRound that of its peers.
const ownRound, peersRound = -1, -2

// awaitsProbes is what a requested pod waits for once it has its turn.
const awaitsProbes = "its probes"

// probeDeleted asks the waiting pods of a deletion for their stages before a batch begins,
// since leaders move. It returns the pods whose answers are still to come.
func (g *group) probeDeleted() (awaited []*ownership.Object) {
	if !g.Rule.HasProbes() {
		return nil
	}
	for _, pod := range g.pods {
		pod.probed = pod.probed && pod.inTurn()
	}
	waiting := slices.DeleteFunc(slices.Clone(g.pods), func(pod *pod) bool {
		return !pod.deleted() || !pod.object.MayRun || (pod.Phase != Waiting && !pod.yielded())
	})
	if !slices.ContainsFunc(waiting, func(pod *pod) bool { return pod.inTurn() && !pod.probed }) {
		return nil
	}
	asked, awaited := g.ask(g.Round, objectsOf(waiting, func(*pod) bool { return true })...)
	if len(awaited) > 0 {
		// A probe may be a command, which runs only in the group of a pod that is provably going.
		if slices.ContainsFunc(g.pods, func(pod *pod) bool { return pod.Request != nil || ownership.Eligible(g.p.Graph, pod.object) }) {
			g.claim()
			g.p.Probes = append(g.p.Probes, asked...)
		}
		return awaited
	}
	var failures []string
	stages := map[int]bool{}
	for _, pod := range waiting {
		failures = append(failures, pod.takeAnswers(g.Round)...)
		stages[pod.Stage] = true
	}
	if len(asked) > 0 && len(failures) == len(asked) && len(waiting) > 1 {
		g.disorder("no pod answered a probe (" + failures[0] + ")")
	}
	if g.Round == 0 {
		g.warnIfNonePasses(asked)
	}
	g.Round++
	g.deal(stages)
	for _, pod := range waiting {
		pod.probed = pod.inTurn()
	}
	return nil
}

// yielded reports whether a pod has drained and then waited for an earlier stage, so that its answers are old.
func (pod *pod) yielded() bool {
	return pod.Ending == DrainedEnding && pod.Asked && !pod.probed && !pod.Requested() && !pod.object.Terminating()
}

// probe finds the stage of a requested pod before its first step, and reports whether that is known.
func (pod *pod) probe() bool {
	g := pod.g
	if pod.probed || pod.Place == nil || pod.started() {
		return true
	}
	asked, awaited := g.ask(ownRound, pod.object)
	// A probe that cannot tell, for want of a password, says no in every pod. Only the peers' answers show that.
	misses := func(call ProbeCall) bool {
		return g.p.ProbeResults[call.ID] == ProbeResult{} && len(g.stepsFor(call.ID.Stage, pod.Reason)) > 0
	}
	if len(awaited) == 0 && slices.ContainsFunc(asked, misses) && len(pod.runningPeers()) <= maxPeers {
		var ofPeers []ProbeCall
		ofPeers, awaited = g.ask(peersRound, pod.runningPeers()...)
		if asked = append(asked, ofPeers...); len(awaited) == 0 {
			g.warnIfNonePasses(asked)
		}
	}
	if len(awaited) > 0 {
		g.p.Probes = append(g.p.Probes, asked...)
		return false
	}
	pod.takeAnswers(ownRound)
	pod.arrange()
	pod.probed = true
	return true
}

// ask lists the questions of a round. A pod that has never started cannot answer.
func (g *group) ask(round int, pods ...*ownership.Object) (asked []ProbeCall, awaited []*ownership.Object) {
	for _, pod := range pods {
		answered := true
		for i, stage := range g.Rule.Stages {
			if id := (ProbeID{Pod: pod.UID, Stage: i, Round: round}); stage.Probes(pod.Labels) && !pod.NeverStarted {
				_, known := g.p.ProbeResults[id]
				answered, asked = answered && known, append(asked, ProbeCall{ID: id, Pod: pod, Probe: *stage.Probe, Teardown: g.Key})
			}
		}
		if !answered {
			awaited = append(awaited, pod)
		}
	}
	return asked, awaited
}

// warnIfNonePasses tells of each probe to which all the pods have said no.
func (g *group) warnIfNonePasses(asked []ProbeCall) {
	for i, stage := range g.Rule.Stages {
		calls := slices.DeleteFunc(slices.Clone(asked), func(call ProbeCall) bool { return call.ID.Stage != i })
		if len(calls) > 0 && !slices.ContainsFunc(calls, func(call ProbeCall) bool { return g.p.ProbeResults[call.ID] != ProbeResult{} }) {
			g.p.emit(g.summary(), PolicyWarning, g.Subject, fmt.Sprintf(
				"No pod passes the probe of stage %s, so none gets that stage's steps or its place in the order. If one should, check what the probe gets back.", stage.Name))
		}
	}
}

// takeAnswers puts the pod in its stage. One that has not answered stays where it was.
func (pod *pod) takeAnswers(round int) (failures []string) {
	g := pod.g
	stage := g.Rule.StageOf(pod.object.Labels)
	for i := range g.Rule.Stages {
		result := g.p.ProbeResults[ProbeID{Pod: pod.uid(), Stage: i, Round: round}]
		if result.Failure != "" {
			failures = append(failures, result.Failure)
			g.p.emit(g.summary(), HookFailed, pod.object.Ref, fmt.Sprintf("Pod %s did not answer the probe of stage %s: %s.", pod.object.Name, g.Rule.Stage(i).Name, result.Failure))
		}
		if result.Passed || (result.Failure != "" && pod.Stage == i) {
			stage = i
			break
		}
	}
	if pod.Asked = true; stage != pod.Stage {
		if pod.yielded() {
			pod.Phase, pod.Ending, pod.Began, pod.Stopped = Waiting, "", time.Time{}, time.Time{}
		}
		pod.forgetWait()
		pod.Stage, pod.Batch, pod.moved = stage, 0, true
	}
	return failures
}
