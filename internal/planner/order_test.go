package planner_test

import (
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"teardown/config"
	"teardown/internal/ownership"
	"teardown/internal/planner"
)

// leaderAndWorkers has a worker whose StatefulSet belongs to the leader's pod.
func leaderAndWorkers(t *testing.T, stages string) *scene {
	t.Helper()
	s := newScene(t, keys{"rules": `[{name: llm, selector: role, stages: ` + stages + `}]`})
	s.statefulSet("leader", keys{"role": "leader"}, 0)
	s.add(ownership.Pod, "worker-0", keys{"role": "worker"}, s.add(ownership.StatefulSet, "worker", nil, s.objects["leader-0"]))
	s.statefulSet("live", nil, 0)
	return s
}

const workersFirst = `[{name: workers, selector: role=worker}, {name: leaders}]`

func TestStagesThatRunBackwardsAreReported(t *testing.T) {
	s := leaderAndWorkers(t, workersFirst)
	s.remove("leader")
	s.reconcile("leader-0")
	s.mentions(s.told(planner.OrderNotKept, "leader"), "stage workers cannot go first", "Pod/worker-0 descends from pod leader-0")
	s.restart()
	s.remove("leader-0")
	s.reconcile("worker")
	s.reconcile("worker-0")
	s.remove("worker-0")
	s.over(planner.IncompleteOutcome, "live", "live-0")
	s.mentions(s.told(planner.TeardownFinished, "leader"), "2 pods gone, not in the order asked for")
}

func TestAStageDoesNotWaitForItsOwnDependentsInTheForeground(t *testing.T) {
	s := leaderAndWorkers(t, workersFirst)
	s.deleteWith("leader", config.Grace{}, metav1.DeletePropagationForeground)
	s.reconcile("leader-0 Foreground")
	s.reconcile("worker Foreground")
	s.reconcile("worker-0")
	s.told(planner.OrderNotKept, "leader")
	s.survive("live", "live-0")
}

func TestStagesThatCanBeKeptAreNotReported(t *testing.T) {
	t.Run("the owner goes first anyway", func(t *testing.T) {
		s := leaderAndWorkers(t, `[{name: leaders, selector: role=leader}, {name: workers}]`)
		s.remove("leader")
		s.reconcile("leader-0")
		s.told(planner.OrderNotKept)
	})
	t.Run("the namespace is deleted", func(t *testing.T) {
		s := leaderAndWorkers(t, workersFirst)
		s.remove("live", "live-0")
		s.namespace.Deletion = s.Now
		s.reconcile("worker-0")
		s.told(planner.OrderNotKept)
	})
}

// rescue gives a pod an owner that cannot be read.
func (s *scene) rescue(pod string) {
	keeper := s.add(schema.GroupKind{Group: "example.com", Kind: "Keeper"}, "keeper", nil)
	s.remove("keeper")
	rescued := *s.objects[pod]
	rescued.Owners, s.hidden = []ownership.Ref{keeper.Ref}, map[string]ownership.Absence{"Keeper": ownership.Unreadable}
	s.objects[pod] = &rescued
}

func TestAPodWithAnUnreadableOwnerStrandsNoOther(t *testing.T) {
	begin := func(t *testing.T, rescued string) *scene {
		t.Helper()
		s := newScene(t, nil)
		s.statefulSet("db", nil, 0, 1, 2, 3)
		s.remove("db")
		s.reconcile("db-3")
		s.remove("db-3")
		s.rescue(rescued)
		return s
	}
	t.Run("from behind", func(t *testing.T) {
		begin(t, "db-0").reconcile("db-2")
	})
	t.Run("from ahead, for more than half the timeout", func(t *testing.T) {
		s := begin(t, "db-2")
		s.reconcile()
		s.skip(15 * time.Minute)
		s.reconcile("db-1")
		s.told(planner.OrderNotKept, "db")
	})
	t.Run("when it is released", func(t *testing.T) {
		s := begin(t, "db-2")
		s.Release = planner.Release{All: true}
		s.reconcile("db-1", "db-0")
		s.survive("db-2")
	})
}

func TestHeldPodsOfAnUninstalledKindAreReportedAndNotDeleted(t *testing.T) {
	s := newScene(t, nil)
	listed, unlisted := schema.GroupKind{Group: "example.com", Kind: "Cluster"}, schema.GroupKind{Group: "example.com", Kind: "Other"}
	s.Mode, s.Kinds = config.Strict, append(s.Kinds, listed)
	cluster := s.add(listed, "cluster", nil)
	s.add(ownership.Pod, "held", nil, cluster)
	s.add(ownership.Pod, "unheld", nil, s.add(unlisted, "other", nil))
	s.add(ownership.Pod, "shared", nil, cluster, s.add(ownership.StatefulSet, "live", nil))
	s.remove("cluster", "other")
	s.hidden = map[string]ownership.Absence{"Cluster": ownership.Unserved, "Other": ownership.Unserved}
	s.Release = planner.Release{All: true}
	s.reconcile()
	s.mentions(s.told(planner.OwnerNotServed, "held"), "example.com/v1 Cluster", "teardown release")
	if spared := s.last.Spared; len(spared) != 1 || !spared[0].Stranded {
		t.Errorf("spared %+v, want the held pod as stranded", spared)
	}
}
