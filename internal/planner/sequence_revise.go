package planner

import (
	"fmt"
	"reflect"
	"slices"
	"time"

	"teardown/config"
)

// revise makes an open teardown take up its rule again, if the rule's owner has raised
// its revision. Which pods belong to the teardown stays as it was.
func (g *group) revise() {
	corrected := g.p.Policy.Current(&g.Rule)
	if corrected == nil || !g.hasUndeleted() {
		return
	}
	if corrected.Revision <= g.Rule.Revision {
		if !slices.EqualFunc(corrected.Stages, g.Rule.Stages, sameStage) {
			g.p.emit(g.summary(), PolicyWarning, g.Subject, fmt.Sprintf(
				"Rule %s has changed, and the %s still follows its older copy. To make it take up the change, give the rule \"revision: %d\".", g.Rule.Name, g.noun(), g.Rule.Revision+1))
		}
		return
	}
	g.Rule.Revision, g.Rule.Stages, g.Rule.Timeout, g.Rule.Prefer = corrected.Revision, corrected.Stages, corrected.Timeout, corrected.Prefer
	g.Waiting, g.Waited = false, 0
	g.revised, g.Round, g.Stage, g.Reached = true, g.Round+1, 0, 0
	// The correction gets a whole timeout, but no run of them outlasts the administrator's limit.
	g.Extended = earlier(g.p.Now.Add(corrected.Timeout.Duration), g.Started.Add(max(corrected.Timeout.Duration, g.p.Policy.Limits.MaxHold)))
	g.reviseOnce()
	for uid, member := range g.Pods {
		if o := g.p.Graph.Object(uid); o != nil {
			g.Pods[uid] = g.restage(member, o.Labels)
		}
	}
}

func sameStage(a, b config.Stage) bool {
	return a.Name == b.Name && a.Selector.Equal(b.Selector) && a.Order == b.Order && a.Batch == b.Batch && a.Grace == b.Grace &&
		reflect.DeepEqual(a.Probe, b.Probe) && reflect.DeepEqual(a.WaitFor, b.WaitFor) && reflect.DeepEqual(a.Steps, b.Steps)
}

func (g *group) hasUndeleted() bool {
	for uid, member := range g.Pods {
		if o := g.p.Graph.Object(uid); o != nil && !o.Terminating() && !member.Ending.cutShort() {
			return true
		}
	}
	return false
}

// reviseOnce keeps what is known of each once step that its stage still has, wherever that now is in the list.
func (g *group) reviseOnce() {
	g.Once = nil
	for _, stage := range g.was.Rule.Stages {
		var corrected []config.Hook
		if i := g.Rule.StageNamed(stage.Name); i >= 0 {
			corrected = slices.Clone(g.Rule.Stage(i).Steps)
		}
		for index, step := range stage.Steps {
			moved := slices.IndexFunc(corrected, func(other config.Hook) bool { return reflect.DeepEqual(step, other) })
			if moved >= 0 {
				corrected[moved] = config.Hook{} // a list may have the same step twice
			}
			for _, reason := range step.Reasons() {
				switch once, begun := g.was.Once[NewOnceKey(stage, index, reason)]; {
				case begun && moved >= 0:
					g.setOnce(NewOnceKey(stage, moved, reason), once)
				case once.Missed:
					g.disorder(fmt.Sprintf("pods of stage %s have gone without the step that runs once for it", stage.Name))
				}
			}
		}
	}
}

// restage finds a member's place in the corrected rule. It repeats its steps from the first that has changed.
func (g *group) restage(member Member, labels map[string]string) Member {
	was := g.was.Rule.Stage(member.Stage)
	if member.Stage = g.Rule.StageNamed(was.Name); member.Stage < 0 || !member.started() {
		member.Stage = g.Rule.StageOf(labels)
	}
	if member.Place != nil {
		place := *member.Place
		place.Stage = g.Rule.StageOf(labels)
		member.Place = &place
	}
	if member.Batch, member.probed = 0, false; member.Phase != Draining && (member.Phase != Waiting || !member.started()) {
		return member
	}
	before, after := stepsOf(was, member.Reason), stepsOf(g.Rule.Stage(member.Stage), member.Reason)
	var done []int
	for i := 0; member.Ending == "" && i < min(len(before), len(after)); i++ {
		if !slices.Contains(member.Done, before[i].index) || !reflect.DeepEqual(before[i].Hook, after[i].Hook) {
			break
		}
		done = append(done, after[i].index)
	}
	member.Done, member.StepBegan, member.Failure, member.Ending = done, time.Time{}, "", ""
	member.Unmet, member.UnmetSince = "", time.Time{}
	return member
}
