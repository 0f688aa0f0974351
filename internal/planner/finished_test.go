package planner_test

import (
	"testing"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"teardown/config"
	"teardown/internal/ownership"
	"teardown/internal/planner"
)

var job = schema.GroupKind{Group: "batch", Kind: "Job"}

func (s *scene) exit(names ...string) {
	for _, name := range names {
		o := *s.objects[name]
		o.Finished, o.MayRun = true, false
		s.objects[name] = &o
	}
}

func TestFinishedPodsAreNoTeardown(t *testing.T) {
	for _, mode := range []config.Mode{config.Observe, config.Enforce, config.Strict} {
		s := newScene(t, nil)
		s.Mode = mode
		s.add(ownership.Pod, "backup-x", nil, s.add(job, "backup", nil))
		s.exit("backup-x")
		s.remove("backup")
		s.reconcile()
		if len(s.events)+len(s.Records) > 0 {
			t.Errorf("in %s: events %+v, records %+v", mode, s.events, s.Records)
		}
		s.survive("backup-x")
	}
}

func TestAPodThatFinishesInItsTeardownStillCounts(t *testing.T) {
	s := newScene(t, nil)
	owner := s.add(job, "backup", nil)
	s.add(ownership.Pod, "backup-x", nil, owner)
	s.add(ownership.Pod, "backup-y", nil, owner)
	s.statefulSet("db", nil, 0)
	s.exit("backup-x")
	s.remove("backup")
	s.reconcile("backup-y")
	s.exit("backup-y")
	s.reconcile()
	s.told(planner.TeardownFinished)
	s.remove("backup-x", "backup-y")
	s.over(planner.CompletedOutcome, "db", "db-0")
	s.mentions(s.told(planner.TeardownFinished, "backup"), "1 pod gone")
}

func TestAForegroundOwnerDoesNotWaitForEverForAFinishedPod(t *testing.T) {
	s := newScene(t, nil)
	s.Foreground = []schema.GroupKind{ownership.StatefulSet}
	s.statefulSet("db", nil, 0)
	s.add(ownership.Pod, "bystander", nil)
	s.reconcile("hold db")
	s.exit("db-0")
	s.deleteByHand("db")
	s.reconcile("db-0")
	s.reconcile("free db")
	s.survive("bystander")
}

func TestAPodThatGoesUnseenCountsAsUndrainedIfItHadStepsLeft(t *testing.T) {
	const stage = "{name: all, order: reverse-ordinal, drain: {port: 80, path: /drain}}"
	s := deletedUnderRule(t, stage)
	s.exit("db-0")
	s.reconcile("drain db-2")
	s.restart()
	s.remove("db-0", "db-1", "db-2")
	s.over(planner.IncompleteOutcome, "web", "web-0")
	s.mentions(s.told(planner.TeardownFinished, "db"), "2 undrained")

	s = deletedUnderRule(t, stage)
	s.reconcile("drain db-2")
	s.exit("db-0", "db-1")
	s.finishStep("db-2", nil)
	s.reconcile("db-2")
	s.restart()
	s.remove("db-0", "db-1", "db-2")
	s.over(planner.CompletedOutcome, "web", "web-0")
}
