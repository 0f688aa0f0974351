package planner

import (
	"cmp"
	"reflect"
	"time"

	"teardown/config"
	"teardown/internal/ownership"
)

// Phase is how far a member has got. It only moves forward, unless a probe puts the pod in another stage.
type Phase string

// The phases.
const (
	// Waiting means that nothing has been done to the pod, so that it can still be spared.
	Waiting Phase = "waiting"
	// Draining means that the pod has begun, and is going to be stopped whatever happens.
	Draining Phase = "draining"
	// Stopping means that its steps are over. Only an earlier stage of a deletion can still delay its delete.
	Stopping Phase = "stopping"
	// Gone members stay in the record while their replacements are awaited.
	Gone Phase = "gone"
)

// Ending is how a member's wait and steps ended. It is empty for one that had no step.
type Ending string

// The endings.
const (
	DrainedEnding Ending = "drained"
	// UndrainedEnding is set as soon as a step is given up.
	UndrainedEnding Ending = "undrained"
	TimedOutEnding  Ending = "timed-out"
	ReleasedEnding  Ending = "released"
	// EvictedEnding is for a pod without steps, which an eviction took out of its place in a deletion.
	EvictedEnding Ending = "evicted"
	// MissedEnding is for a pod that someone else deleted first.
	MissedEnding Ending = "missed"
	// LeftBehindEnding is for a pod that could not be stopped.
	LeftBehindEnding Ending = "left-behind"
)

// cutShort reports whether the member goes at once, whatever the order says.
func (e Ending) cutShort() bool {
	return e == TimedOutEnding || e == ReleasedEnding
}

// Member is a pod's place in its group's queue. Its JSON is a stored format.
type Member struct {
	// Reason is the strongest that has been true of the pod.
	Reason config.Reason `json:"reason"`
	Phase  Phase         `json:"phase"`
	Ending Ending        `json:"ending,omitempty"`
	// Joined is when its timeout began, if that is not when the teardown did.
	Joined time.Time `json:"joined,omitzero"`
	// Began is when it began to drain, and Stopped when it had nothing left to wait for, or its delete went through if that was later.
	Began   time.Time `json:"began,omitzero"`
	Stopped time.Time `json:"stopped,omitzero"`

	Stage int `json:"stage,omitempty"`
	// Asked is set once probes have had their say on its stage.
	Asked bool `json:"asked,omitempty"`
	// Batch numbers the batches of a stage in a deletion.
	Batch int `json:"batch,omitempty"`
	// Grace pins an override that came from the pod's Knative Service, which goes first.
	Grace *config.Grace `json:"grace,omitempty"`
	// Request is set if a held request is the proof that the pod is going.
	Request *Request `json:"request,omitempty"`
	// Place is set if a controller or an evictor made the pod a member.
	Place *Place `json:"place,omitempty"`

	Choice Choice `json:"choice,omitzero"`

	// StepsLeft tells, of a pod that has gone while nobody looked, that it went undrained.
	StepsLeft bool `json:"stepsLeft,omitempty"`
	// Done lists the steps that are over, and Step is the one that began at StepBegan. Both count all the steps of the stage.
	Done      []int     `json:"done,omitempty"`
	Step      int       `json:"step,omitempty"`
	StepBegan time.Time `json:"stepBegan,omitzero"`
	// StepReason is the one for which that step was started in the pod. A stronger one waits until it ends.
	StepReason config.Reason `json:"stepReason,omitempty"`
	// Failure is the cause of that step's last failed attempt, and Values what the earlier steps captured.
	Failure string        `json:"failure,omitempty"`
	Values  config.Values `json:"values,omitempty"`
	// Unmet is the question to which that step has been told no since UnmetSince.
	Unmet      string    `json:"unmet,omitempty"`
	UnmetSince time.Time `json:"unmetSince,omitzero"`

	// probed is set while its stage rests on answers that were given for its own turn. A restart asks again.
	probed bool
}

// Place is what has to be known of a pod after it is gone, to tell when it has been replaced.
type Place struct {
	Pod string `json:"pod"`
	// Owner is the StatefulSet or ReplicaSet that controls it, if one does.
	Owner ownership.Ref `json:"owner,omitzero"`
	// Workload is what people know it by: its Deployment rather than its ReplicaSet.
	Workload ownership.Ref `json:"workload"`
	// Stage is its stage by its labels alone.
	Stage int `json:"stage,omitempty"`
	// Serving is how many pods of the workload were in service when it began, itself included.
	Serving int `json:"serving,omitempty"`
	// Standing also counts those that were down and are too old to be replacements: created by OldUntil, in Unix seconds.
	Standing int   `json:"standing,omitempty"`
	OldUntil int64 `json:"oldUntil,omitempty"`
}

// scaled is the owner that says how many pods the workload wants, if one does.
func (p *Place) scaled() ownership.Ref {
	if p.Workload.GroupKind() == ownership.DaemonSet {
		return p.Workload
	}
	return p.Owner
}

// Requested reports whether a controller or an evictor has asked for the pod.
func (m *Member) Requested() bool { return m.Request != nil && m.Request.By != ByCollector }

func (m *Member) begun() bool { return !m.Began.IsZero() }

// started reports whether a step may have run in the pod.
func (m *Member) started() bool { return len(m.Done) > 0 || !m.StepBegan.IsZero() }

func (m *Member) stop(ending Ending, now time.Time) {
	m.Phase, m.Ending, m.Stopped = Stopping, ending, cmp.Or(m.Stopped, now)
	m.StepBegan, m.Failure, m.Values = time.Time{}, "", nil
	m.Unmet, m.UnmetSince = "", time.Time{}
}

func (m Member) addsTo(stored Member) bool {
	if m.Request == nil && stored.Request == nil && !m.begun() {
		return m.Stage != stored.Stage || m.Batch != stored.Batch || m.Ending != stored.Ending || m.Reason != stored.Reason || m.StepsLeft != stored.StepsLeft
	}
	// How the last attempt went is stored when the claim is renewed. Many failing steps would crowd out other writes.
	m.probed, m.Failure, m.Unmet, m.UnmetSince = stored.probed, stored.Failure, stored.Unmet, stored.UnmetSince
	if !m.Requested() && stored.Phase == Stopping {
		m.Phase = Stopping
	}
	return !reflect.DeepEqual(m, stored)
}
