package planner_test

import (
	"testing"
	"time"

	"teardown/internal/ownership"
	"teardown/internal/planner"
)

func TestAPodThatBecomesLeaderWhileItYieldsGetsTheLeadersStep(t *testing.T) {
	s := newScene(t, dbRule("settle: 0s,", `{name: front, selector: tier=front},
		{name: followers, drain: {port: 80, path: /follower}},
		{name: leader, probe: {port: 80, path: /role}, drain: {port: 80, path: /leader, deadline: 10s}}`))
	s.statefulSet("db", keys{"app": "db"}, 0)
	s.statefulSet("front", keys{"app": "db", "tier": "front"}, 0)
	s.statefulSet("web", nil, 0)
	s.remove("db")
	s.reconcile()
	s.answerProbes("")
	s.reconcile("drain db-0")

	s.remove("front")
	s.reconcile("drain db-0")
	s.answerProbes("")
	s.finishStep("db-0", nil)
	s.reconcile("front-0")
	s.wait(time.Minute)
	s.remove("front-0")

	s.reconcile()
	s.answerProbes("db-0")
	s.reconcile("drain db-0")
	s.runs("db-0", "/leader")
	s.finishStep("db-0", nil)
	s.reconcile("db-0")
	s.survive("web", "web-0")
}

func TestAScaleInThatIsReversedBeforeAProbeHasAnsweredSparesThePod(t *testing.T) {
	s := running(t, ownership.StatefulSet, `{name: followers, drain: {when: scale-in, port: 80, path: /follower}},
		{name: leader, probe: {port: 80, path: /role}, drain: {when: scale-in, port: 80, path: /leader}}`)
	s.scale(ownership.Scale{Replicas: 3, UpdateRevision: "old"})
	s.ask(planner.ByController, "db-3")
	s.reconcile()

	s.scale(ownership.Scale{Replicas: 4, UpdateRevision: "old"})
	s.answerProbes("")
	s.reconcile()
	s.told(planner.PodSpared, "db-3")
	s.survive("db", "db-0", "db-1", "db-2", "db-3")
}
