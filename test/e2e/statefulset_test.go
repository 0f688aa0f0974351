//go:build e2e

package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"teardown/config"
	"teardown/test/harness"
)

// slowDatabase's pods take a moment to exit, so two that go together overlap.
func slowDatabase(name string, replicas int32) harness.Workload {
	return harness.Workload{Name: name, Replicas: replicas, Linger: 500 * time.Millisecond}
}

func TestStatefulSetDrainsHighestOrdinalFirst(t *testing.T) {
	t.Parallel()
	for _, way := range waysToDelete {
		t.Run(way.String(), func(t *testing.T) {
			t.Parallel()
			ns := harness.NewNamespace(t, way.mode, nil)
			// As text, db-9 would sort after db-10 and db-11.
			set := slowDatabase("db", 4).StatefulSet()
			set.Spec.Ordinals = &appsv1.StatefulSetOrdinals{Start: 8}
			owner := ns.Create(set)
			startBystander(t, ns)
			pods := harness.Reversed(ns.WaitPods("app=db", 4))
			if diff := cmp.Diff([]string{"db-11", "db-10", "db-9", "db-8"}, harness.Names(pods)); diff != "" {
				t.Fatalf("the pods (-want +got):\n%s", diff)
			}

			ns.DeleteWith(owner, way.propagation)

			ns.MustGoInOrder(harness.OneByOne(pods...)...)
			ns.MustBeDeletedBy(harness.FunctionUser, ownGrace, pods...)
			mustHaveHadACloudEvent(t, ns)
			ns.WaitGone(owner)
			ns.WaitEvent("TeardownStarted", "db")
			ns.WaitEvent("TeardownFinished", "db")
			harness.Eventually(t, "the record to go", func() bool { return len(ns.Records()) == 0 })
			mustHaveNoReplacement(t, ns, "app=db", pods)
		})
	}
}

func TestStatefulSetBatchOrderAndGrace(t *testing.T) {
	t.Parallel()
	// The values are as people type them.
	ns := harness.NewNamespace(t, config.Enforce, harness.Policy{
		config.KeyStatefulSetOrder: " Ordinal\r\n",
		config.KeyStatefulSetBatch: "2 ",
		config.KeyStatefulSetGrace: "4",
	})
	owner := ns.Create(harness.Workload{Name: "db", Replicas: 3, Linger: harness.Forever}.StatefulSet())
	startBystander(t, ns)
	pods := ns.WaitPods("app=db", 3)

	ns.Delete(owner)

	ns.MustGoInOrder(pods[:2], pods[2:])
	ns.MustGoTogether(pods[:2]...)
	ns.MustBeDeletedBy(harness.FunctionUser, 4, pods...)
}

func TestStatefulSetInParallel(t *testing.T) {
	t.Parallel()
	ns := harness.NewNamespace(t, config.Enforce, harness.Policy{config.KeyStatefulSetOrder: "parallel"})
	owner := ns.Create(harness.Workload{Name: "db", Replicas: 3, Linger: harness.Forever}.StatefulSet())
	startBystander(t, ns)
	pods := ns.WaitPods("app=db", 3)

	ns.Delete(owner)

	ns.MustGoTogether(pods...)
	ns.MustBeDeletedBy(harness.FunctionUser, ownGrace, pods...)
}

func TestHeldPodSaysWhyUntilTheTimeoutEnds(t *testing.T) {
	t.Parallel()
	harness.Need(t, harness.Containers)
	const timeout = 8 * time.Second
	ns := harness.NewNamespace(t, config.Enforce, harness.Policy{config.KeyTimeout: timeout.String()})
	owner := ns.Create(harness.Workload{Name: "db", Replicas: 2, Grace: 300, Linger: harness.Forever}.StatefulSet())
	startBystander(t, ns)
	pods := ns.WaitPods("app=db", 2)

	deleted := ns.Delete(owner)

	held := ns.WaitEvent("Held", "Pod/db-0")
	if described := ns.Kubectl("describe", "pod", "db-0"); !strings.Contains(described, held.Message) {
		t.Errorf("kubectl describe does not show %q:\n%s", held.Message, described)
	}
	ns.WaitEvent("TimedOut", "db")
	ns.MustBeDeletedBy(harness.FunctionUser, 300, pods...)
	// The start of a teardown is stored to the second.
	if waited := pods[0].Deletion().At.Sub(deleted); waited < timeout-time.Second {
		t.Errorf("db-0 was let go after %v, within the timeout of %v and before db-1 was gone", waited, timeout)
	}
}

func TestStatefulSetReplacementIsSpared(t *testing.T) {
	t.Parallel()
	ns := harness.NewNamespace(t, config.Enforce, nil)
	workload := slowDatabase("db", 3)
	owner := ns.Create(workload.StatefulSet())
	old := ns.WaitPods("app=db", 3)

	ns.Delete(owner)
	ns.Create(workload.StatefulSet())

	ns.MustGoInOrder(harness.OneByOne(harness.Reversed(old)...)...)
	pods := ns.WaitPods("app=db", 3)
	provokeReconcile(ns)
	ns.MustSurvive(pods...)
	mustHaveNoReplacement(t, ns, "app=db", slices.Concat(old, pods))
}

func TestVolumeClaimsFareAsWithoutTheFunction(t *testing.T) {
	t.Parallel()
	for name, mode := range map[string]config.Mode{"stock": config.Off, "enforce": config.Enforce} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ns := harness.NewNamespace(t, mode, nil)
			retained := createWithClaim(t, ns, "retained", appsv1.RetainPersistentVolumeClaimRetentionPolicyType)
			deleted := createWithClaim(t, ns, "deleted", appsv1.DeletePersistentVolumeClaimRetentionPolicyType)
			pods := ns.WaitPods("app", 2)
			harness.Eventually(t, "the controller to make itself the claim's owner", func() bool {
				return ns.Kubectl("get", "persistentvolumeclaim", "data-deleted-0", "--output=jsonpath={.metadata.ownerReferences}") != ""
			})

			ns.Delete(retained)
			ns.Delete(deleted)

			ns.WaitDead(pods...)
			var claims []*harness.Object
			harness.Eventually(t, "one of the two claims to go", func() bool {
				claims = ns.List(corev1.SchemeGroupVersion.WithKind("PersistentVolumeClaim"), "")
				return len(claims) < 2
			})
			if len(claims) != 1 || claims[0].GetName() != "data-retained-0" || claims[0].GetDeletionTimestamp() != nil {
				t.Errorf("want just data-retained-0, untouched, got %v", claims)
			}
			mustNotHaveDeleted(t, ns, "persistentvolumeclaims")
		})
	}
}

// createWithClaim creates a StatefulSet of one pod, and a volume for its claim.
func createWithClaim(t *testing.T, ns *harness.Namespace, name string, whenDeleted appsv1.PersistentVolumeClaimRetentionPolicyType) *harness.Object {
	t.Helper()
	set := slowDatabase(name, 1).StatefulSet()
	set.Spec.PersistentVolumeClaimRetentionPolicy = &appsv1.StatefulSetPersistentVolumeClaimRetentionPolicy{WhenDeleted: whenDeleted}
	addClaims(t, ns, set)
	return ns.Create(set)
}

// addClaims gives each pod of the set the claim "data", and creates a volume for it.
func addClaims(t *testing.T, ns *harness.Namespace, set *appsv1.StatefulSet) {
	t.Helper()
	size := corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Mi")}
	access := []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce}
	class := ns.Name + "-" + set.Name
	for i := range *set.Spec.Replicas {
		name := fmt.Sprint(class, "-", i)
		volume := ns.Create(&corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: corev1.PersistentVolumeSpec{
			Capacity: size, AccessModes: access, StorageClassName: class,
			PersistentVolumeSource: corev1.PersistentVolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: "/run/" + name}},
		}})
		t.Cleanup(func() { ns.Delete(volume) })
	}
	set.Spec.VolumeClaimTemplates = []corev1.PersistentVolumeClaim{{
		ObjectMeta: metav1.ObjectMeta{Name: "data"},
		Spec: corev1.PersistentVolumeClaimSpec{
			AccessModes: access, StorageClassName: &class, Resources: corev1.VolumeResourceRequirements{Requests: size},
		},
	}}
}
