package report

import (
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"teardown/config"
	"teardown/internal/planner"
)

// metrics have no label that a tenant can choose, so their number is fixed.
type metrics struct {
	teardowns       *prometheus.CounterVec
	reasons         *prometheus.CounterVec
	gateOpened      prometheus.Counter
	duration        prometheus.Histogram
	lostRaces       prometheus.Counter
	hookFailures    prometheus.Counter
	policiesRefused prometheus.Counter
	reconcileErrors prometheus.Counter

	holdsMu sync.Mutex
	holds   map[string]hold
}

// hold is the pods that one namespace has waiting for their delete.
type hold struct {
	pods  int
	since time.Time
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
		holds:           map[string]hold{},
	}
	for _, outcome := range []planner.Outcome{planner.CompletedOutcome, planner.TimedOutOutcome, planner.ReleasedOutcome, planner.IncompleteOutcome} {
		m.teardowns.WithLabelValues(string(outcome))
		for _, reason := range config.Reasons() {
			m.reasons.WithLabelValues(string(reason), string(outcome))
		}
	}
	factory.NewGaugeFunc(prometheus.GaugeOpts{Name: "teardown_held_pods", Help: "Pods that wait for their delete."},
		func() float64 { return float64(m.held().pods) })
	factory.NewGaugeFunc(prometheus.GaugeOpts{Name: "teardown_oldest_held_pod_seconds", Help: "Age of the oldest teardown that has a pod waiting."},
		func() float64 {
			if all := m.held(); all.pods > 0 {
				return time.Since(all.since).Seconds()
			}
			return 0
		})
	return m
}

func (m *metrics) count(n planner.Event, now time.Time) {
	switch n.Reason {
	case planner.TeardownFinished:
		m.teardowns.WithLabelValues(string(n.Teardown.Outcome)).Inc()
		m.duration.Observe(now.Sub(n.Teardown.Started).Seconds())
		m.reasons.WithLabelValues(string(n.Teardown.Reason), string(n.Teardown.Outcome)).Inc()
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
func (m *metrics) HooksFailed(requests int) { m.hookFailures.Add(float64(requests)) }

// ReconcileFailed counts a failed reconcile.
func (m *metrics) ReconcileFailed() { m.reconcileErrors.Inc() }

// Holding sets what a namespace contributes to the gauges.
func (m *metrics) Holding(namespace string, open []planner.Status) {
	var h hold
	for _, status := range open {
		for _, pod := range status.Remaining {
			if pod.State != planner.PodTerminating {
				h = h.plus(hold{pods: 1, since: status.Started})
			}
		}
	}
	m.holdsMu.Lock()
	defer m.holdsMu.Unlock()
	if h.pods == 0 {
		delete(m.holds, namespace)
	} else {
		m.holds[namespace] = h
	}
}

func (m *metrics) held() (all hold) {
	m.holdsMu.Lock()
	defer m.holdsMu.Unlock()
	for _, h := range m.holds {
		all = all.plus(h)
	}
	return all
}

func (h hold) plus(other hold) hold {
	if h.pods == 0 || other.since.Before(h.since) {
		h.since = other.since
	}
	h.pods += other.pods
	return h
}
