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
			stage := pod.Stage
			t.Stages = append(t.Stages, PlannedStage{Name: stage.Name, Order: stage.Order, Batch: stage.Batch, Grace: stage.Grace, Drain: stage.Drain, From: place(stage.Origin)})
		}
		last := &t.Stages[len(t.Stages)-1]
		last.Pods = append(last.Pods, describePod(s, pod))
	}
	return t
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
		if len(rule.Stages) > 1 {
			settings = append(settings, Setting{"settle", short(rule.Settle.Duration), from})
		}
		if !rule.KeepServices.IsZero() {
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
