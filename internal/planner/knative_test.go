package planner_test

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"teardown/config"
	"teardown/internal/ownership"
	"teardown/internal/planner"
)

func (s *scene) descendToPods() {
	s.t.Helper()
	for _, level := range []string{"configuration", "revision", "deployment", "replicaset"} {
		s.reconcile(level)
	}
}

func TestKnativeServiceGoesTopDownAndItsRouteLast(t *testing.T) {
	s := newScene(t, nil)
	s.knativeService("web-a", "web-b", "skipped")
	s.objects["skipped"].Labels[config.SkipLabel] = "true"
	s.statefulSet("db", s.objects["web-a"].Labels, 0)
	s.remove("web")
	s.descendToPods()
	s.reconcile("web-a 1s", "web-b 1s")
	if s.Records[0].Stored {
		t.Error("a teardown in which nothing waits would be stored")
	}
	s.restart()
	s.reconcile("route")
	s.told(planner.AlreadyTerminating)
	s.remove("web-a", "web-b")
	s.over(planner.CompletedOutcome, "db", "db-0", "skipped")
}

func TestKnativeServiceInTheForeground(t *testing.T) {
	s := newScene(t, nil)
	s.knativeService("web-a")
	s.deleteWith("web", config.Grace{}, metav1.DeletePropagationForeground)
	for _, level := range []string{"configuration", "revision", "deployment", "replicaset"} {
		s.reconcile(level + " Foreground")
	}
	s.reconcile("web-a 1s")
	s.reconcile("route Foreground")
}

func TestKnativeServiceWithoutPods(t *testing.T) {
	s := newScene(t, nil)
	s.knativeService()
	s.remove("web")
	s.descendToPods()
	s.reconcile("route")
	s.over(planner.CompletedOutcome)
}

func TestARetiredRevisionKeepsItsGrace(t *testing.T) {
	s := newScene(t, nil)
	s.knativeService("web-a")
	s.remove("revision")
	s.reconcile("deployment")
	s.reconcile("replicaset")
	s.reconcile("web-a")
	s.survive("web", "route", "configuration")
}

func TestARefusedDeleteStopsTheDescent(t *testing.T) {
	s := newScene(t, nil)
	s.knativeService("web-a")
	s.remove("web", "configuration", "revision", "route")
	s.Refused[s.objects["deployment"].UID] = true
	s.reconcile("deployment")
	s.reconcile("deployment")
	s.survive("deployment", "replicaset", "web-a")
}

func TestOverridesOutliveTheRouteAndARestart(t *testing.T) {
	twenty, bad := "20", "soon"
	for name, tt := range map[string]struct {
		override func(route, pod *ownership.Object)
		want     string
		invalid  []string
	}{
		"service's grace":  {override: func(route, _ *ownership.Object) { route.GraceOverride = &twenty }, want: "web-a 20s"},
		"service's skip":   {override: func(route, _ *ownership.Object) { route.Labels = keys{config.SkipLabel: "true"} }, want: "web-a"},
		"a bad annotation": {override: func(route, _ *ownership.Object) { route.GraceOverride = &bad }, want: "web-a", invalid: []string{"web"}},
		"the pod's wins": {override: func(route, pod *ownership.Object) {
			route.Labels, pod.GraceOverride = keys{config.SkipLabel: "true"}, &twenty
		}, want: "web-a 20s"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t, nil)
			s.Reaper = true
			s.knativeService("web-a")
			tt.override(s.objects["route"], s.objects["web-a"])
			s.remove("web")
			s.descendToPods()
			s.reconcile(tt.want)
			s.reconcile("route")
			s.restart()
			s.reconcile()
			s.told(planner.InvalidOverride, tt.invalid...)
			s.told(planner.AlreadyTerminating)
		})
	}
}

func TestAnAlreadyTerminatingPodIsDeletedAgainOnlyForTheReaper(t *testing.T) {
	for _, reaper := range []bool{false, true} {
		s := newScene(t, nil)
		s.Reaper = reaper
		s.knativeService("web-a")
		s.deleteByHand("web-a")
		s.remove("web")
		s.descendToPods()
		if reaper {
			s.reconcile("route", "web-a 1s")
		} else {
			s.reconcile("route")
		}
		s.reconcile()
		s.mentions(s.told(planner.AlreadyTerminating, "web-a"), "grace of 1m0s", "reaper")
		s.told(planner.LostRace)
	}
}

func TestALostRaceIsReported(t *testing.T) {
	s := newScene(t, nil)
	s.knativeService("web-a")
	s.remove("web", "route", "configuration", "revision", "deployment", "replicaset")
	s.deleteByHand("web-a")
	s.reconcile()
	s.mentions(s.told(planner.LostRace, "web"), "Pod/web-a")
	s.remove("web-a")
	s.over(planner.IncompleteOutcome)
}
