package report

import (
	"encoding/json"
	"time"

	"teardown/config"
	"teardown/internal/planner"
)

// The annotations of a teardown's Events. A tenant cannot read its record, and nobody can once it is over.
const (
	KeyAnnotation    = "teardown.dev/teardown"
	TitleAnnotation  = "teardown.dev/title"
	ReasonAnnotation = "teardown.dev/reason"
	// The start and the deadline are in RFC 3339.
	StartedAnnotation  = "teardown.dev/started"
	DeadlineAnnotation = "teardown.dev/deadline"
	// OutcomeAnnotation is on its last Event.
	OutcomeAnnotation = "teardown.dev/outcome"
	// ProgressAnnotation is a pod's Progress, in JSON.
	ProgressAnnotation = "teardown.dev/progress"
)

// Progress is how far a pod of a teardown has got.
type Progress struct {
	Reason config.Reason    `json:"reason"`
	Stage  string           `json:"stage"`
	State  planner.PodState `json:"state"`
	// Step counts from 1 to Steps, for a pod that is draining.
	Step  int `json:"step,omitempty"`
	Steps int `json:"steps,omitempty"`
	// WaitsFor is what is next in its way, and Failure the cause of its step's last failed attempt.
	WaitsFor string `json:"waitsFor,omitempty"`
	Failure  string `json:"failure,omitempty"`
	// Deadline is when it is stopped, whatever it waits for.
	Deadline time.Time `json:"deadline,omitzero"`
}

// ProgressOf leaves out what the policy says.
func ProgressOf(pod *planner.PodStatus) Progress {
	p := Progress{Reason: pod.Reason, Stage: pod.Stage.Name, State: pod.State, WaitsFor: pod.WaitsFor, Failure: pod.Failure, Deadline: pod.Deadline.UTC()}
	if pod.State == planner.PodDraining {
		p.Step, p.Steps = min(pod.Step+1, len(pod.Steps)), len(pod.Steps)
	}
	return p
}

func annotations(e planner.Event) map[string]string {
	t := e.Teardown
	if t == nil {
		return nil
	}
	all := map[string]string{
		KeyAnnotation: string(t.Key), TitleAnnotation: t.Title, ReasonAnnotation: string(t.Reason),
		StartedAnnotation: t.Started.UTC().Format(time.RFC3339Nano), DeadlineAnnotation: t.Deadline.UTC().Format(time.RFC3339Nano),
	}
	if t.Outcome != "" {
		all[OutcomeAnnotation] = string(t.Outcome)
	}
	if e.Pod != nil {
		progress, _ := json.Marshal(ProgressOf(e.Pod)) // it has nothing that could fail to encode
		all[ProgressAnnotation] = string(progress)
	}
	return all
}
