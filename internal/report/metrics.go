package report

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"k8s.io/utils/clock"

	"teardown/config"
	"teardown/internal/planner"
)

// metrics are the totals, which have no label that a tenant can choose, and their split.
type metrics struct {
	*ruleMetrics
	teardowns       *prometheus.CounterVec
	reasons         *prometheus.CounterVec
	gateOpened      prometheus.Counter
	duration        prometheus.Histogram
	lostRaces       prometheus.Counter
	hookFailures    prometheus.Counter
	policiesRefused prometheus.Counter
	reconcileErrors prometheus.Counter
	stateErrors     prometheus.Counter
}

func newMetrics(registry prometheus.Registerer) *metrics {
	factory := promauto.With(registry)
	counter := func(name, help string) prometheus.Counter {
		return factory.NewCounter(prometheus.CounterOpts{Name: name, Help: help})
	}
	m := &metrics{
		teardowns:  factory.NewCounterVec(prometheus.CounterOpts{Name: "teardown_teardowns_total", Help: "Teardowns that have ended."}, []string{"outcome"}),
		reasons:    factory.NewCounterVec(prometheus.CounterOpts{Name: "teardown_finished_total", Help: "Teardowns that have ended, by why their pods stopped."}, []string{"reason", "outcome"}),
		gateOpened: counter("teardown_gate_opened_total", "Objects, or whole namespaces, that the gate has left to Kubernetes because it could not handle them."),
		duration: factory.NewHistogram(prometheus.HistogramOpts{
			Name: "teardown_duration_seconds", Help: "Time from a teardown's start until its last pod is gone.",
			Buckets: []float64{1, 2.5, 5, 10, 30, 60, 300, 900, 1800, 3600, 6 * 3600, 24 * 3600},
		}),
		lostRaces:       counter("teardown_lost_races_total", "Teardowns in which someone else deleted a pod first."),
		hookFailures:    counter("teardown_hook_failures_total", "Drain hook requests that failed."),
		policiesRefused: counter("teardown_policies_refused_total", "Refusals of a policy ConfigMap, repeated every 20 minutes until it is fixed."),
		reconcileErrors: counter("teardown_pass_errors_total", "Reconciles of a namespace that failed and will be tried again."),
		stateErrors:     counter("teardown_state_errors_total", "Times that state could not be stored."),
		ruleMetrics:     newRuleMetrics(clock.RealClock{}),
	}
	registry.MustRegister(m.ruleMetrics)
	for _, outcome := range []planner.Outcome{planner.CompletedOutcome, planner.TimedOutOutcome, planner.ReleasedOutcome, planner.IncompleteOutcome} {
		m.teardowns.WithLabelValues(string(outcome))
		for _, reason := range config.Reasons() {
			m.reasons.WithLabelValues(string(reason), string(outcome))
		}
	}
	factory.NewGaugeFunc(prometheus.GaugeOpts{Name: "teardown_held_pods", Help: "Pods that wait for their delete."},
		func() float64 { return float64(m.held().pods) })
	factory.NewGaugeFunc(prometheus.GaugeOpts{Name: "teardown_oldest_held_pod_seconds", Help: "Age of the oldest teardown that has a pod waiting."},
		func() float64 { return m.age(m.held()) })
	return m
}

func (m *metrics) count(namespace string, n planner.Event, now time.Time) {
	switch n.Reason {
	case planner.TeardownFinished:
		m.teardowns.WithLabelValues(string(n.Teardown.Outcome)).Inc()
		m.duration.Observe(now.Sub(n.Teardown.Started).Seconds())
		m.reasons.WithLabelValues(string(n.Teardown.Reason), string(n.Teardown.Outcome)).Inc()
		m.finished(namespace, n.Teardown, now.Sub(n.Teardown.Started))
	case planner.GateOpened:
		m.gateOpened.Inc()
	case planner.LostRace:
		m.lostRaces.Inc()
	case planner.PolicyRefused:
		m.policiesRefused.Inc()
	default:
	}
}

// HooksFailed counts failed hook requests.
func (m *metrics) HooksFailed(namespace, rule string, requests int) {
	m.hookFailures.Add(float64(requests))
	m.hooksFailed(source{namespace, rule}, requests)
}

// ReconcileFailed counts a failed reconcile.
func (m *metrics) ReconcileFailed() { m.reconcileErrors.Inc() }
