package planner_test

import (
	"slices"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"teardown/config"
	"teardown/internal/ownership"
	"teardown/internal/planner"
)

// keptService is a StatefulSet of one pod, and its Service "svc" as the function and
// the EndpointSlice controller leave it.
func keptService(t *testing.T) *scene {
	t.Helper()
	s := newScene(t, keys{"rules": "[{name: db, selector: app=db, settle: 0s, timeout: 1m, keep: {services: app=db}}]"})
	s.statefulSet("db", keys{"app": "db"}, 0)
	service := s.add(ownership.Service, "svc", keys{"app": "db"})
	service.Labels[config.KeepLabel], service.Finalizers = string(service.UID), []string{config.KeepFinalizer}
	s.add(ownership.EndpointSlice, "slice", keys{config.KeepLabel: string(service.UID)}, service)
	s.reconcile()
	return s
}

func TestEndpointSlicesGoOnlyOnceTheirServiceIsLetGo(t *testing.T) {
	for name, test := range map[string]struct {
		letGo func(*scene)
		// freeing are the actions of the reconcile that takes the finalizer off.
		freeing []string
	}{
		"the pods are gone": {func(s *scene) { s.remove("db-0") }, []string{"free svc"}},
		"a release":         {func(s *scene) { s.Release.All = true }, []string{"free svc"}},
		"by hand":           {func(s *scene) { s.setFinalizer("svc", config.KeepFinalizer, false) }, nil},
	} {
		for propagation, deletion := range map[metav1.DeletionPropagation]string{
			metav1.DeletePropagationForeground: "slice Foreground", metav1.DeletePropagationBackground: "slice",
		} {
			t.Run(name+"/"+string(propagation), func(t *testing.T) {
				s := keptService(t)
				s.deleteWith("svc", config.Grace{}, propagation)
				s.remove("db")
				s.reconcile("db-0")
				s.restart()
				s.reconcile()
				if test.letGo(s); test.freeing != nil {
					s.reconcile(test.freeing...)
				}
				s.reconcile(deletion)
				s.reconcile()
			})
		}
	}
}

func TestALiveServiceThatIsNoLongerKeptKeepsItsEndpointSlices(t *testing.T) {
	s := keptService(t)
	s.setPolicy(nil)
	s.reconcile("free svc")
	s.reconcile()
	s.survive("db", "db-0", "svc", "slice")
	if !slices.Contains(s.last.Finalized, ownership.EndpointSlice) {
		t.Fatalf("a slice that the gate would still hold is no longer read: %v", s.last.Finalized)
	}
	// It is deleted before its controller has taken the label off the slice.
	s.remove("svc")
	s.reconcile("slice")
	s.reconcile()
	if len(s.last.Finalized) > 0 {
		t.Errorf("still read: %v", s.last.Finalized)
	}
}

func TestOnlyEndpointSlicesThatTheGateHeldAreDeleted(t *testing.T) {
	for name, change := range map[string]func(*scene){
		"of a copy of the Service": func(s *scene) { s.objects["slice"].Labels[config.KeepLabel] = "the original's UID" },
		"unlabelled":               func(s *scene) { s.objects["slice"].Labels = nil },
		"orphaned":                 func(s *scene) { s.objects["slice"].Owners = nil },
		"of an unreadable Service": func(s *scene) { s.unreadable = true },
		"in observe":               func(s *scene) { s.Mode = config.Observe },
	} {
		t.Run(name, func(t *testing.T) {
			s := keptService(t)
			change(s)
			s.remove("svc")
			s.reconcile()
		})
	}
}

func TestTheKeepLabelFollowsTheFinalizer(t *testing.T) {
	unlabel := func(s *scene) { delete(s.objects["svc"].Labels, config.KeepLabel) }
	for name, test := range map[string]struct {
		change  func(*scene)
		relabel bool
	}{
		"both":            {func(*scene) {}, false},
		"only finalized":  {unlabel, true},
		"another's label": {func(s *scene) { s.objects["svc"].Labels[config.KeepLabel] = "another UID" }, true},
		"only labelled":   {func(s *scene) { s.setPolicy(nil); s.setFinalizer("svc", config.KeepFinalizer, false) }, true},
		"deleted":         {func(s *scene) { unlabel(s); s.deleteByHand("svc") }, false},
	} {
		t.Run(name, func(t *testing.T) {
			s := keptService(t)
			test.change(s)
			s.reconcile()
			if got := len(s.last.Relabel) > 0; got != test.relabel {
				t.Errorf("relabelled: %t; want %t", got, test.relabel)
			}
		})
	}
}

func TestKeepReadsEndpointSlices(t *testing.T) {
	if kinds := planner.FinalizerKinds(keptService(t).Policy, nil); !slices.Contains(kinds, ownership.EndpointSlice) {
		t.Errorf("only %v are read", kinds)
	}
}
