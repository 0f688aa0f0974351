package report

import (
	"fmt"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	clocktesting "k8s.io/utils/clock/testing"

	"teardown/config"
	"teardown/internal/planner"
)

// bySource sums a metric over its other labels.
func bySource(t *testing.T, m *ruleMetrics, name string) map[source]float64 {
	t.Helper()
	registry := prometheus.NewPedanticRegistry()
	registry.MustRegister(m)
	families, err := registry.Gather()
	if err != nil {
		t.Fatal(err)
	}
	sums := map[source]float64{}
	for _, family := range families {
		for _, metric := range family.GetMetric() {
			labels := map[string]string{}
			for _, label := range metric.GetLabel() {
				labels[label.GetName()] = label.GetValue()
			}
			if family.GetName() == name {
				sums[source{labels["namespace"], labels["rule"]}] += metric.GetCounter().GetValue() + metric.GetGauge().GetValue()
			}
		}
	}
	return sums
}

func finish(m *ruleMetrics, namespace, rule string) {
	m.finished(namespace, &planner.Summary{RuleName: rule, Reason: config.ReasonDelete, Outcome: planner.CompletedOutcome}, time.Second)
}

func TestSeriesAreBoundedAndNoCountIsLost(t *testing.T) {
	m := newRuleMetrics(clocktesting.NewFakeClock(time.Now()))
	for i := range 5000 {
		finish(m, "greedy", fmt.Sprint("rule", i))
	}
	for i := range 10_000 {
		finish(m, fmt.Sprint("tenant", i), "db")
	}

	finished, total := bySource(t, m, "teardown_rule_finished_total"), 0.0
	for _, count := range finished {
		total += count
	}
	if len(finished) != maxSources+1 || total != 15_000 {
		t.Errorf("%d sources count %v teardowns, want %d and 15000", len(finished), total, maxSources+1)
	}
	if finished[source{"greedy", other}] != 5000-maxRulesPerNamespace || finished[source{"tenant0", "db"}] != 1 {
		t.Errorf("one namespace's rules took the room of the others: %v", finished[source{"greedy", other}])
	}
}

func TestAnIdleSourceMakesRoomAndAHoldingOneStays(t *testing.T) {
	clock := clocktesting.NewFakeClock(time.Now())
	m := newRuleMetrics(clock)
	m.hooksFailed(source{"shop", "db"}, 3)
	m.Holding("shop", []planner.Status{{Summary: planner.Summary{RuleName: "db", Started: clock.Now()}, Remaining: make([]planner.PodStatus, 2)}})
	for i := range maxSources {
		finish(m, fmt.Sprint("preview", i), "")
	}
	clock.Step(forgetAfter / 2)
	bySource(t, m, "")
	clock.Step(forgetAfter / 2)
	finish(m, "blog", "web")

	for name, want := range map[string]float64{
		"teardown_rule_held_pods": 2, "teardown_rule_hook_failures_total": 3, "teardown_rule_oldest_held_pod_seconds": forgetAfter.Seconds(),
	} {
		if got := bySource(t, m, name); len(got) != 2 || got[source{"shop", "db"}] != want {
			t.Errorf("%s has %d sources, and %v for shop; want 2 and %v", name, len(got), got[source{"shop", "db"}], want)
		}
	}
	if got := bySource(t, m, "teardown_rule_duration_seconds_total")[source{"blog", "web"}]; got != 1 {
		t.Errorf("the newcomer has %v s, want 1", got)
	}
}
