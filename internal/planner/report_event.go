package planner

import (
	"fmt"
	"strings"
	"time"

	"teardown/config"
	"teardown/internal/ownership"
)

// Reason is the reason of a Kubernetes Event.
type Reason string

// Reasons that tell of progress.
const (
	TeardownStarted       Reason = "TeardownStarted"
	TeardownFinished      Reason = "TeardownFinished"
	StageStarted          Reason = "StageStarted"
	StageCompleted        Reason = "StageCompleted"
	Held                  Reason = "Held"
	Drained               Reason = "Drained"
	SuccessorWaiting      Reason = "SuccessorWaiting"
	Released              Reason = "Released"
	WouldTearDown         Reason = "WouldTearDown"
	WaitingForDescendants Reason = "WaitingForDescendants"
	PodSpared             Reason = "PodSpared"
	RuleRevised           Reason = "RuleRevised"
	PodPreferred          Reason = "PodPreferred"
	StepsSkipped          Reason = "StepsSkipped"
	OrderSkipped          Reason = "OrderSkipped"
)

// Reasons that tell of a shortfall.
const (
	AlreadyTerminating Reason = "AlreadyTerminating"
	LostRace           Reason = "LostRace"
	PodOverdue         Reason = "PodOverdue"
	TimedOut           Reason = "TimedOut"
	DeleteRefused      Reason = "DeleteRefused"
	HookFailed         Reason = "HookFailed"
	LeftBehind         Reason = "LeftBehind"
	PolicyRefused      Reason = "PolicyRefused"
	InvalidOverride    Reason = "InvalidOverride"
	NotHeld            Reason = "NotHeld"
	NeedsStrict        Reason = "NeedsStrict"
	OrderNotKept       Reason = "OrderNotKept"
	OwnerNotServed     Reason = "OwnerNotServed"
	GateOpened         Reason = "GateOpened"
	PolicyWarning      Reason = "PolicyWarning"
	StateNotStored     Reason = "StateNotStored"
)

// Event is something to tell people. A state of affairs, such as a held pod, is
// noticed again on every reconcile; whoever reports events drops the repeats.
type Event struct {
	Reason  Reason
	Object  ownership.Ref
	Message string
	// Teardown is nil for an event that belongs to none.
	Teardown *Summary
	// Pod is set in a Held or a Drained event.
	Pod *PodStatus
}

// Summary identifies one run of a teardown.
type Summary struct {
	Key    TeardownKey
	Reason config.Reason
	Title  string
	// RuleName is empty for a teardown that follows no rule.
	RuleName string
	Subject  ownership.Ref
	Started  time.Time
	Deadline time.Time
	Pods     int
	// Outcome is set in a TeardownFinished event alone.
	Outcome Outcome
}

// Noun is the title as it follows "the".
func (s Summary) Noun() string {
	if s.Reason != config.ReasonDelete {
		return s.Title
	}
	return "teardown of " + s.Title
}

// RunID is the same in every replica. An owner is deleted once, so its run does not go by Started:
// where it needs no record, each replica has its own.
func (s Summary) RunID() string {
	if s.Key.isRule() {
		return fmt.Sprint(s.Key, "@", s.Started.UnixNano())
	}
	return string(s.Key)
}

// Warning reports whether the event tells of a shortfall.
func (n Event) Warning() bool {
	switch n.Reason {
	case AlreadyTerminating, LostRace, PodOverdue, TimedOut, DeleteRefused, HookFailed,
		LeftBehind, PolicyRefused, InvalidOverride, NotHeld, NeedsStrict, OrderNotKept, OwnerNotServed, GateOpened, PolicyWarning, StateNotStored:
		return true
	default:
		return n.Teardown != nil && n.Teardown.Outcome.Failed()
	}
}

// Failed reports whether a teardown fell short without anyone having asked for it.
func (o Outcome) Failed() bool { return o == TimedOutOutcome || o == IncompleteOutcome }

func (r *Record) summary() *Summary {
	return &Summary{Key: r.Key, Reason: r.Reason, Title: r.Title(), RuleName: r.Rule.Name, Subject: r.Subject, Started: r.Started, Deadline: r.Deadline(), Pods: len(r.Pods) + r.Tally.Gone}
}

// emit adds an event. The teardown may be nil.
func (p *planning) emit(teardown *Summary, reason Reason, about ownership.Ref, message string) {
	p.Events = append(p.Events, Event{Reason: reason, Object: about, Message: message, Teardown: teardown})
}

const maxNamed = 10

// nameSome names the first ten objects and counts the rest.
func nameSome(objects []*ownership.Object) string {
	var names []string
	for _, o := range objects[:min(len(objects), maxNamed)] {
		names = append(names, o.Kind+"/"+o.Name)
	}
	if more := len(objects) - maxNamed; more > 0 {
		return fmt.Sprintf("%s and %d more", strings.Join(names, ", "), more)
	}
	return strings.Join(names, ", ")
}

func countPods(n int) string {
	if n == 1 {
		return "1 pod"
	}
	return fmt.Sprintf("%d pods", n)
}

func clock(t time.Time) string { return t.UTC().Format(time.RFC3339) }

func rounded(d time.Duration) time.Duration { return max(d, 0).Round(100 * time.Millisecond) }
