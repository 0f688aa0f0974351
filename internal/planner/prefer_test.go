package planner_test

import (
	"slices"
	"testing"
	"time"

	"teardown/internal/ownership"
	"teardown/internal/planner"
)

// workers has the four pods of a ReplicaSet, whose controller has asked for these.
func workers(t *testing.T, asked ...string) *scene {
	t.Helper()
	s := running(t, ownership.ReplicaSet, "{name: all}")
	s.setPolicy(keys{"rules": "- {name: db, selector: app=db, prefer: {port: 80, path: /idle}}"})
	s.scale(ownership.Scale{Replicas: 4 - len(asked)})
	s.ask(planner.ByController, asked...)
	s.reconcile()
	return s
}

// idle answers the questions of the last plan, and forgets the answers to others, as the hooks' runner does.
func (s *scene) idle(names ...string) {
	s.ProbeResults = map[planner.ProbeID]planner.ProbeResult{}
	for _, call := range s.last.Probes {
		s.ProbeResults[call.ID] = planner.ProbeResult{Passed: slices.Contains(names, call.Pod.Name)}
	}
}

func TestIdlePodsGoInPlaceOfBusyOnes(t *testing.T) {
	s := workers(t, "db-3", "db-2")
	s.change("db-1", func(o *ownership.Object) { o.Created = 1 })
	s.idle("db-0", "db-1", "db-2")
	s.reconcile()
	s.restart()
	s.idle("db-0", "db-1", "db-2")
	s.reconcile("db-2", "db-1")
	s.mentions(s.told(planner.PodPreferred, "db-1"), "in place of pod db-3")
	s.remove("db-1", "db-2")
	s.over(planner.CompletedOutcome, "db", "db-0", "db-3")
}

func TestIdlePodsGoFromTheFullestNode(t *testing.T) {
	s := workers(t, "db-3")
	for name, node := range map[string]string{"db-0": "a", "db-1": "b", "db-2": "b"} {
		s.change(name, func(o *ownership.Object) { o.Node = node })
	}
	s.idle("db-0", "db-1")
	s.reconcile()
	s.idle("db-0", "db-1")
	s.reconcile("db-1")
}

func TestAPodThatHasTakenWorkIsNotStopped(t *testing.T) {
	for idleByThen, want := range map[string]string{"db-1": "db-1", "": "db-3"} {
		s := workers(t, "db-3")
		s.idle("db-0")
		s.reconcile()
		s.idle(idleByThen)
		s.reconcile()
		s.reconcile()
		if s.idle(idleByThen); idleByThen != "" {
			s.reconcile()
			s.idle(idleByThen)
		}
		s.reconcile(want)
	}
}

func TestAReversalSparesAPreferredPod(t *testing.T) {
	s := workers(t, "db-3")
	s.idle("db-0")
	s.reconcile()
	s.idle("db-0")
	s.scale(ownership.Scale{Replicas: 4})
	s.reconcile()
	s.survive("db", "db-0", "db-1", "db-2", "db-3")
}

func TestPreferHasNoEffectOnAStatefulSet(t *testing.T) {
	s := running(t, ownership.StatefulSet, "{name: all}")
	s.setPolicy(keys{"rules": "- {name: db, selector: app=db, prefer: {port: 80, path: /idle}}"})
	s.scale(ownership.Scale{Replicas: 3})
	s.ask(planner.ByController, "db-3")
	s.reconcile()
	s.verdict("db-3", planner.Allow)
	s.mentions(s.told(planner.PolicyWarning, "db"), "no effect")
}

func TestTheControllersFirstChoiceFillsTheLastPlace(t *testing.T) {
	for _, cheapest := range []string{"db-2", "db-3"} {
		s := workers(t, "db-3", "db-2")
		s.change(cheapest, func(o *ownership.Object) { o.DeletionCost = -1 })
		s.idle("db-0")
		s.reconcile(cheapest)
	}
}

func TestOneRequestFillsAllThePlacesOfAScaleIn(t *testing.T) {
	for unready, want := range map[string][]string{"": {"db-1", "db-0"}, "db-2": {"db-0"}} {
		s := running(t, ownership.ReplicaSet, "{name: all}")
		s.setPolicy(keys{"rules": "- {name: db, selector: app=db, prefer: {port: 80, path: /idle}}"})
		if unready != "" {
			s.change(unready, func(o *ownership.Object) { o.Ready = false })
		}
		s.scale(ownership.Scale{Replicas: 2})
		s.ask(planner.ByController, "db-3")
		s.reconcile()
		s.idle("db-0", "db-1")
		s.reconcile()
		s.idle("db-0", "db-1")
		s.reconcile(want...)
	}
}

func TestWithNobodyIdleThePlacesAreFilledInTheControllersOrder(t *testing.T) {
	s := running(t, ownership.ReplicaSet, "{name: all}")
	s.setPolicy(keys{"rules": "- {name: db, selector: app=db, prefer: {port: 80, path: /idle}}"})
	s.change("db-1", func(o *ownership.Object) { o.Created, o.ReadySince = 2, 3 })
	s.change("db-2", func(o *ownership.Object) { o.Created, o.ReadySince = 1, 4 })
	s.scale(ownership.Scale{Replicas: 2})
	s.ask(planner.ByController, "db-3")
	s.reconcile()
	s.idle()
	s.reconcile("db-3", "db-2")
}

func TestTheControllerWaitsForTheChoiceButNotForLong(t *testing.T) {
	s := workers(t, "db-3")
	provisional := func(want bool, deletes ...string) {
		t.Helper()
		s.ask(planner.ByController, "db-3")
		s.reconcile(deletes...)
		if got := s.last.Answers[planner.RequestID{UID: s.objects["db-3"].UID, By: planner.ByController}]; got.Provisional != want || got.Action == planner.Allow {
			t.Fatalf("the answer is %+v, want a refusal, provisional: %v", got, want)
		}
	}
	provisional(true)
	s.idle("db-0")
	provisional(true)
	s.idle("db-0")
	provisional(false, "db-0")
	s.told(planner.Held)

	s = workers(t, "db-3")
	s.wait(2 * time.Second)
	provisional(false)
}

// answerRound plays one round of questions, and the second question to the pods that are chosen.
func (s *scene) answerRound(idle, stillIdle []string, want ...string) {
	s.t.Helper()
	s.idle(idle...)
	s.reconcile()
	s.idle(stillIdle...)
	s.reconcile(want...)
}

func TestAnIdlePodThatCannotBeDeletedIsPassedOver(t *testing.T) {
	protected := func() *scene {
		s := workers(t, "db-3")
		s.DryRunResults[s.objects["db-0"].UID] = planner.DryRunResult{Refusal: "protected"}
		s.answerRound([]string{"db-0"}, []string{"db-0"})
		s.reconcile()
		return s
	}
	s := protected()
	s.answerRound([]string{"db-0", "db-1"}, []string{"db-1"}, "db-1")
	s.survive("db", "db-0", "db-2", "db-3")

	s = protected()
	s.idle("db-0")
	s.reconcile("db-3")
	s.survive("db", "db-0", "db-1", "db-2")
}

func TestAPodWhoseDeleteWasRefusedIsNotPreferredAgain(t *testing.T) {
	s := workers(t, "db-3")
	s.Refused[s.objects["db-0"].UID] = true
	s.idle("db-0")
	s.reconcile("db-3")
}

func TestAPodThatKeepsChangingItsAnswerIsChosenOnce(t *testing.T) {
	s := workers(t, "db-3")
	s.answerRound([]string{"db-0"}, nil)
	s.reconcile()
	s.idle("db-0")
	s.reconcile("db-3")
	s.survive("db", "db-0", "db-1", "db-2")
}

func TestSilentPodsAreNotWaitedForOneAfterAnother(t *testing.T) {
	timedOut, refused := planner.ProbeResult{Failure: "no reply", TimedOut: true}, planner.ProbeResult{Failure: "connection refused"}
	yes, no := planner.ProbeResult{Passed: true}, planner.ProbeResult{}
	for name, c := range map[string]struct {
		results map[string]planner.ProbeResult
		goes    string
	}{
		"nobody answers":           {map[string]planner.ProbeResult{"db-3": timedOut}, "db-3"},
		"enough say yes":           {map[string]planner.ProbeResult{"db-3": timedOut, "db-0": yes}, "db-0"},
		"the others may be idle":   {map[string]planner.ProbeResult{"db-3": timedOut, "db-0": no}, ""},
		"one fails at once":        {map[string]planner.ProbeResult{"db-3": refused}, ""},
		"a better one may say yes": {map[string]planner.ProbeResult{"db-0": yes}, ""},
	} {
		t.Run(name, func(t *testing.T) {
			s := workers(t, "db-3")
			s.ProbeResults = map[planner.ProbeID]planner.ProbeResult{}
			for _, call := range s.last.Probes {
				if result, known := c.results[call.Pod.Name]; known {
					s.ProbeResults[call.ID] = result
				}
			}
			switch c.goes {
			case "db-3":
				s.reconcile("db-3")
			case "":
				if s.reconcile(); len(s.last.Probes) != 4 {
					t.Errorf("%d pods are asked, want all four still", len(s.last.Probes))
				}
			default:
				s.reconcile()
				s.idle(c.goes)
				s.reconcile(c.goes)
			}
		})
	}
}
