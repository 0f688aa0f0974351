//go:build e2e

package e2e

import (
	"slices"
	"strings"
	"syscall"
	"testing"

	appsv1 "k8s.io/api/apps/v1"

	"teardown/config"
	"teardown/test/harness"
)

func TestScaleInDrainsAStatefulSetInItsControllersOrder(t *testing.T) {
	t.Parallel()
	ns := namespaceWithSteps(t, config.Enforce, config.Reasons()...)
	set := memberWorkload(3).StatefulSet()
	set.Spec.PodManagementPolicy = appsv1.OrderedReadyPodManagement
	ns.Create(set)
	pods := ns.WaitPods("app=db", 3)

	ns.Kubectl("scale", "statefulset", "db", "--replicas=1")
	awaitNote(t, "scale-in", pods[2])
	ns.MustSurvive(pods...)
	mustNeverNote(t, "scale-in", pods[1])
	tell(t, "drained", "yes", pods...)

	ns.MustGoInOrder(pods[2:], pods[1:2])
	mustDrainOnlyFor(t, config.ReasonScaleIn, pods[1:]...)
	ns.MustBeDeletedBy(harness.FunctionUser, ownGrace, pods[1:]...)
	ns.WaitEvent("TeardownFinished", "scale-in of StatefulSet db", "(completed): 2 pods gone")
	mustBeSpared(t, ns, pods[0])
	mustHaveNoReplacement(t, ns, "app=db", pods)
}

func TestScaleInTakesExactlyADeploymentsSurplus(t *testing.T) {
	t.Parallel()
	ns := namespaceWithSteps(t, config.Strict, config.Reasons()...)
	owner := ns.Create(memberWorkload(5).Deployment())
	pods := ns.WaitPods("app=db", 5)

	ns.Patch(owner, `{"spec": {"replicas": 3}}`)
	going, staying := awaitDraining(t, config.ReasonScaleIn, 2, pods)
	// Meanwhile the controller asks a dozen times, and for other pods too.
	mustBeSpared(t, ns, staying...)
	tell(t, "drained", "yes", pods...)

	mustDrainOnlyFor(t, config.ReasonScaleIn, going...)
	ns.WaitEvent("TeardownFinished", "scale-in of Deployment db", "(completed): 2 pods gone")
	ns.Kubectl("rollout", "status", "deployment/db", "--timeout=1m")
	mustBeSpared(t, ns, staying...)
	mustHaveNoReplacement(t, ns, "app=db", pods)
}

func TestAParallelStatefulSetDrainsAWholeBatchAtOnce(t *testing.T) {
	t.Parallel()
	besideStock(t, func(t *testing.T, mode config.Mode) {
		ns := namespaceWithBatch(t, mode, 4, config.ReasonScaleIn)
		ns.Create(slowMembers(mode, 5).StatefulSet())
		pods := ns.WaitPods("app=db", 5)

		ns.Kubectl("scale", "statefulset", "db", "--replicas=1")
		awaitGoing(t, mode, config.ReasonScaleIn, 4, pods[1:])
		finish(t, ns, mode, pods[1:]...)
		mustBeSpared(t, ns, pods[0])
	})
}

func TestAScaleToZeroRunsNoScaleInStep(t *testing.T) {
	t.Parallel()
	t.Run("and says so", func(t *testing.T) {
		t.Parallel()
		ns := namespaceWithSteps(t, config.Enforce, config.ReasonScaleIn)
		startBystander(t, ns)
		_, pods := startMembers(t, ns, 2)
		tell(t, "drained", "yes", pods...)

		ns.Kubectl("scale", "statefulset", "db", "--replicas=0")
		ns.WaitDead(pods...)
		mustNeverNote(t, "scale-in", pods...)
		ns.WaitEvent("StepsSkipped", "scale-in", "scale-to-zero")
	})
	t.Run("but its own", func(t *testing.T) {
		t.Parallel()
		ns := namespaceWithSteps(t, config.Enforce, config.Reasons()...)
		startBystander(t, ns)
		_, pods := startMembers(t, ns, 2)
		tell(t, "drained", "yes", pods...)

		ns.Kubectl("scale", "statefulset", "db", "--replicas=0")
		mustDrainOnlyFor(t, config.ReasonScaleToZero, pods...)
	})
}

func TestAPodThatNeverStartedIsStillRemovedByItsPeer(t *testing.T) {
	t.Parallel()
	harness.Need(t, harness.Kubelet)
	ns := harness.NewNamespace(t, config.Enforce, harness.Policy{config.KeyRules: `
- name: db
  selector: app=db
  stages:
    - name: all
      drain:
        - {when: scale-in, port: http, path: /note/flush, onFailure: hold}
        - {when: scale-in, peer: true, port: http, path: /note/remove, body: $(POD_NAME)}
`})
	set := memberWorkload(1).StatefulSet()
	set.Spec.UpdateStrategy.Type = appsv1.OnDeleteStatefulSetStrategyType
	owner := ns.Create(set)
	peer := ns.WaitPods("app=db", 1)
	ns.Patch(owner, `{"spec": {"replicas": 2, "template": {"spec": {"initContainers": `+missingImage+`}}}}`)
	pending := awaitMissingImage(t, ns, 1)

	ns.Kubectl("scale", "statefulset", "db", "--replicas=1")
	ns.WaitGone(pending...)
	mustNote(t, peer, "remove db-1")
	ns.MustSurvive(peer...)
}

func TestWithoutGroupByNoPeerIsOfAnotherRelease(t *testing.T) {
	t.Parallel()
	harness.Need(t, harness.Kubelet)
	ns := harness.NewNamespace(t, config.Enforce, harness.Policy{config.KeyRules: `
- name: db
  selector: part=db
  stages: [{name: all, drain: {when: scale-in, peer: true, port: http, path: /note/remove, onFailure: hold}}]
`})
	for name, replicas := range map[string]int32{"alpha": 1, "beta": 2} {
		release := memberWorkload(replicas)
		release.Name, release.Labels = name, labelled("part=db")
		ns.Create(release.StatefulSet())
	}
	alpha, beta := ns.WaitPods("app=alpha", 1), ns.WaitPods("app=beta", 2)
	tell(t, "failing", "yes", beta[0])

	ns.Kubectl("scale", "statefulset", "beta", "--replicas=1")
	harness.Eventually(t, "a third try", func() bool { return timesNoted("remove", beta[0]) >= 3 || beta[1].Terminating() })
	mustNeverNote(t, "remove", alpha...)
	ns.MustSurvive(beta...)

	tell(t, "failing", "no", beta[0])
	ns.WaitDead(beta[1])
	mustNeverNote(t, "remove", alpha...)
	ns.MustSurvive(alpha[0], beta[0])
}

func TestAnAutoscalersScaleInIsDrained(t *testing.T) {
	t.Parallel()
	ns := namespaceWithSteps(t, config.Enforce, config.Reasons()...)
	_, pods := startMembers(t, ns, 2)
	tell(t, "drained", "yes", pods...)

	// Above its maximum, an autoscaler needs no metrics.
	ns.Kubectl("autoscale", "statefulset", "db", "--max=1")

	mustDrainOnlyFor(t, config.ReasonScaleIn, pods[1])
	mustBeSpared(t, ns, pods[0])
}

func TestAReversedScaleInSparesThePodsWhoseHookHasNotBegun(t *testing.T) {
	t.Parallel()
	ns := namespaceWithSteps(t, config.Enforce, config.Reasons()...)
	ns.Create(memberWorkload(4).ReplicaSet())
	pods := ns.WaitPods("app=db", 4)

	ns.Kubectl("scale", "replicaset", "db", "--replicas=1")
	begun, spared := awaitDraining(t, config.ReasonScaleIn, 2, pods)
	harness.Eventually(t, "the third pod to wait for its turn", func() bool { return len(ns.Events("Held")) == 3 })
	ns.Kubectl("scale", "replicaset", "db", "--replicas=4")
	ns.WaitEvent("PodSpared", "no longer has to go")
	tell(t, "drained", "yes", pods...)

	mustDrainOnlyFor(t, config.ReasonScaleIn, begun...)
	ns.WaitPods("app=db", 4)
	mustBeSpared(t, ns, spared...)
}

func TestAScaleInThatAnotherPolicyForbidsDrainsNothing(t *testing.T) {
	t.Parallel()
	ns := namespaceWithSteps(t, config.Enforce, config.Reasons()...)
	_, pods := startMembers(t, ns, 2)
	// Policies run before webhooks, so one that refused the controller too would keep its request from the gate.
	refuseDeletes(t, ns, "pods", "db-1", harness.FunctionUser)

	ns.Kubectl("scale", "statefulset", "db", "--replicas=1")
	ns.WaitEvent("DeleteRefused", "db-1", "protected by the test")
	ns.WaitDead(pods[1])
	mustNeverNote(t, "scale-in", pods[1])
	mustBeSpared(t, ns, pods[0])
}

func TestAScaleInIsShownAndCanBeReleased(t *testing.T) {
	t.Parallel()
	ns := namespaceWithSteps(t, config.Enforce, config.Reasons()...)
	_, pods := startMembers(t, ns, 3)
	ns.Kubectl("create", "rolebinding", "tenant", "--clusterrole=view", "--user=tenant")
	if plan := runCLI(t, ns, "plan", "statefulset/db", "--replicas=2"); !strings.Contains(plan, "db-2") || strings.Contains(plan, "db-1") {
		t.Errorf("plan says:\n%s", plan)
	}

	ns.Kubectl("scale", "statefulset", "db", "--replicas=2")
	mustAcceptEviction(t, ns, pods[1])
	awaitNote(t, "scale-in", pods[2])
	awaitNote(t, "eviction", pods[1])
	// An administrator reads the records, and a tenant the Events.
	for _, user := range []string{"", "tenant"} {
		harness.Eventually(t, "status to show both with --as="+user, func() bool {
			status := runCLI(t, ns, "status", "--as="+user)
			return strings.Contains(status, "scale-in") && strings.Contains(status, "eviction")
		})
	}
	runCLI(t, ns, "release", "--yes")
	ns.WaitDead(pods[1:]...)
	mustBeSpared(t, ns, pods[0])
}

func TestObserveReportsAScaleInAndHoldsNothing(t *testing.T) {
	t.Parallel()
	ns := namespaceWithSteps(t, config.Observe, config.Reasons()...)
	ns.Create(harness.Workload{Name: "db", Replicas: 2, Grace: 5, Linger: harness.Forever}.StatefulSet())
	pods := ns.WaitPods("app=db", 2)

	ns.Kubectl("scale", "statefulset", "db", "--replicas=1")
	ns.WaitEvent("WouldTearDown", "db-1", "scale-in")
	ns.WaitDead(pods[1])
	mustNotHaveDeleted(t, ns, "")
	mustNeverHaveBeenRefused(t, ns)
	ns.MustSurvive(pods[0])
}

func TestAScaleInAndAnEvictionCarryOnAfterAKill(t *testing.T) {
	function := harness.Disrupt(t)
	ns := namespaceWithSteps(t, config.Enforce, config.Reasons()...)
	_, pods := startMembers(t, ns, 3)

	ns.Kubectl("scale", "statefulset", "db", "--replicas=2")
	awaitNote(t, "scale-in", pods[2])
	// The gate is open while the function is down, so the controller must have no cause to ask.
	ns.Kubectl("scale", "statefulset", "db", "--replicas=3")
	// Nobody asks again, and the kill follows the answers at once.
	mustAcceptEviction(t, ns, pods[1])
	mustRefuseEviction(t, ns, pods[0])
	function.Signal(syscall.SIGKILL)
	tell(t, "drained", "yes", pods...)

	mustDrainOnlyFor(t, config.ReasonScaleIn, pods[2])
	mustDrainOnlyFor(t, config.ReasonEviction, pods[1])
	ns.WaitPods("app=db", 3)
	mustBeSpared(t, ns, pods[0])
}

func TestAKnativeRevisionScalesInUnheld(t *testing.T) {
	t.Parallel()
	harness.Need(t, harness.Serving)
	ns := namespaceWithSteps(t, config.Enforce, config.ReasonScaleIn)
	ns.Create(harness.Workload{Name: "db"}.KnativeService())
	pods := ns.WaitPods("serving.knative.dev/service=db", 1)

	provokeReconcile(ns)
	ns.WaitEvent("NotHeld", "Knative revision")
	out, err := ns.TryKubectl("delete", "pod", pods[0].Name, "--dry-run=server", "--as", replicaSetController)
	if err != nil {
		t.Errorf("the ReplicaSet controller would be refused: %v %s", err, out)
	}
	ns.MustSurvive(pods...)
}

func mustNeverHaveBeenRefused(t *testing.T, ns *harness.Namespace) {
	t.Helper()
	if refusals := slices.Concat(ns.Events("FailedDelete"), ns.Events("Held")); len(refusals) > 0 {
		t.Errorf("a pod was held: %s", refusals[0].Message)
	}
}
