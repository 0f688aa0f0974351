package planner_test

import (
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/labels"

	"teardown/internal/ownership"
	"teardown/internal/planner"
)

const oneAtATime = `{name: all, batch: 1, drain: {port: 80, path: /x, when: "scale-in, rollout, eviction"}}`

// budget is a PodDisruptionBudget over the four pods whose status never changes.
func (s *scene) budget(room int) {
	s.Budgets = []ownership.Budget{{Name: "quorum", Selector: labels.SelectorFromSet(labels.Set{"app": "db"}), DisruptionsAllowed: room, DesiredHealthy: 4 - room}}
}

// replace has a pod's controller start another of its name.
func (s *scene) replace(name string, ready bool) {
	old := s.objects[name]
	pod := s.add(ownership.Pod, name, old.Labels)
	pod.Owners, pod.Ready, s.DryRunResults[pod.UID] = old.Owners, ready, planner.DryRunResult{}
}

func TestAYesIsKeptAcrossARestart(t *testing.T) {
	s := running(t, ownership.StatefulSet, everyReason)
	s.ask(planner.ByEviction, "db-1")
	s.reconcile("drain db-1")
	s.runs("db-1", "/eviction")
	s.verdict("db-1", planner.Accept)
	s.restart()
	s.ask(planner.ByEviction, "db-1")
	s.reconcile("drain db-1")
	s.verdict("db-1", planner.Accept)
	s.finishStep("db-1", nil)
	s.reconcile("db-1")
	if by := s.last.Deletes[0].RequestedBy; by != planner.ByEviction {
		t.Errorf("the pod is stopped as %q asked, want an eviction", by)
	}
	s.reconcile()
	s.remove("db-1")
	s.over(planner.CompletedOutcome, "db", "db-0", "db-2", "db-3")
}

func TestANoStartsNothing(t *testing.T) {
	s := running(t, ownership.StatefulSet, oneAtATime)
	s.ask(planner.ByEviction, "db-1", "db-2", "db-3")
	s.reconcile("drain db-1")
	s.mentions(s.verdict("db-2", planner.Refuse).Why, "batch", "db-1")
	s.finishStep("db-1", nil)
	s.reconcile("db-1")
	s.replace("db-1", true)
	s.over(planner.CompletedOutcome, "db", "db-0", "db-1", "db-2", "db-3")
}

func TestABatchCountsAPodUntilItsReplacementIsReady(t *testing.T) {
	for _, kind := range []string{"StatefulSet", "ReplicaSet"} {
		for name, frees := range map[string]func(*scene){
			"Ready":   func(s *scene) { s.change("db-1", func(o *ownership.Object) { o.Ready = true }) },
			"timeout": func(s *scene) { s.wait(10*time.Minute + time.Second) },
		} {
			t.Run(kind+" "+name, func(t *testing.T) {
				s := running(t, workloadKind(kind), oneAtATime)
				s.change("db-0", func(o *ownership.Object) { o.Ready = false }) // down for another cause
				s.ask(planner.ByEviction, "db-1")
				s.reconcile("drain db-1")
				s.finishStep("db-1", nil)
				s.reconcile("db-1")
				s.replace("db-1", false)
				s.reconcile()
				s.restart()
				s.ask(planner.ByEviction, "db-2")
				s.reconcile()
				s.verdict("db-2", planner.Refuse)
				frees(s)
				s.ask(planner.ByEviction, "db-2")
				s.reconcile("drain db-2")
			})
		}
	}
}

func TestABudgetCountsThePodsThatAreBeingDrained(t *testing.T) {
	s := running(t, ownership.StatefulSet, everyReason)
	s.budget(1)
	s.ask(planner.ByEviction, "db-1", "db-2")
	s.reconcile("drain db-1")
	s.mentions(s.verdict("db-2", planner.Refuse).Why, "quorum")
	// The budget's status has yet to see that the pod is unready.
	s.change("db-1", func(o *ownership.Object) { o.Ready = false })
	s.ask(planner.ByEviction, "db-2")
	s.reconcile("drain db-1")
	s.verdict("db-2", planner.Refuse)
}

func TestABudgetCountsAPodThatIsDrainedForAnotherReason(t *testing.T) {
	s := running(t, ownership.StatefulSet, `{name: all, drain: {port: 80, path: /x, when: rollout}}`)
	s.budget(1)
	s.scale(ownership.Scale{Replicas: 4, UpdateRevision: "new", Partition: 3})
	s.ask(planner.ByEviction, "db-0")
	s.reconcile()
	s.verdict("db-0", planner.Allow)
	s.ask(planner.ByController, "db-3")
	s.reconcile("drain db-3")
	s.ask(planner.ByEviction, "db-0")
	s.reconcile("drain db-3")
	s.verdict("db-0", planner.Refuse)
}

func TestAPodUnderTwoBudgetsIsLeftToTheAPIServer(t *testing.T) {
	s := running(t, ownership.StatefulSet, everyReason)
	s.budget(1)
	s.Budgets = append(s.Budgets, s.Budgets[0])
	clear(s.DryRunResults)
	s.ask(planner.ByEviction, "db-0")
	s.reconcile()
	s.verdict("db-0", planner.Allow)
}

func TestAnEvictionThatIsRefusedForGoodIsGivenUp(t *testing.T) {
	s := running(t, ownership.StatefulSet, everyReason)
	s.ask(planner.ByEviction, "db-1")
	s.reconcile("drain db-1")
	s.finishStep("db-1", nil)
	s.Refused[s.objects["db-1"].UID] = true
	s.reconcile("db-1")
	s.wait(10 * time.Minute)
	s.reconcile()
	s.told(planner.LeftBehind, "db-1")
	s.over(planner.IncompleteOutcome, "db", "db-0", "db-1", "db-2", "db-3")
}

func TestAnEvictionWaitsItsTurnInADeletionOnlyIfItsPodHasSteps(t *testing.T) {
	for drain, waits := range map[string]bool{"": false, "drain: {port: 80, path: /x}": true, "drain: {port: 80, path: /x, when: eviction}": true} {
		s := running(t, ownership.StatefulSet, `{name: all, order: reverse-ordinal, `+drain+`}`)
		// A budget that counts by the owner has no room once that is gone.
		s.budget(0)
		s.remove("db")
		s.deleteByHand("db-3")
		s.ask(planner.ByEviction, "db-0")
		if waits {
			s.reconcile()
			s.verdict("db-0", planner.Refuse)
			continue
		}
		s.reconcile("db-0")
		s.verdict("db-0", planner.Allow)
		s.reconcile()
		s.mentions(s.told(planner.OrderNotKept, "db"), "db-0 was evicted")
		s.told(planner.LostRace)
		s.survive("db-1", "db-2")
	}
}

func TestAnEvictorWaitsUntilOurDeleteOfItsPodHasGoneThrough(t *testing.T) {
	s := running(t, ownership.StatefulSet, `{name: all, order: reverse-ordinal}`)
	s.remove("db")
	s.deleteByHand("db-3")
	pod := s.objects["db-0"]
	evict := func(provisional bool, deletes ...string) {
		t.Helper()
		s.ask(planner.ByEviction, "db-0")
		s.reconcile(deletes...)
		if got := s.last.Answers[planner.RequestID{UID: pod.UID, By: planner.ByEviction}]; got != (planner.Verdict{Action: planner.Allow, Provisional: provisional}) {
			t.Fatalf("the answer is %+v, want to allow it, provisionally: %t", got, provisional)
		}
	}
	evict(true, "db-0")
	// The pod had changed, so that delete has failed.
	s.objects["db-0"] = pod
	evict(true, "db-0")
	evict(false)
	s.survive("db-1", "db-2")
}

func TestADeletedPodThatMayBeTheLeaderIsNotEvictedBeforeItsStep(t *testing.T) {
	s := deletedUnderRule(t, `{name: followers}, {name: leader, probe: {port: 80, path: /leader}, drain: {port: 80, path: /switchover}}`)
	s.ask(planner.ByEviction, "db-1")
	s.reconcile()
	s.verdict("db-1", planner.Refuse)
}

func TestAnEvictionOfTheLeaderRunsTheLeadersSteps(t *testing.T) {
	const stages = `{name: followers}, {name: leader, probe: {port: 80, path: /leader}, drain: {port: 80, path: /switchover, when: eviction}}`
	s := running(t, ownership.StatefulSet, stages)
	s.ask(planner.ByEviction, "db-1", "db-2")
	s.reconcile()
	s.verdict("db-1", planner.Accept)
	s.answerProbes("db-2")
	s.reconcile("drain db-2")
	s.answerProbes("db-2") // db-1 has said no, so its peers are asked
	s.reconcile("db-1", "drain db-2")
}

func TestALeaderAndItsFollowersShareABatch(t *testing.T) {
	const drain = `drain: {port: 80, path: /x, when: eviction}`
	s := running(t, ownership.StatefulSet, `{name: followers, batch: 1, `+drain+`}, {name: leader, probe: {port: 80, path: /leader}, `+drain+`}`)
	s.ask(planner.ByEviction, "db-1")
	s.reconcile()
	s.answerProbes("db-1")
	s.reconcile("drain db-1")
	s.ask(planner.ByEviction, "db-2")
	s.reconcile("drain db-1")
	s.verdict("db-2", planner.Refuse)
}
