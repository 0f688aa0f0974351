package planner_test

import (
	"testing"
	"time"

	"teardown/internal/ownership"
	"teardown/internal/planner"
)

const cleanup = "example.com/cleanup"

// operatorLast has a deleted namespace in which only the operator's pod is left.
func operatorLast(t *testing.T) *scene {
	t.Helper()
	s := newScene(t, dbRule("", "{name: last, waitFor: {finalizers: ["+cleanup+"]}}"))
	s.Webhook = true
	s.statefulSet("operator", keys{"app": "db"}, 0)
	s.statefulSet("app", nil, 0, 1)
	s.namespace.Deletion = s.Now
	s.reconcile("app-1")
	if why := s.verdict("operator-0", planner.Hold).Why; why == ownership.AwaitsFinalizers {
		t.Error("the namespace's objects may go while app-0 is held")
	}
	s.remove("app-1")
	s.reconcile("app-0")
	s.remove("app-0")
	s.reconcile()
	s.mentions(s.verdict("operator-0", planner.Hold).Why, ownership.AwaitsFinalizers)
	s.Content = ownership.Content{Deleted: true, Finalizers: map[string]string{cleanup: "2"}}
	s.restart()
	s.reconcile()
	s.mentions(s.last.Open[0].WaitsFor, cleanup+" (on 2)")
	return s
}

func TestAnOperatorStaysUntilItsFinalizersAreGone(t *testing.T) {
	s := operatorLast(t)
	s.Content.Finalizers = map[string]string{"example.com/other": "1"}
	s.reconcile("operator-0")
	s.told(planner.LeftBehind)
}

func TestTheTimeoutNamesTheFinalizersThatAreLeft(t *testing.T) {
	s := operatorLast(t)
	s.wait(10 * time.Minute)
	s.reconcile("operator-0")
	s.mentions(s.told(planner.TimedOut, "operator"), cleanup+" (on 2)")
	s.remove("operator-0")
	s.reconcile()
	s.told(planner.LeftBehind)
}

func TestAnOperatorThatHasStoppedIsNotWaitedFor(t *testing.T) {
	for _, stop := range []func(*scene){
		func(s *scene) { s.remove("operator-0"); s.reconcile() },
		func(s *scene) {
			s.change("operator-0", func(o *ownership.Object) { o.MayRun, o.Finished = false, true })
			s.reconcile("operator-0")
		},
	} {
		s := operatorLast(t)
		stop(s)
		s.mentions(s.told(planner.LeftBehind, "operator"), cleanup)
	}
}

func TestWaitForMeansNothingInALiveNamespace(t *testing.T) {
	deletedUnderRule(t, "{name: last, waitFor: {finalizers: ["+cleanup+"]}}").reconcile("db-0", "db-1", "db-2")
}

func TestWithoutTheWebhookNoFinalizerIsWaitedFor(t *testing.T) {
	s := newScene(t, dbRule("", "{name: last, waitFor: {finalizers: ["+cleanup+"]}}"))
	s.statefulSet("operator", keys{"app": "db"}, 0)
	s.namespace.Deletion = s.Now
	s.reconcile("operator-0")
	s.mentions(s.told(planner.PolicyWarning, s.namespace.Name), "waitFor of rule db has no effect")
}
