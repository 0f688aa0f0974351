package config

import "strings"

// The names by which users and the chart address the function.
const (
	// PolicyName is the ConfigMap that holds a namespace's policy.
	PolicyName = "config-teardown"
	// ModeLabel opts a namespace in.
	ModeLabel = "teardown.dev/mode"
	// RulesLabel, set to "true", marks a ConfigMap whose rules add to the policy's.
	RulesLabel = "teardown.dev/rules"
	// SkipLabel, set to "true", leaves a pod or a Knative Service to Kubernetes.
	SkipLabel = "teardown.dev/skip"
	// GraceAnnotation overrides the grace of a pod or of a Knative Service's pods.
	GraceAnnotation = "teardown.dev/grace-period"
	// ReleasedAnnotation, set to "true" on an Eviction, lets it past the gate. Set to a
	// pod's own UID, it says that the pod's teardown has been released.
	ReleasedAnnotation = "teardown.dev/released"
	// KeepFinalizer keeps a Service until its group's pods are gone.
	KeepFinalizer = "teardown.dev/keep"
	// KeepLabel goes on a Service with KeepFinalizer, and Kubernetes copies it to the
	// Service's EndpointSlices, where the gate sees it. Its value is the Service's UID,
	// so that in a copy of the Service it holds nothing.
	KeepLabel = "teardown.dev/keep"
	// ForegroundFinalizer keeps an owner until its descendants are gone.
	ForegroundFinalizer = "teardown.dev/foreground"
	// HookSecret is the only Secret that the function may read in a namespace.
	HookSecret = "teardown-hooks"
	// GateName names the gate's admission policy and webhook configuration, and the
	// webhook's Service and Secret.
	GateName = "teardown-gate"
	// WaitWhenDownLabel, set to "true" on a pod, makes its scale-in or rollout wait while the function is down.
	WaitWhenDownLabel = "teardown.dev/wait-when-down"
)

// Mode is how far a namespace has opted in.
type Mode string

// The modes. Off stands for a missing label and for one that names no mode.
const (
	Off     Mode = ""
	Observe Mode = "observe"
	Enforce Mode = "enforce"
	Strict  Mode = "strict"
)

// ModeOf reads a namespace's labels. The match is exact, because the admission
// policies' label selectors are, and all must agree.
func ModeOf(labels map[string]string) Mode {
	switch mode := Mode(labels[ModeLabel]); mode {
	case Observe, Enforce, Strict:
		return mode
	default:
		return Off
	}
}

// Acts reports whether the function deletes anything in this mode.
func (m Mode) Acts() bool { return m == Enforce || m == Strict }

// Skipped reports whether labels carry SkipLabel, in any letter case.
func Skipped(labels map[string]string) bool { return strings.EqualFold(labels[SkipLabel], "true") }
