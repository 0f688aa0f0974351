package replay

import (
	"bytes"
	"encoding/json"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"teardown/internal/ownership"
	"teardown/internal/planner"
	"teardown/internal/printable"
)

// Verb says who did what.
type Verb string

// What the function does.
const (
	Delete          Verb = "delete"
	Evict           Verb = "evict"
	Answer          Verb = "answer"
	Drain           Verb = "drain"
	Call            Verb = "call"
	AddFinalizer    Verb = "add-finalizer"
	RemoveFinalizer Verb = "remove-finalizer"
	Report          Verb = "report"
)

// What happens around it.
const (
	// Heard is a change that the recording brought.
	Heard Verb = "event"
	// Collect is a delete by the garbage collector or the namespace controller.
	Collect Verb = "collect"
	// Stop is a controller's delete or a client's eviction that the gate has let through.
	Stop   Verb = "stop"
	Orphan Verb = "orphan"
	Gone   Verb = "gone"
)

// Action is one line of a timeline.
type Action struct {
	// At is in seconds since the first event.
	At           float64                    `json:"at"`
	Action       Verb                       `json:"action"`
	APIVersion   string                     `json:"apiVersion"`
	Kind         string                     `json:"kind"`
	Name         string                     `json:"name"`
	GraceSeconds int64                      `json:"graceSeconds,omitempty"`
	Propagation  metav1.DeletionPropagation `json:"propagation,omitempty"`
	Finalizer    string                     `json:"finalizer,omitempty"`
	Reason       planner.Reason             `json:"reason,omitempty"`
	Message      string                     `json:"message,omitempty"`
}

// Timeline is all that a replay did, in order.
type Timeline []Action

// Text has one line for each action. Its columns are fixed, so that one change in a
// timeline is one line of a diff.
func (t Timeline) Text() (lines []string) {
	for _, a := range t {
		lines = append(lines, fmt.Sprintf("%-10v %-8s %s", time.Duration(a.At*float64(time.Second)).Round(time.Millisecond), a.Action, printable.Line(a.detail())))
	}
	return lines
}

func (a Action) detail() string {
	object := ownership.Ref{APIVersion: a.APIVersion, Kind: a.Kind, Name: a.Name}.String()
	switch {
	case a.Action == Report:
		return string(a.Reason) + ": " + a.Message
	case a.Message != "":
		return object + ": " + a.Message
	case a.Finalizer != "":
		return object + ": " + a.Finalizer
	case a.GraceSeconds > 0:
		return fmt.Sprintf("%s, grace %ds", object, a.GraceSeconds)
	case a.Propagation != "" && a.Propagation != metav1.DeletePropagationBackground:
		return fmt.Sprintf("%s, propagation %s", object, a.Propagation)
	default:
		return object
	}
}

// JSONLines has one JSON object for each action.
func (t Timeline) JSONLines() []byte {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	for _, action := range t {
		_ = encoder.Encode(action) // strings and finite numbers always encode
	}
	return printable.JSON(text.Bytes())
}
