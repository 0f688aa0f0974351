package main

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"teardown/config"
	"teardown/internal/ownership"
	"teardown/internal/planner"
	"teardown/internal/report"
	"teardown/internal/state"
)

const twoSteps = `- {name: db, selector: app=db, stages: [{name: all, drain: [{when: [scale-in, eviction], exec: [a]}, {when: [scale-in, eviction], exec: [b], onFailure: hold}]}]}`

var titles = map[config.Reason]string{config.ReasonScaleIn: "scale-in of StatefulSet db", config.ReasonEviction: "eviction under rule db"}

// draining is a cluster in which db-1 has reached the second of two steps, by the function's record and by its Events.
func draining(t *testing.T, reason config.Reason, replicas int) cluster {
	t.Helper()
	key, started := planner.TeardownKey("rule/shop/config-teardown/db/"), noon.Add(-time.Minute)
	event := func(why planner.Reason, about, annotations string) string {
		return fmt.Sprintf(`{apiVersion: v1, kind: Event, reason: %s, reportingComponent: teardown, message: %q, involvedObject: {namespace: shop, %s},
 metadata: {namespace: shop, name: %[1]s, annotations: {teardown.dev/teardown: %[4]s, teardown.dev/started: %q, teardown.dev/deadline: %q,
 teardown.dev/title: %s, teardown.dev/reason: %s, %s}}}`,
			why, "", about, key, started.Format(time.RFC3339), started.Add(30*time.Minute).Format(time.RFC3339), titles[reason], reason, annotations)
	}
	progress, _ := json.Marshal(report.Progress{
		Reason: reason, Stage: "all", State: planner.PodDraining, Step: 2, Steps: 2, WaitsFor: "step 2 of 2 of its drain", Failure: "b exited with 1", Deadline: started.Add(config.DefaultLimits().MaxHold),
	})
	c := newCluster(t, policyOf(fmt.Sprintf("rules: %q", twoSteps)), podOf("db-0"), podOf("db-1"),
		fmt.Sprintf(`{apiVersion: apps/v1, kind: StatefulSet, metadata: {namespace: shop, name: db}, spec: {replicas: %d}}`, replicas),
		event(planner.TeardownStarted, "apiVersion: apps/v1, kind: StatefulSet, name: db, uid: shop-db", ""),
		event(planner.Held, "apiVersion: v1, kind: Pod, name: db-1, uid: shop-db-1", fmt.Sprintf("teardown.dev/progress: %q", progress)))
	document, err := config.Parse(config.Source{Name: config.PolicyName, Data: map[string]string{"rules": twoSteps}}, config.DefaultLimits())
	if err != nil {
		t.Fatal(err)
	}
	set, by := ownership.Ref{APIVersion: "apps/v1", Kind: "StatefulSet", Name: "db", UID: "shop-db"}, planner.ByController
	if reason == config.ReasonEviction {
		by = planner.ByEviction
	}
	rule := config.Resolve(nil, []*config.Document{document}, config.DefaultLimits()).Rules[0]
	record := planner.Record{
		Key: key, Stored: true, Reason: reason, Subject: set, Owners: []ownership.Ref{set}, Started: started, Rule: rule,
		Pods: map[types.UID]planner.Member{"shop-db-1": {
			Reason: reason, Phase: planner.Draining, Joined: started, Began: started, Done: []int{0}, Step: 1, StepBegan: noon, Failure: "b exited with 1",
			Request: &planner.Request{By: by, At: started, Reason: reason}, Place: &planner.Place{Pod: "db-1", Owner: set, Workload: set},
		}},
	}
	store := state.NewStore(c.Core().ConfigMaps("teardown-system"), "shop", "-shop")
	if _, err := store.Load(t.Context()); err != nil {
		t.Fatal(err)
	}
	if err := store.SaveTeardowns(t.Context(), []planner.Record{record}); err != nil {
		t.Fatal(err)
	}
	return c
}

func (c cluster) asTenant() cluster {
	c.Forbid("GET teardown-system/configmaps", "GET teardown-system/pods")
	return c
}

func TestStatusSaysWhichStepAPodIsAt(t *testing.T) {
	t.Parallel()
	for reason, title := range titles {
		replicas := map[config.Reason]int{config.ReasonScaleIn: 1, config.ReasonEviction: 2}[reason]
		for _, c := range []cluster{draining(t, reason, replicas), draining(t, reason, replicas).asTenant()} {
			c.run("status statefulset/db").mustEnd(0, "^"+title+` +all +1 +60s +in 23h +step 2 of 2 in Pod/db-1$`,
				"^db-1 +"+string(reason)+" +Draining +in 23h +step 2 of 2 of its drain$", "^Last failure in db-1: b exited with 1$")
			c.run("status -o yaml").mustEnd(0, "reason: "+string(reason), "state: Draining", "failure: b exited with 1", "!db-0")
			c.mustHaveCalled()
		}
	}
}

func TestReleaseFinishesAScaleIn(t *testing.T) {
	t.Parallel()
	c := draining(t, config.ReasonScaleIn, 1)
	c.start("release statefulset/db", "y\n").mustEnd(0, "end the scale-in of StatefulSet db, which holds 1 pod")
	c.mustHaveCalled("delete db-1 with grace 30")
}

func TestReleaseTellsTheFunctionOverAnotherWrite(t *testing.T) {
	t.Parallel()
	c := draining(t, config.ReasonScaleIn, 1)
	c.Apply(functionPod(noon))
	var raced atomic.Bool
	c.Mux.HandleFunc("PUT /api/v1/namespaces/teardown-system/configmaps/", func(w http.ResponseWriter, r *http.Request) {
		if raced.Swap(true) {
			serve, _ := c.Mux.Handler(&http.Request{Method: http.MethodPost, URL: r.URL})
			serve.ServeHTTP(w, r)
			return
		}
		w.WriteHeader(http.StatusConflict)
	})
	c.run("release --yes").mustEnd(0, "Pod db-1 deleted")
	c.mustHaveCalled("delete db-1 with grace 30")
	stored, err := state.NewStore(c.Core().ConfigMaps("teardown-system"), "shop", "-shop").Load(t.Context())
	if err != nil || len(stored.Teardowns) != 1 || stored.Teardowns[0].Outcome != planner.ReleasedOutcome || !raced.Load() {
		t.Errorf("the function would find %+v, %v", stored.Teardowns, err)
	}
}

func TestReleaseTakesNoEventForProof(t *testing.T) {
	t.Parallel()
	for reason, title := range titles {
		c := draining(t, reason, 1).asTenant()
		c.start("release statefulset/db", "y\n").mustEnd(0, "end the "+title+", which holds 1 pod", "Pod db-1 marked as released")
		c.mustHaveCalled()
		for pod, want := range map[string]string{"db-1": "shop-db-1", "db-0": ""} {
			if got := c.Get("pods/shop/" + pod).GetAnnotations()[config.ReleasedAnnotation]; got != want {
				t.Errorf("%s is marked %q, want %q", pod, got, want)
			}
		}
	}
}

func TestReleaseKeepsThePromiseToAnEvictor(t *testing.T) {
	t.Parallel()
	for code, calls := range map[int][]string{http.StatusCreated: nil, http.StatusTooManyRequests: {"delete db-1 with grace 30"}} {
		c := draining(t, config.ReasonEviction, 2)
		c.Mux.HandleFunc("POST /api/v1/namespaces/shop/pods/db-1/eviction", func(w http.ResponseWriter, r *http.Request) {
			if body, _ := io.ReadAll(r.Body); !strings.Contains(string(body), config.ReleasedAnnotation) {
				t.Errorf("the gate would hold %s", body)
			}
			w.Header().Set("Content-Type", "application/json")
			w.WriteHeader(code)
			_ = json.NewEncoder(w).Encode(map[string]any{"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": code, "details": map[string]any{"causes": []any{map[string]any{"reason": "DisruptionBudget"}}}})
		})
		c.run("release --yes").mustEnd(0, "Pod db-1 evicted")
		c.mustHaveCalled(calls...)
	}
}
