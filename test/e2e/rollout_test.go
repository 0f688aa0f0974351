//go:build e2e

package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"teardown/config"
	"teardown/test/harness"
)

func TestRolloutDrainsEachOldPodOfAStatefulSet(t *testing.T) {
	t.Parallel()
	ns := namespaceWithSteps(t, config.Enforce, config.Reasons()...)
	startBystander(t, ns)
	_, old := startMembers(t, ns, 2)

	ns.Kubectl("rollout", "restart", "statefulset/db")
	awaitNote(t, "rollout", old[1])
	ns.MustSurvive(old...)
	tell(t, "drained", "yes", old...)

	ns.Kubectl("rollout", "status", "statefulset/db", "--timeout=2m")
	ns.MustGoInOrder(old[1:], old[:1])
	mustDrainOnlyFor(t, config.ReasonRollout, old...)
	ns.WaitEvent("TeardownFinished", "rollout of StatefulSet db", "(completed): 2 pods gone")
	mustBeSpared(t, ns, ns.WaitPods("app=db", 2)...)
}

func TestRolloutOfADeploymentKeepsToItsMaxUnavailable(t *testing.T) {
	t.Parallel()
	ns := namespaceWithSteps(t, config.Enforce, config.Reasons()...)
	startBystander(t, ns)
	deployment := memberWorkload(3).Deployment()
	deployment.Spec.Strategy.RollingUpdate = &appsv1.RollingUpdateDeployment{MaxSurge: new(intstr.FromInt32(1)), MaxUnavailable: new(intstr.FromInt32(0))}
	ns.Create(deployment)
	old := ns.WaitPods("app=db", 3)

	ns.Kubectl("rollout", "restart", "deployment/db")
	_, waiting := awaitDraining(t, config.ReasonRollout, 1, old)
	// The held pod still counts as available, which must not make room for a second.
	mustBeSpared(t, ns, waiting...)
	tell(t, "drained", "yes", old...)

	ns.Kubectl("rollout", "status", "deployment/db", "--timeout=2m")
	mustDrainOnlyFor(t, config.ReasonRollout, old...)
	mustBeSpared(t, ns, ns.WaitPods("app=db", 3)...)
	if seen := ns.PodsSeen("app=db"); len(seen) != 6 {
		t.Errorf("there have been the pods %v, want three old and three new", seen)
	}
}

func TestARolloutThatNoStepNamesIsNeverRefused(t *testing.T) {
	t.Parallel()
	ns := namespaceWithSteps(t, config.Enforce, config.ReasonDelete, config.ReasonScaleIn)
	startBystander(t, ns)
	_, old := startMembers(t, ns, 1)

	ns.Kubectl("rollout", "restart", "statefulset/db")
	ns.WaitDead(old...)
	ns.MustBeDeletedBy("system:serviceaccount:kube-system:statefulset-controller", ownGrace, old...)
	mustNeverNote(t, "scale-in", old...)
	mustNeverNote(t, "delete", old...)
	if started := ns.Events("TeardownStarted"); len(started) > 0 {
		t.Errorf("a teardown began: %s", started[0].Message)
	}
}

func TestUndoingOrPausingARolloutIsNoScaleIn(t *testing.T) {
	t.Parallel()
	// The old ReplicaSet wants none of its three pods, of which one drains and two wait.
	start := func(t *testing.T, verb string) (ns *harness.Namespace, old, updated []*harness.Pod) {
		t.Helper()
		ns = namespaceWithBatch(t, config.Enforce, 1, config.Reasons()...)
		owner := ns.Create(memberWorkload(3).Deployment())
		old = ns.WaitPods("app=db", 3)
		ns.Patch(owner, `{"spec": {"strategy": {"rollingUpdate": {"maxSurge": 0, "maxUnavailable": 3}}, "template": {"metadata": {"labels": {"version": "2"}}}}}`)
		updated = ns.WaitPods("version=2", 3)
		awaitDraining(t, config.ReasonRollout, 1, old)

		ns.Kubectl("rollout", verb, "deployment/db")
		tell(t, "drained", "yes", slices.Concat(old, updated)...)
		return ns, old, updated
	}
	t.Run("undo", func(t *testing.T) {
		t.Parallel()
		ns, old, updated := start(t, "undo")
		mustDrainOnlyFor(t, config.ReasonRollout, updated...)
		mustNeverNote(t, "scale-in", old...)
		ns.WaitDead(updated...)
		mustBeSpared(t, ns, ns.WaitPods("app=db", 3)...)
	})
	t.Run("pause", func(t *testing.T) {
		t.Parallel()
		ns, old, updated := start(t, "pause")
		mustDrainOnlyFor(t, config.ReasonRollout, old...)
		mustBeSpared(t, ns, updated...)
	})
}

func TestAReplicaSetOfAnotherKindOfOwnerRunsNoScaleInStep(t *testing.T) {
	t.Parallel()
	ns := namespaceWithSteps(t, config.Enforce, config.Reasons()...)
	installCRD(t, ns, "argoproj.io", "v1alpha1", "Rollout")
	rollout := createCustom(t, ns, "{apiVersion: argoproj.io/v1alpha1, kind: Rollout, metadata: {name: db}, spec: {replicas: 2}}")
	set := memberWorkload(2).ReplicaSet()
	set.OwnerReferences = []metav1.OwnerReference{controllerRef(rollout)}
	ns.Create(set)
	pods := ns.WaitPods("app=db", 2)
	tell(t, "drained", "yes", pods...)

	ns.Kubectl("scale", "replicaset", "db", "--replicas=1")
	gone, staying := awaitNoted(t, "sigterm", 1, pods)
	mustDrainOnlyFor(t, config.ReasonRollout, gone...)
	ns.WaitEvent("StepsSkipped", "scale-in")
	mustBeSpared(t, ns, staying...)
}

// It starts no replacement until the last old pod is gone, so a batch cannot wait for one.
func TestADeploymentThatRecreatesIsDrainedABatchAtATime(t *testing.T) {
	t.Parallel()
	ns := namespaceWithBatch(t, config.Enforce, 1, config.ReasonRollout)
	startBystander(t, ns)
	deployment := memberWorkload(2).Deployment()
	deployment.Spec.Strategy = appsv1.DeploymentStrategy{Type: appsv1.RecreateDeploymentStrategyType}
	ns.Create(deployment)
	old := ns.WaitPods("app=db", 2)

	ns.Kubectl("rollout", "restart", "deployment/db")
	first, second := awaitDraining(t, config.ReasonRollout, 1, old)
	mustBeSpared(t, ns, second...)
	tell(t, "drained", "yes", old...)

	ns.WaitDead(old...)
	ns.MustGoInOrder(first, second)
	mustDrainOnlyFor(t, config.ReasonRollout, old...)
	mustBeSpared(t, ns, ns.WaitPods("app=db", 2)...)
}

func TestRollingBackHoldsNoPodThatNeverStarted(t *testing.T) {
	t.Parallel()
	besideStock(t, func(t *testing.T, mode config.Mode) {
		ns := namespaceWithSteps(t, mode, config.Reasons()...)
		owner := ns.Create(memberWorkload(2).Deployment())
		working := ns.WaitPods("app=db", 2)
		ns.Patch(owner, `{"spec": {"strategy": {"rollingUpdate": {"maxSurge": 2}}, "template": {"spec": {"initContainers": `+missingImage+`}}}}`)
		broken := awaitMissingImage(t, ns, 2)

		ns.Kubectl("rollout", "undo", "deployment/db")
		ns.WaitGone(broken...)
		mustNeverHaveBeenRefused(t, ns)
		mustNotHaveDeleted(t, ns, "pods")
		mustBeSpared(t, ns, working...)
	})
}

// The batch waits for the replacement to be Ready, which only its rollback can bring about.
func TestRollingBackStopsAReplacementThatIsNeverReady(t *testing.T) {
	t.Parallel()
	besideStock(t, func(t *testing.T, mode config.Mode) {
		harness.Need(t, harness.Kubelet)
		ns := harness.NewNamespace(t, mode, harness.Policy{
			config.KeyRules: "[{name: db, selector: app=db, timeout: 30m, stages: [{name: all, batch: 1, drain: {when: rollout, port: http, path: /note/rollout}}]}]",
		})
		set := memberWorkload(2).StatefulSet()
		// Under OrderedReady, Kubernetes itself would wait for the broken pod.
		set.Spec.PodManagementPolicy = appsv1.ParallelPodManagement
		owner := ns.Create(set)
		pods := ns.WaitPods("app=db", 2)
		ns.Patch(owner, `{"spec": {"template": {"spec": {"readinessGates": [{"conditionType": "example.com/never"}]}}}}`)
		harness.Eventually(t, "the broken replacement to run", func() bool {
			state, _ := ns.TryKubectl("get", "pod", "db-1", "--output=jsonpath={.status.phase} {.spec.readinessGates[0].conditionType}")
			return state == "Running example.com/never"
		})

		ns.Kubectl("rollout", "undo", "statefulset/db")

		ns.MustSurvive(ns.WaitPods("app=db", 2)...)
		mustBeSpared(t, ns, pods[0])
	})
}

// missingImage is a list of containers that keeps a pod Pending on its node.
const missingImage = `[{"name": "missing", "image": "dev.local/missing", "imagePullPolicy": "Never"}]`

// awaitMissingImage waits until the kubelet has found that so many pods cannot start.
func awaitMissingImage(t *testing.T, ns *harness.Namespace, count int) (pods []*harness.Object) {
	t.Helper()
	harness.Eventually(t, fmt.Sprint(count, " pods that cannot start"), func() bool {
		pods = slices.DeleteFunc(ns.List(corev1.SchemeGroupVersion.WithKind("Pod"), "app=db"), func(pod *harness.Object) bool {
			return !strings.Contains(fmt.Sprint(pod.Object["status"]), "ErrImageNeverPull")
		})
		return len(pods) == count
	})
	return pods
}
