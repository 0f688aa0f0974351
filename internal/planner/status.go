package planner

import (
	"fmt"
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
	Pod   *ownership.Object
	Stage config.Stage
	Batch int
	// Steps are those of the stage that drain the pod, and Step is the index of the first that is not over.
	Steps []config.Hook
	Step  int
	Grace config.Grace
	// Override says what replaced the stage's grace, if anything did.
	Override string
	State    PodState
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
func (t *teardown) describe() string {
	if len(t.pods) == 0 {
		return "it has no pods"
	}
	how := DescribeStage(t.stage(0))
	if len(t.Rule.Stages) > 1 {
		names := make([]string, len(t.Rule.Stages))
		for i, stage := range t.Rule.Stages {
			names[i] = stage.Name
		}
		how = "in the stages " + strings.Join(names, ", ")
	}
	for _, pod := range t.pods {
		if pod.Override != "" {
			return fmt.Sprintf("%s, %s (%s: grace %s, from %s)", countPods(len(t.pods)), how, pod.Pod.Name, pod.Grace, pod.Override)
		}
	}
	return countPods(len(t.pods)) + ", " + how
}

func (t *teardown) status(waitsFor string) Status {
	s := Status{Summary: *t.summary(), Owners: t.Owners, Rule: t.Rule, Keys: policyKeys(&t.Record), WaitsFor: waitsFor}
	s.Remaining = make([]PodStatus, len(t.pods))
	for i, pod := range t.pods {
		s.Remaining[i] = pod.PodStatus
	}
	if len(t.pods) > 0 {
		s.Stage = t.pods[0].Stage.Name
	}
	return s
}
