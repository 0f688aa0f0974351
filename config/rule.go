package config

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// Rule takes a set of pods down in stages. A teardown's record pins the rule as
// JSON, so the field names below are a stored format.
type Rule struct {
	Name     string   `json:"name"`
	Selector Selector `json:"selector,omitzero"`
	// GroupBy is a label: each of its values gets a teardown of its own.
	GroupBy string          `json:"groupBy,omitempty"`
	Timeout metav1.Duration `json:"timeout"`
	// Settle is how long a stage waits for live pods of earlier stages to be deleted too.
	Settle metav1.Duration `json:"settle,omitzero"`
	// KeepServices selects the Services that outlive the group's pods.
	KeepServices Selector `json:"keepServices,omitzero"`
	// Stages is never empty. A pod belongs to the first stage whose selector
	// matches it, else to the stage without a selector, else it goes after them all.
	Stages []Stage `json:"stages"`
	Origin Origin  `json:"origin,omitzero"`
}

// Stage is one step of a rule.
type Stage struct {
	Name     string   `json:"name"`
	Selector Selector `json:"selector,omitzero"`
	Order    Order    `json:"order"`
	// Batch is how many pods go together. Zero means all of them.
	Batch  int    `json:"batch,omitempty"`
	Grace  Grace  `json:"grace"`
	Drain  *Hook  `json:"drain,omitempty"`
	Origin Origin `json:"origin,omitzero"`
}

// Hook is an HTTP call that drains a pod before its delete.
type Hook struct {
	Port      intstr.IntOrString `json:"port"`
	Method    string             `json:"method"`
	Path      string             `json:"path"`
	OnFailure OnFailure          `json:"onFailure"`
}

// OnFailure says what happens to a pod whose hook has not succeeded when the budget ends.
type OnFailure string

// The answers to a hook that fails.
const (
	FailureContinue OnFailure = "continue"
	FailureHold     OnFailure = "hold"
)
