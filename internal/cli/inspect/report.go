package inspect

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"teardown/config"
	"teardown/internal/ownership"
	"teardown/internal/planner"
)

// Report is the open teardowns of a scope. Its JSON is the output of `teardown status`.
type Report struct {
	Teardowns []Teardown `json:"teardowns"`
	// Spared are the pods that are going, and that no teardown touches or waits for.
	Spared []Spared `json:"spared,omitempty"`
	Notes  []string `json:"notes,omitempty"`

	// Owner is the object that has the name of the scope's owner now, if any has.
	Owner *ownership.Object `json:"-"`
	// Undoomed counts the scope's pods whose owners have yet to let go.
	Undoomed int `json:"-"`
}

// Teardown is one open teardown.
type Teardown struct {
	Namespace string        `json:"namespace"`
	Name      string        `json:"name"`
	Key       planner.Key   `json:"key"`
	Subject   ownership.Ref `json:"subject"`
	Stage     string        `json:"stage,omitempty"`
	WaitsFor  string        `json:"waitsFor"`
	// Started and Deadline are zero until the function has taken the teardown up.
	Started  time.Time `json:"started,omitzero"`
	Deadline time.Time `json:"deadline,omitzero"`
	Pods     []Pod     `json:"pods"`
	Warnings []string  `json:"warnings,omitempty"`
}

// Pod is a pod that a teardown has left.
type Pod struct {
	Name  string           `json:"name"`
	UID   types.UID        `json:"uid"`
	Stage string           `json:"stage"`
	State planner.PodState `json:"state"`
	// GraceSeconds is the grace that a terminating pod was given.
	GraceSeconds int64 `json:"graceSeconds,omitempty"`
}

// Spared is a pod outside every teardown.
type Spared struct {
	Namespace string    `json:"namespace"`
	Name      string    `json:"name"`
	UID       types.UID `json:"uid"`
	Reason    string    `json:"reason"`
	Overdue   bool      `json:"overdue,omitempty"`
	// Stranded is set if the gate holds it although its owner's kind is no longer served.
	Stranded bool `json:"stranded,omitempty"`
}

// Open reads the namespace and reports on the teardowns in the scope.
func (n *Namespace) Open(ctx context.Context, scope Scope) (Report, error) {
	in, err := n.Read(ctx, scope.Kinds()...)
	if err != nil {
		return Report{}, err
	}
	if in.Mode == config.Off {
		// Its eligible pods are still worth showing and waiting for.
		in.Mode = config.Observe
	}
	in, history, err := n.Resume(ctx, in)
	if err != nil {
		return Report{}, err
	}
	next := planner.Next(in)
	r := Report{Owner: scope.find(in.Graph), Notes: n.Notes}
	for i := range next.Open {
		if status := &next.Open[i]; scope.Covers(status) {
			r.Teardowns = append(r.Teardowns, n.describe(in, status, history[status.Key]))
		}
	}
	slices.SortStableFunc(r.Teardowns, func(a, b Teardown) int { return strings.Compare(a.Name, b.Name) })
	for _, spared := range next.Spared {
		if pod := spared.Pod; scope.CoversPod(pod) {
			r.Spared = append(r.Spared, Spared{Namespace: n.Name, Name: pod.Name, UID: pod.UID, Reason: spared.Reason, Overdue: spared.Overdue, Stranded: spared.Stranded})
		}
	}
	cascade := ownership.NewCascade(in.Graph, nil)
	for uid := range scope.Pods {
		if pod := in.Graph.Object(uid); pod != nil && len(pod.Owners) > 0 && !cascade.WillBeDeleted(pod) {
			r.Undoomed++
		}
	}
	return r, nil
}

func (n *Namespace) describe(in planner.Input, status *planner.Status, run *Run) Teardown {
	t := Teardown{Namespace: n.Name, Name: status.Title, Key: status.Key, Subject: status.Subject, Stage: status.Stage, WaitsFor: status.WaitsFor, Pods: []Pod{}}
	if run != nil && run.Started.Equal(status.Started) {
		t.Warnings = run.Warnings
	}
	switch {
	case !in.Mode.Acts():
		t.WaitsFor = fmt.Sprintf("Kubernetes, since %s is neither enforce nor strict", config.ModeLabel)
	case status.Started.Before(in.Now):
		t.Started, t.Deadline = status.Started.UTC(), status.Deadline.UTC()
	}
	for _, member := range status.Remaining {
		pod := Pod{Name: member.Pod.Name, UID: member.Pod.UID, Stage: member.Stage.Name, State: member.State}
		if member.Pod.Terminating() {
			pod.GraceSeconds = member.Pod.Grace
		} else if !in.Mode.Acts() {
			pod.State = planner.PodDue
		}
		t.Pods = append(t.Pods, pod)
	}
	return t
}

// Awaited says what stands between now and the end of all that the report is about.
// It is empty when nothing does. An overdue pod is not waited for.
func (r Report) Awaited() string {
	switch going := slices.IndexFunc(r.Spared, func(pod Spared) bool { return !pod.Overdue }); {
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
	case r.Undoomed > 0:
		return "an owner further down has yet to let go of its pods"
	default:
		return ""
	}
}
