package plan_test

import (
	"fmt"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"teardown/config"
	"teardown/internal/doom"
	"teardown/internal/plan"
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
	s.pass()
	s.wait(4 * time.Second)
	s.remove("worker-a")
	s.pass("worker-a-0 20s")
	s.wait(16 * time.Second)
	s.remove("worker-a-0")
	s.pass("boss-a-0")
	s.remove("boss-a-0")
	s.over(plan.CompletedOutcome, jobB...)
	s.mentions(s.told(plan.StageStarted, "boss-a", "boss-a"), "workers of rule etl (job=a) starts, with 4m56s", "boss of rule etl (job=a) starts, with 4m40s")
	s.told(plan.StageCompleted, "boss-a", "boss-a")
}

func TestLivePodsBlockAStageOnlyWhileItSettles(t *testing.T) {
	s := etl(t, "", "")
	s.remove("boss-a")
	s.pass()
	s.wait(5 * time.Second)
	if !s.last.Recheck.Equal(s.Now) {
		t.Errorf("the next look is at %v, want %v", s.last.Recheck, s.Now)
	}
	s.pass("boss-a-0")
	s.survive(append(jobB, "worker-a", "worker-a-0")...)
}

func TestALaterDeletionGetsABudgetOfItsOwn(t *testing.T) {
	s := etl(t, "", "")
	s.remove("worker-a")
	s.pass("worker-a-0")
	s.restart()
	s.wait(time.Hour)
	s.remove("worker-a-0")
	s.statefulSet("next", keys{"job": "a", "role": "worker"}, 0)
	s.remove("next", "boss-a")
	s.pass("next-0")
	s.told(plan.TimedOut)
}

func TestAHookComesBeforeTheDeleteAndIsNotRepeatedAfterARestart(t *testing.T) {
	s := etl(t, "", "drain: {port: 80, path: /drain},")
	worker := s.objects["worker-a-0"]
	s.remove("worker-a", "boss-a")
	s.pass("drain worker-a-0")
	s.Hooks[worker.UID] = plan.HookResult{Failure: "status 401"}
	s.pass("drain worker-a-0")
	s.mentions(s.told(plan.HookFailed, "worker-a-0"), "status 401")
	s.Hooks[worker.UID] = plan.HookResult{Drained: true}
	s.pass("worker-a-0")
	s.objects["worker-a-0"] = worker
	s.restart()
	s.pass("worker-a-0")
	s.told(plan.Drained, "worker-a-0")
}

func TestAHookThatNeverSucceeds(t *testing.T) {
	for onFailure, limit := range map[string]time.Duration{"continue": 5 * time.Minute, "hold": config.DefaultLimits().MaxHold} {
		t.Run(onFailure, func(t *testing.T) {
			s := etl(t, "", "drain: {port: 80, path: /drain, onFailure: "+onFailure+"},")
			s.remove("worker-a", "boss-a")
			s.pass("drain worker-a-0")
			s.wait(limit - time.Second)
			s.pass("drain worker-a-0")
			s.Now = s.last.Recheck
			s.pass("worker-a-0", "boss-a-0")
			s.mentions(s.told(plan.HookFailed, "worker-a-0"), "without having drained")
			s.told(plan.Drained)
			s.survive(jobB...)
		})
	}
}

func TestAKeptServiceOutlivesItsOwnGroup(t *testing.T) {
	s := etl(t, "keep: {services: role=boss},", "")
	s.add(doom.Service, "svc-a", keys{"job": "a", "role": "boss"})
	s.add(doom.Service, "svc-b", keys{"job": "b", "role": "boss"})
	s.add(doom.Service, "unrelated", nil)
	s.pass("hold svc-a", "hold svc-b")
	s.deleteByHand("svc-a", "svc-b")
	s.pass()
	s.remove("worker-a", "boss-a")
	s.pass("worker-a-0")
	s.Now = s.last.Recheck
	s.pass("free svc-b")
	s.remove("worker-a-0")
	s.pass("boss-a-0")
	s.remove("boss-a-0")
	s.pass("free svc-a")
	s.survive(append(jobB, "unrelated")...)
}

func TestFinalizersComeOffWithTheLabel(t *testing.T) {
	s := etl(t, "keep: {services: role=boss},", "")
	s.Foreground = []schema.GroupKind{doom.Deployment}
	s.add(doom.Service, "svc", keys{"role": "boss"})
	s.add(doom.Deployment, "app", nil)
	s.pass("hold app", "hold svc")
	s.Mode = config.Off
	s.pass("free app", "free svc")
	s.pass()
	if len(s.last.Finalized) > 0 {
		t.Errorf("still finalized: %v", s.last.Finalized)
	}
}

func TestARuleOverUnheldPodsIsWarnedOfOnce(t *testing.T) {
	s := etl(t, "", "")
	widget := s.add(schema.GroupKind{Group: "example.com", Kind: "Widget"}, "widget", nil)
	s.add(doom.Pod, "x", keys{"job": "a"}, widget)
	s.add(doom.Pod, "y", keys{"job": "a"})
	s.pass()
	s.mentions(s.told(plan.NotHeld, "x"), "Widget.example.com")
}

// fleet is a listed owner with a child that has twelve of its own.
func fleet(t *testing.T) (s *scene, machines []string) {
	t.Helper()
	kind := func(name string) schema.GroupKind { return schema.GroupKind{Group: "example.com", Kind: name} }
	s = newScene(t, nil)
	s.Foreground = []schema.GroupKind{kind("Fleet")}
	owner := s.add(kind("Fleet"), "fleet", nil)
	owner.Selector = labels.SelectorFromSet(labels.Set{"fleet": "yes"})
	set := s.add(kind("Set"), "set", nil, owner)
	for i := range 12 {
		machines = append(machines, s.add(kind("Machine"), fmt.Sprintf("m%02d", i), nil, set).Name)
	}
	s.add(kind("Machine"), "stray", keys{"fleet": "yes"})
	s.add(kind("Machine"), "shared", nil, set, s.objects["stray"])
	s.pass("hold fleet")
	return s, machines
}

func TestAnOwnerOutlastsDescendantsWhoseParentHasGone(t *testing.T) {
	s, machines := fleet(t)
	s.deleteByHand("fleet")
	s.pass("fleet Foreground")
	s.mentions(s.told(plan.WaitingForDescendants, "fleet"), "Machine/m09 and 3 more")
	s.mentions(s.told(plan.LeftBehind, "fleet"), ": Machine/stray.")
	s.remove("set")
	s.setFinalizer("fleet", metav1.FinalizerDeleteDependents, false)
	s.restart()
	s.pass()
	s.remove(machines...)
	s.pass("free fleet")
	s.survive("stray", "shared")
}

func TestAnOwnerThatDoesNotWait(t *testing.T) {
	t.Run("when it orphans", func(t *testing.T) {
		s, _ := fleet(t)
		s.deleteWith("fleet", config.Grace{}, metav1.DeletePropagationOrphan)
		s.pass("free fleet")
	})
	t.Run("past its budget, nor dooms anything while its operator works", func(t *testing.T) {
		s, _ := fleet(t)
		s.setFinalizer("fleet", "example.com/operator", true)
		s.deleteByHand("fleet")
		s.pass()
		s.Now = s.last.Recheck
		s.pass("free fleet")
		s.mentions(s.told(plan.TimedOut, "fleet"), "Machine/m00")
	})
}

func TestATeardownThatWasCutShortTakesNoNewcomers(t *testing.T) {
	s := etl(t, "", "grace: 10m,")
	s.Policy.OnTimeout = config.TimeoutKill
	s.remove("worker-a", "boss-a")
	s.pass("worker-a-0 600s")
	s.wait(5 * time.Minute)
	s.pass("boss-a-0 1s")
	s.statefulSet("next", keys{"job": "a", "role": "worker"}, 0)
	s.remove("next")
	s.pass("next-0 600s")
	s.survive(jobB...)
}
