package planner

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"teardown/config"
	"teardown/internal/ownership"
)

// Status explains one open teardown.
type Status struct {
	Summary
	Owners []ownership.Ref
	Rule   config.Rule
	// Keys are the policy keys that made the rule, when it is not one of the policy's own.
	Keys []config.Key
	// Stage is the name of the stage in progress.
	Stage    string
	WaitsFor string
	// Remaining are the pods that are not gone yet, in the order in which they go.
	Remaining []PodStatus
}

// PodStatus is one pod's place in an open teardown.
type PodStatus struct {
	Pod    *ownership.Object
	Reason config.Reason
	Stage  config.Stage
	Batch  int
	// Steps are those of the stage that drain the pod, and Step is the index of the first that is not over.
	Steps []config.Hook
	Step  int
	Grace config.Grace
	// Override says what replaced the stage's grace, if anything did.
	Override string
	State    PodState
	// WaitsFor is what is next in its way, and Failure the cause of its step's last failed attempt.
	WaitsFor, Failure string
	// Deadline is when it is stopped, whatever it waits for.
	Deadline time.Time
}

// PodState is what a pod of an open teardown is doing.
type PodState string

// The states of a pod.
const (
	PodHeld        PodState = "Held"
	PodDraining    PodState = "Draining"
	PodDue         PodState = "Due"
	PodTerminating PodState = "Terminating"
)

// Spared is a pod that is going, and that no teardown touches or waits for.
type Spared struct {
	Pod    *ownership.Object
	Reason string
	// Overdue is set if that is because it has outstayed its grace.
	Overdue bool
	// Stranded is set if the gate holds it, and only the collector can know whether it is to go.
	Stranded bool
}

// DescribeStage says in a few words how a stage's pods go.
func DescribeStage(stage config.Stage) string {
	var parts []string
	switch stage.Order {
	case config.ReverseOrdinal:
		parts = append(parts, "highest ordinal first")
	case config.Ordinal:
		parts = append(parts, "lowest ordinal first")
	case config.Parallel:
	}
	if stage.Batch > 0 {
		parts = append(parts, fmt.Sprintf("%d at a time", stage.Batch))
	} else {
		parts = append(parts, "all at once")
	}
	if len(stage.StepsFor(config.ReasonDelete)) > 0 {
		parts = append(parts, "each after its drain hook")
	}
	if seconds, set := stage.Grace.Seconds(); set {
		return strings.Join(append(parts, fmt.Sprintf("with a grace of %v", time.Duration(seconds)*time.Second)), ", ")
	}
	return strings.Join(append(parts, "with their own grace"), ", ")
}

// describe says how the teardown's pods go.
func (g *group) describe() string {
	pods := slices.DeleteFunc(slices.Clone(g.pods), func(pod *pod) bool { return !pod.deleted() || pod.inherited() })
	if len(pods) == 0 {
		return "it has no pods"
	}
	how := DescribeStage(g.Rule.Stage(0))
	if len(g.Rule.Stages) > 1 {
		names := make([]string, len(g.Rule.Stages))
		for i, stage := range g.Rule.Stages {
			names[i] = stage.Name
		}
		how = "in the stages " + strings.Join(names, ", ")
	}
	for _, pod := range pods {
		if pod.override != "" {
			return fmt.Sprintf("%s, %s (%s: grace %s, from %s)", countPods(len(pods)), how, pod.object.Name, pod.grace, pod.override)
		}
	}
	return countPods(len(pods)) + ", " + how
}

func (g *group) status() Status {
	s := Status{Summary: *g.summary(), Owners: g.Owners, Rule: g.Rule, Keys: g.policyKeys(), WaitsFor: g.waitsFor()}
	s.Deadline, s.Remaining = g.limit(), make([]PodStatus, len(g.pods))
	behind := 0
	for i, pod := range g.pods {
		s.Remaining[i] = pod.status()
		if !pod.deleted() && pod.state() == PodHeld && pod.waitsFor != awaitsProbes {
			s.Remaining[i].Batch = 1 + behind/max(pod.batch(), 1)
			behind++
		}
	}
	if len(g.pods) > 0 {
		s.Stage = cmp.Or(g.turn.head, g.pods[0]).stage().Name
	}
	return s
}

// limit is when the last pod is stopped, whatever it waits for.
func (g *group) limit() time.Time {
	limit := g.Deadline()
	for _, pod := range g.pods {
		if !pod.object.Terminating() {
			limit = later(limit, pod.limit)
		}
	}
	return limit
}

func (g *group) waitsFor() string {
	draining := objectsOf(g.pods, func(pod *pod) bool { return pod.state() == PodDraining })
	going := objectsOf(g.pods, func(pod *pod) bool { return pod.state() != PodHeld })
	switch {
	case !g.p.Mode.Acts():
		return "nothing: the namespace is only observed"
	case g.empty():
		return g.awaits()
	case len(g.pods) == 0:
		return nameSome(g.serviceObjects()) + " to be deleted"
	case len(draining) > 0:
		return "the drain hook of " + nameSome(draining)
	case g.turn.waitsFor != "":
		return g.turn.waitsFor
	case len(going) > 0:
		return nameSome(going) + " to be gone"
	default:
		return cmp.Or(g.awaitedReplacement(), g.pods[0].waitsFor)
	}
}

func (pod *pod) status() PodStatus {
	s := PodStatus{
		Pod: pod.object, Reason: pod.Reason, Stage: pod.stage(), Batch: pod.Batch, Step: pod.position(), Grace: pod.grace, Override: pod.override,
		State: pod.state(), WaitsFor: pod.awaits(), Failure: pod.Failure, Deadline: pod.limit,
	}
	for _, step := range pod.steps() {
		s.Steps = append(s.Steps, step.Hook)
	}
	return s
}

func (pod *pod) state() PodState {
	switch {
	case pod.object.Terminating():
		return PodTerminating
	case pod.Phase == Draining:
		return PodDraining
	case pod.waitsFor != "" || !pod.g.p.Mode.Acts():
		return PodHeld
	case pod.needsDrain():
		return PodDraining
	default:
		return PodDue
	}
}

func (pod *pod) awaits() string {
	switch steps := len(pod.steps()); {
	case pod.waitsFor != "" || pod.state() != PodDraining:
		return pod.waitsFor
	case steps > 1:
		return fmt.Sprintf("step %d of %d of its drain", min(pod.position()+1, steps), steps) + pod.toldNo()
	default:
		return "its drain hook" + pod.toldNo()
	}
}

// policyKeys lists the keys that went into a record's nameless rule.
func (r *Record) policyKeys() []config.Key {
	switch {
	case r.Key.isRule() || r.Reason != config.ReasonDelete:
		return nil
	case strings.HasPrefix(string(r.Key), servicePrefix):
		return []config.Key{config.KeyServiceGrace, config.KeyTimeout}
	case r.Subject.GroupKind() == ownership.StatefulSet:
		return []config.Key{config.KeyStatefulSetOrder, config.KeyStatefulSetBatch, config.KeyStatefulSetGrace, config.KeyTimeout}
	default:
		return []config.Key{config.KeyTimeout}
	}
}
