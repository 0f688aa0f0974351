package planner_test

import (
	"slices"
	"testing"
	"time"

	"teardown/internal/ownership"
	"teardown/internal/planner"
)

const waitThenLeave = `{name: all, batch: 1, drain: [
	{when: "scale-in, eviction", port: 80, peer: all, until: {path: /lag}}, {when: "scale-in, eviction", port: 80, path: /leave}]}`

func waitingForPeers(t *testing.T) *scene {
	t.Helper()
	s := running(t, ownership.StatefulSet, waitThenLeave)
	s.scale(ownership.Scale{Replicas: 2, UpdateRevision: "old", Parallel: true})
	s.ask(planner.ByController, "db-3")
	s.reconcile("drain db-3") // and not db-2, whose yes would be old by its turn
	return s
}

func TestAPodThatHasOnlyWaitedIsSparedByAReversal(t *testing.T) {
	s := waitingForPeers(t)
	s.restart()
	s.reconcile("drain db-3")
	s.scale(ownership.Scale{Replicas: 4, UpdateRevision: "old"})
	s.reconcile()
	s.told(planner.PodSpared, "db-3", "db-2")
	s.survive("db", "db-0", "db-1", "db-2", "db-3")
}

func TestAPodBeginsWhenItsWaitIsOver(t *testing.T) {
	s := waitingForPeers(t)
	s.finishStep("db-3", nil)
	s.reconcile("drain db-3")
	s.runs("db-3", "/leave")
	s.scale(ownership.Scale{Replicas: 4, UpdateRevision: "old"})
	s.finishStep("db-3", nil)
	s.reconcile("db-3")
	s.survive("db", "db-0", "db-1", "db-2")
}

func TestAnAcceptedEvictionWaitsAndIsCarriedOut(t *testing.T) {
	s := running(t, ownership.StatefulSet, waitThenLeave)
	s.ask(planner.ByEviction, "db-1")
	s.reconcile("drain db-1")
	s.verdict("db-1", planner.Accept)
	s.reconcile("drain db-1")
	s.runs("db-1", "")
	s.wait(10 * time.Minute)
	s.reconcile("db-1")
}

func TestAllPeersAreTheRunningOnesReadyOrNot(t *testing.T) {
	s := waitingForPeers(t)
	s.change("db-1", func(o *ownership.Object) { o.Ready = false })
	s.change("db-0", func(o *ownership.Object) { o.Ready, o.NeverStarted = false, true })
	s.add(ownership.Pod, "other-0", keys{"app": "db"}, s.add(ownership.StatefulSet, "other", nil)).Ready = true
	s.reconcile("drain db-3")
	var names []string
	for _, peer := range s.drainOf("db-3").Peers {
		names = append(names, peer.Name)
	}
	if slices.Sort(names); !slices.Equal(names, []string{"db-1", "db-2"}) {
		t.Errorf("the peers are %v", names)
	}
}

func TestAHeldPodNamesTheQuestionAndSinceWhenItSaysNo(t *testing.T) {
	s := waitingForPeers(t)
	for range 2 {
		s.wait(time.Minute)
		s.restart()
		s.Hooks[s.objects["db-3"].UID] = planner.HookResult{Unmet: "whether it lags"}
		s.reconcile("drain db-3")
		const want = "step 1 of 2 of its drain, which has been told no since 2026-01-01T00:01:00Z on whether it lags"
		s.mentions(s.last.Open[0].Remaining[0].WaitsFor, want)
		s.mentions(s.told(planner.Held, "db-3", "db-2", "db-3"), want)
	}
}

func TestAStepThatUnlessSkipsIsTold(t *testing.T) {
	s := deletedUnderRule(t, `{name: all, order: reverse-ordinal, drain: {port: 80, path: /a, unless: {path: /b}}}`)
	s.reconcile("drain db-2")
	s.Hooks[s.objects["db-2"].UID] = planner.HookResult{Drained: true, Skipped: true}
	s.reconcile("db-2")
	s.mentions(s.told(planner.StepsSkipped, "db-2"), "unless")
}

func TestAProbeThatNoPodPassesIsTold(t *testing.T) {
	const stages = `{name: leader, probe: {port: 80, path: /role}, drain: {when: eviction, port: 80, path: /handover}}, {name: others}`
	// answer has only the leader pass.
	answer := func(s *scene, leader string) {
		s.ProbeResults = map[planner.ProbeID]planner.ProbeResult{}
		for _, probe := range s.last.Probes {
			s.ProbeResults[probe.ID] = planner.ProbeResult{Passed: probe.Pod.Name == leader}
		}
	}
	for leader, warned := range map[string][]string{"db-0": nil, "none": {"db"}} {
		s := running(t, ownership.StatefulSet, stages)
		s.ask(planner.ByEviction, "db-1")
		s.reconcile()
		answer(s, leader)
		s.reconcile()
		answer(s, leader)
		s.reconcile("db-1")
		s.told(planner.PolicyWarning, warned...)

		s = deletedUnderRule(t, stages)
		s.reconcile()
		answer(s, leader)
		s.reconcile(map[string][]string{"db-0": {"db-0"}, "none": {"db-0", "db-1", "db-2"}}[leader]...)
		s.told(planner.PolicyWarning, warned...)
	}
}

func TestATeardownThatFollowsAnOlderCopyOfItsRuleSaysSo(t *testing.T) {
	const stages = `{name: all, order: reverse-ordinal, drain: {port: 80, path: /a, until: {path: /b, atMost: 1}}}`
	s := deletedUnderRule(t, stages)
	s.reconcile("drain db-2")
	s.restart()
	s.setPolicy(keys{"rules": "# Only its line has changed.\n" + dbRule("", stages)["rules"]})
	s.reconcile("drain db-2")
	s.told(planner.PolicyWarning)

	s.setPolicy(dbRule("", `{name: all, order: reverse-ordinal, drain: {port: 81, path: /a}}`))
	s.reconcile("drain db-2")
	s.mentions(s.told(planner.PolicyWarning, "db"), "revision: 1")
}
