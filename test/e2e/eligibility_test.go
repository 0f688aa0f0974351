//go:build e2e

package e2e

import (
	"fmt"
	"slices"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"teardown/config"
	"teardown/test/harness"
)

var replicaSetKind = appsv1.SchemeGroupVersion.WithKind("ReplicaSet")

// createBareOwner creates an owner that makes no pods of its own.
func createBareOwner(ns *harness.Namespace, name string) *harness.Object {
	set := harness.Workload{Name: name}.StatefulSet()
	set.Spec.Replicas = new(int32(0))
	return ns.Create(set)
}

func createOwnedPod(ns *harness.Namespace, name string, owners ...metav1.OwnerReference) {
	pod := harness.Workload{Name: name}.Pod()
	pod.OwnerReferences = owners
	ns.Create(pod)
}

func TestOtherEligiblePodsGoAtOnceWithTheirOwnGrace(t *testing.T) {
	t.Parallel()
	for _, mode := range []config.Mode{config.Enforce, config.Strict} {
		t.Run(string(mode), func(t *testing.T) {
			t.Parallel()
			testOtherEligiblePods(t, mode)
		})
	}
}

func testOtherEligiblePods(t *testing.T, mode config.Mode) {
	t.Helper()
	ns := harness.NewNamespace(t, mode, harness.Policy{config.KeyStatefulSetGrace: "5s", config.KeyServiceGrace: "5s"})
	web := harness.Workload{Name: "web", Replicas: 2, Grace: 45, Linger: harness.Forever}
	job := harness.Workload{Name: "batch", Grace: 35, Linger: harness.Forever}.Job()
	owners := []*harness.Object{ns.Create(web.Deployment()), ns.Create(job)}
	startBystander(t, ns)
	webPods, jobPods := ns.WaitPods("app=web", 2), ns.WaitPods("app=batch", 1)

	for _, owner := range owners {
		ns.Delete(owner)
	}

	all := slices.Concat(webPods, jobPods)
	ns.MustGoTogether(all...)
	// The webhook holds no pod of which the policy asks nothing, so in enforce the collector may be first.
	for grace, pods := range map[int64][]*harness.Pod{45: webPods, 35: jobPods} {
		for _, pod := range pods {
			if user := pod.Deletion().User; mode == config.Enforce && user == harness.CollectorUser {
				ns.MustBeDeletedBy(user, grace, pod)
			} else {
				ns.MustBeDeletedBy(harness.FunctionUser, grace, pod)
			}
		}
	}
	mustHaveNoReplacement(t, ns, "app=web", webPods)
	ns.SetPolicy(harness.Policy{})
	provokeReconcile(ns)
	for _, event := range ns.Events("") {
		if event.Type == corev1.EventTypeWarning {
			t.Errorf("nothing went wrong, yet there is an Event %s: %s", event.Reason, event.Message)
		}
	}
}

func TestOrphanedPodsAreSpared(t *testing.T) {
	t.Parallel()
	ns := harness.NewNamespace(t, config.Enforce, nil)
	plain := ns.Create(harness.Workload{Name: "plain"}.StatefulSet())
	// With another finalizer, the events that follow the orphaning show no sign of it.
	set := harness.Workload{Name: "finalized"}.StatefulSet()
	set.Finalizers = []string{"example.com/operator"}
	finalized := ns.Create(set)
	pods := ns.WaitPods("app", 2)

	ns.DeleteWith(plain, metav1.DeletePropagationOrphan)
	ns.DeleteWith(finalized, metav1.DeletePropagationOrphan)
	harness.Eventually(t, "the orphaning to end", func() bool { return len(ns.Current(finalized).GetFinalizers()) == 1 })
	ns.Patch(finalized, `{"metadata": {"finalizers": null}}`)

	ns.WaitGone(plain, finalized)
	provokeReconcile(ns)
	ns.MustSurvive(pods...)
}

func TestPodLivesWhileAnyOwnerDoes(t *testing.T) {
	t.Parallel()
	ns := harness.NewNamespace(t, config.Enforce, nil)
	first, second := createBareOwner(ns, "first"), createBareOwner(ns, "second")
	createOwnedPod(ns, "shared", harness.OwnerRef(first), harness.OwnerRef(second))
	pods := ns.WaitPods("app=shared", 1)

	ns.Delete(first)
	provokeReconcile(ns)
	ns.MustSurvive(pods...)

	ns.Delete(second)
	ns.MustBeDeletedBy(harness.FunctionUser, ownGrace, pods...)
}

func TestOwnerWaitingOnAFinalizerMakesNothingEligible(t *testing.T) {
	t.Parallel()
	ns := harness.NewNamespace(t, config.Enforce, nil)
	set := slowDatabase("db", 2).StatefulSet()
	set.Finalizers = []string{"example.com/operator"}
	owner := ns.Create(set)
	pods := ns.WaitPods("app=db", 2)

	ns.Delete(owner)
	provokeReconcile(ns)
	ns.MustSurvive(pods...)

	ns.Patch(owner, `{"metadata": {"finalizers": null}}`)
	ns.MustGoInOrder(pods[1:], pods[:1])
}

func TestLabelsProveNoOwnership(t *testing.T) {
	t.Parallel()
	ns := knativeNamespace(t, nil)
	service := ns.Create(stubbornService("shop", 1).KnativeService())
	eligible := serve(ns, service, 1)
	ns.Create(harness.Workload{Name: "lookalike", Labels: map[string]string{
		"serving.knative.dev/service":    "shop",
		"serving.knative.dev/serviceUID": string(service.GetUID()),
	}}.StatefulSet())
	lookalike := ns.WaitPods("app=lookalike", 1)

	ns.Delete(service)

	mustHaveStoppedNow(t, ns, service, eligible)
	ns.MustSurvive(lookalike...)
}

// Orphaning changes only the ReplicaSet, so a pod's preconditions would still pass.
func TestPodIsNotJudgedByItsGrandparent(t *testing.T) {
	t.Parallel()
	ns := harness.NewNamespace(t, config.Enforce, nil)
	var deployments []*harness.Object
	for i := range 4 {
		deployments = append(deployments, ns.Create(harness.Workload{Name: fmt.Sprint("web", i)}.Deployment()))
	}
	pods := ns.WaitPods("app", len(deployments))

	for _, deployment := range deployments {
		ns.DeleteWith(deployment, metav1.DeletePropagationOrphan)
	}

	ns.WaitGone(deployments...)
	provokeReconcile(ns)
	ns.MustSurvive(pods...)
	mustNotHaveDeleted(t, ns, "replicasets")
}

// Read at the path that its reference suggests, each of these owners gives a 404.
func TestA404IsNotTakenForAnOwnersEnd(t *testing.T) {
	t.Parallel()
	ns := harness.NewNamespace(t, config.Enforce, nil)
	retiredVersion := harness.OwnerRef(createBareOwner(ns, "db"))
	retiredVersion.APIVersion = "apps/v1beta2"
	createOwnedPod(ns, "retired-version", retiredVersion)
	createOwnedPod(ns, "cluster-scoped", harness.OwnerRef(ns.List(corev1.SchemeGroupVersion.WithKind("Node"), "")[0]))
	createOwnedPod(ns, "unknown-kind", metav1.OwnerReference{APIVersion: "example.com/v1", Kind: "Unheard", Name: "of", UID: "1"})
	pods := ns.WaitPods("app", 3)

	provokeReconcile(ns)

	ns.MustSurvive(pods...)
}

// A delete that asks for background propagation would override the finalizer.
func TestPresetOrphanFinalizerIsHonoured(t *testing.T) {
	t.Parallel()
	ns := knativeNamespace(t, nil)
	service := ns.Create(stubbornService("shop", 1).KnativeService())
	pods := serve(ns, service, 1)
	replicaSet := ns.Patch(ns.List(replicaSetKind, "app=shop")[0], `{"metadata": {"finalizers": ["orphan"]}}`)
	// The collector would get it right, and must not get there first.
	refuseDeletes(t, ns, "replicasets", replicaSet.GetName(), harness.CollectorUser)

	ns.Delete(service)

	ns.WaitGone(replicaSet)
	provokeReconcile(ns)
	ns.MustSurvive(pods...)
}

// Below an owner that stays, deleted pods would come back and be deleted for ever.
func TestRefusedDeleteStopsTheDescent(t *testing.T) {
	t.Parallel()
	ns := knativeNamespace(t, nil)
	service := ns.Create(stubbornService("shop", 1).KnativeService())
	pods := serve(ns, service, 1)
	replicaSet := ns.List(replicaSetKind, "app=shop")[0]
	lift := refuseDeletes(t, ns, "replicasets", replicaSet.GetName(), harness.CollectorUser, harness.FunctionUser)

	ns.Delete(service)

	ns.WaitEvent("DeleteRefused", replicaSet.GetName())
	provokeReconcile(ns)
	ns.MustSurvive(pods...)

	lift()
	mustHaveStoppedNow(t, ns, service, pods)
}
