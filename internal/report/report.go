// Package report tells people what happens: it turns events into log lines,
// Kubernetes Events, metrics and results, and never keeps a teardown waiting.
package report

import (
	"context"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"knative.dev/pkg/logging"

	"teardown/internal/ownership"
	"teardown/internal/planner"
)

// Milestone is the start or the end of a teardown. Outcome is empty for the start.
type Milestone struct {
	Namespace string
	At        time.Time
	Message   string
	planner.Summary
}

// Reporter is safe for concurrent use.
type Reporter struct {
	*metrics
	events  *eventWriter
	results func(Milestone)

	mu      sync.Mutex
	repeats Repeats
}

// New returns a Reporter that has to be closed. results must not block.
func New(events corev1.EventsGetter, systemNamespace string, registry prometheus.Registerer, results func(Milestone)) *Reporter {
	r := &Reporter{metrics: newMetrics(registry), results: results}
	r.events = newEventWriter(events, systemNamespace, r.forget)
	return r
}

// Close gives the queued Events a moment to be written. No Report may follow it.
func (r *Reporter) Close() { r.events.close() }

// Report tells of the events that are news.
func (r *Reporter) Report(ctx context.Context, namespace *ownership.Object, events []planner.Event) {
	now := time.Now()
	r.mu.Lock()
	events = r.repeats.News(namespace.Name, events, now)
	r.mu.Unlock()
	for _, n := range events {
		log := logging.FromContext(ctx).With("reason", n.Reason, "kind", n.Object.Kind, "name", n.Object.Name)
		if n.Teardown != nil {
			log = log.With("teardown", n.Teardown.Key)
		}
		if n.Warning() {
			log.Warn(n.Message)
		} else {
			log.Info(n.Message)
		}
		pending, count := pendingEvent{Event: n, namespace: namespace, at: now}, func() { r.count(namespace.Name, n, now) }
		// Each replica sees the end of a teardown that has no record, and their counters are summed.
		if n.Reason == planner.TeardownFinished {
			pending.first = count
		} else {
			count()
		}
		r.events.add(ctx, pending)
		if isMilestone(n) {
			r.results(Milestone{Namespace: namespace.Name, At: now, Message: n.Message, Summary: *n.Teardown})
		}
	}
}

// NotStored tells that a namespace's state could not be stored. The cause may name other
// tenants' use of a quota, and changes with it, so only the log has it.
func (r *Reporter) NotStored(ctx context.Context, namespace *ownership.Object, cause error) {
	logging.FromContext(ctx).Errorw("Could not store the state", "error", cause)
	r.stateErrors.Inc()
	r.Report(ctx, namespace, []planner.Event{{
		Reason: planner.StateNotStored, Object: ownership.Ref{APIVersion: "v1", Kind: ownership.Namespace.Kind, Name: namespace.Name, UID: namespace.UID},
		Message: "teardown cannot store this namespace's state in " + r.events.systemNamespace + ", and goes on from memory. " +
			"A restart would begin open teardowns anew, and forget a policy that has been deleted. The function's log has the cause.",
	}})
}

func isMilestone(e planner.Event) bool {
	return e.Reason == planner.TeardownStarted || e.Reason == planner.TeardownFinished
}

// forget lets an event whose Event could not be written be news again.
func (r *Reporter) forget(e pendingEvent) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.repeats.Forget(e.namespace.Name, e.Event)
}
