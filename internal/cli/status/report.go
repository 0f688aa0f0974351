// Package status tells which teardowns are open, for `teardown status`, `wait` and `delete`. It changes nothing.
package status

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"teardown/config"
	"teardown/internal/cli/live"
	"teardown/internal/cli/plan"
	"teardown/internal/cli/term"
	"teardown/internal/ownership"
	"teardown/internal/planner"
	"teardown/internal/reconciler"
	"teardown/internal/report"
)

// Report is the open teardowns of a scope. Its JSON is the output of `teardown status`.
type Report struct {
	Teardowns []OpenTeardown `json:"teardowns"`
	// Spared are the pods that are going, and that no teardown touches or waits for.
	Spared []SparedPod `json:"spared,omitempty"`
	Notes  term.Notes  `json:"notes,omitempty"`

	// Owner is the object that has the name of the scope's owner now, if any has.
	Owner *ownership.Object `json:"-"`
	// NotYetEligible counts the scope's pods whose owners have yet to let go.
	NotYetEligible int `json:"-"`
}

// OpenTeardown is one open teardown.
type OpenTeardown struct {
	Namespace string              `json:"namespace"`
	Name      string              `json:"name"`
	Key       planner.TeardownKey `json:"key"`
	Reason    config.Reason       `json:"reason,omitempty"`
	Subject   ownership.Ref       `json:"subject"`
	Stage     string              `json:"stage,omitempty"`
	WaitsFor  string              `json:"waitsFor"`
	// Started and Deadline are zero until the function has taken the teardown up.
	Started  time.Time      `json:"started,omitzero"`
	Deadline time.Time      `json:"deadline,omitzero"`
	Pods     []RemainingPod `json:"pods"`
	Warnings []string       `json:"warnings,omitempty"`
}

// RemainingPod is a pod that a teardown has left.
type RemainingPod struct {
	Name string    `json:"name"`
	UID  types.UID `json:"uid"`
	report.Progress
	// Doing says what its step is, if the rule can be read.
	Doing string `json:"doing,omitempty"`
	// GraceSeconds is the grace that a terminating pod was given.
	GraceSeconds int64 `json:"graceSeconds,omitempty"`
}

// SparedPod is a pod outside every teardown.
type SparedPod struct {
	Namespace string    `json:"namespace"`
	Name      string    `json:"name"`
	UID       types.UID `json:"uid"`
	Reason    string    `json:"reason"`
	Overdue   bool      `json:"overdue,omitempty"`
	// Stranded is set if the gate holds it although its owner's kind is no longer served.
	Stranded bool `json:"stranded,omitempty"`
}

// read plans for the namespace, and reports on the teardowns in the scope.
func (n *namespace) read(ctx context.Context, scope live.Scope) (Report, error) {
	// A namespace that has not opted in has pods that are worth showing and waiting for, too.
	n.Kinds, n.AssumeMode = scope.Kinds(), func(mode config.Mode) config.Mode { return cmp.Or(mode, config.Observe) }
	next, err := (&reconciler.Reconciler{Source: n, Clock: n.Clock}).Plan(ctx)
	if errors.Is(err, live.ErrNoNamespace) {
		n.graph, n.deleted = nil, true
	}
	if err != nil {
		return Report{}, err
	}
	in := next.Input
	n.graph, n.deleted = in.Graph, in.Graph.NamespaceTerminating()
	r := Report{Owner: scope.Find(in.Graph), Notes: n.Notes}
	for _, status := range slices.Concat(next.Open, n.Hidden(in.Graph, &next.Plan)) {
		if !scope.Covers(&status) {
			continue
		}
		if r.Teardowns = append(r.Teardowns, n.describe(in, &status)); in.Mode.Acts() {
			n.see(&status)
		}
	}
	slices.SortStableFunc(r.Teardowns, func(a, b OpenTeardown) int { return strings.Compare(a.Name, b.Name) })
	for _, spared := range next.Spared {
		if pod := spared.Pod; scope.CoversPod(pod) {
			r.Spared = append(r.Spared, SparedPod{Namespace: n.Name, Name: pod.Name, UID: pod.UID, Reason: spared.Reason, Overdue: spared.Overdue, Stranded: spared.Stranded})
		}
	}
	cascade := ownership.NewCascade(in.Graph, nil)
	for uid := range scope.Pods {
		if pod := in.Graph.Object(uid); pod != nil && len(pod.Owners) > 0 && !cascade.WillBeDeleted(pod) {
			r.NotYetEligible++
		}
	}
	return r, nil
}

func (n *namespace) describe(in planner.Input, status *planner.Status) OpenTeardown {
	t := OpenTeardown{
		Namespace: n.Name, Name: status.Title, Key: status.Key, Reason: status.Reason, Subject: status.Subject,
		Stage: status.Stage, WaitsFor: status.WaitsFor, Pods: []RemainingPod{},
	}
	run := n.History.Of(status)
	_, stored := n.Stored[status.Key]
	var told map[types.UID]report.Progress
	switch {
	case !in.Mode.Acts():
		t.WaitsFor = fmt.Sprintf("Kubernetes, since %s is neither enforce nor strict", config.ModeLabel)
	case stored:
		t.Started, t.Deadline = status.Started.UTC(), status.Deadline.UTC()
	case run != nil:
		t.Name, t.Key, t.Started, t.Deadline, told = cmp.Or(run.Title, t.Name), run.Key, run.Started, run.Deadline, run.Progress
	}
	if run != nil {
		t.Warnings = run.Warnings
	}
	for _, member := range status.Remaining {
		progress, found := told[member.Pod.UID]
		if !found {
			// The planner's deadline is true only if it has had the record.
			if progress = report.ProgressOf(&member); !stored {
				progress.Deadline = t.Deadline
			}
		}
		pod := describePod(&member, progress, in.Mode)
		if t.Pods, t.Stage = append(t.Pods, pod), cmp.Or(t.Stage, pod.Stage); pod.Deadline.After(t.Deadline) {
			t.Deadline = pod.Deadline
		}
	}
	t.WaitsFor = cmp.Or(t.steps(), t.WaitsFor)
	if t.WaitsFor == "" && len(t.Pods) > 0 {
		t.WaitsFor = cmp.Or(t.Pods[0].WaitsFor, "Pod/"+t.Pods[0].Name+" to be gone")
	}
	return t
}

func describePod(member *planner.PodStatus, progress report.Progress, mode config.Mode) RemainingPod {
	pod := RemainingPod{Name: member.Pod.Name, UID: member.Pod.UID, Progress: progress}
	switch {
	case member.Pod.Terminating():
		pod.Progress, pod.GraceSeconds = report.Progress{Reason: pod.Reason, Stage: pod.Stage, State: planner.PodTerminating}, member.Pod.Grace
	case !mode.Acts():
		pod.Progress = report.Progress{Reason: pod.Reason, Stage: pod.Stage, State: planner.PodDue}
	case pod.Step > 0 && pod.Step <= pod.Steps && pod.Steps == len(member.Steps):
		pod.Doing = plan.DescribeHook(member.Steps[pod.Step-1])
	}
	return pod
}

// steps says which step the first draining pods are at, or is empty.
func (t *OpenTeardown) steps() string {
	const most = 3
	var places []string
	for _, pod := range t.Pods {
		if pod.Steps > 1 {
			places = append(places, fmt.Sprintf("step %d of %d in Pod/%s", pod.Step, pod.Steps, pod.Name))
		} else if pod.Steps == 1 {
			places = append(places, "the drain hook of Pod/"+pod.Name)
		}
	}
	if more := len(places) - most; more > 0 {
		return fmt.Sprintf("%s and %d more", strings.Join(places[:most], ", "), more)
	}
	return strings.Join(places, ", ")
}

// Awaited says what stands between now and the end of all that the report is about.
// It is empty when nothing does. An overdue pod is not waited for.
func (r Report) Awaited() string {
	switch going := slices.IndexFunc(r.Spared, func(pod SparedPod) bool { return !pod.Overdue }); {
	case len(r.Teardowns) == 1:
		return r.Teardowns[0].Name + " waits for " + r.Teardowns[0].WaitsFor
	case len(r.Teardowns) > 1:
		return fmt.Sprintf("%d teardowns are open", len(r.Teardowns))
	case going >= 0:
		return "pod " + r.Spared[going].Name + " is not gone; " + r.Spared[going].Reason
	case len(r.Spared) > 0:
		return ""
	case r.Owner != nil && r.Owner.Terminating() && len(r.Owner.Finalizers) > 0:
		return fmt.Sprintf("%s waits for the finalizers %s", r.Owner, strings.Join(r.Owner.Finalizers, ", "))
	case r.Owner != nil && r.Owner.Terminating():
		return r.Owner.String() + " is terminating"
	case r.NotYetEligible > 0:
		return "an owner further down has yet to let go of its pods"
	default:
		return ""
	}
}
