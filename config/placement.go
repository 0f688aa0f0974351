package config

import (
	"cmp"
	"slices"
)

// RuleFor returns the first rule that matches a pod's labels, or nil.
func (p *Policy) RuleFor(labels map[string]string) *Rule {
	for i := range p.Rules {
		if p.Rules[i].Selector.Matches(labels) {
			return &p.Rules[i]
		}
	}
	return nil
}

// Current returns what the policy has by now in a rule's place, or nil.
func (p *Policy) Current(rule *Rule) *Rule {
	for i := range p.Rules {
		if p.Rules[i].Name == rule.Name && p.Rules[i].Origin.Source == rule.Origin.Source {
			return &p.Rules[i]
		}
	}
	return nil
}

// Stage returns a stage by its index. One past the last takes the pods that none matches.
func (r Rule) Stage(index int) Stage {
	if index < len(r.Stages) {
		return r.Stages[index]
	}
	return Stage{Name: "unmatched", Order: Parallel}
}

// StageNamed returns the index of a stage, or -1.
func (r Rule) StageNamed(name string) int {
	return slices.IndexFunc(r.Stages, func(s Stage) bool { return s.Name == name })
}

// StageOf picks among the stages without a probe: the first that matches, else the one
// without a selector, else one past the last.
func (r Rule) StageOf(labels map[string]string) int {
	if i := slices.IndexFunc(r.Stages, func(s Stage) bool { return s.Probe == nil && s.Selector.Matches(labels) }); i >= 0 {
		return i
	}
	if i := slices.IndexFunc(r.Stages, func(s Stage) bool { return s.Probe == nil && s.Selector.IsZero() }); i >= 0 {
		return i
	}
	return len(r.Stages)
}

// MayBeInStage reports whether a pod of the rule is in a stage by its labels, or could be by that stage's probe.
func (r Rule) MayBeInStage(stage int, labels map[string]string) bool {
	return r.Stages[stage].Probes(labels) || r.StageOf(labels) == stage
}

// HasProbes reports whether any stage picks its pods by a probe.
func (r Rule) HasProbes() bool {
	return slices.ContainsFunc(r.Stages, func(s Stage) bool { return s.Probe != nil })
}

// Probes reports whether the stage's probe is asked of a pod with these labels.
func (s Stage) Probes(labels map[string]string) bool {
	return s.Probe != nil && (s.Selector.IsZero() || s.Selector.Matches(labels))
}

// BatchFor is the batch of a stage. One that has none takes the smallest of those to which a probe may move its pods.
func (r Rule) BatchFor(stage int) int {
	batch := r.Stage(stage).Batch
	for _, other := range r.Stages {
		if r.Stage(stage).Batch == 0 && other.Probe != nil && other.Batch > 0 {
			batch = min(cmp.Or(batch, other.Batch), other.Batch)
		}
	}
	return batch
}

// Keeps reports whether a group's teardown keeps the Service with these labels. One without the groupBy label serves every group.
func (r Rule) Keeps(labels map[string]string, group string) bool {
	own, grouped := labels[r.GroupBy]
	return r.KeepServices.Matches(labels) && (!grouped || own == group)
}
