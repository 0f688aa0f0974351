package planner_test

import (
	"testing"
	"time"

	"teardown/internal/ownership"
	"teardown/internal/planner"
)

func TestARolloutWithoutStepsWaitsForAPodThatIsBeingDrained(t *testing.T) {
	s := running(t, ownership.StatefulSet, `{name: all, drain: {port: 80, path: /x, when: eviction}}`)
	s.scale(ownership.Scale{Replicas: 4, UpdateRevision: "new"})
	s.ask(planner.ByController, "db-3")
	s.reconcile()
	s.verdict("db-3", planner.Allow)
	s.ask(planner.ByEviction, "db-0")
	s.reconcile("drain db-0")
	s.ask(planner.ByController, "db-3")
	s.reconcile("drain db-0")
	s.verdict("db-3", planner.Hold)
	s.finishStep("db-0", nil)
	s.reconcile("db-0")
	s.replace("db-0", true)
	s.reconcile("db-3")
}

func TestAnEvictedPodIsSurplusInPlaceOfOneThatWaits(t *testing.T) {
	s := running(t, ownership.ReplicaSet, `{name: all, batch: 1, drain: {port: 80, path: /leave, when: scale-in}}`)
	s.scale(ownership.Scale{Replicas: 2})
	s.ask(planner.ByController, "db-3", "db-2")
	s.reconcile("drain db-3")
	s.ask(planner.ByEviction, "db-0")
	s.reconcile("drain db-3")
	s.verdict("db-0", planner.Refuse)
}

func TestAPodThatTimedOutCountsUntilItIsReplaced(t *testing.T) {
	s := running(t, ownership.StatefulSet, oneAtATime)
	s.ask(planner.ByEviction, "db-0")
	s.reconcile("drain db-0")
	s.ask(planner.ByEviction)
	s.wait(10 * time.Minute)
	s.reconcile("db-0")
	s.replace("db-0", false)
	s.scale(ownership.Scale{Replicas: 3})
	s.ask(planner.ByController, "db-3")
	s.reconcile()
	s.change("db-0", func(o *ownership.Object) { o.Ready = true })
	s.reconcile("drain db-3")
}

func TestADeletionJoinsAReleasedGroupThatAnotherReplicaClaims(t *testing.T) {
	s := running(t, ownership.StatefulSet, everyReason)
	s.Replica = "one"
	s.ask(planner.ByEviction, "db-0")
	s.reconcile("drain db-0")
	s.ask(planner.ByEviction)
	s.Release.All = true
	s.reconcile("db-0")
	s.Replica, s.Release.All = "other", false
	s.remove("db")
	s.reconcile()
	s.Replica = "one"
	s.reconcile("drain db-1", "drain db-2", "drain db-3")
}

func TestAOnceStepDoesNotMoveToAPodThatMayBeTheLeader(t *testing.T) {
	s := running(t, ownership.StatefulSet, `{name: rest, batch: 1, drain: {port: 80, path: /x, once: true, when: "eviction, delete"}},
		{name: leader, probe: {port: 80, path: /role}}`)
	s.ask(planner.ByEviction, "db-0")
	s.reconcile()
	s.answerProbes("")
	s.reconcile("drain db-0")
	s.ask(planner.ByEviction)
	s.remove("db")
	s.failStep("db-0")
	for range 2 {
		s.wait(3 * time.Second)
		s.reconcile("drain db-0")
	}
}
