//go:build e2e

package e2e

import (
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"teardown/config"
	"teardown/test/harness"
)

func TestAnEvictionAndARolloutLeaveTwoOfThreeServing(t *testing.T) {
	t.Parallel()
	besideStock(t, func(t *testing.T, mode config.Mode) {
		ns := namespaceWithBatch(t, mode, 1, config.Reasons()...)
		set := slowMembers(mode, 3).StatefulSet()
		set.Spec.PodManagementPolicy = appsv1.OrderedReadyPodManagement
		pods := startGated(t, ns, set)
		createBudget(t, ns, "quorum")

		mustAcceptEviction(t, ns, pods[0])
		awaitGoing(t, mode, config.ReasonEviction, 1, pods[:1])
		ns.Kubectl("rollout", "restart", "statefulset/db")
		if mode != config.Off {
			ns.WaitEvent("Held", "Pod/db-2")
		}
		mustBeSpared(t, ns, pods[1:]...)

		finish(t, ns, mode, pods[0])
		harness.Eventually(t, "a replacement", func() bool { return len(ns.PodsSeen("app=db")) == 4 })
		mustRefuseEviction(t, ns, pods[1])
		mustBeSpared(t, ns, pods[1:]...)

		setReady(t, ns, "db-0", corev1.ConditionTrue)
		awaitGoing(t, mode, config.ReasonRollout, 1, pods[2:])
		awaitOutOfService(t, ns, mode)
		mustRefuseEviction(t, ns, pods[1])
		mustBeSpared(t, ns, pods[1])
	})
}

// awaitOutOfService waits until the budget "quorum" counts a pod that Kubernetes has deleted.
// It never counts one that is draining, which is the function's to do.
func awaitOutOfService(t *testing.T, ns *harness.Namespace, mode config.Mode) {
	t.Helper()
	if mode == config.Off {
		awaitDisruptionsAllowed(t, ns, "quorum", 0)
	}
}

func TestABudgetCountsADrainingPodAgainstAnEvictionWithoutSteps(t *testing.T) {
	t.Parallel()
	besideStock(t, func(t *testing.T, mode config.Mode) {
		ns := namespaceWithSteps(t, mode, config.ReasonRollout)
		ns.Create(slowMembers(mode, 2).StatefulSet())
		pods := ns.WaitPods("app=db", 2)
		createBudget(t, ns, "quorum")

		ns.Kubectl("rollout", "restart", "statefulset/db")
		awaitGoing(t, mode, config.ReasonRollout, 1, pods[1:])
		awaitOutOfService(t, ns, mode)
		mustRefuseEviction(t, ns, pods[0])
		mustBeSpared(t, ns, pods[0])
	})
}

func TestMaxUnavailableCountsAPodThatDrainsForAnEviction(t *testing.T) {
	t.Parallel()
	besideStock(t, func(t *testing.T, mode config.Mode) {
		ns := namespaceWithBatch(t, mode, 3, config.Reasons()...)
		deployment := slowMembers(mode, 3).Deployment()
		deployment.Spec.Strategy.RollingUpdate = &appsv1.RollingUpdateDeployment{MaxSurge: new(intstr.FromInt32(0)), MaxUnavailable: new(intstr.FromInt32(1))}
		// Only the first pods ever become Ready.
		deployment.Spec.Template.Spec.ReadinessGates = []corev1.PodReadinessGate{{ConditionType: servingCondition}}
		ns.Create(deployment)
		harness.Eventually(t, "three pods", func() bool { return len(ns.PodsSeen("app=db")) == 3 })
		for _, name := range ns.PodsSeen("app=db") {
			setReady(t, ns, name, corev1.ConditionTrue)
		}
		pods := ns.WaitPods("app=db", 3)
		// Left to itself, the controller would pick this one.
		ns.Kubectl("annotate", "pod", pods[2].Name, corev1.PodDeletionCost+"=-1")

		mustAcceptEviction(t, ns, pods[0])
		awaitGoing(t, mode, config.ReasonEviction, 1, pods[:1])
		ns.Kubectl("rollout", "restart", "deployment/db")
		ns.Kubectl("wait", "deployment/db", "--for=jsonpath={.status.updatedReplicas}=1", "--timeout=1m")
		mustBeSpared(t, ns, pods[1:]...)
		finish(t, ns, mode, pods[0])
		mustBeSpared(t, ns, pods[1:]...)
	})
}

func TestABatchHoldsAcrossWorkloads(t *testing.T) {
	t.Parallel()
	ns := namespaceWithBatch(t, config.Enforce, 1, config.ReasonScaleIn)
	for _, zone := range []string{"a", "b"} {
		members := memberWorkload(2)
		members.Name, members.Labels = zone, labelled("app=db,zone="+zone)
		set := members.StatefulSet()
		set.Spec.Selector.MatchLabels = members.Labels
		ns.Create(set)
	}
	a, b := ns.WaitPods("zone=a", 2), ns.WaitPods("zone=b", 2)

	ns.Kubectl("scale", "statefulset", "a", "b", "--replicas=1")
	ns.WaitEvent("Held", "Pod/a-1")
	ns.WaitEvent("Held", "Pod/b-1")
	first, second := awaitDraining(t, config.ReasonScaleIn, 1, []*harness.Pod{a[1], b[1]})
	mustBeSpared(t, ns, second...)

	tell(t, "drained", "yes", a[1], b[1])
	ns.MustGoInOrder(first, second)
	mustDrainOnlyFor(t, config.ReasonScaleIn, a[1], b[1])
	mustBeSpared(t, ns, a[0], b[0])
}

func TestAnEvictedSurplusPodRunsItsScaleInStepsToTheEnd(t *testing.T) {
	t.Parallel()
	for name, reasons := range map[string][]config.Reason{"with eviction steps": config.Reasons(), "without": {config.ReasonScaleIn}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ns := namespaceWithSteps(t, config.Enforce, reasons...)
			set := memberWorkload(3).StatefulSet()
			set.Spec.PodManagementPolicy = appsv1.OrderedReadyPodManagement
			ns.Create(set)
			pods := ns.WaitPods("app=db", 3)
			ns.Kubectl("scale", "statefulset", "db", "--replicas=1")
			awaitNote(t, "scale-in", pods[2])

			// The controller has yet to ask for db-1, and db-2 is in the middle of its step.
			mustAcceptEviction(t, ns, pods[1:]...)
			ns.MustSurvive(pods...)
			finish(t, ns, config.Enforce, pods[1:]...)
			mustDrainOnlyFor(t, config.ReasonScaleIn, pods[1:]...)
			mustBeSpared(t, ns, pods[0])
		})
	}
}

func TestAnUninstallDuringAScaleInKeepsTheOrderOfStages(t *testing.T) {
	t.Parallel()
	harness.Need(t, harness.Kubelet)
	ns := harness.NewNamespace(t, config.Enforce, harness.Policy{config.KeyRules: `
- name: shop
  selector: app in (front, db)
  settle: 1m
  stages:
    - {name: front, selector: app=front, drain: ` + stepsFor(config.ReasonDelete) + `}
    - {name: db, drain: ` + stepsFor(config.ReasonScaleIn, config.ReasonDelete) + `}`})
	startBystander(t, ns)
	web := memberWorkload(1)
	web.Name = "front"
	frontSet := ns.Create(web.StatefulSet())
	dbSet, db := startMembers(t, ns, 2)
	front := ns.WaitPods("app=front", 1)
	ns.Kubectl("scale", "statefulset", "db", "--replicas=1")
	awaitNote(t, "scale-in", db[1])

	ns.Delete(dbSet)
	ns.Delete(frontSet)
	awaitNote(t, "delete", front...)
	tell(t, "drained", "yes", db...)
	// A step is asked whether it is done at least every five seconds.
	harness.Consistently(t, 6*time.Second, "the second stage waits for the first", func() bool { return !db[0].Terminating() && !db[1].Terminating() })
	mustBeSpared(t, ns, db[0])

	tell(t, "drained", "yes", front...)
	ns.MustGoInOrder(front, db)
	mustDrainOnlyFor(t, config.ReasonDelete, front[0], db[0])
}
