//go:build e2e

package e2e

import (
	"strings"
	"sync"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"teardown/config"
	"teardown/test/harness"
)

func TestAnEvictionIsDrainedAndThenLetThroughOrFinished(t *testing.T) {
	t.Parallel()
	ns := namespaceWithSteps(t, config.Enforce, config.Reasons()...)
	_, pods := startMembers(t, ns, 3)
	retried, abandoned, bystander := pods[0], pods[1], pods[2]

	harness.Check(t, evictOnce(t, ns, bystander.Name, metav1.DeleteOptions{DryRun: []string{metav1.DryRunAll}}))
	harness.Check(t, ns.Client.CoreV1().RESTClient().Post().Namespace(ns.Name).Resource("pods").Name(bystander.Name).SubResource("eviction").Param("dryRun", metav1.DryRunAll).
		SetHeader("Content-Type", "application/json").Body([]byte(`{"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": "db-2"}}`)).Do(t.Context()).Error())

	mustRefuseEviction(t, ns, retried)
	if evictOnce(t, ns, abandoned.Name, metav1.DeleteOptions{GracePeriodSeconds: new(int64(17))}) == nil {
		t.Fatal("the eviction was not refused")
	}
	awaitNote(t, "eviction", retried, abandoned)
	mustRefuseEviction(t, ns, retried)
	ns.MustSurvive(pods...)

	tell(t, "drained", "yes", retried, abandoned)
	harness.Eventually(t, "the client's retry to go through", func() bool {
		return evictOnce(t, ns, retried.Name, *metav1.NewPreconditionDeleteOptions(string(retried.UID))) == nil || retried.Terminating()
	})
	mustDrainOnlyFor(t, config.ReasonEviction, retried, abandoned)
	if grace := abandoned.Object().DeletionGracePeriodSeconds; grace == nil || (*grace != 17 && *grace != 0) {
		t.Errorf("the function's eviction has the grace %v, want the caller's", grace)
	}
	ns.WaitEvent("TeardownFinished", "eviction under rule db", "(completed): 2 pods gone")
	mustNotHaveDeleted(t, ns, "pods")
	mustBeSpared(t, ns, bystander)
}

func TestTwoEvictionsShareTheRoomOfABudget(t *testing.T) {
	t.Parallel()
	ns := namespaceWithSteps(t, config.Enforce, config.ReasonEviction)
	_, pods := startMembers(t, ns, 3)
	ns.Kubectl("create", "poddisruptionbudget", "quorum", "--selector=app=db", "--min-available=2")
	ns.Kubectl("wait", "poddisruptionbudget/quorum", "--for=jsonpath={.status.disruptionsAllowed}=1", "--timeout=1m")

	var evictions sync.WaitGroup
	for _, pod := range pods[:2] {
		evictions.Go(func() { mustRefuseEviction(t, ns, pod) })
	}
	evictions.Wait()
	draining, others := awaitDraining(t, config.ReasonEviction, 1, pods)
	harness.Eventually(t, "a refusal that names the budget", func() bool {
		return strings.Contains(mustRefuseEviction(t, ns, others[0]), "quorum")
	})
	mustBeSpared(t, ns, others...)

	tell(t, "drained", "yes", pods...)
	mustDrainOnlyFor(t, config.ReasonEviction, draining...)
	ns.WaitPods("app=db", 3)
	mustBeSpared(t, ns, others...)
}

func TestAnEvictionDuringADeletion(t *testing.T) {
	t.Parallel()
	start := func(t *testing.T, reasons ...config.Reason) (*harness.Namespace, []*harness.Pod) {
		t.Helper()
		ns := namespaceWithSteps(t, config.Enforce, reasons...)
		startBystander(t, ns)
		owner, pods := startMembers(t, ns, 3)
		ns.Delete(owner)
		awaitNote(t, "delete", pods[1:]...)
		return ns, pods
	}
	t.Run("waits its turn if a step names it", func(t *testing.T) {
		t.Parallel()
		ns, pods := start(t, config.ReasonDelete, config.ReasonEviction)
		mustRefuseEviction(t, ns, pods[0])
		mustBeSpared(t, ns, pods[0])
		tell(t, "drained", "yes", pods...)
		ns.MustGoInOrder(pods[1:], pods[:1])
		mustDrainOnlyFor(t, config.ReasonDelete, pods...)
	})
	t.Run("is otherwise reported as breaking the order", func(t *testing.T) {
		t.Parallel()
		ns, pods := start(t, config.ReasonDelete)
		harness.Check(t, evictOnce(t, ns, pods[0].Name, metav1.DeleteOptions{}))
		ns.WaitEvent("OrderNotKept", "db-0 was evicted")
		ns.MustSurvive(pods[1:]...)
		tell(t, "drained", "yes", pods[1:]...)
		ns.WaitEvent("TeardownFinished", "(incomplete)")
	})
}

// It cordons the only node, so it runs alone.
func TestKubectlDrainNeverEvictsAReplacement(t *testing.T) {
	harness.Disrupt(t)
	ns := namespaceWithSteps(t, config.Enforce, config.Reasons()...)
	workload := memberWorkload(2)
	workload.Labels = map[string]string{"drained-by": ns.Name}
	set := workload.StatefulSet()
	set.Spec.Template.Spec.Tolerations = []corev1.Toleration{{Key: corev1.TaintNodeUnschedulable, Operator: corev1.TolerationOpExists}}
	set.Spec.UpdateStrategy.RollingUpdate = &appsv1.RollingUpdateStatefulSetStrategy{Partition: new(int32(1))}
	ns.Create(set)
	pods := ns.WaitPods("app=db", 2)
	node := pods[0].Object().Spec.NodeName
	t.Cleanup(func() { harness.Kubectl(t, "uncordon", node) })

	// kubectl evicts db-0 itself in the end. A rollout takes db-1 from under it, between two tries.
	ns.Kubectl("rollout", "restart", "statefulset/db")
	awaitNote(t, "rollout", pods[1])
	drained := make(chan error, 1)
	go func() {
		_, err := ns.TryKubectl("drain", node, "--pod-selector=drained-by="+ns.Name, "--timeout=2m")
		drained <- err
	}()
	awaitNote(t, "eviction", pods[0])
	tell(t, "drained", "yes", pods...)
	harness.Check(t, <-drained)

	mustDrainOnlyFor(t, config.ReasonEviction, pods[0])
	mustDrainOnlyFor(t, config.ReasonRollout, pods[1])
	mustBeSpared(t, ns, ns.WaitPods("app=db", 2)...)
	if seen := ns.PodsSeen("app=db"); len(seen) != 4 {
		t.Errorf("there have been the pods %v, want one replacement for each", seen)
	}
}
