//go:build e2e

package e2e

import (
	"io"
	"net/http"
	"slices"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"teardown/config"
	"teardown/test/harness"
)

// postSourceEvent sends what an ApiServerSource in Resource mode would, and requires an empty 202.
func postSourceEvent(t *testing.T, url, verb string, object *harness.Object) {
	t.Helper()
	response, err := http.DefaultClient.Do(harness.SourceEvent(t, url, verb, object))
	harness.Check(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	harness.Check(t, err)
	if response.StatusCode != http.StatusAccepted || len(body) > 0 {
		t.Fatalf("the function answered %s %q, want an empty 202", response.Status, body)
	}
}

// The function runs as deploy/knative.yaml has it, and the test stands in for a slow Broker.
func TestAsKnativeServiceFedLateOverHTTP(t *testing.T) {
	const (
		url      = "http://teardown." + harness.SystemNamespace + ".svc.cluster.local"
		lateness = 3 * time.Second
	)
	harness.Need(t, harness.Kubelet, harness.Serving)
	function := harness.Disrupt(t)
	ns := harness.NewNamespace(t, config.Enforce, nil)
	background := ns.Create(stubbornService("shop", 2).KnativeService())
	foreground := ns.Create(stubbornService("blog", 1).KnativeService())
	set := ns.Create(slowDatabase("db", 2).StatefulSet())
	startBystander(t, ns)
	shop, blog, db := serve(ns, background, 2), serve(ns, foreground, 1), ns.WaitPods("app=db", 2)
	function.RunAsKnativeService()
	waitForDoctor(t, ns, "ok +gate: its webhook", "ok +hold:")
	// A new process resyncs again after five seconds, which would get there before the events.
	time.Sleep(5 * time.Second)

	ns.Delete(background)
	ns.DeleteWith(foreground, metav1.DeletePropagationForeground)
	terminating := foreground.DeepCopy()
	terminating.SetDeletionTimestamp(new(metav1.Now()))
	terminating.SetFinalizers([]string{metav1.FinalizerDeleteDependents})
	ns.Delete(set)
	time.Sleep(lateness)
	postSourceEvent(t, url, "delete", background)
	postSourceEvent(t, url, "update", terminating)
	postSourceEvent(t, url, "delete", set)

	mustHaveStoppedNow(t, ns, background, shop)
	mustHaveStoppedNow(t, ns, foreground, blog)
	ns.MustGoInOrder(db[1:], db[:1])
	// A resync would have found them too, in the end.
	if queued := harness.Sum(t, function.Metrics(), `teardown_events_received_total\{result="queued"\}`); queued != 3 {
		t.Errorf("%v events were queued, want 3", queued)
	}
}

func TestIrrelevantEventCostsNoAPIRequest(t *testing.T) {
	t.Parallel()
	harness.Need(t, harness.Audit)
	enforced, unlabelled := harness.NewNamespace(t, config.Enforce, nil), harness.NewNamespace(t, config.Off, nil)
	live, elsewhere := createBareOwner(enforced, "db"), createBareOwner(unlabelled, "db")
	url := harness.FunctionURL(t)

	// A resync spoils a round now and then. Events that cost a request would spoil them all.
	harness.Eventually(t, "a round of irrelevant events without an API request", func() bool {
		since := time.Now()
		for range 20 {
			postSourceEvent(t, url, "add", live)
			postSourceEvent(t, url, "update", live)
			postSourceEvent(t, url, "delete", elsewhere)
		}
		time.Sleep(2 * time.Second)
		return !slices.ContainsFunc(slices.Concat(enforced.Requests(), unlabelled.Requests()), func(r harness.Request) bool {
			return r.User == harness.FunctionUser && r.At.After(since)
		})
	})
}

func TestForgedEventDeletesNothing(t *testing.T) {
	t.Parallel()
	harness.Need(t, harness.Audit)
	ns := harness.NewNamespace(t, config.Enforce, nil)
	live := ns.Create(harness.Workload{Name: "db"}.StatefulSet())
	pods := ns.WaitPods("app=db", 1)

	postSourceEvent(t, harness.FunctionURL(t), "delete", live)

	provokeReconcile(ns)
	ns.MustSurvive(pods...)
}
