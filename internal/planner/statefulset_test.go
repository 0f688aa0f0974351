package planner_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"teardown/config"
	"teardown/internal/ownership"
	"teardown/internal/planner"
)

func TestStatefulSetOrder(t *testing.T) {
	for name, tt := range map[string]struct {
		policy  keys
		batches [][]string
	}{
		"by number, highest first": {nil, [][]string{{"db-11"}, {"db-10"}, {"db-9"}}},
		"lowest first":             {keys{"statefulset-order": "ordinal"}, [][]string{{"db-9"}, {"db-10"}, {"db-11"}}},
		"batch and grace":          {keys{"statefulset-batch": "2", "statefulset-grace-period": "5"}, [][]string{{"db-11 5s", "db-10 5s"}, {"db-9 5s"}}},
		"parallel":                 {keys{"statefulset-order": "parallel", "statefulset-grace-period": "0s"}, [][]string{{"db-10 1s", "db-11 1s", "db-9 1s"}}},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t, tt.policy)
			s.statefulSet("db", nil, 10, 9, 11)
			s.statefulSet("other", nil, 0)
			s.reconcile()
			s.remove("db")
			for _, batch := range tt.batches {
				s.reconcile(batch...)
				for _, action := range batch {
					s.reconcile()
					s.restart()
					s.remove(strings.Fields(action)[0])
				}
			}
			s.reconcile()
			s.told(planner.TeardownStarted, "db")
			s.told(planner.AlreadyTerminating)
			s.survive("other", "other-0")
		})
	}
}

func deletedDatabase(t *testing.T, policy keys) *scene {
	t.Helper()
	s := newScene(t, policy)
	s.statefulSet("db", nil, 0, 1, 2)
	s.statefulSet("other", nil, 0)
	s.remove("db")
	return s
}

func TestARestartFinishesAHalfDeletedBatchUnderThePinnedPolicy(t *testing.T) {
	s := deletedDatabase(t, keys{"statefulset-batch": "2"})
	unreached := s.objects["db-1"]
	s.reconcile("db-2", "db-1")
	s.objects["db-1"] = unreached
	s.remove("db-2")
	s.restart()
	s.setPolicy(keys{"statefulset-order": "parallel", "statefulset-grace-period": "0s"})
	s.reconcile("db-1")
	s.remove("db-1")
	s.reconcile("db-0")
	s.remove("db-0")
	s.over(planner.CompletedOutcome, "other", "other-0")
	s.mentions(s.told(planner.Held, "db-0"), "StatefulSet db", "highest ordinal first, 2 at a time", "batch 2", "2026-01-01T00:30:00Z")
}

func TestTheBudgetEnds(t *testing.T) {
	for onTimeout, want := range map[string][]string{"release": {"db-1", "db-0"}, "kill": {"db-1 1s", "db-0 1s"}} {
		t.Run(onTimeout, func(t *testing.T) {
			s := deletedDatabase(t, keys{"timeout": "10s", "on-timeout": onTimeout, "statefulset-grace-period": "50s"})
			s.reconcile("db-2 50s")
			s.Now = s.last.Recheck.Add(-time.Millisecond)
			s.reconcile()
			s.wait(time.Millisecond)
			s.reconcile(want...)
			s.mentions(s.told(planner.TimedOut, "db"), "10s", "Pod/db-1, Pod/db-0")
			s.remove("db-0", "db-1", "db-2")
			s.over(planner.TimedOutOutcome, "other", "other-0")
		})
	}
}

func TestAnOverduePodIsNamedAndNeverForced(t *testing.T) {
	s := deletedDatabase(t, keys{"statefulset-order": "reverse-ordinal"})
	s.Reaper = true
	s.reconcile("db-2")
	s.wait(89 * time.Second)
	s.reconcile()
	s.Now = s.last.Recheck
	s.reconcile("db-1")
	s.remove("db-1")
	s.reconcile("db-0")
	s.remove("db-0")
	s.over(planner.IncompleteOutcome, "other", "other-0")
	s.reconcile()
	s.told(planner.PodOverdue, "db-2")
	s.mentions(s.told(planner.TeardownFinished, "db"), "2 pods gone", "still there: Pod/db-2")
}

func TestManyOverduePodsShareOneEvent(t *testing.T) {
	const count = 201
	s := newScene(t, nil)
	ordinals := make([]int, count)
	for i := range ordinals {
		ordinals[i] = i
	}
	s.statefulSet("db", nil, ordinals...)
	for _, i := range ordinals {
		s.deleteByHand(fmt.Sprint("db-", i))
	}
	s.remove("db")
	s.wait(time.Hour)
	s.reconcile()
	s.mentions(s.told(planner.PodOverdue, s.Graph.Namespace.Name), "More than 200 pods")
	if overdue := slices.DeleteFunc(s.last.Spared, func(pod planner.Spared) bool { return !pod.Overdue }); len(overdue) != count {
		t.Errorf("%d pods are marked overdue, want %d", len(overdue), count)
	}
}

func TestAReplacement(t *testing.T) {
	t.Run("waits", func(t *testing.T) {
		s := deletedDatabase(t, nil)
		s.reconcile("db-2")
		s.statefulSet("db", nil, 7)
		s.reconcile()
		s.told(planner.SuccessorWaiting, "db")
		s.survive("db", "db-7", "db-0", "db-1", "other", "other-0")
	})
	t.Run("releases", func(t *testing.T) {
		s := deletedDatabase(t, keys{"on-recreate": "release", "statefulset-grace-period": "5s"})
		s.reconcile("db-2 5s")
		s.statefulSet("db", nil, 7)
		s.reconcile("db-1", "db-0")
		s.remove("db-0", "db-1", "db-2")
		s.over(planner.ReleasedOutcome, "db", "db-7", "other", "other-0")
	})
}

func TestAPodDeletedOutOfTurnBlocksTheNextAndIsReported(t *testing.T) {
	s := deletedDatabase(t, nil)
	s.reconcile("db-2")
	s.deleteByHand("db-0")
	s.remove("db-2")
	s.reconcile()
	s.remove("db-0")
	s.reconcile("db-1")
	s.remove("db-1")
	s.over(planner.IncompleteOutcome, "other", "other-0")
	s.mentions(s.told(planner.AlreadyTerminating, "db-0"), "before its turn")
	s.told(planner.LostRace, "db")
}

func TestModesThatDoNotAct(t *testing.T) {
	s := deletedDatabase(t, nil)
	s.Mode = config.Observe
	s.reconcile()
	s.reconcile()
	s.mentions(s.told(planner.WouldTearDown, "db"), "3 pods, highest ordinal first")
	if s.Records[0].Stored {
		t.Error("an observed teardown would be stored")
	}
	s.Mode = config.Off
	s.reconcile()
	if len(s.Records) > 0 || len(s.events) > 1 {
		t.Errorf("a namespace without a mode has records %v and notices %v", s.Records, s.events)
	}
}

func TestReleaseLetsOneTeardownGo(t *testing.T) {
	s := deletedDatabase(t, nil)
	s.statefulSet("queue", nil, 0, 1, 2, 3)
	s.remove("queue")
	s.reconcile("db-2", "queue-3")
	s.Release.Teardowns = []planner.TeardownKey{s.last.Open[0].Key}
	s.reconcile("db-1", "db-0")
	s.survive("other", "other-0", "queue-0", "queue-1", "queue-2")
}

func TestInADeletedNamespaceOnlyOrderedPodsWait(t *testing.T) {
	s := newScene(t, nil)
	s.statefulSet("db", nil, 0, 1, 2)
	s.objects["db-0"].Labels = keys{config.SkipLabel: "true"}
	s.knativeService("web-a")
	s.add(ownership.Pod, "bare", nil)
	s.namespace.Deletion = s.Now
	s.reconcile("web-a 1s", "db-2", "bare", "db-0")
	s.survive("db", "db-1", "web", "route", "configuration", "revision", "deployment", "replicaset")
}

func TestADeletedNamespaceWithNothingToHoldIsLeftToItsController(t *testing.T) {
	// In strict the admission policy holds a pod by its owner's kind.
	for mode, want := range map[config.Mode][]string{config.Enforce: nil, config.Strict: {"web"}} {
		s := newScene(t, nil)
		s.add(ownership.Pod, "web", nil, s.add(ownership.ReplicaSet, "set", nil))
		s.Replica, s.Mode, s.namespace.Deletion = "one", mode, s.Now
		if s.reconcile(want...); want == nil {
			s.told(planner.TeardownStarted)
		}
	}
}

func TestTheLastPodOfADeletedNamespaceIsLeftToItsController(t *testing.T) {
	for name, c := range map[string]struct {
		then func(*scene)
		want []string
	}{
		"that has yet to ask":   {then: func(*scene) {}},
		"but not once it has":   {then: func(s *scene) { s.ask(planner.ByCollector, "db-0") }, want: []string{"db-0"}},
		"nor if it never comes": {then: func(s *scene) { s.wait(s.Policy.Timeout / 2) }, want: []string{"db-0"}},
		"nor with a grace": {then: func(s *scene) {
			s.change("db-0", func(o *ownership.Object) { o.GraceOverride = new("5s") })
		}, want: []string{"db-0 5s"}},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t, nil)
			s.statefulSet("db", nil, 0, 1)
			s.Replica, s.namespace.Deletion = "one", s.Now
			s.reconcile("db-1")
			s.verdict("db-0", planner.Hold)
			s.remove("db-1")
			c.then(s)
			if s.reconcile(c.want...); c.want == nil {
				s.verdict("db-0", planner.Allow)
				s.deleteByHand("db-0")
				s.reconcile()
			}
			s.remove("db-0")
			s.over(planner.CompletedOutcome, "db")
		})
	}
}

func TestAnUnreadableOwnerPausesATeardownAndKeepsItsBudget(t *testing.T) {
	s := deletedDatabase(t, nil)
	s.reconcile("db-2")
	deadline := s.last.Open[0].Deadline
	s.remove("db-2")
	s.wait(time.Minute)
	s.unreadable = true
	s.reconcile()
	s.unreadable = false
	s.reconcile("db-1")
	if got := s.last.Open[0].Deadline; !got.Equal(deadline) {
		t.Errorf("the deadline moved from %v to %v", deadline, got)
	}
	s.survive("db-0", "other", "other-0")
}

func TestARefusedPolicyShortensNoGraceAndKeepsALongerOne(t *testing.T) {
	for grace, want := range map[string][]string{"5s": {"db-2", "db-1"}, "6h": {"db-2 21600s", "db-1 21600s"}} {
		s := deletedDatabase(t, keys{"statefulset-grace-period": grace})
		mended := s.Policy
		s.Policy = s.Policy.Cautious()
		s.reconcile(want[0])
		s.restart()
		s.Policy = mended
		s.reconcile()
		s.remove("db-2")
		s.reconcile(want[1])
		s.told(planner.AlreadyTerminating)
		s.survive("db-0", "other", "other-0")
	}
}
