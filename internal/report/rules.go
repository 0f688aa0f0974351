package report

import (
	"maps"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/utils/clock"

	"teardown/internal/planner"
)

const (
	// A tenant chooses its rules' names, so one namespace may have only some of the sources.
	maxSources, maxRulesPerNamespace = 1000, 20
	// forgetAfter is how long a source keeps its series once nothing happens in it.
	forgetAfter = time.Hour
	// other stands for what is over those limits. No namespace or rule can have this name.
	other = "_other"
)

func ruleMetric(name, help string, more ...string) *prometheus.Desc {
	return prometheus.NewDesc(name, help, append([]string{"namespace", "rule"}, more...), nil)
}

var (
	finishedDesc     = ruleMetric("teardown_rule_finished_total", "Teardowns that have ended.", "reason", "outcome")
	durationDesc     = ruleMetric("teardown_rule_duration_seconds_total", "The time that the ended teardowns took together.")
	hookFailuresDesc = ruleMetric("teardown_rule_hook_failures_total", "Drain hook requests that failed.")
	heldDesc         = ruleMetric("teardown_rule_held_pods", "Pods that wait for their delete.")
	oldestDesc       = ruleMetric("teardown_rule_oldest_held_pod_seconds", "Age of the oldest teardown that has a pod waiting.")
)

// source is a namespace and one of its rules. The rule is empty for a teardown that has none.
type source struct{ namespace, rule string }

type ending struct{ reason, outcome string }

type tally struct {
	finished              map[ending]float64
	seconds, hookFailures float64
	used                  time.Time
}

// hold is pods that wait for their delete.
type hold struct {
	pods  int
	since time.Time
}

func (h hold) plus(other hold) hold {
	if h.pods == 0 || other.since.Before(h.since) {
		h.since = other.since
	}
	h.pods += other.pods
	return h
}

// ruleMetrics has series only for the sources that have lately had a teardown. Prometheus's
// vectors would keep them for every namespace that has ever existed.
type ruleMetrics struct {
	clock clock.PassiveClock

	mu      sync.Mutex
	tallies map[source]*tally
	// rules counts each namespace's tallies.
	rules  map[string]int
	pruned time.Time
	// holds is by namespace, and then by rule.
	holds map[string]map[string]hold
}

func newRuleMetrics(clock clock.PassiveClock) *ruleMetrics {
	return &ruleMetrics{clock: clock, tallies: map[source]*tally{}, rules: map[string]int{}, holds: map[string]map[string]hold{}}
}

// admit returns the source under which one is counted: itself, if there is room.
func (m *ruleMetrics) admit(s source) source {
	now := m.clock.Now()
	if now.Sub(m.pruned) >= time.Minute {
		m.prune(now)
	}
	if m.tallies[s] == nil && m.rules[s.namespace] >= maxRulesPerNamespace {
		s.rule = other
	}
	if m.tallies[s] == nil && len(m.tallies) >= maxSources {
		s = source{other, other}
	}
	if m.tallies[s] == nil {
		m.tallies[s] = &tally{finished: map[ending]float64{}}
		m.rules[s.namespace]++
	}
	m.tallies[s].used = now
	return s
}

func (m *ruleMetrics) prune(now time.Time) {
	m.pruned = now
	maps.DeleteFunc(m.tallies, func(_ source, t *tally) bool { return now.Sub(t.used) >= forgetAfter })
	clear(m.rules)
	for s := range m.tallies {
		m.rules[s.namespace]++
	}
}

func (m *ruleMetrics) finished(namespace string, teardown *planner.Summary, took time.Duration) {
	m.mu.Lock()
	defer m.mu.Unlock()
	t := m.tallies[m.admit(source{namespace, teardown.RuleName})]
	t.finished[ending{string(teardown.Reason), string(teardown.Outcome)}]++
	t.seconds += max(took.Seconds(), 0)
}

func (m *ruleMetrics) hooksFailed(s source, requests int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.tallies[m.admit(s)].hookFailures += float64(requests)
}

// Holding sets what a namespace contributes to the gauges.
func (m *ruleMetrics) Holding(namespace string, open []planner.Status) {
	byRule := map[string]hold{}
	for _, status := range open {
		for _, pod := range status.Remaining {
			if pod.State != planner.PodTerminating {
				byRule[status.RuleName] = byRule[status.RuleName].plus(hold{pods: 1, since: status.Started})
			}
		}
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.holds[namespace] = byRule; len(byRule) == 0 {
		delete(m.holds, namespace)
	}
}

func (m *ruleMetrics) held() (all hold) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, byRule := range m.holds {
		for _, h := range byRule {
			all = all.plus(h)
		}
	}
	return all
}

func (m *ruleMetrics) age(h hold) float64 {
	if h.pods == 0 {
		return 0
	}
	return m.clock.Since(h.since).Seconds()
}

// Describe is part of prometheus.Collector.
func (m *ruleMetrics) Describe(descs chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{finishedDesc, durationDesc, hookFailuresDesc, heldDesc, oldestDesc} {
		descs <- desc
	}
}

// Collect is part of prometheus.Collector.
func (m *ruleMetrics) Collect(out chan<- prometheus.Metric) {
	m.mu.Lock()
	defer m.mu.Unlock()
	held := map[source]hold{}
	for namespace, byRule := range m.holds {
		for rule, h := range byRule {
			s := m.admit(source{namespace, rule})
			held[s] = held[s].plus(h)
		}
	}
	m.prune(m.clock.Now())
	for s, t := range m.tallies {
		for end, count := range t.finished {
			out <- prometheus.MustNewConstMetric(finishedDesc, prometheus.CounterValue, count, s.namespace, s.rule, end.reason, end.outcome)
		}
		out <- prometheus.MustNewConstMetric(durationDesc, prometheus.CounterValue, t.seconds, s.namespace, s.rule)
		out <- prometheus.MustNewConstMetric(hookFailuresDesc, prometheus.CounterValue, t.hookFailures, s.namespace, s.rule)
		out <- prometheus.MustNewConstMetric(heldDesc, prometheus.GaugeValue, float64(held[s].pods), s.namespace, s.rule)
		out <- prometheus.MustNewConstMetric(oldestDesc, prometheus.GaugeValue, m.age(held[s]), s.namespace, s.rule)
	}
}
