//go:build e2e

package e2e

import (
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"teardown/config"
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
