package planner_test

import (
	"fmt"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"teardown/config"
	"teardown/internal/ownership"
	"teardown/internal/planner"
)

func custom(name string) schema.GroupKind { return schema.GroupKind{Group: "example.com", Kind: name} }

// fleet is a listed owner with a child that has twelve of its own.
func fleet(t *testing.T) (s *scene, machines []string) {
	t.Helper()
	s = newScene(t, nil)
	s.Foreground = []schema.GroupKind{custom("Fleet")}
	owner := s.add(custom("Fleet"), "fleet", nil)
	owner.Selector = labels.SelectorFromSet(labels.Set{"fleet": "yes"})
	set := s.add(custom("Set"), "set", nil, owner)
	for i := range 12 {
		machines = append(machines, s.add(custom("Machine"), fmt.Sprintf("m%02d", i), nil, set).Name)
	}
	s.add(custom("Machine"), "stray", keys{"fleet": "yes"})
	s.add(custom("Machine"), "shared", nil, set, s.objects["stray"])
	s.reconcile("hold fleet")
	return s, machines
}

func TestAnOwnerOutlastsDescendantsWhoseParentHasGone(t *testing.T) {
	s, machines := fleet(t)
	s.deleteByHand("fleet")
	s.reconcile("set")
	s.mentions(s.told(planner.WaitingForDescendants, "fleet"), "Machine/m09 and 3 more")
	s.mentions(s.told(planner.LeftBehind, "fleet"), ": Machine/stray.")
	s.restart()
	s.reconcile()
	s.remove(machines...)
	s.reconcile("free fleet")
	s.told(planner.NotHeld)
	s.survive("stray", "shared")
}

func TestAnOwnerThatDoesNotWait(t *testing.T) {
	t.Run("when it orphans", func(t *testing.T) {
		s, _ := fleet(t)
		s.deleteWith("fleet", config.Grace{}, metav1.DeletePropagationOrphan)
		s.reconcile("free fleet")
	})
	t.Run("past its timeout, nor deletes anything while its operator works", func(t *testing.T) {
		s, _ := fleet(t)
		s.setFinalizer("fleet", "example.com/operator", true)
		s.deleteByHand("fleet")
		s.reconcile()
		s.Now = s.last.Recheck
		s.reconcile("free fleet")
		s.mentions(s.told(planner.TimedOut, "fleet"), "Machine/m00")
	})
	t.Run("for a dependent that we may not delete", func(t *testing.T) {
		s, _ := fleet(t)
		s.Refused[s.objects["set"].UID] = true
		s.deleteByHand("fleet")
		s.reconcile("free fleet")
		s.mentions(s.told(planner.NotHeld, "fleet"), "may not delete Set/set")
	})
	t.Run("with a dependent that another owner could still orphan", func(t *testing.T) {
		s, _ := fleet(t)
		s.add(ownership.Pod, "pod", nil, s.objects["fleet"], s.objects["stray"])
		s.deleteByHand("fleet")
		s.reconcile("free fleet")
		s.mentions(s.told(planner.NotHeld, "fleet"), "Pod pod also belongs to Machine stray")
	})
	for _, second := range []string{"set", "m00"} {
		t.Run("with a dependent for which "+second+" will wait in the foreground", func(t *testing.T) {
			s, _ := fleet(t)
			s.setFinalizer("set", metav1.FinalizerDeleteDependents, true)
			s.add(ownership.Pod, "pod", nil, s.objects["fleet"], s.objects[second])
			s.deleteByHand("fleet")
			s.reconcile("free fleet")
			s.mentions(s.told(planner.NotHeld, "fleet"), "Pod pod also belongs to", second)
			if !s.last.Finalizers[0].BeforeDeletes {
				t.Error("the finalizer must come off before anything is deleted")
			}
		})
	}
	t.Run("past its timeout, with a shared dependent", func(t *testing.T) {
		s, _ := fleet(t)
		s.setFinalizer("fleet", "example.com/operator", true)
		s.add(ownership.Pod, "pod", nil, s.objects["fleet"], s.objects["stray"])
		s.deleteByHand("fleet")
		s.reconcile()
		s.Now = s.last.Recheck
		s.reconcile("free fleet")
		if !s.last.Finalizers[0].BeforeDeletes {
			t.Error("the finalizer must come off before anything is deleted")
		}
	})
	t.Run("behind a kind that we cannot read", func(t *testing.T) {
		s, machines := fleet(t)
		s.remove(append(machines, "set")...)
		s.hidden = map[string]ownership.Absence{"Set": ownership.Unreadable}
		s.deleteByHand("fleet")
		s.reconcile("free fleet")
		s.mentions(s.told(planner.NotHeld, "fleet"), "cannot read the kind Set.example.com")
	})
}

func TestAnOwnersTimeoutBeginsOnlyOnce(t *testing.T) {
	s := newScene(t, nil)
	s.Foreground = []schema.GroupKind{ownership.Deployment}
	s.add(ownership.Deployment, "app", nil).Finalizers = []string{"example.com/operator"}
	s.reconcile("hold app")
	s.deleteByHand("app")
	s.reconcile()
	s.Now = s.last.Recheck
	s.restart()
	s.reconcile("free app")
	// That write failed.
	s.setFinalizer("app", config.ForegroundFinalizer, true)
	s.reconcile("free app")
	s.reconcile()
	if len(s.Records) > 0 {
		t.Errorf("the record outlasts the finalizer: %+v", s.Records)
	}
}

// listedDeployment is app, its ReplicaSet with a finalizer, and a pod.
func listedDeployment(t *testing.T, finalizers ...string) *scene {
	t.Helper()
	s := newScene(t, nil)
	s.Foreground = []schema.GroupKind{ownership.Deployment}
	set := s.add(ownership.ReplicaSet, "set", nil, s.add(ownership.Deployment, "app", nil))
	set.Finalizers = finalizers
	s.add(ownership.Pod, "pod", nil, set)
	s.reconcile("hold app")
	s.deleteByHand("app")
	return s
}

func TestAWaitingOwnerChangesTheFateOfNoDescendant(t *testing.T) {
	t.Run("below another party's finalizer", func(t *testing.T) {
		s := listedDeployment(t, "example.com/operator")
		s.reconcile("set")
		s.reconcile()
		s.survive("pod")
		s.setFinalizer("set", "example.com/operator", false)
		s.reconcile("pod")
		s.remove("pod")
		s.reconcile("free app")
	})
	t.Run("below a preset orphan finalizer", func(t *testing.T) {
		s := listedDeployment(t, metav1.FinalizerOrphanDependents)
		s.reconcile("set Orphan")
		s.reconcile()
		s.objects["pod"].Owners = nil
		s.remove("set")
		s.reconcile("free app")
		s.survive("pod")
	})
}

func TestAWaitingOwnerLeavesItsConfigMapToTheCollector(t *testing.T) {
	s := listedDeployment(t)
	s.add(schema.GroupKind{Kind: "ConfigMap"}, "settings", nil, s.objects["app"])
	s.add(ownership.Pod, "skipped", keys{config.SkipLabel: "true"}, s.objects["app"])
	s.reconcile("set", "skipped")
	s.reconcile("pod")
	s.remove("pod", "skipped")
	s.reconcile("free app")
	s.mentions(s.told(planner.NotHeld, "app"), "may not delete ConfigMap/settings")
	s.survive("settings")
}

func TestAReleaseWhoseWriteFailsBeginsNoNewTimeout(t *testing.T) {
	s, _ := fleet(t)
	s.setFinalizer("fleet", "example.com/operator", true)
	s.deleteByHand("fleet")
	s.reconcile()
	waiting, end := *s.objects["fleet"], s.last.Recheck
	s.Release = planner.Release{All: true}
	s.reconcile("free fleet")
	s.Release, s.objects["fleet"] = planner.Release{}, &waiting
	s.restart()
	s.Now = end
	s.reconcile("free fleet")
	s.reconcile()
	if len(s.Records) > 0 {
		t.Errorf("the record outlasts the finalizer: %+v", s.Records)
	}
}
