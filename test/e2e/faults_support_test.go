//go:build e2e

package e2e

import (
	"slices"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"teardown/test/harness"
)

const (
	// pausedGrace is longer than a test lasts.
	pausedGrace = 600
	// foreignFinalizer stands for another party's.
	foreignFinalizer = "example.com/cleanup"
)

// pausedSet is a StatefulSet whose deleted pods stay until the test ends them, so
// that a fault can be placed in the middle of a drain on a machine of any speed.
type pausedSet struct {
	t  *testing.T
	ns *harness.Namespace

	spec  *appsv1.StatefulSet
	owner *harness.Object
	// pods are in the default order of a drain, highest ordinal first.
	pods []*harness.Pod
}

func createPausedSet(t *testing.T, ns *harness.Namespace, w harness.Workload) *pausedSet {
	t.Helper()
	harness.Need(t, harness.Audit)
	w.Grace, w.Linger = pausedGrace, harness.Forever
	s := &pausedSet{t: t, ns: ns, spec: w.StatefulSet()}
	if !harness.Has(t, harness.Kubelet) {
		s.spec.Spec.Template.Finalizers = []string{foreignFinalizer}
	}
	s.owner = ns.Create(s.spec)
	s.pods = harness.Reversed(ns.WaitPods(w.Selector(), int(*s.spec.Spec.Replicas)))
	return s
}

func createPausedDatabase(t *testing.T, ns *harness.Namespace, replicas int32) *pausedSet {
	t.Helper()
	return createPausedSet(t, ns, harness.Workload{Name: "db", Replicas: replicas})
}

// begin deletes the set and waits until its first pod has been told to stop.
func (s *pausedSet) begin() {
	s.t.Helper()
	s.ns.Delete(s.owner)
	s.ns.WaitTerminating(s.pods[0])
}

// end lets the pods exit one by one, each once it has been told to stop.
func (s *pausedSet) end(pods ...*harness.Pod) {
	s.t.Helper()
	for _, pod := range pods {
		s.ns.WaitTerminating(pod)
		// Time for a pod that is wrongly deleted along with this one to show.
		time.Sleep(300 * time.Millisecond)
		if harness.Has(s.t, harness.Kubelet) {
			pod.Kill()
		} else if !pod.Gone() {
			removeFinalizers(s.t, s.ns, pod)
		}
		s.ns.WaitDead(pod)
	}
}

// mustFinishInOrder ends what is left, and requires that the function deleted the pods
// one by one, with their own grace.
func (s *pausedSet) mustFinishInOrder() {
	s.t.Helper()
	s.end(slices.DeleteFunc(slices.Clone(s.pods), func(p *harness.Pod) bool { return !p.Alive() })...)
	s.ns.MustGoInOrder(harness.OneByOne(s.pods...)...)
	s.ns.MustBeDeletedBy(harness.FunctionUser, pausedGrace, s.pods...)
}

func removeFinalizers(t *testing.T, ns *harness.Namespace, pod *harness.Pod) {
	t.Helper()
	_, err := ns.Client.CoreV1().Pods(ns.Name).Patch(t.Context(), pod.Name, types.MergePatchType, []byte(`{"metadata":{"finalizers":null}}`), metav1.PatchOptions{})
	harness.Check(t, err)
}

func waitNoRecord(t *testing.T, ns *harness.Namespace) {
	t.Helper()
	harness.Eventually(t, "the records of "+ns.Name+" to go", func() bool { return len(ns.Records()) == 0 })
}

func waitNothingStored(t *testing.T, ns *harness.Namespace) {
	t.Helper()
	harness.Eventually(t, "all that is stored about "+ns.Name+" to go", func() bool {
		return len(ns.Records())+len(ns.Stored("policy"))+len(ns.Stored("finalizers")) == 0
	})
}

func waitPolicyStored(t *testing.T, ns *harness.Namespace) {
	t.Helper()
	harness.Eventually(t, "the policy to be stored", func() bool { return len(ns.Stored("policy")) > 0 })
}

// mustHaveCompleted requires that the teardown of db reported no shortfall and left no record.
func mustHaveCompleted(t *testing.T, ns *harness.Namespace) {
	t.Helper()
	ns.WaitEvent("TeardownFinished", "db", "(completed)")
	waitNoRecord(t, ns)
	for _, reason := range []string{"LostRace", "AlreadyTerminating", "TimedOut"} {
		for _, event := range ns.Events(reason) {
			t.Errorf("nothing went wrong, yet there is an Event %s: %s", reason, event.Message)
		}
	}
}
