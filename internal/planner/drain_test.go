package planner_test

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"teardown/config"
	"teardown/internal/ownership"
	"teardown/internal/planner"
)

// deletedUnderRule has the pods db-0 to db-2 under a rule with these stages, and the bystander web-0.
func deletedUnderRule(t *testing.T, stages string) *scene {
	t.Helper()
	s := newScene(t, dbRule("", stages))
	s.statefulSet("db", keys{"app": "db"}, 0, 1, 2)
	s.statefulSet("web", nil, 0)
	s.remove("db")
	return s
}

func dbRule(fields, stages string) keys {
	return keys{"rules": "- {name: db, selector: app=db, timeout: 10m, " + fields + " stages: [" + stages + "]}"}
}

// finishStep ends the step that the last plan has running in a pod.
func (s *scene) finishStep(name string, captured config.Values) {
	s.t.Helper()
	drain := s.drainOf(name)
	s.Hooks[drain.Pod.UID] = planner.HookResult{Step: drain.Step, Drained: true, Captured: captured}
}

func (s *scene) failStep(name string) {
	s.t.Helper()
	drain := s.drainOf(name)
	s.Hooks[drain.Pod.UID] = planner.HookResult{Step: drain.Step, Failure: "status 500", FailingSince: s.Now}
}

func (s *scene) drainOf(name string) planner.Drain {
	s.t.Helper()
	for _, drain := range s.last.Drains {
		if drain.Pod.Name == name {
			return drain
		}
	}
	s.t.Fatalf("no step runs in %s", name)
	return planner.Drain{}
}

func (s *scene) runs(name string, path config.Template) {
	s.t.Helper()
	if got := s.drainOf(name).Hook.Path; got != path {
		s.t.Fatalf("%s runs %s, want %s", name, got, path)
	}
}

func (s *scene) change(name string, change func(*ownership.Object)) {
	o := *s.objects[name]
	change(&o)
	s.objects[name] = &o
}

func TestStepsRunInOrderAndARestartRepeatsOnlyTheRunningOne(t *testing.T) {
	s := deletedUnderRule(t, `{name: all, order: reverse-ordinal, drain: [
		{port: 80, path: /id, capture: ID}, {port: 80, path: /leave, when: scale-in}, {port: 80, path: "/flush/$(ID)"}]}`)
	s.reconcile("drain db-2")
	s.runs("db-2", "/id")
	s.finishStep("db-2", config.Values{"ID": "7"})
	s.reconcile("drain db-2")
	s.reconcile("drain db-2") // the first step's result must not end the second
	s.restart()
	s.reconcile("drain db-2")
	s.runs("db-2", "/flush/$(ID)")
	if got := s.drainOf("db-2").Values["ID"]; got != "7" {
		t.Errorf("ID = %q after a restart", got)
	}
	s.finishStep("db-2", nil)
	s.reconcile("db-2")
	s.told(planner.Drained, "db-2")
	s.remove("db-2")
	s.reconcile("drain db-1")
	if values := s.drainOf("db-1").Values; len(values) > 0 {
		t.Errorf("db-1 has another pod's values: %v", values)
	}
	s.survive("db-0", "db-1", "web", "web-0")
}

func TestAStepsDeadlineSkipsToTheNextThatHolds(t *testing.T) {
	s := deletedUnderRule(t, `{name: all, order: reverse-ordinal, drain: [
		{port: 80, path: /slow, deadline: 20s}, {port: 80, path: /relies}, {port: 80, path: /vital, onFailure: hold}]}`)
	s.reconcile("drain db-2")
	s.wait(19 * time.Second)
	s.restart()
	s.reconcile("drain db-2")
	s.runs("db-2", "/slow")
	s.wait(time.Second)
	s.reconcile("drain db-2")
	s.runs("db-2", "/vital")
	s.wait(time.Hour)
	s.reconcile("drain db-2")
	s.finishStep("db-2", nil)
	s.reconcile("db-2")
	s.told(planner.Drained)
	s.remove("db-2")
	s.reconcile("drain db-1")
	s.runs("db-1", "/slow") // it still gets its try, although the timeout has ended
}

const backupThenFlush = `{name: all, order: reverse-ordinal, drain: [{port: 80, path: /backup, once: true, capture: NAME}, {port: 80, path: "/flush/$(NAME)"}]}`

func TestAOnceStepRunsInOnePodForTheStage(t *testing.T) {
	s := deletedUnderRule(t, backupThenFlush)
	s.reconcile("drain db-2")
	s.finishStep("db-2", config.Values{"NAME": "monday"})
	s.reconcile("drain db-2")
	s.finishStep("db-2", nil)
	s.reconcile("db-2")
	s.remove("db-2")
	s.restart()
	s.reconcile("drain db-1")
	s.runs("db-1", "/flush/$(NAME)")
	if got := s.drainOf("db-1").Values["NAME"]; got != "monday" {
		t.Errorf("NAME = %q in the second pod", got)
	}
}

func TestABatchWaitsForItsOnceStep(t *testing.T) {
	s := deletedUnderRule(t, `{name: all, drain: {port: 80, path: /backup, once: true}}`)
	s.reconcile("drain db-0")
	s.finishStep("db-0", nil)
	s.reconcile("db-0", "db-1", "db-2")
	s.remove("db-0", "db-1", "db-2")
	s.over(planner.CompletedOutcome, "web", "web-0")
}

func TestAOnceStepMovesOnFromACrashedPodBeforeAnyStops(t *testing.T) {
	s := deletedUnderRule(t, backupThenFlush)
	s.reconcile("drain db-2")
	s.failStep("db-2")
	s.wait(3 * time.Second)
	s.reconcile("drain db-1")
	s.runs("db-1", "/backup")
	s.finishStep("db-1", config.Values{"NAME": "monday"})
	s.reconcile("drain db-2")
	s.runs("db-2", "/flush/$(NAME)")
	s.survive("db-0", "db-1", "db-2", "web", "web-0")
}

func TestAOnceStepThatFailsEverywhereCostsNoPodItsOtherSteps(t *testing.T) {
	s := deletedUnderRule(t, `{name: all, order: reverse-ordinal, drain: [{port: 80, path: /backup, once: true}, {port: 80, path: /flush}]}`)
	for _, name := range []string{"db-2", "db-1", "db-0"} {
		s.reconcile("drain " + name)
		s.failStep(name)
		s.wait(3 * time.Second)
	}
	s.reconcile("drain db-0")
	s.wait(time.Minute)
	for _, name := range []string{"db-2", "db-1", "db-0"} {
		s.reconcile("drain " + name)
		s.runs(name, "/flush")
		s.finishStep(name, nil)
		s.reconcile(name)
		s.remove(name)
	}
	s.over(planner.IncompleteOutcome, "web", "web-0")
}

func TestPeersThatStayComeFirst(t *testing.T) {
	s := deletedUnderRule(t, "{name: all}")
	s.setPolicy(dbRule("groupBy: app,", `{name: all, order: reverse-ordinal, drain: {port: 80, path: /remove, peer: true}}`))
	s.statefulSet("standby", keys{"app": "db"}, 0, 1)
	for _, name := range []string{"db-0", "db-1", "db-2", "standby-1", "web-0"} {
		s.change(name, func(o *ownership.Object) { o.Ready = true })
	}
	s.reconcile("drain db-2")
	var got []string
	for _, peer := range s.drainOf("db-2").Peers {
		got = append(got, peer.Name)
	}
	if diff := cmp.Diff([]string{"standby-1", "db-0", "db-1"}, got); diff != "" {
		t.Errorf("peers (-want +got):\n%s", diff)
	}
}

const leaderLast = `{name: followers, order: reverse-ordinal}, {name: leader, probe: {port: 80, path: /leader}}`

// answerProbes answers all that the last plan asks: yes from the leader, and nothing from the silent pods.
func (s *scene) answerProbes(leader string, silent ...string) {
	s.t.Helper()
	if len(s.last.Probes) == 0 {
		s.t.Fatal("no pod is being probed")
	}
	s.ProbeResults = map[planner.ProbeID]planner.ProbeResult{}
	for _, probe := range s.last.Probes {
		result := planner.ProbeResult{Passed: probe.Pod.Name == leader}
		for _, name := range silent {
			if name == probe.Pod.Name {
				result = planner.ProbeResult{Failure: "connection refused"}
			}
		}
		s.ProbeResults[probe.ID] = result
	}
}

func TestTheLeaderGoesLastEvenWhenItMoves(t *testing.T) {
	s := deletedUnderRule(t, leaderLast)
	for _, turn := range []struct{ leader, goes string }{{"db-2", "db-1"}, {"db-0", "db-2"}, {"db-0", "db-0"}} {
		s.reconcile()
		s.answerProbes(turn.leader)
		s.reconcile(turn.goes)
		s.reconcile()
		if len(s.last.Probes) > 0 {
			t.Fatal("pods are probed while a batch is on its way")
		}
		s.remove(turn.goes)
	}
	s.over(planner.CompletedOutcome, "web", "web-0")
}

func TestAPodThatStopsAnsweringKeepsItsStageAndBlocksNoOther(t *testing.T) {
	s := deletedUnderRule(t, leaderLast)
	s.reconcile()
	s.answerProbes("db-2", "db-1")
	s.reconcile("db-1")
	s.remove("db-1")
	s.reconcile()
	s.answerProbes("", "db-2")
	s.reconcile("db-0")
	s.told(planner.HookFailed, "db-1", "db-2")
	s.told(planner.OrderNotKept)
}

func TestAnOrderIsNotReportedAsKeptWhenNoPodAnswers(t *testing.T) {
	s := deletedUnderRule(t, leaderLast)
	s.reconcile()
	s.answerProbes("", "db-0", "db-1", "db-2")
	s.reconcile("db-2")
	s.mentions(s.told(planner.OrderNotKept, "db"), "no pod answered", "connection refused")
}

func TestNoPodIsProbedUntilOneIsProvablyGoing(t *testing.T) {
	s := newScene(t, dbRule("", leaderLast))
	set := s.add(ownership.ReplicaSet, "set", nil, s.add(ownership.Deployment, "db", nil))
	s.add(ownership.Pod, "db-0", keys{"app": "db"}, set)
	s.remove("db")
	s.reconcile("set")
	if len(s.last.Probes) > 0 {
		t.Error("a pod is probed while its ReplicaSet is still there")
	}
	s.reconcile()
	s.answerProbes("db-0")
	s.reconcile("db-0")
}

func TestOnlyARaisedRevisionCorrectsAnOpenTeardown(t *testing.T) {
	steps := func(path string) string {
		return `{name: all, order: reverse-ordinal, drain: [{port: 80, path: /first}, {port: 80, path: ` + path + `}]}`
	}
	s := deletedUnderRule(t, steps("/wrong, onFailure: hold"))
	s.reconcile("drain db-2")
	s.finishStep("db-2", nil)
	s.reconcile("drain db-2")
	s.failStep("db-2")
	s.wait(time.Hour)
	s.setPolicy(dbRule("", steps("/right")))
	s.reconcile("drain db-2")
	s.runs("db-2", "/wrong")

	// Neither the hour of failures nor the spent timeout counts against the correction.
	s.setPolicy(dbRule("revision: 1,", steps("/right")))
	s.reconcile("drain db-2")
	s.runs("db-2", "/right")
	s.told(planner.RuleRevised, "db")
	s.survive("db-0", "db-1", "db-2", "web", "web-0")
	s.finishStep("db-2", nil)
	s.reconcile("db-2")
	s.remove("db-2")
	s.reconcile("drain db-1")
}

func TestCorrectionsCannotOutlastTheAdministratorsLimit(t *testing.T) {
	const stage = `{name: all, drain: {port: 80, path: /wrong, onFailure: hold}}`
	s := deletedUnderRule(t, stage)
	s.reconcile("drain db-0", "drain db-1", "drain db-2")
	s.wait(s.Policy.Limits.MaxHold - time.Second)
	s.setPolicy(dbRule("revision: 1,", stage))
	s.reconcile("drain db-0", "drain db-1", "drain db-2")
	s.wait(time.Second)
	s.setPolicy(dbRule("revision: 2,", stage))
	s.reconcile("db-0", "db-1", "db-2")
}

func TestACorrectionRepeatsAOnceStepOnlyIfItHasChanged(t *testing.T) {
	const backup, lock = `{port: 80, path: /backup, once: true, capture: NAME}, `, `{port: 80, path: /lock, once: true}, `
	stage := func(steps string) string {
		return `{name: all, order: reverse-ordinal, drain: [` + steps + `{port: 80, path: /flush, onFailure: hold}]}`
	}
	for name, c := range map[string]struct {
		steps string
		runs  []config.Template
	}{
		"unchanged":      {backup, []config.Template{"/flush"}},
		"changed":        {`{port: 81, path: /backup, once: true}, `, []config.Template{"/backup", "/flush"}},
		"behind another": {lock + backup, []config.Template{"/lock", "/flush"}},
	} {
		t.Run(name, func(t *testing.T) {
			s := deletedUnderRule(t, stage(backup))
			s.reconcile("drain db-2")
			s.finishStep("db-2", config.Values{"NAME": "monday"})
			s.reconcile("drain db-2")
			s.restart()
			s.setPolicy(dbRule("revision: 1,", stage(c.steps)))
			for _, path := range c.runs {
				s.reconcile("drain db-2")
				s.runs("db-2", path)
				s.finishStep("db-2", nil)
			}
			s.reconcile("db-2")
		})
	}
}

func TestACorrectedOnceStepThatComesTooLateLeavesTheTeardownIncomplete(t *testing.T) {
	stage := func(path string) string {
		return `{name: all, batch: 2, drain: {port: 80, path: ` + path + `, once: true, deadline: 1s}}`
	}
	s := deletedUnderRule(t, stage("/wrong"))
	s.reconcile("drain db-0")
	s.wait(time.Second)
	s.reconcile("db-0", "db-1")
	s.remove("db-0", "db-1")
	s.setPolicy(dbRule("revision: 1,", stage("/backup")))
	s.reconcile("drain db-2")
	s.finishStep("db-2", nil)
	s.reconcile("db-2")
	s.remove("db-2")
	s.over(planner.IncompleteOutcome, "web", "web-0")
}

func TestAFailedAttemptIsStoredWithTheNextClaim(t *testing.T) {
	s := running(t, ownership.StatefulSet, everyReason)
	s.Replica = "one"
	s.ask(planner.ByEviction, "db-3")
	s.reconcile("drain db-3")
	stored, uid := s.Records[0], s.objects["db-3"].UID
	s.Hooks[uid] = planner.HookResult{Step: s.last.Drains[0].Step, Failure: "status 500", FailingSince: s.Now}

	if s.reconcile("drain db-3"); s.Records[0].AddsTo(&stored) {
		t.Error("the failure alone costs a write")
	}
	s.wait(s.last.Recheck.Sub(s.Now))
	if s.reconcile("drain db-3"); !s.Records[0].AddsTo(&stored) || s.Records[0].Pods[uid].Failure == "" {
		t.Errorf("the failure is not stored by %v", s.Now)
	}
}
