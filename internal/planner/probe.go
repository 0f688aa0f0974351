package planner

import (
	"fmt"
	"slices"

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
	// Failure says why there was no answer.
	Failure string
}

func (r *Record) hasProbes() bool {
	return slices.ContainsFunc(r.Rule.Stages, func(s config.Stage) bool { return s.Probe != nil })
}

// probes reports whether a stage's probe is asked of a pod with these labels.
func probes(stage config.Stage, labels map[string]string) bool {
	return stage.Probe != nil && (stage.Selector.IsZero() || stage.Selector.Matches(labels))
}

// probe asks the waiting pods for their stages before a batch begins, since leaders
// move. It returns the pods whose answers are still to come.
func (p *planning) probe(t *teardown) (awaited []*ownership.Object) {
	if !t.hasProbes() {
		return nil
	}
	waiting := slices.DeleteFunc(slices.Clone(t.pods), func(pod *pod) bool {
		member := t.member(pod)
		return pod.Pod.Terminating() || !pod.Pod.MayRun || member.TimedOut || (member.Begun && t.inCurrentBatch(pod) && !t.lent(pod)) || !member.DueAt.IsZero()
	})
	if !slices.ContainsFunc(waiting, func(pod *pod) bool { return t.inCurrentBatch(pod) && !t.member(pod).Probed }) {
		return nil
	}
	// A probe may be a command, which runs only in the group of a pod that is provably going.
	proved := slices.ContainsFunc(t.pods, func(pod *pod) bool { return t.member(pod).Request != nil || ownership.Eligible(p.Graph, pod.Pod) })
	var asked []ProbeCall
	for _, pod := range waiting {
		answered := true
		for i, stage := range t.Rule.Stages {
			if id := (ProbeID{Pod: pod.Pod.UID, Stage: i, Round: t.Round}); probes(stage, pod.Pod.Labels) {
				_, known := p.ProbeResults[id]
				answered, asked = answered && known, append(asked, ProbeCall{ID: id, Pod: pod.Pod, Probe: *stage.Probe, Teardown: t.Key})
			}
		}
		if !answered {
			awaited = append(awaited, pod.Pod)
		}
	}
	if len(awaited) == 0 {
		p.takeAnswers(t, waiting, len(asked))
	} else if proved {
		p.Probes = append(p.Probes, asked...)
	}
	return awaited
}

// lent reports whether all that has begun in a pod is the once steps that it ran for its stage.
func (t *teardown) lent(pod *pod) bool {
	member := t.member(pod)
	return t.Reason == "" && member.Step == 0 && member.StepBegan.IsZero()
}

// takeAnswers puts each pod in its stage. One that has not answered stays where it was.
func (p *planning) takeAnswers(t *teardown, pods []*pod, asked int) {
	var failures []string
	for _, pod := range pods {
		stage := stageOf(t.Rule, pod.Pod.Labels)
		for i := range t.Rule.Stages {
			result := p.ProbeResults[ProbeID{Pod: pod.Pod.UID, Stage: i, Round: t.Round}]
			if result.Failure != "" {
				failures = append(failures, result.Failure)
				p.emit(&t.Record, HookFailed, pod.Pod.Ref, fmt.Sprintf("Pod %s did not answer the probe of stage %s: %s.", pod.Pod.Name, t.stage(i).Name, result.Failure))
			}
			if result.Passed || (result.Failure != "" && pod.stage == i) {
				stage = i
				break
			}
		}
		if stage != pod.stage {
			t.update(pod, func(m *Member) { m.Stage, m.Batch, m.Step, m.Values = stage, 0, 0, nil })
		}
	}
	if asked > 0 && len(failures) == asked && t.Reason == "" && len(pods) > 1 {
		p.disorder(t, "no pod answered a probe ("+failures[0]+")")
	}
	t.Round++
	t.changed()
	p.arrange(t, t.allStages())
	for _, pod := range t.pods {
		t.update(pod, func(m *Member) { m.Probed = t.inCurrentBatch(pod) })
	}
}
