package planner_test

import (
	"fmt"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"teardown/config"
	"teardown/internal/ownership"
	"teardown/internal/planner"
)

// etl has a worker and a boss in each of the jobs a and b.
func etl(t *testing.T, ruleFields, workerFields string) *scene {
	t.Helper()
	s := newScene(t, keys{"rules": fmt.Sprintf(`[{name: etl, selector: job, groupBy: job, timeout: 5m, %s
		stages: [{name: workers, %s selector: role=worker}, {name: boss}]}]`, ruleFields, workerFields)})
	for _, job := range []string{"a", "b"} {
		s.statefulSet("worker-"+job, keys{"job": job, "role": "worker"}, 0)
		s.statefulSet("boss-"+job, keys{"job": job, "role": "boss"}, 0)
	}
	return s
}

var jobB = []string{"worker-b", "worker-b-0", "boss-b", "boss-b-0"}

func TestStagesSpanSeparateDeletesAndShareABudget(t *testing.T) {
	s := etl(t, "", "grace: 20s,")
	s.remove("boss-a")
	s.reconcile()
	s.wait(4 * time.Second)
	s.remove("worker-a")
	s.reconcile("worker-a-0 20s")
	s.wait(16 * time.Second)
	s.remove("worker-a-0")
	s.reconcile("boss-a-0")
	s.remove("boss-a-0")
	s.over(planner.CompletedOutcome, jobB...)
	s.mentions(s.told(planner.StageStarted, "boss-a", "boss-a"), "workers of rule etl (job=a) starts, with 4m56s", "boss of rule etl (job=a) starts, with 4m40s")
	s.told(planner.StageCompleted, "boss-a", "boss-a")
}

func TestLivePodsBlockAStageOnlyWhileItSettles(t *testing.T) {
	s := etl(t, "", "")
	s.remove("boss-a")
	s.reconcile()
	s.wait(5 * time.Second)
	if !s.last.Recheck.Equal(s.Now) {
		t.Errorf("the next look is at %v, want %v", s.last.Recheck, s.Now)
	}
	s.reconcile("boss-a-0")
	s.survive(append(jobB, "worker-a", "worker-a-0")...)
}

func TestALaterDeletionGetsABudgetOfItsOwn(t *testing.T) {
	s := etl(t, "", "")
	s.remove("worker-a")
	s.reconcile("worker-a-0")
	s.restart()
	s.wait(time.Hour)
	s.remove("worker-a-0")
	s.statefulSet("next", keys{"job": "a", "role": "worker"}, 0)
	s.remove("next", "boss-a")
	s.reconcile("next-0")
	s.told(planner.TimedOut)
}

func TestALaterDeletionWaitsForAPodWhoseGraceOutlastsTheTimeout(t *testing.T) {
	s := etl(t, "", "grace: 10m,")
	s.remove("worker-a")
	s.reconcile("worker-a-0 600s")
	s.wait(6 * time.Minute)
	s.reconcile()
	s.remove("boss-a")
	s.reconcile()
	s.wait(time.Minute)
	s.reconcile()
	s.remove("worker-a-0")
	s.reconcile("boss-a-0")
	s.remove("boss-a-0")
	s.told(planner.TimedOut)
	s.over(planner.CompletedOutcome, jobB...)
}

func TestAHookComesBeforeTheDeleteAndIsNotRepeatedAfterARestart(t *testing.T) {
	s := etl(t, "", "drain: {port: 80, path: /drain},")
	worker := s.objects["worker-a-0"]
	s.remove("worker-a", "boss-a")
	s.reconcile("drain worker-a-0")
	s.Hooks[worker.UID] = planner.HookResult{Failure: "status 401"}
	s.reconcile("drain worker-a-0")
	s.mentions(s.told(planner.HookFailed, "worker-a-0"), "status 401")
	s.Hooks[worker.UID] = planner.HookResult{Drained: true}
	s.reconcile("worker-a-0")
	s.objects["worker-a-0"] = worker
	s.restart()
	s.reconcile("worker-a-0")
	s.told(planner.Drained, "worker-a-0")
}

func TestAKeptServiceOutlivesItsOwnGroup(t *testing.T) {
	s := etl(t, "keep: {services: role=boss},", "")
	s.add(ownership.Service, "svc-a", keys{"job": "a", "role": "boss"})
	s.add(ownership.Service, "svc-b", keys{"job": "b", "role": "boss"})
	s.add(ownership.Service, "unrelated", nil)
	s.reconcile("hold svc-a", "hold svc-b")
	s.deleteByHand("svc-a", "svc-b")
	s.reconcile()
	s.remove("worker-a", "boss-a")
	s.reconcile("worker-a-0")
	s.Now = s.last.Recheck
	s.reconcile("free svc-b")
	s.remove("worker-a-0")
	s.reconcile("boss-a-0")
	s.remove("boss-a-0")
	s.reconcile("free svc-a")
	s.survive(append(jobB, "unrelated")...)
}

func TestFinalizersComeOffWithTheLabel(t *testing.T) {
	s := etl(t, "keep: {services: role=boss},", "")
	s.Foreground = []schema.GroupKind{ownership.Deployment}
	s.add(ownership.Service, "svc", keys{"role": "boss"})
	s.add(ownership.Deployment, "app", nil)
	s.reconcile("hold app", "hold svc")
	s.Mode = config.Off
	s.reconcile("free app", "free svc")
	s.reconcile()
	if len(s.last.Finalized) > 0 {
		t.Errorf("still finalized: %v", s.last.Finalized)
	}
}

func TestARuleOverUnheldPodsIsWarnedOfOnce(t *testing.T) {
	s := etl(t, "", "")
	s.Mode = config.Strict
	widget := s.add(schema.GroupKind{Group: "example.com", Kind: "Widget"}, "widget", nil)
	s.add(ownership.Pod, "x", keys{"job": "a"}, widget)
	s.add(ownership.Pod, "y", keys{"job": "a"})
	s.reconcile()
	s.mentions(s.told(planner.NotHeld, "x"), "Widget.example.com")
}

func TestATeardownThatWasCutShortTakesNoNewcomers(t *testing.T) {
	s := etl(t, "", "grace: 10m,")
	s.Policy.OnTimeout = config.TimeoutKill
	s.remove("worker-a", "boss-a")
	s.reconcile("worker-a-0 600s")
	s.wait(5 * time.Minute)
	s.reconcile("boss-a-0 1s")
	s.statefulSet("next", keys{"job": "a", "role": "worker"}, 0)
	s.remove("next")
	s.reconcile("next-0 600s")
	s.survive(jobB...)
}

const dbBeforeRest = `[
	{name: db, selector: app=db, stages: [{name: members, order: reverse-ordinal, drain: {port: 80, path: /drain}}]},
	{name: rest, selector: part-of=shop, stages: [{name: all, grace: 2s}]}]`

func TestAnOpenTeardownTakesNoPodOfAnEarlierRule(t *testing.T) {
	for name, policy := range map[string]string{
		"under the same policy":      dbBeforeRest,
		"once its own rule has left": `[{name: db, selector: app=db, stages: [{name: members, order: reverse-ordinal, drain: {port: 80, path: /drain}}]}]`,
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t, keys{"rules": dbBeforeRest})
			s.statefulSet("web", keys{"part-of": "shop"}, 0)
			s.statefulSet("db", keys{"part-of": "shop", "app": "db"}, 0, 1)
			s.remove("web")
			s.reconcile("web-0 2s")
			s.setPolicy(keys{"rules": policy})
			s.restart()
			s.remove("db")
			s.reconcile("drain db-1")
			s.survive("db-0", "db-1")
		})
	}
}

func TestAStageDoesNotSettleForPodsOfAnEarlierRule(t *testing.T) {
	s := newScene(t, keys{"rules": `[{name: db, selector: app=db},
		{name: rest, selector: app, stages: [{name: data, selector: app!=web}, {name: web}]}]`})
	s.statefulSet("web", keys{"app": "web"}, 0)
	s.statefulSet("db", keys{"app": "db"}, 0)
	s.remove("web")
	s.reconcile("web-0")
	s.survive("db", "db-0")
}
