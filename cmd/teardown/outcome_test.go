package main

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"teardown/config"
	"teardown/internal/planner"
)

// told is one run of a teardown of a StatefulSet, as the function's Events show it.
type told struct {
	set    string
	reason config.Reason
	// began is how long before noon.
	began time.Duration
}

func (r told) event(why planner.Reason, ago time.Duration, about, message, annotations string) string {
	started := noon.Add(-r.began)
	return fmt.Sprintf(`{apiVersion: v1, kind: Event, reason: %s, reportingComponent: teardown, message: %q, eventTime: %q, involvedObject: {namespace: shop, %s},
 metadata: {namespace: shop, name: %s.%[1]s.%[6]d, annotations: {teardown.dev/teardown: owner/shop-%[5]s, teardown.dev/title: StatefulSet %[5]s, teardown.dev/reason: %[7]s,
 teardown.dev/started: %q, teardown.dev/deadline: %q, %s}}}`, why, message, noon.Add(-ago).Format("2006-01-02T15:04:05.000000Z"), about, r.set, r.began, r.reason,
		started.Format(time.RFC3339), started.Add(30*time.Minute).Format(time.RFC3339), annotations)
}

func (r told) subject() string {
	return fmt.Sprintf("apiVersion: apps/v1, kind: StatefulSet, name: %s, uid: shop-%[1]s", r.set)
}

func (r told) started() string { return r.event(planner.TeardownStarted, r.began, r.subject(), "", "") }

func (r told) finished(ago time.Duration, outcome planner.Outcome) string {
	return r.event(planner.TeardownFinished, ago, r.subject(), fmt.Sprintf("%s ended as %s.", r.set, outcome), "teardown.dev/outcome: "+string(outcome))
}

func deletionOf(set string, began time.Duration) told { return told{set, config.ReasonDelete, began} }

const drainsDB = `rules: "- {name: db, selector: app=db, stages: [{name: all, drain: {exec: [a]}}]}"`

func TestEachOutcomeHasItsExitCode(t *testing.T) {
	t.Parallel()
	db := deletionOf("db", time.Minute)
	for outcome, code := range map[planner.Outcome]int{"completed": 0, "incomplete": 3, "timed_out": 4, "released": 5, "newfangled": 6} {
		c := newCluster(t, podOf("db-0", terminatingUntil(noon.Add(time.Second))), db.started(), db.finished(0, outcome))
		during := c.run("wait statefulset/db")
		during.await("Pod db-0 terminating")
		c.DropFinalizers("pods/shop/db-0")
		said := "^error: db ended as " + string(outcome)
		if code == 0 {
			said = "!error"
		}
		during.mustEnd(code, said)
		// However late the command comes.
		c.run("wait statefulset/db").mustEnd(code, said, "!Warning")
		c.run("wait").mustEnd(code, said)
		c.run("wait statefulset/other").mustEnd(0, "!error")
	}
}

func TestWaitJudgesTheLastDeletionAndThoseBesideIt(t *testing.T) {
	t.Parallel()
	last := deletionOf("db", 5*time.Minute).finished(0, planner.CompletedOutcome)
	for name, test := range map[string]struct {
		objects []string
		code    int
	}{
		"one that failed meanwhile":      {[]string{last, deletionOf("queue", 5*time.Minute).finished(4*time.Minute, planner.TimedOutOutcome)}, 4},
		"one that had failed before":     {[]string{last, deletionOf("queue", 9*time.Minute).finished(8*time.Minute, planner.TimedOutOutcome)}, 0},
		"one that has been made again":   {[]string{setOf("db"), podOf("db-0"), deletionOf("db", time.Minute).finished(0, planner.TimedOutOutcome)}, 0},
		"a rollout that is over":         {[]string{told{"db", config.ReasonRollout, time.Minute}.finished(0, planner.IncompleteOutcome)}, 0},
		"two that fell short, unequally": {[]string{deletionOf("a", time.Minute).finished(0, planner.ReleasedOutcome), deletionOf("b", time.Minute).finished(0, planner.IncompleteOutcome)}, 3},
	} {
		t.Run(name, func(t *testing.T) { newCluster(t, test.objects...).run("wait").mustEnd(test.code) })
	}
}

func TestWaitWaitsForTheFunctionsLastWord(t *testing.T) {
	t.Parallel()
	db := deletionOf("db", time.Minute)
	c := newCluster(t, functionPod(noon), podOf("db-0", terminatingUntil(noon.Add(time.Second))), db.started())
	later := newCluster(t, db.started(), db.finished(0, planner.IncompleteOutcome))
	var lists atomic.Int32
	c.Mux.HandleFunc("GET /api/v1/namespaces/shop/events", func(w http.ResponseWriter, r *http.Request) {
		if c.Get("pods/shop/db-0") == nil && lists.Add(1) > 5 {
			later.Mux.ServeHTTP(w, r)
			return
		}
		serve, _ := c.Mux.Handler(&http.Request{Method: http.MethodPost, URL: r.URL})
		serve.ServeHTTP(w, r)
	})
	wait := c.run("wait")
	wait.await("Pod db-0 terminating")
	c.DropFinalizers("pods/shop/db-0")
	wait.mustEnd(3, "db ended as incomplete")
}

func TestPodsWithStepsNeverPassForDrainedUnreported(t *testing.T) {
	t.Parallel()
	for _, function := range []string{"", functionPod(noon)} {
		c := newCluster(t, function, policyOf(drainsDB), podOf("db-0", terminatingUntil(noon.Add(time.Second))))
		wait := c.run("wait")
		wait.await("Pod db-0 terminating")
		c.DropFinalizers("pods/shop/db-0")
		wait.mustEnd(6, "The pods of rule db are gone, but may not have been drained")
	}
	// An earlier StatefulSet of that name went well, and the function is down now.
	earlier := strings.ReplaceAll(deletionOf("db", time.Minute).finished(0, planner.CompletedOutcome), "shop-db", "earlier")
	for flag, code := range map[string]int{"--grace 5s": 6, "--now": 0} {
		c := newCluster(t, policyOf(drainsDB), setOf("db"), podOf("db-0"), earlier)
		c.run("delete statefulset/db "+flag).mustEnd(code, "Pod db-0 deleted")
	}
}
