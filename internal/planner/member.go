package planner

import (
	"time"

	"teardown/config"
)

// Member is a pod's place in a teardown. Its JSON is a stored format.
type Member struct {
	Stage int `json:"stage,omitempty"`
	// Batch numbers the batches of a stage.
	Batch int `json:"turn,omitempty"`
	// Grace pins an override that came from the pod's Knative Service, which goes first.
	Grace *config.Grace `json:"grace,omitempty"`
	// Joined is when the timeout of a pod that came later than the first began.
	Joined time.Time `json:"joined,omitzero"`
	// Request is set if a held request is the proof that the pod is going.
	Request *Request `json:"request,omitempty"`

	// Begun is set once a step may have run in the pod. What was asked for it is then finished.
	Begun bool `json:"begun,omitempty"`
	// Step is the index of the first step that is not over, and Values what the earlier ones captured.
	Step      int           `json:"step,omitempty"`
	StepBegan time.Time     `json:"stepBegan,omitzero"`
	Values    config.Values `json:"values,omitempty"`
	// Skipped is set once a step has been given up.
	Skipped bool `json:"skipped,omitempty"`

	// Drained or Undrained is set when its steps are over. The pod still waits its turn.
	Drained   bool `json:"drained,omitempty"`
	Undrained bool `json:"undrained,omitempty"`
	// TimedOut is set when its timeout has ended before those of other members.
	TimedOut bool `json:"timedOut,omitempty"`
	// Missed is set once the pod has been reported as deleted by someone else.
	Missed bool `json:"missed,omitempty"`
	// DueAt is when its request had nothing left to wait for. Abandoned is set if that could not be carried out.
	DueAt     time.Time `json:"dueAt,omitzero"`
	Abandoned bool      `json:"abandoned,omitempty"`

	// Probed is set while its stage rests on answers that were given for its own batch. A restart asks again.
	Probed bool `json:"-"`
}

func (m Member) asked() time.Time {
	if m.Request == nil {
		return m.Joined
	}
	return m.Request.At
}

func (t *teardown) member(pod *pod) Member { return t.Pods[pod.Pod.UID] }

func (t *teardown) update(pod *pod, change func(*Member)) {
	member := t.Pods[pod.Pod.UID]
	change(&member)
	t.Pods[pod.Pod.UID] = member
}
