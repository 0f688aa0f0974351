//go:build e2e

package e2e

import (
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"teardown/config"
	"teardown/test/harness"
)

// overdueAfter is how long a pod may outstay its grace and still be waited for.
const overdueAfter = 30 * time.Second

func TestPodOnALostNodeIsReportedAndNeverForced(t *testing.T) {
	t.Parallel()
	harness.Need(t, harness.Kubelet)
	ns := harness.NewNamespace(t, config.Enforce, nil)
	// No kubelet answers for this node.
	node := ns.Create(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: ns.Name}})
	t.Cleanup(func() { ns.Delete(node) })
	owner := ns.Create(slowDatabase("db", 2).StatefulSet())
	pod := harness.Workload{Name: "db-2", Grace: 1}.Pod()
	pod.Spec.NodeName, pod.OwnerReferences = node.GetName(), []metav1.OwnerReference{harness.OwnerRef(owner)}
	lost := ns.Create(pod)
	startBystander(t, ns)
	rest := harness.Reversed(ns.WaitPods("app=db", 2))

	ns.Delete(owner)

	mustGoOnWithout(t, ns, lost, "node may be lost", rest)
}

func TestPodWithAFinalizerIsReportedAndNeverForced(t *testing.T) {
	t.Parallel()
	harness.Need(t, harness.Audit)
	ns := harness.NewNamespace(t, config.Enforce, harness.Policy{config.KeyStatefulSetGrace: "1s"})
	owner := ns.Create(slowDatabase("db", 3).StatefulSet())
	startBystander(t, ns)
	pods := harness.Reversed(ns.WaitPods("app=db", 3))
	stuck := ns.List(corev1.SchemeGroupVersion.WithKind("Pod"), "statefulset.kubernetes.io/pod-name=db-2")[0]
	ns.Patch(stuck, `{"metadata": {"finalizers": ["`+foreignFinalizer+`"]}}`)

	ns.Delete(owner)

	mustGoOnWithout(t, ns, stuck, foreignFinalizer, pods[1:])
}

// mustGoOnWithout requires that the rest waited for the pod until it was overdue, and
// that it was then named, and neither forced nor counted as gone.
func mustGoOnWithout(t *testing.T, ns *harness.Namespace, stuck *harness.Object, cause string, rest []*harness.Pod) {
	t.Helper()
	name := stuck.GetName()
	ns.WaitEvent("PodOverdue", "Pod/"+name, cause)
	ns.MustGoInOrder(harness.OneByOne(rest...)...)
	ns.WaitEvent("TeardownFinished", "(incomplete)", "2 pods gone", "still there: Pod/"+name)
	waitNoRecord(t, ns)

	writes := slices.DeleteFunc(ns.Requests(), func(r harness.Request) bool {
		return r.User != harness.FunctionUser || r.Resource != "pods" || r.Name != name || (!r.Deleted() && r.Verb != "patch")
	})
	if len(writes) != 1 || !ns.Exists(stuck) {
		t.Fatalf("%s must get one delete and stay, but got %v", name, writes)
	}
	// The API rounds a deletionTimestamp down to the second.
	if waited := rest[0].Deletion().At.Sub(writes[0].At); waited < overdueAfter-time.Second {
		t.Errorf("%s went %v after %s, which was not yet overdue", rest[0].Name, waited, name)
	}
}

func TestTimeoutThatRunsOut(t *testing.T) {
	t.Parallel()
	const timeout = 5 * time.Second
	for onTimeout, grace := range map[config.OnTimeout]int64{config.TimeoutRelease: pausedGrace, config.TimeoutKill: 1} {
		t.Run(string(onTimeout), func(t *testing.T) {
			t.Parallel()
			ns := harness.NewNamespace(t, config.Enforce, harness.Policy{
				config.KeyTimeout: timeout.String(), config.KeyOnTimeout: string(onTimeout), config.KeyStatefulSetGrace: "200s",
			})
			startBystander(t, ns)
			db := createPausedDatabase(t, ns, 3)

			deleted := ns.Delete(db.owner)

			ns.WaitEvent("TimedOut", "db", "Pod/db-1, Pod/db-0")
			ns.MustBeDeletedBy(harness.FunctionUser, 200, db.pods[0])
			ns.MustBeDeletedBy(harness.FunctionUser, grace, db.pods[1:]...)
			if waited := db.pods[1].Deletion().At.Sub(deleted); waited < timeout {
				t.Errorf("db-1 was let go after %v, within the timeout of %v", waited, timeout)
			}
			db.end(db.pods...)
			ns.WaitEvent("TeardownFinished", "(timed_out)")
			waitNoRecord(t, ns)
		})
	}
}

// A rule's teardown stays open while one of its pods sits out a long grace.
func TestLaterDeletionDoesNotInheritASpentTimeout(t *testing.T) {
	t.Parallel()
	ns := harness.NewNamespace(t, config.Enforce, harness.Policy{config.KeyOnTimeout: "kill", config.KeyRules: `
- name: data
  selector: tier=data
  timeout: 4s
  stages: [{name: all, order: reverse-ordinal, batch: 1}]`})
	startBystander(t, ns)
	later := ns.Create(harness.Workload{Name: "later", Labels: labelled("tier=data")}.StatefulSet())
	first := createPausedSet(t, ns, harness.Workload{Name: "first", Replicas: 2, Labels: labelled("tier=data")})
	pods := ns.WaitPods("app=later", 1)
	first.begin()
	ns.MustBeDeletedBy(harness.FunctionUser, 1, first.pods[1])

	ns.Delete(later)

	ns.MustBeDeletedBy(harness.FunctionUser, ownGrace, pods...)
}

func TestReplacementWaitsAndIsToldWhy(t *testing.T) {
	t.Parallel()
	ns := harness.NewNamespace(t, config.Enforce, nil)
	db := createPausedDatabase(t, ns, 2)
	db.begin()

	replacement := ns.Create(db.spec)

	if event := ns.WaitEvent("SuccessorWaiting", "StatefulSet/db", "on-recreate"); event.InvolvedObject.UID != replacement.GetUID() {
		t.Errorf("kubectl describe will not show the Event, which is about %v and not the successor", event.InvolvedObject)
	}
	ns.MustSurvive(db.pods[1])
	db.mustFinishInOrder()
	mustHaveCompleted(t, ns)
	ns.MustSurvive(ns.WaitPods("app=db", 2)...)
}

func TestReplacementReleasesTheOldPods(t *testing.T) {
	t.Parallel()
	ns := harness.NewNamespace(t, config.Enforce, harness.Policy{config.KeyOnRecreate: "release", config.KeyOnTimeout: "kill"})
	db := createPausedDatabase(t, ns, 3)
	db.begin()
	ns.MustSurvive(db.pods[1:]...)

	ns.Create(db.spec)

	ns.WaitEvent("Released", "created again")
	ns.MustBeDeletedBy(harness.FunctionUser, pausedGrace, db.pods...)
	db.end(db.pods...)
	ns.WaitEvent("TeardownFinished", "(released)")
	waitNoRecord(t, ns)
	ns.MustSurvive(ns.WaitPods("app=db", 3)...)
}
