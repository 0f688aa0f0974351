package live

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"teardown/config"
	"teardown/internal/cli/term"
	"teardown/internal/ownership"
	"teardown/internal/planner"
	"teardown/internal/report"
)

// History is what the annotations of the function's Events tell of one namespace. It outlasts the Events.
type History struct {
	// Runs are in the order in which they began.
	Runs []*Run
	// Forbidden is set if the caller may not list the Events.
	Forbidden bool

	byID map[string]*Run
}

// Run is one run of a teardown. Its Outcome is empty until it is over.
type Run struct {
	planner.Summary
	// Announced is set if the function has reported its start, and so will report its end.
	Announced bool
	Ended     time.Time
	// Conclusion is the message of its last Event.
	Conclusion string
	Warnings   term.Notes
	// About has every object that its Events name.
	About map[types.UID]ownership.Ref
	// Progress has the pods that have been held, and not spared since.
	Progress map[types.UID]report.Progress
}

// ReadHistory brings a History up to date. The Events of a namespace that is deleted are in the function's.
func (c *Connection) ReadHistory(ctx context.Context, h *History, namespace string, deleted bool) error {
	places := []string{namespace}
	if deleted {
		places = append(places, c.Settings.SystemNamespace)
	}
	var events []corev1.Event
	for _, place := range places {
		list, err := c.Core.Events(place).List(ctx, metav1.ListOptions{FieldSelector: "reportingComponent=" + report.Component + ",involvedObject.namespace=" + namespace})
		if h.Forbidden = apierrors.IsForbidden(err); err == nil {
			events = append(events, list.Items...)
		} else if !h.Forbidden {
			return fmt.Errorf("listing Events: %w", err)
		}
	}
	slices.SortStableFunc(events, func(a, b corev1.Event) int {
		return cmp.Or(a.LastTimestamp.Compare(b.LastTimestamp.Time), a.EventTime.Compare(b.EventTime.Time))
	})
	for i := range events {
		if run := h.runOf(events[i].Annotations); run != nil {
			run.note(&events[i])
		}
	}
	return nil
}

// runOf is nil for an Event that belongs to no teardown.
func (h *History) runOf(annotations map[string]string) *Run {
	key := planner.TeardownKey(annotations[report.KeyAnnotation])
	started, err := time.Parse(time.RFC3339Nano, annotations[report.StartedAnnotation])
	if err != nil {
		return nil
	}
	summary := planner.Summary{Key: key, Started: started}
	id := summary.RunID()
	if h.byID[id] == nil {
		if h.byID == nil {
			h.byID = map[string]*Run{}
		}
		h.byID[id] = &Run{Summary: summary, About: map[types.UID]ownership.Ref{}, Progress: map[types.UID]report.Progress{}}
		i, _ := slices.BinarySearchFunc(h.Runs, key, func(run *Run, key planner.TeardownKey) int {
			return cmp.Or(run.Started.Compare(started), cmp.Compare(run.Key, key))
		})
		h.Runs = slices.Insert(h.Runs, i, h.byID[id])
	}
	return h.byID[id]
}

func (r *Run) note(e *corev1.Event) {
	about := ownership.Ref{APIVersion: e.InvolvedObject.APIVersion, Kind: e.InvolvedObject.Kind, Name: e.InvolvedObject.Name, UID: e.InvolvedObject.UID}
	r.About[about.UID], r.Title, r.Reason = about, e.Annotations[report.TitleAnnotation], config.Reason(e.Annotations[report.ReasonAnnotation])
	if deadline, err := time.Parse(time.RFC3339Nano, e.Annotations[report.DeadlineAnnotation]); err == nil {
		r.Deadline = deadline
	}
	var progress report.Progress
	switch reason := planner.Reason(e.Reason); {
	case reason == planner.TeardownStarted:
		r.Subject, r.Announced = about, true
	case reason == planner.TeardownFinished:
		r.Subject, r.Ended, r.Conclusion, r.Outcome = about, e.EventTime.Time, e.Message, planner.Outcome(e.Annotations[report.OutcomeAnnotation])
	case reason == planner.PodSpared:
		delete(r.Progress, about.UID)
	case json.Unmarshal([]byte(e.Annotations[report.ProgressAnnotation]), &progress) == nil:
		r.Progress[about.UID] = progress
	}
	if e.Type == corev1.EventTypeWarning {
		r.Warnings.Addf("%s", e.Message)
	}
}

// Over reports whether the function has reported its end.
func (r *Run) Over() bool { return r.Conclusion != "" }

// Of returns the run of a teardown that is or was open, or nil. A caller who may not read its record does not
// know when it began, and one from whom its rule is hidden knows it under another key.
func (h *History) Of(t *planner.Status) *Run {
	for _, run := range slices.Backward(h.Runs) {
		names := func(pod planner.PodStatus) bool { return run.About[pod.Pod.UID].Name != "" }
		// An object is deleted once, but an earlier scale-in or eviction may have spared a pod.
		same := (run.Key == t.Key && run.About[t.Subject.UID].Name != "") || (run.Announced && slices.ContainsFunc(t.Remaining, names))
		if run.RunID() == t.RunID() || (same && t.Reason == config.ReasonDelete && run.Reason == t.Reason) {
			return run
		}
	}
	return nil
}

// Held returns the open runs that only the Events show, each with its pods that are still there.
func (h *History) Held(graph *ownership.Graph, known []planner.Status) (open []planner.Status) {
	taken := map[types.UID]bool{}
	for i := range known {
		for _, pod := range known[i].Remaining {
			taken[pod.Pod.UID] = true
		}
	}
	for _, run := range slices.Backward(h.Runs) {
		t := planner.Status{Summary: run.Summary}
		for uid := range run.Progress {
			if pod := graph.Object(uid); pod != nil && !run.Over() && !taken[uid] {
				t.Remaining, taken[uid] = append(t.Remaining, planner.PodStatus{Pod: pod}), true
			}
		}
		if slices.SortFunc(t.Remaining, func(a, b planner.PodStatus) int { return ownership.ByName(b.Pod, a.Pod) }); len(t.Remaining) > 0 {
			open = append(open, t)
		}
	}
	return open
}
