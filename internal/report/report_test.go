package report

import (
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/google/go-cmp/cmp"
	"github.com/prometheus/client_golang/prometheus"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"teardown/config"
	"teardown/internal/ownership"
	"teardown/internal/planner"
	"teardown/internal/printable"
	"teardown/test/apiserver"
)

var optedIn = map[string]string{config.ModeLabel: string(config.Enforce)}

func TestEventsBecomeEventsMetricsAndResultsOnce(t *testing.T) {
	cluster, registry := apiserver.New(t, "").Core(), prometheus.NewRegistry()
	var results []planner.Outcome
	r := New(cluster, "system", registry, func(result Milestone) { results = append(results, result.Outcome) })
	shop := &ownership.Object{Ref: ownership.Ref{Name: "shop"}, Labels: optedIn}
	dying := &ownership.Object{Ref: ownership.Ref{Name: "dying"}, Deletion: time.Now(), Labels: optedIn}
	open := planner.Summary{Key: "owner/1", Started: time.Now().Add(-time.Hour)}
	over := open
	over.Outcome = planner.TimedOutOutcome
	for range 3 {
		r.Report(t.Context(), shop, []planner.Event{
			{Reason: planner.TeardownStarted, Teardown: &open}, {Reason: planner.LostRace, Teardown: &open}, {Reason: planner.TeardownFinished, Teardown: &over},
		})
		r.Report(t.Context(), dying, []planner.Event{{Reason: planner.PolicyRefused}})
	}
	r.Holding("shop", []planner.Status{{Summary: open, Remaining: []planner.PodStatus{{State: planner.PodTerminating}, {State: planner.PodHeld}, {State: planner.PodDraining}}}})
	r.Holding("blog", []planner.Status{{Remaining: []planner.PodStatus{{State: planner.PodHeld}}}})
	r.Holding("blog", nil)
	r.Close()

	list, err := cluster.Events("").List(t.Context(), metav1.ListOptions{})
	if err != nil {
		t.Fatal(err)
	}
	events := map[string]string{}
	for _, e := range list.Items {
		events[e.Reason] += e.Type + " in " + e.Namespace + " about " + e.InvolvedObject.Namespace
	}
	wantEvents := map[string]string{
		"TeardownStarted": "Normal in shop about shop", "LostRace": "Warning in shop about shop",
		"TeardownFinished": "Warning in shop about shop", "PolicyRefused": "Warning in system about dying",
	}
	if diff := cmp.Diff(wantEvents, events); diff != "" {
		t.Errorf("Events (-want +got):\n%s", diff)
	}
	if diff := cmp.Diff([]planner.Outcome{"", planner.TimedOutOutcome}, results); diff != "" {
		t.Errorf("results (-want +got):\n%s", diff)
	}
	got := totals(t, registry)
	if age := got["teardown_oldest_held_pod_seconds"]; age < time.Hour.Seconds() || age > 2*time.Hour.Seconds() {
		t.Errorf("the oldest hold is %v s old, want about an hour", age)
	}
	for name, want := range map[string]float64{
		"teardown_teardowns_total": 1, "teardown_duration_seconds": 1, "teardown_lost_races_total": 1,
		"teardown_policies_refused_total": 1, "teardown_held_pods": 2, "teardown_rule_held_pods": 2, "teardown_rule_finished_total": 1,
	} {
		if got[name] != want {
			t.Errorf("%s = %v, want %v", name, got[name], want)
		}
	}
}

func TestReplicasTellOfOneTeardownOnce(t *testing.T) {
	for key, want := range map[planner.TeardownKey]int{"owner/1": 1, "service/1": 1, "rule/shop/config-teardown/db/": 2} {
		cluster, counted, runs := apiserver.New(t, "").Core(), 0, map[string]bool{}
		// Their clocks differ. A rule's teardown has a record, so there that means another run.
		for _, started := range []time.Time{time.Unix(1, 0), time.Unix(2, 0)} {
			registry := prometheus.NewRegistry()
			r := New(cluster, "system", registry, func(result Milestone) { runs[result.RunID()] = true })
			run := &planner.Summary{Key: key, Started: started, Outcome: planner.CompletedOutcome}
			r.Report(t.Context(), &ownership.Object{Ref: ownership.Ref{Name: "shop"}, Labels: optedIn}, []planner.Event{
				{Reason: planner.TeardownStarted, Teardown: run, Message: started.String()}, {Reason: planner.TeardownFinished, Teardown: run, Message: started.String()},
			})
			r.Close()
			counted += int(totals(t, registry)["teardown_teardowns_total"])
		}
		events, err := cluster.Events("").List(t.Context(), metav1.ListOptions{})
		if err != nil || len(events.Items) != 2*want || counted != want || len(runs) != want {
			t.Errorf("%s: %d Events, counted %d times, in %d runs; want %d runs (error %v)", key, len(events.Items), counted, len(runs), want, err)
		}
	}
}

func totals(t *testing.T, registry prometheus.Gatherer) map[string]float64 {
	t.Helper()
	families, err := registry.Gather()
	if err != nil {
		t.Fatal(err)
	}
	sums := map[string]float64{}
	for _, family := range families {
		for _, m := range family.GetMetric() {
			sums[family.GetName()] += m.GetCounter().GetValue() + m.GetGauge().GetValue() + float64(m.GetHistogram().GetSampleCount())
		}
	}
	return sums
}

func TestAnyTextFitsAnEvent(t *testing.T) {
	got := printable.Short("a\x1b[2Jb\n"+strings.Repeat("é", maxMessageBytes), maxMessageBytes)
	if !strings.HasPrefix(got, "a [2Jb é") || len(got) > maxMessageBytes || !utf8.ValidString(got) {
		t.Errorf("printable gave %d bytes: %q", len(got), got)
	}
}

func TestAHeldPodHasOneEventWhichNamesItsTerminatingNamespace(t *testing.T) {
	cluster := apiserver.New(t, "").Core()
	r := New(cluster, "system", prometheus.NewRegistry(), func(Milestone) {})
	dying := &ownership.Object{Ref: ownership.Ref{Name: "dying"}, Deletion: time.Now(), Labels: optedIn}
	for _, message := range []string{"It waits for db-1.", `It waits for its "hook".`} {
		r.Report(t.Context(), dying, []planner.Event{{Reason: planner.Held, Object: ownership.Ref{Kind: "Pod", Name: "db-0"}, Message: message}})
	}
	r.Close()

	list, err := cluster.Events("system").List(t.Context(), metav1.ListOptions{})
	if err != nil || len(list.Items) != 1 || list.Items[0].Message != `In namespace dying: It waits for its "hook".` {
		t.Errorf("error %v, Events %v", err, list)
	}
}
