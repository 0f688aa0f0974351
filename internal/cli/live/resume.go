package live

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"teardown/config"
	"teardown/internal/ownership"
	"teardown/internal/planner"
	"teardown/internal/report"
)

// History is what the function's Events tell of the latest run of each teardown.
type History map[planner.TeardownKey]*Run

// Run is one run of a teardown.
type Run struct {
	Subject           ownership.Ref
	Started, Deadline time.Time
	Finished          bool
	Warnings          []string
}

// resume adds to the input a record of each teardown whose own is not stored, or
// not for the caller to read. Without one the planner would take it to start now,
// and would skip one whose pods are all terminating.
func (n *Namespace) resume(ctx context.Context, in planner.Input) (planner.Input, error) {
	probe := in
	probe.Mode = config.Observe
	found := planner.Next(probe).Records
	if len(found) == 0 {
		return in, nil
	}
	events, err := n.events(ctx, in.Graph.NamespaceTerminating())
	if err != nil {
		return in, err
	}
	n.History, n.Unstarted = historyOf(events), map[planner.TeardownKey]bool{}
	in.Records = slices.Clone(in.Records)
	for _, record := range found {
		if slices.ContainsFunc(in.Records, func(stored planner.Record) bool { return stored.Key == record.Key }) {
			continue
		}
		if run := n.History[record.Key]; run != nil && !run.Finished {
			record.Started, record.Rule.Timeout.Duration = run.Started, run.Deadline.Sub(run.Started)
			if run.Subject.Name != "" {
				record.Subject = run.Subject
			}
		} else {
			n.Unstarted[record.Key] = true
		}
		// As if stored, so that its pods stay with it.
		record.Revision = 1
		in.Records = append(in.Records, record)
	}
	return in, nil
}

func (n *Namespace) events(ctx context.Context, terminating bool) ([]corev1.Event, error) {
	places := []string{n.Name}
	if terminating {
		places = append(places, n.Settings.SystemNamespace)
	}
	var events []corev1.Event
	for _, place := range places {
		list, err := n.Core.Events(place).List(ctx, metav1.ListOptions{
			FieldSelector: "reportingComponent=" + report.Component + ",involvedObject.namespace=" + n.Name,
		})
		switch {
		case err == nil:
			events = append(events, list.Items...)
		case !apierrors.IsForbidden(err):
			return nil, fmt.Errorf("listing Events: %w", err)
		case n.loader.Forbidden.Records:
			n.Notes.Addf("You may not list the Events of %s, so deadlines may be unknown.", place)
		}
	}
	slices.SortStableFunc(events, func(a, b corev1.Event) int { return a.EventTime.Compare(b.EventTime.Time) })
	return events, nil
}

func historyOf(events []corev1.Event) History {
	history := History{}
	for i := range events {
		e := &events[i]
		key := planner.TeardownKey(e.Annotations[report.KeyAnnotation])
		started, startedErr := time.Parse(time.RFC3339Nano, e.Annotations[report.StartedAnnotation])
		deadline, deadlineErr := time.Parse(time.RFC3339Nano, e.Annotations[report.DeadlineAnnotation])
		if startedErr != nil || deadlineErr != nil {
			continue
		}
		if history[key] == nil || history[key].Started.Before(started) {
			history[key] = &Run{Started: started, Deadline: deadline}
		}
		run := history[key]
		if !run.Started.Equal(started) {
			continue
		}
		switch about := e.InvolvedObject; planner.Reason(e.Reason) {
		case planner.TeardownStarted, planner.WouldTearDown:
			run.Subject = ownership.Ref{APIVersion: about.APIVersion, Kind: about.Kind, Name: about.Name, UID: about.UID}
		case planner.TeardownFinished:
			run.Finished = true
		default:
		}
		if e.Type == corev1.EventTypeWarning {
			run.Warnings = append(run.Warnings, e.Message)
		}
	}
	return history
}
