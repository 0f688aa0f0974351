// Package plan says what a delete, a scale-in, a rollout or an eviction would bring. It asks the
// planner about a graph from which the targets are gone, or about requests, and talks to no cluster.
package plan

import (
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"teardown/config"
	"teardown/internal/cli/term"
	"teardown/internal/ownership"
	"teardown/internal/planner"
)

// Output is what `teardown plan` prints.
type Output struct {
	Namespace string      `json:"namespace"`
	Mode      config.Mode `json:"mode"`
	// When is empty for a delete.
	When      config.Reason     `json:"when,omitempty"`
	Targets   []ownership.Ref   `json:"targets"`
	Teardowns []PlannedTeardown `json:"teardowns"`
	Spared    []Survivor        `json:"spared"`
	Notes     term.Notes        `json:"notes,omitempty"`
	// Warnings are of what is probably a mistake.
	Warnings []string `json:"warnings,omitempty"`
}

// PlannedTeardown is one teardown that the delete would begin or join.
type PlannedTeardown struct {
	Name string `json:"name"`
	// Settings apply to all its stages.
	Settings []Setting      `json:"settings"`
	Stages   []PlannedStage `json:"stages"`
}

// Setting is a value, and the place in the policy that decided it.
type Setting struct {
	Name  string `json:"name"`
	Value string `json:"value"`
	From  string `json:"from"`
}

// PlannedStage is a stage that has pods, or whose probe may give it some.
type PlannedStage struct {
	Name  string        `json:"name"`
	Order config.Order  `json:"order"`
	Batch int           `json:"batch,omitempty"`
	Grace config.Grace  `json:"grace"`
	Probe *config.Probe `json:"probe,omitempty"`
	// WaitFor are the finalizers that its pods wait for, in a deleted namespace.
	WaitFor []string `json:"waitFor,omitempty"`
	// Steps run in order for each pod. OtherSteps are for other reasons.
	Steps      []config.Hook `json:"steps,omitempty"`
	OtherSteps []config.Hook `json:"otherSteps,omitempty"`
	// From is empty when the teardown's settings made the stage.
	From string `json:"from,omitempty"`
	// Pods are in the order in which they go.
	Pods []PlannedPod `json:"pods"`
}

// PlannedPod is a pod that would go.
type PlannedPod struct {
	Name string `json:"name"`
	// Batch counts from 1 within the stage.
	Batch        int    `json:"batch"`
	GraceSeconds int64  `json:"graceSeconds"`
	GraceFrom    string `json:"graceFrom"`
}

// Survivor is a pod that the function would leave alone, although one might think otherwise.
type Survivor struct {
	Name   string `json:"name"`
	Reason string `json:"reason"`
}

// builder is the working state of one Output.
type builder struct {
	Output
	// in is the planner's input after the delete.
	in      planner.Input
	targets []*ownership.Object
	owned   map[types.UID]bool
	cascade *ownership.Cascade
}

func newBuilder(in planner.Input, targets []*ownership.Object) *builder {
	p := &builder{in: in, targets: targets, owned: family(in.Graph, targets)}
	p.Output = Output{Namespace: in.Graph.Namespace.Name, Mode: in.Mode, Targets: []ownership.Ref{}, Teardowns: []PlannedTeardown{}, Spared: []Survivor{}}
	if in.Now.IsZero() {
		// Files have no clock. Any time will do at which no pod of theirs is overdue.
		p.in.Now = longAgo
	}
	if !in.Mode.Acts() {
		p.Notes.Addf("The namespace is not labelled %s=enforce or strict, so Kubernetes would stop these pods all at once. This is what enforce would do.", config.ModeLabel)
		p.in.Mode = config.Enforce
	}
	for _, target := range targets {
		p.Targets = append(p.Targets, target.Ref)
	}
	return p
}

// Of plans the delete of the targets, which are in the input's graph or are its namespace.
// The notes are about how that input was read.
func Of(in planner.Input, targets []*ownership.Object, notes []string) Output {
	p := newBuilder(in, targets)
	for _, target := range targets {
		p.noteTarget(target)
	}
	p.in.Graph = after(in.Graph, targets)
	p.cascade = ownership.NewCascade(p.in.Graph, nil)
	next := planner.Next(p.in)
	open := slices.DeleteFunc(next.Open, func(s planner.Status) bool { return !p.concerns(&s) })
	slices.SortStableFunc(open, func(a, b planner.Status) int { return strings.Compare(a.Title, b.Title) })
	for i := range open {
		p.Teardowns = append(p.Teardowns, p.teardown(&open[i]))
		p.noteUnheld(&open[i])
	}
	p.spare(next.Spared, open)
	for _, event := range next.Events {
		switch {
		case event.Teardown == nil || !slices.ContainsFunc(open, func(s planner.Status) bool { return s.Key == event.Teardown.Key }):
		case event.Reason == planner.OrderNotKept:
			p.Warnings = append(p.Warnings, event.Message)
		case event.Reason == planner.OrderSkipped:
			p.Notes.Addf("%s", event.Message)
		}
	}
	p.Notes = append(p.Notes, notes...)
	return p.Output
}

func (p *builder) concerns(s *planner.Status) bool {
	return slices.ContainsFunc(p.targets, func(target *ownership.Object) bool { return target.UID == s.Subject.UID }) ||
		slices.ContainsFunc(s.Remaining, func(pod planner.PodStatus) bool { return p.owned[pod.Pod.UID] })
}

func (p *builder) noteTarget(target *ownership.Object) {
	if target.IsPod() {
		p.Notes.Addf("A pod's own delete is no teardown: %s would stop at once, with its own grace of %ds.", target.Name, target.Grace)
	}
	if len(target.Owners) > 0 && !ownership.Eligible(p.in.Graph, target) && !p.owned[target.UID] {
		p.Notes.Addf("%s is owned by %s, which may create it again.", target, target.Owners[0])
	}
	for _, finalizer := range target.Finalizers {
		switch finalizer {
		case config.ForegroundFinalizer, config.KeepFinalizer, metav1.FinalizerDeleteDependents:
		case metav1.FinalizerOrphanDependents:
			p.Notes.Addf("%s has the orphan finalizer. kubectl delete overrides it; a delete that names no cascade would leave the pods running.", target)
		default:
			p.Notes.Addf("Nothing would start until the finalizer %s has come off %s.", finalizer, target)
		}
	}
	if slices.Contains(p.in.Foreground, target.GroupKind()) {
		p.Notes.Addf("%s would stay until its descendants are gone, since the policy lists its kind under %s.", target, config.KeyForeground)
	}
}

// noteUnheld warns of the first pod that the collector could reach before the function.
// The webhook holds every pod whose turn matters.
func (p *builder) noteUnheld(s *planner.Status) {
	if p.in.Webhook {
		return
	}
	for _, pod := range s.Remaining {
		if o := pod.Pod; o.MayRun && !o.Terminating() && len(o.Owners) > 0 && !config.Skipped(o.Labels) && !planner.GateHolds(o, p.in.Kinds) {
			p.Notes.Addf("The gate does not hold pod %s, which has an owner that is not of a workload kind. It may be deleted before its turn.", o.Name)
			return
		}
	}
}
