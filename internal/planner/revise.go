package planner

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"time"

	"teardown/config"
)

// revise makes an open teardown take up its rule again, if the rule's owner has raised
// its revision. Which pods belong to the teardown stays as it was.
func (p *planning) revise(t *teardown) {
	i := slices.IndexFunc(p.Policy.Rules, func(rule config.Rule) bool { return sameRule(&rule, &t.Rule) })
	if i < 0 || p.Policy.Rules[i].Revision <= t.Rule.Revision || t.Aborted != "" {
		return
	}
	old, corrected := t.Record, p.Policy.Rules[i]
	t.Rule.Revision, t.Rule.Stages, t.Rule.Timeout = corrected.Revision, corrected.Stages, corrected.Timeout
	t.revised, t.Round, t.Stage, t.Reached = true, t.Round+1, 0, 0
	// The correction gets a whole timeout, but no run of them outlasts the administrator's limit.
	t.Extended = earlier(p.Now.Add(corrected.Timeout.Duration), t.Started.Add(max(corrected.Timeout.Duration, p.Policy.Limits.MaxHold)))
	p.reviseOnce(t, &old)
	for uid, member := range t.Pods {
		if o := p.Graph.Object(uid); o != nil {
			t.Pods[uid] = t.restage(member, old.stage(member.Stage), o.Labels)
		}
	}
	t.changed()
	p.emit(&t.Record, RuleRevised, t.Subject, fmt.Sprintf("The %s goes on with revision %d of rule %s. Its timeout ends at %s.", t.noun(), corrected.Revision, corrected.Name, clock(t.Deadline())))
}

// reviseOnce keeps what is known of each once step that its stage still has, wherever that now is in the list.
func (p *planning) reviseOnce(t *teardown, old *Record) {
	t.Once = nil
	for i, stage := range old.Rule.Stages {
		var corrected []config.Hook
		if j := t.stageNamed(stage.Name); j >= 0 {
			corrected = t.stage(j).StepsFor(t.Reason)
		}
		for index, step := range stage.StepsFor(t.Reason) {
			once, begun := old.Once[onceKey(stage, index)]
			moved := slices.IndexFunc(corrected, func(other config.Hook) bool { return reflect.DeepEqual(step, other) })
			switch {
			case begun && moved >= 0:
				t.setOnce(onceKey(stage, moved), once)
				corrected[moved] = config.Hook{} // a list may have the same step twice
			case once.GivenUp && old.anyPastSteps(i):
				p.disorder(t, fmt.Sprintf("pods of stage %s have gone without the step that runs once for it", stage.Name))
			}
		}
	}
}

// anyPastSteps reports whether a pod of the stage has been let go.
func (r *Record) anyPastSteps(stage int) bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(r.Pods)), func(m Member) bool { return m.Stage == stage && (m.Drained || m.Undrained) })
}

func (r *Record) stageNamed(name string) int {
	return slices.IndexFunc(r.Rule.Stages, func(s config.Stage) bool { return s.Name == name })
}

// restage finds a member's place in the corrected rule. It repeats its steps from the first that has changed.
func (t *teardown) restage(member Member, was config.Stage, labels map[string]string) Member {
	member.Stage = t.stageNamed(was.Name)
	if member.Stage < 0 || !member.Begun {
		member.Stage = stageOf(t.Rule, labels)
	}
	before, after := was.StepsFor(t.Reason), t.stage(member.Stage).StepsFor(t.Reason)
	same := 0
	for same < min(member.Step, len(before), len(after)) && reflect.DeepEqual(before[same], after[same]) {
		same++
	}
	if member.Skipped {
		same = 0
	}
	member.Batch, member.Step, member.StepBegan, member.Skipped, member.Probed = 0, same, time.Time{}, false, false
	return member
}

func sameRule(a, b *config.Rule) bool { return a.Name == b.Name && a.Origin.Source == b.Origin.Source }
