package planner_test

import (
	"fmt"
	"testing"
	"time"

	"teardown/config"
	"teardown/internal/ownership"
	"teardown/internal/planner"
)

// database is a deleted StatefulSet of three pods that are drained one by one.
func database(t *testing.T, timeout string) *scene {
	t.Helper()
	s := newScene(t, keys{"rules": fmt.Sprintf(`[{name: db, selector: app, timeout: %s,
		stages: [{name: members, order: reverse-ordinal, drain: {port: 80, path: /drain}}]}]`, timeout)})
	s.statefulSet("db", keys{"app": "db"}, 0, 1, 2)
	s.statefulSet("live", keys{"app": "db"}, 0)
	s.remove("db")
	s.reconcile("drain db-2")
	return s
}

func (s *scene) fails(pod string) {
	s.Hooks[s.objects[pod].UID] = planner.HookResult{Failure: "status 500", FailingSince: s.Now}
}

// drains has a pod's hook succeed, and the pod go.
func (s *scene) drains(pod string) {
	s.t.Helper()
	s.reconcile("drain " + pod)
	s.Hooks[s.objects[pod].UID] = planner.HookResult{Drained: true}
	s.reconcile(pod)
	s.remove(pod)
}

// skip goes to when the planner asked to look again, which must be so far off.
func (s *scene) skip(want time.Duration) {
	s.t.Helper()
	if got := s.last.Recheck.Sub(s.Now); got != want {
		s.t.Fatalf("the next look is in %v, want %v", got, want)
	}
	s.Now = s.last.Recheck
}

func TestAFailingPodCostsOnlyItsOwnDrain(t *testing.T) {
	for timeout, share := range map[string]time.Duration{"24s": 8 * time.Second, "30m": time.Minute} {
		t.Run(timeout, func(t *testing.T) {
			s := database(t, timeout)
			s.fails("db-2")
			s.reconcile("drain db-2")
			s.skip(share)
			s.reconcile("db-2")
			s.restart()
			s.reconcile()
			s.remove("db-2")
			s.drains("db-1")
			s.drains("db-0")
			s.over(planner.IncompleteOutcome, "live", "live-0")
			s.mentions(s.told(planner.HookFailed, "db-2", "db-2"), "without having drained", "status 500")
			s.mentions(s.told(planner.TeardownFinished, "db"), "1 undrained")
			s.told(planner.LostRace)
			s.told(planner.Drained, "db-1", "db-0")
		})
	}
}

func TestASlowHookThatAnswersKeepsItsTime(t *testing.T) {
	s := database(t, "30m")
	s.fails("db-2")
	s.reconcile("drain db-2")
	s.Hooks[s.objects["db-2"].UID] = planner.HookResult{}
	s.wait(29 * time.Minute)
	s.drains("db-2")
	s.drains("db-1")
	s.drains("db-0")
	s.over(planner.CompletedOutcome, "live", "live-0")
}

func TestTheLastPodsHookIsRetriedUntilTheTimeout(t *testing.T) {
	s := database(t, "30m")
	s.drains("db-2")
	s.drains("db-1")
	s.fails("db-0")
	s.reconcile("drain db-0")
	s.skip(30 * time.Minute)
	s.reconcile("db-0")
	s.remove("db-0")
	s.over(planner.TimedOutOutcome, "live", "live-0")
}

func TestAHookThatNeverEnds(t *testing.T) {
	for onFailure, limit := range map[string]time.Duration{"continue": 5 * time.Minute, "hold": config.DefaultLimits().MaxHold} {
		t.Run(onFailure, func(t *testing.T) {
			s := etl(t, "", "drain: {port: 80, path: /drain, onFailure: "+onFailure+"},")
			s.remove("worker-a", "boss-a")
			if onFailure == "hold" {
				s.fails("worker-a-0")
			}
			s.reconcile("drain worker-a-0")
			s.wait(limit - time.Second)
			s.reconcile("drain worker-a-0")
			s.skip(time.Second)
			s.reconcile("worker-a-0", "boss-a-0")
			s.mentions(s.events[len(s.events)-1].Message, "worker-a-0 is deleted without having drained")
			s.told(planner.Drained)
			s.survive(jobB...)
		})
	}
}

func TestContinueContinuesBeforeAStageThatHolds(t *testing.T) {
	s := newScene(t, keys{"rules": `[{name: shop, selector: app, timeout: 5m, stages: [
		{name: web, selector: app=web, order: ordinal, drain: {port: 80, path: /drain, onFailure: continue}},
		{name: db, drain: {port: 80, path: /drain, onFailure: hold}}]}]`})
	s.statefulSet("web", keys{"app": "web"}, 0, 1)
	s.statefulSet("db", keys{"app": "db"}, 0)
	s.statefulSet("live", keys{"app": "db"}, 0)
	s.remove("web", "db")
	s.reconcile("drain web-0")
	s.skip(5 * time.Minute)
	s.reconcile("web-0", "web-1")
	s.restart()
	s.reconcile()
	s.remove("web-0", "web-1")
	s.wait(time.Hour)
	s.drains("db-0")
	s.over(planner.TimedOutOutcome, "live", "live-0")
	s.told(planner.LostRace)
}

func TestAWorkloadThatJoinsLateGetsItsWholeTimeout(t *testing.T) {
	s := newScene(t, keys{"on-timeout": "kill", "rules": `[{name: shop, selector: app, timeout: 5m, stages: [{name: all, drain: {port: 80, path: /drain}}]}]`})
	for _, name := range []string{"a", "b", "live"} {
		s.statefulSet(name, keys{"app": name}, 0)
	}
	s.remove("a")
	s.reconcile("drain a-0")
	s.wait(299 * time.Second)
	s.remove("b")
	s.reconcile("drain a-0", "drain b-0")
	s.restart()
	s.skip(time.Second)
	s.reconcile("a-0 1s", "drain b-0")
	s.remove("a-0")
	s.reconcile("drain b-0")
	s.skip(299 * time.Second)
	s.reconcile("b-0 1s")
	s.survive("live", "live-0")
}

func TestALateJoinerKeepsItsTimeWhileItsOwnersDeleteIsRefused(t *testing.T) {
	s := newScene(t, keys{"on-timeout": "kill", "rules": `[{name: shop, selector: app, timeout: 5m, stages: [{name: all, drain: {port: 80, path: /drain}}]}]`})
	s.statefulSet("a", keys{"app": "a"}, 0)
	s.statefulSet("live", keys{"app": "live"}, 0)
	replicaSet := s.add(ownership.ReplicaSet, "b-1", nil, s.add(ownership.Deployment, "b", nil))
	s.add(ownership.Pod, "b-1-x", keys{"app": "b"}, replicaSet)
	s.remove("a")
	s.reconcile("drain a-0")
	s.wait(299 * time.Second)
	s.remove("b")
	s.reconcile("b-1", "drain a-0")
	s.objects["b-1"], s.Refused[replicaSet.UID] = replicaSet, true
	s.skip(time.Second)
	s.reconcile("a-0 1s")
	s.remove("b-1")
	s.reconcile("drain b-1-x")
	s.survive("live", "live-0", "b-1-x")
}

func TestAPodsTimeoutIsToldOnceThoughADeletionFollows(t *testing.T) {
	s := running(t, ownership.StatefulSet, `{name: all, batch: 1, drain: {port: 80, path: /x, when: scale-in}}`)
	s.scale(ownership.Scale{Replicas: 3, UpdateRevision: "old"})
	s.ask(planner.ByController, "db-3")
	s.reconcile("drain db-3")
	s.wait(10 * time.Minute)
	s.reconcile("db-3")

	s.remove("db")
	s.reconcile("db-0")
	s.mentions(s.told(planner.TimedOut, "db"), "its timeout of 10m0s ended")
	s.survive("db-1", "db-2")
}
