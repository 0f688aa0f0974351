package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"teardown/config"
	"teardown/internal/planner"
)

func (p *builder) teardown(s *planner.Status) PlannedTeardown {
	t := PlannedTeardown{Name: s.Title, Settings: p.settings(s), Stages: []PlannedStage{}}
	for _, pod := range s.Remaining {
		if len(t.Stages) == 0 || t.Stages[len(t.Stages)-1].Name != pod.Stage.Name {
			t.Stages = append(t.Stages, p.describeStage(pod.Stage, s.Reason))
		}
		last := &t.Stages[len(t.Stages)-1]
		last.Pods = append(last.Pods, describePod(s, pod))
	}
	p.addProbedStages(&t, s)
	return t
}

func (p *builder) describeStage(stage config.Stage, reason config.Reason) PlannedStage {
	planned := PlannedStage{
		Name: stage.Name, Order: stage.Order, Batch: stage.Batch, Grace: stage.Grace, Probe: stage.Probe, From: place(stage.Origin), Pods: []PlannedPod{},
		Steps: stage.StepsFor(reason), OtherSteps: slices.DeleteFunc(slices.Clone(stage.Steps), func(step config.Hook) bool { return step.RunsFor(reason) }),
	}
	if p.in.Graph.NamespaceTerminating() {
		planned.WaitFor = stage.WaitFor.Finalizers
	}
	if len(planned.WaitFor) > 0 && !p.in.Webhook {
		p.Warnings = append(p.Warnings, fmt.Sprintf("The gate is not the webhook here, so stage %s does not wait for its finalizers.", stage.Name))
	}
	return planned
}

// addProbedStages puts in their places the stages whose pods only a probe can name.
func (p *builder) addProbedStages(t *PlannedTeardown, s *planner.Status) {
	for i, stage := range s.Rule.Stages {
		asked := func(pod planner.PodStatus) bool { return s.Rule.MayBeInStage(i, pod.Pod.Labels) }
		if stage.Probe == nil || !slices.ContainsFunc(s.Remaining, asked) || slices.ContainsFunc(t.Stages, func(other PlannedStage) bool { return other.Name == stage.Name }) {
			continue
		}
		at := 0
		for at < len(t.Stages) && slices.ContainsFunc(s.Rule.Stages[:i], func(earlier config.Stage) bool { return earlier.Name == t.Stages[at].Name }) {
			at++
		}
		t.Stages = slices.Insert(t.Stages, at, p.describeStage(stage, s.Reason))
	}
}

func describePod(s *planner.Status, member planner.PodStatus) PlannedPod {
	pod := PlannedPod{Name: member.Pod.Name, Batch: member.Batch + 1, GraceSeconds: member.Pod.Grace, GraceFrom: "the pod's own"}
	switch seconds, set := member.Grace.Seconds(); {
	case member.Pod.Terminating():
		pod.GraceFrom = "already terminating"
	case member.Override != "" && set:
		pod.GraceSeconds, pod.GraceFrom = seconds, member.Override
	case member.Override != "":
		pod.GraceFrom += ", by " + member.Override
	case set && len(s.Keys) > 0:
		pod.GraceSeconds, pod.GraceFrom = seconds, "the policy"
	case set:
		pod.GraceSeconds, pod.GraceFrom = seconds, "the stage"
	}
	return pod
}

func (p *builder) settings(s *planner.Status) []Setting {
	var settings []Setting
	for _, key := range s.Keys {
		settings = append(settings, p.setting(key))
	}
	if rule := s.Rule; rule.Name != "" {
		from := place(rule.Origin)
		settings = append(settings, Setting{"selector", rule.Selector.String(), from}, Setting{"timeout", short(rule.Timeout.Duration), from})
		if len(rule.Stages) > 1 && s.Reason == config.ReasonDelete {
			settings = append(settings, Setting{"settle", short(rule.Settle.Duration), from})
		}
		if rule.Prefer != nil && s.Reason == config.ReasonScaleIn {
			settings = append(settings, Setting{"prefer", DescribeProbe(*rule.Prefer), from})
		}
		if !rule.KeepServices.IsZero() && s.Reason == config.ReasonDelete {
			settings = append(settings, Setting{"keep", "services " + rule.KeepServices.String(), from})
		}
	}
	return append(settings, p.setting(config.KeyOnTimeout))
}

func (p *builder) setting(key config.Key) Setting {
	policy := p.in.Policy
	if key == config.KeyStatefulSetBatch && policy.StatefulSetBatch == 0 {
		return Setting{string(key), "all", "the order"}
	}
	values := map[config.Key]string{
		config.KeyServiceGrace:     policy.ServiceGrace.String(),
		config.KeyStatefulSetOrder: string(policy.StatefulSetOrder),
		config.KeyStatefulSetBatch: strconv.Itoa(policy.StatefulSetBatch),
		config.KeyStatefulSetGrace: policy.StatefulSetGrace.String(),
		config.KeyTimeout:          short(policy.Timeout),
		config.KeyOnTimeout:        string(policy.OnTimeout),
		config.KeyForeground:       fmt.Sprint(policy.Foreground),
	}
	return Setting{string(key), values[key], cmp.Or(policy.Origins[key].Source, "default")}
}

func place(origin config.Origin) string {
	parts := []string{origin.Source, string(origin.Key)}
	if origin.Line > 0 {
		parts[1] += fmt.Sprintf(" line %d", origin.Line)
	}
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), ", ")
}

// short spells a duration as a policy would: 30m for 30m0s.
func short(d time.Duration) string { return config.GraceOf(d).String() }
