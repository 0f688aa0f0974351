package planner

import (
	"cmp"
	"fmt"
	"slices"

	"teardown/config"
	"teardown/internal/ownership"
)

// maxOwners bounds the deleted owners that one record names.
const maxOwners = 64

// enrol gives each new pod its stage, and arranges them all.
func (p *planning) enrol(t *teardown) {
	grown := map[int]bool{}
	if t.revised {
		grown = t.allStages()
	}
	mustStore := t.Key.isRule()
	joined := p.joiningTime(t)
	for _, pod := range t.pods {
		member, known := t.Pods[pod.Pod.UID]
		if !known {
			member = Member{Stage: stageOf(t.Rule, pod.Pod.Labels), Joined: joined}
			t.LastJoined = cmp.Or(joined, t.LastJoined)
			if s := p.serviceOf(pod.Pod); s != nil {
				member.Grace = s.grace
			}
			t.Pods[pod.Pod.UID], grown[member.Stage] = member, true
			p.noteOwner(t, pod.Pod)
		}
		pod.joined, mustStore = !known, mustStore || member.Grace != nil
		p.noteCollectorRequest(t, pod)
	}
	p.arrange(t, grown)
	if len(grown) > 0 {
		t.changed()
	}
	if !t.Stored() && len(t.pods) > 0 && (mustStore || t.pods[len(t.pods)-1].Batch > 0) {
		t.Revision = 1
	}
}

// arrange gives each pod its steps, grace and limit, and sorts the pods into the order in
// which they go. It deals the batches of the given stages again.
func (p *planning) arrange(t *teardown, deal map[int]bool) {
	steps := make([][]config.Hook, len(t.Rule.Stages)+1)
	for i := range steps {
		steps[i] = t.stage(i).StepsFor(t.Reason)
	}
	for _, pod := range t.pods {
		member := t.member(pod)
		pod.stage, pod.Stage, pod.Batch = member.Stage, t.stage(member.Stage), member.Batch
		pod.Steps, pod.Step, pod.began = steps[min(member.Stage, len(steps)-1)], member.Step, cmp.Or(member.Joined, t.Started)
		if pod.Pod.Terminating() {
			pod.State = PodTerminating
		}
		pod.State = cmp.Or(pod.State, PodHeld)
		p.setGrace(t, pod)
	}
	if t.Reason != "" {
		t.queueUp()
	} else {
		slices.SortStableFunc(t.pods, byStageAndOrder)
		for stage := range deal {
			t.numberBatches(stage)
		}
		slices.SortStableFunc(t.pods, func(a, b *pod) int { return cmp.Or(a.stage-b.stage, a.Batch-b.Batch) })
	}
	p.setLimits(t)
}

func (t *teardown) allStages() map[int]bool {
	all := map[int]bool{}
	for i := range t.Rule.Stages {
		all[i] = true
	}
	return all
}

func (p *planning) setGrace(t *teardown, pod *pod) {
	pod.Grace, pod.Override = pod.Stage.Grace, ""
	if t.NeverShorten && pod.graceTooLong() {
		pod.Grace, pod.Override = config.Grace{}, "a policy's being refused"
	}
	if grace := t.member(pod).Grace; grace != nil {
		pod.Grace, pod.Override = *grace, "its Knative Service's metadata"
	}
	if config.Skipped(pod.Pod.Labels) {
		pod.Grace = config.Grace{}
	} else if grace := p.graceOverride(pod.Pod, pod.Pod.Ref); grace != nil {
		pod.Grace, pod.Override = *grace, "its annotation"
	}
}

func (p *planning) noteOwner(t *teardown, pod *ownership.Object) {
	root := p.deletedAbove(pod)
	if len(t.Owners) < maxOwners && !slices.Contains(t.Owners, root) {
		t.Owners = append(t.Owners, root)
	}
}

// graceOverride reads an object's annotation. A bad one must not shorten anything,
// so it counts as the pod's own grace.
func (p *planning) graceOverride(o *ownership.Object, about ownership.Ref) *config.Grace {
	if o.GraceOverride == nil {
		return nil
	}
	grace, err := config.ParseGrace(*o.GraceOverride, p.Policy.Limits)
	if err != nil {
		p.emit(nil, InvalidOverride, about, fmt.Sprintf("Annotation %s: %v. The pod's own grace applies.", config.GraceAnnotation, err))
	}
	return &grace
}

// stageOf picks among the stages without a probe: the first that matches, else the one
// without a selector, else one past the last.
func stageOf(rule config.Rule, labels map[string]string) int {
	if i := slices.IndexFunc(rule.Stages, func(s config.Stage) bool { return s.Probe == nil && s.Selector.Matches(labels) }); i >= 0 {
		return i
	}
	if i := slices.IndexFunc(rule.Stages, func(s config.Stage) bool { return s.Probe == nil && s.Selector.IsZero() }); i >= 0 {
		return i
	}
	return len(rule.Stages)
}

// numberBatches deals a stage's pods into batches. A batch that has begun keeps its
// number, and those who wait are dealt again behind it.
func (t *teardown) numberBatches(stage int) {
	batch := t.stage(stage).Batch
	if batch == 0 {
		return
	}
	begun := func(pod *pod) bool { return !pod.joined && pod.Pod.Terminating() }
	first := 0
	for _, pod := range t.pods {
		if pod.stage == stage && begun(pod) {
			first = max(first, pod.Batch+1)
		}
	}
	dealt := 0
	for _, pod := range t.pods {
		if pod.stage == stage && !begun(pod) {
			pod.Batch = first + dealt/batch
			dealt++
			t.update(pod, func(m *Member) { m.Batch = pod.Batch })
		}
	}
}

func byStageAndOrder(a, b *pod) int {
	switch {
	case a.stage != b.stage || a.Stage.Order == config.Parallel:
		return a.stage - b.stage
	case a.Stage.Order == config.Ordinal:
		return cmp.Compare(ordinal(a.Pod.Name), ordinal(b.Pod.Name))
	default:
		return cmp.Compare(ordinal(b.Pod.Name), ordinal(a.Pod.Name))
	}
}

// ordinal is the number that ends a pod's name, or -1. The name serves better than
// the pod-index label, which is feature-gated and can be edited.
func ordinal(name string) int {
	if _, n, ok := ownership.SplitOrdinal(name); ok {
		return n
	}
	return -1
}
