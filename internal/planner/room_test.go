package planner_test

import (
	"slices"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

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

func TestADeletionDrainsAPodThatTimedOutWhileItsOwnerWasUnreadable(t *testing.T) {
	s := running(t, ownership.ReplicaSet, `{name: all, batch: 1, drain: {port: 80, path: /x, when: "scale-in, delete"}}`)
	s.scale(ownership.Scale{Replicas: 2})
	s.ask(planner.ByController, "db-3", "db-2")
	s.reconcile("drain db-3")
	s.Scales = nil
	s.finishStep("db-3", nil)
	s.reconcile("db-3")
	s.remove("db-3")
	s.remove("db-1")
	s.remove("db-0")
	s.wait(10 * time.Minute)
	s.reconcile()
	s.survive("db", "db-2")

	s.remove("db")
	s.reconcile("drain db-2")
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

func TestOnlyTheSurplusOfARolloutThatAlsoScalesInLeaves(t *testing.T) {
	s := running(t, ownership.ReplicaSet, everyReason)
	s.scale(ownership.Scale{Superseded: true, Deployment: &ownership.DeploymentScale{Replicas: 3, MaxUnavailable: 3}})
	s.ask(planner.ByController, "db-0", "db-1")
	s.reconcile("drain db-0")
	s.reconcile("drain db-0", "drain db-1")
	s.runs("db-0", "/scale-in")
	s.finishStep("db-1", nil)
	s.reconcile("db-1", "drain db-0")
}

func TestAStrongerReasonNeitherCutsNorStartsAOnceStep(t *testing.T) {
	s := running(t, ownership.StatefulSet, `{name: all, drain: [{port: 80, path: /first}, {port: 80, path: /backup, once: true, when: "eviction, delete"}]}`)
	s.ask(planner.ByEviction, "db-0", "db-1")
	s.reconcile("drain db-0")
	s.ask(planner.ByEviction)
	s.remove("db", "db-2", "db-3")
	s.reconcile("drain db-1", "drain db-0")
	s.runs("db-0", "/backup")
	s.runs("db-1", "/first")
}

func TestAPodKeepsItsPlaceInADeletionIfItsEvictorIsToldNo(t *testing.T) {
	s := running(t, ownership.StatefulSet, `{name: all, order: reverse-ordinal}`)
	s.remove("db")
	s.deleteByHand("db-3")
	pod := s.objects["db-0"]
	s.ask(planner.ByEviction, "db-0")
	s.reconcile("db-0")
	// The delete has failed, and the budget has refused the eviction.
	s.objects["db-0"] = pod
	s.ask(planner.ByEviction)
	s.reconcile()
}

func TestARolloutLeavesAScaleInItsSurplus(t *testing.T) {
	s := running(t, ownership.ReplicaSet, `{name: all, batch: 1, drain: {port: 80, path: /leave, when: scale-in}}`)
	s.scale(ownership.Scale{Superseded: true, Deployment: &ownership.DeploymentScale{Replicas: 2, MaxUnavailable: 2}})
	s.ask(planner.ByController, "db-3", "db-2", "db-1")
	s.reconcile("drain db-3")
	s.finishStep("db-3", nil)
	s.reconcile("db-3")
	s.remove("db-3")
	s.reconcile("db-1", "drain db-2")
}

func TestAnEvictedPodIsNotStoppedWhileItMayBeSurplus(t *testing.T) {
	s := running(t, ownership.StatefulSet, everyReason)
	s.ask(planner.ByEviction, "db-3")
	s.reconcile("drain db-3")
	s.Scales = nil
	s.reconcile("drain db-3")
	s.finishStep("db-3", nil)
	s.reconcile()
	s.scale(ownership.Scale{Replicas: 3})
	s.reconcile("drain db-3")
	s.runs("db-3", "/scale-in")
	s.Scales, s.Release.All = nil, true
	s.reconcile("db-3")
}

func TestABegunPodHasTheLowestCostWhileItIsProbed(t *testing.T) {
	s := running(t, ownership.ReplicaSet, `{name: rest}, {name: leader, probe: {port: 80, path: /role}, drain: {port: 80, path: /x, when: eviction}}`)
	s.ask(planner.ByEviction, "db-0")
	if s.reconcile(); len(s.last.LowerCosts) != 1 {
		t.Errorf("the costs of %v are lowered, want that of db-0", s.last.LowerCosts)
	}
}

func TestASurplusPodThatFailsWhileItWaitsIsSpared(t *testing.T) {
	s := running(t, ownership.ReplicaSet, oneAtATime)
	s.scale(ownership.Scale{Replicas: 1})
	s.ask(planner.ByController, "db-3", "db-2")
	s.reconcile("drain db-3")
	s.ask(planner.ByController)
	s.change("db-2", func(o *ownership.Object) { o.Ready, o.MayRun, o.Finished = false, false, true })
	s.finishStep("db-3", nil)
	s.reconcile("db-3")
	s.remove("db-3")
	s.reconcile()
}

func TestABrokenReplacementDoesNotWaitForItself(t *testing.T) {
	for _, kind := range []schema.GroupKind{ownership.StatefulSet, ownership.ReplicaSet} {
		for _, by := range []planner.Caller{planner.ByEviction, planner.ByController} {
			s := running(t, kind, oneAtATime)
			s.evictLastPod()
			s.replace("db-3", false)
			s.ask(planner.ByEviction, "db-2")
			s.reconcile()
			s.verdict("db-2", planner.Refuse)

			if by == planner.ByController {
				s.scale(map[schema.GroupKind]ownership.Scale{
					ownership.StatefulSet: {Replicas: 4, UpdateRevision: "old"},
					ownership.ReplicaSet:  {Replicas: 3, Superseded: true, Deployment: &ownership.DeploymentScale{Replicas: 4, MaxUnavailable: 1}},
				}[kind])
				s.change("db-3", func(o *ownership.Object) { o.Labels = keys{"app": "db"} })
			}
			s.ask(by, "db-3")
			s.reconcile("drain db-3")
			s.survive("db", "db-0", "db-1", "db-2", "db-3")
		}
	}
}

// It may be unready only because the other is missing, and still hold a vote.
func TestAnUnreadyMemberWaitsForTheReplacementOfAnother(t *testing.T) {
	s := running(t, ownership.StatefulSet, oneAtATime)
	s.evictLastPod()
	s.replace("db-3", false)
	s.change("db-2", func(o *ownership.Object) { o.Ready = false })
	s.ask(planner.ByEviction, "db-2")
	s.reconcile()
	s.verdict("db-2", planner.Refuse)
}

func TestABatchWaitsOnlyForAReplacementThatCanCome(t *testing.T) {
	rolling := &ownership.DeploymentScale{Replicas: 4, MaxUnavailable: 4}
	recreating := &ownership.DeploymentScale{Replicas: 4, MaxUnavailable: 4, Recreate: true}
	for name, c := range map[string]struct {
		scale    ownership.Scale
		starting bool
		next     []string
	}{
		"a rolling update":           {scale: ownership.Scale{Superseded: true, Deployment: rolling}},
		"Recreate":                   {scale: ownership.Scale{Superseded: true, Deployment: recreating}, next: []string{"drain db-2"}},
		"another owner starts a pod": {scale: ownership.Scale{ForeignOwner: true}, starting: true},
		"another owner starts none":  {scale: ownership.Scale{ForeignOwner: true}, next: []string{"drain db-2"}},
	} {
		t.Run(name, func(t *testing.T) {
			s := running(t, ownership.ReplicaSet, oneAtATime)
			s.scale(c.scale)
			s.ask(planner.ByController, "db-3", "db-2")
			s.reconcile("drain db-3")
			s.finishStep("db-3", nil)
			s.reconcile("db-3")
			if c.starting {
				s.add(ownership.Pod, "new", keys{"app": "db"}, s.objects["db"])
			}
			s.remove("db-3")
			s.reconcile(c.next...)
		})
	}
}

func TestOfOwnersWithoutAScaleOnlyAJobIsNotWaitedFor(t *testing.T) {
	for kind, next := range map[schema.GroupKind][]string{ownership.Job: {"drain db-2"}, {Group: "example.com", Kind: "Cluster"}: nil} {
		s := running(t, kind, oneAtATime)
		s.Scales = nil
		s.evictLastPod()
		s.remove("db-3")
		s.ask(planner.ByEviction, "db-2")
		s.reconcile(next...)
		s.survive("db", "db-0", "db-1", "db-2")
	}
}

func TestADaemonSetsReplacementIsAwaitedOnlyWhileItsNodeIsThere(t *testing.T) {
	s := running(t, ownership.DaemonSet, oneAtATime)
	s.evictLastPod()
	s.remove("db-3")
	s.ask(planner.ByEviction, "db-2")
	s.reconcile()
	s.verdict("db-2", planner.Refuse)

	if read := planner.ScalesToRead(s.Input, false); !slices.Contains(read, s.objects["db"].Ref) {
		t.Errorf("the owners to read are %v", read)
	}
	s.scale(ownership.Scale{Replicas: 3})
	s.ask(planner.ByEviction, "db-2")
	s.reconcile("drain db-2")
	s.survive("db", "db-0", "db-1", "db-2")
}

func TestAPodThatIsDownForAnotherCauseDoesNotKeepTheBatch(t *testing.T) {
	// By a clock that is an hour behind ours, the replacement seems old too.
	for _, skew := range []time.Duration{0, -time.Hour} {
		s := running(t, ownership.ReplicaSet, oneAtATime)
		created := func(o *ownership.Object) { o.Created = s.Now.Add(skew).Unix() }
		for _, name := range []string{"db-0", "db-1", "db-2", "db-3"} {
			s.change(name, created)
		}
		s.wait(time.Minute)
		s.ask(planner.ByEviction, "db-3")
		s.reconcile("drain db-3")
		s.change("db-0", func(o *ownership.Object) { o.Ready = false })
		s.finishStep("db-3", nil)
		s.reconcile("db-3")
		s.replace("db-3", false)
		s.change("db-3", created)

		s.ask(planner.ByEviction, "db-2")
		s.reconcile()
		s.verdict("db-2", planner.Refuse)
		s.change("db-3", func(o *ownership.Object) { o.Ready = true })
		s.ask(planner.ByEviction, "db-2")
		s.reconcile("drain db-2")
		s.survive("db", "db-0", "db-1", "db-2", "db-3")
	}
}

func TestAReplacementGetsItsWholeTimeoutAfterALateDelete(t *testing.T) {
	s := running(t, ownership.StatefulSet, oneAtATime)
	pod := s.objects["db-3"]
	s.evictLastPod()
	// That eviction has failed, and so have all for nine minutes.
	s.objects["db-3"] = pod
	s.wait(9 * time.Minute)
	s.reconcile("db-3")
	s.reconcile()
	s.replace("db-3", false)

	s.wait(10 * time.Minute)
	s.ask(planner.ByEviction, "db-2")
	s.reconcile()
	s.verdict("db-2", planner.Refuse)
	s.wait(time.Second)
	s.ask(planner.ByEviction, "db-2")
	s.reconcile("drain db-2")
}

// evictLastPod takes db-3 from its eviction, through its one step, to its delete.
func (s *scene) evictLastPod() {
	s.t.Helper()
	s.ask(planner.ByEviction, "db-3")
	s.reconcile("drain db-3")
	s.finishStep("db-3", nil)
	s.reconcile("db-3")
}
