package live

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"teardown/config"
	"teardown/internal/planner"
	"teardown/internal/report"
)

// resume adds to the input a record of each teardown whose own is not stored, or
// not for the caller to read. Without one the planner would take it to start now,
// and would skip one whose pods are all terminating.
func (n *Namespace) resume(ctx context.Context, in planner.Input) (planner.Input, error) {
	probe := in
	probe.Mode = config.Observe
	found := planner.Next(probe).Records
	if len(found)+len(in.Records) == 0 && !n.Hearsay() {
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
	if n.Hearsay() {
		err = n.resumeRequests(ctx, &in)
	}
	return in, err
}

// Hearsay reports whether the last Load had the teardowns from Events alone, since the caller may not read their records.
func (n *Namespace) Hearsay() bool { return n.loader.Forbidden.Records }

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
			n.Notes.Addf("You may not list the Events of %s, so deadlines may be unknown, and scale-ins, rollouts and evictions are not seen.", place)
		}
	}
	slices.SortStableFunc(events, func(a, b corev1.Event) int { return a.EventTime.Compare(b.EventTime.Time) })
	return events, nil
}
