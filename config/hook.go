package config

import (
	"cmp"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// Hook is one step of a pod's drain: an HTTP call if it has a Path, a command if it has
// an Exec, and otherwise only the wait for Until.
type Hook struct {
	// When is nil for a step that runs on ReasonDelete alone.
	When []Reason `json:"when,omitempty"`
	// Once runs the step in one pod for the whole stage.
	Once bool `json:"once,omitempty"`
	// Peer sends the step's HTTP requests to another pod of the group. Commands always run in the pod itself.
	Peer bool `json:"peer,omitempty"`
	// AllPeers asks Until once for each running peer, and all must say yes. It is for a step that only waits.
	AllPeers bool `json:"allPeers,omitempty"`

	Scheme Scheme             `json:"scheme,omitempty"`
	Port   intstr.IntOrString `json:"port,omitzero"`
	// ServerName is the name that the pod's certificate must have. Empty means its IP.
	ServerName Template          `json:"serverName,omitempty"`
	Method     string            `json:"method,omitempty"`
	Path       Template          `json:"path,omitempty"`
	Headers    map[string]string `json:"headers,omitempty"`
	Body       Template          `json:"body,omitempty"`
	// Credentials is the prefix of this hook's keys in HookSecret.
	Credentials string `json:"credentials,omitempty"`
	// Accept lists the statuses beyond 2xx that mean the call's work is done.
	Accept []int `json:"accept,omitempty"`

	Exec Command `json:"exec,omitempty"`
	// Container is where the step's commands run. Empty means the pod's default container.
	Container string `json:"container,omitempty"`

	// Capture has the JSON path of each value to keep from the call's output, or "" for all of it.
	Capture map[Variable]Template `json:"capture,omitempty"`
	// Timeout bounds each request or command.
	Timeout metav1.Duration `json:"timeout"`
	// Deadline bounds the whole step, with its retries and polls. Zero leaves that to the rule's timeout.
	Deadline metav1.Duration `json:"deadline,omitzero"`
	// Unless is asked before each try of the call, and a yes ends the step.
	Unless *Until `json:"unless,omitempty"`
	// Until is asked after the call, again and again, and a yes ends the step.
	Until     *Until    `json:"until,omitempty"`
	OnFailure OnFailure `json:"onFailure"`
	// ShowOutput adds the last line that came back to a failure, or to a question's no.
	ShowOutput bool `json:"showOutput,omitempty"`
}

// OnFailure says what happens to a pod whose hook has not succeeded when its time is up.
type OnFailure string

// The answers to a hook that fails.
const (
	FailureContinue OnFailure = "continue"
	FailureHold     OnFailure = "hold"
)

// Reasons returns the reasons for which the step runs.
func (h Hook) Reasons() []Reason {
	if len(h.When) == 0 {
		return []Reason{ReasonDelete}
	}
	return slices.Clone(h.When)
}

// RunsFor reports whether the step runs for a reason. The empty one, of records that name none, is ReasonDelete.
func (h Hook) RunsFor(reason Reason) bool {
	return slices.Contains(h.Reasons(), cmp.Or(reason, ReasonDelete))
}

// WaitsOnly reports whether the step makes no call, and so changes nothing.
func (h Hook) WaitsOnly() bool { return h.Path == "" && h.Exec == nil }

// UsesExec reports whether the call, Unless or Until is a command.
func (h Hook) UsesExec() bool {
	return slices.ContainsFunc(h.Actions(), func(action Until) bool { return action.Exec != nil })
}

// UsesHTTP reports whether the call, Unless or Until is an HTTP request.
func (h Hook) UsesHTTP() bool {
	return slices.ContainsFunc(h.Actions(), func(action Until) bool { return action.Path != "" })
}

// UsesSecret reports whether the step takes credentials or a CA from HookSecret.
func (h Hook) UsesSecret() bool { return h.Credentials != "" || h.Scheme == HTTPS }

// NeedsPeer reports whether the step calls a peer or names one.
func (h Hook) NeedsPeer() bool { return h.Peer || h.Uses(PeerName, PeerIP) }

// Actions returns the call and the questions around it.
func (h Hook) Actions() []Until {
	actions := []Until{{Path: h.Path, Exec: h.Exec}}
	for _, question := range []*Until{h.Unless, h.Until} {
		if question != nil {
			actions = append(actions, *question)
		}
	}
	return actions
}

// Uses reports whether the step has one of these built-in variables.
func (h Hook) Uses(variables ...Variable) bool {
	templates := slices.AppendSeq([]Template{h.Body, h.ServerName}, maps.Values(h.Capture))
	for _, action := range h.Actions() {
		templates = append(append(templates, action.Path, action.JSONPath, action.Metric, action.Matches), action.Exec...)
		if action.Equals != nil {
			templates = append(templates, *action.Equals)
		}
	}
	return slices.ContainsFunc(templates, func(t Template) bool { return t.uses(variables...) })
}
