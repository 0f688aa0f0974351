//go:build e2e

package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"teardown/config"
	"teardown/test/harness"
)

const (
	preferAlone     = "[{name: db, selector: app=db, prefer: {port: http, path: /value/idle}}]"
	preferWithSteps = `
- name: db
  selector: app=db
  prefer: {port: http, path: /value/idle}
  stages:
    - name: all
      batch: 1
      drain: {when: scale-in, port: http, path: /note/scale-in, until: {path: /value/drained}}`
)

// startBusyWorkers starts a Deployment whose pods all say that they are not idle. Its
// controller picks them in the order in which they are returned.
func startBusyWorkers(t *testing.T, mode config.Mode, rules string, replicas int) (*harness.Namespace, []*harness.Pod) {
	t.Helper()
	harness.Need(t, harness.Kubelet)
	ns := harness.NewNamespace(t, mode, harness.Policy{config.KeyRules: rules})
	ns.Create(memberWorkload(int32(replicas)).Deployment())
	pods := ns.WaitPods("app=db", replicas)
	for i, pod := range pods {
		ns.Kubectl("annotate", "pod", pod.Name, fmt.Sprint(corev1.PodDeletionCost, "=", i))
	}
	return ns, pods
}

func scaleWorkers(ns *harness.Namespace, replicas int) {
	ns.Kubectl("scale", "deployment", "db", fmt.Sprint("--replicas=", replicas))
}

// mustScaleIn requires that of all the pods exactly these go, and that their controller is content.
func mustScaleIn(t *testing.T, ns *harness.Namespace, all []*harness.Pod, going ...*harness.Pod) {
	t.Helper()
	staying := slices.DeleteFunc(slices.Clone(all), func(pod *harness.Pod) bool { return slices.Contains(going, pod) })
	ns.WaitPods("app=db", len(staying))
	mustBeSpared(t, ns, staying...)
	ns.WaitDead(going...)
	ns.Kubectl("rollout", "status", "deployment/db", "--timeout=1m")
	waitNoRecord(t, ns)
	mustBeSpared(t, ns, staying...)
	mustHaveNoReplacement(t, ns, "app=db", all)
}

func TestPreferStopsTheIdlePods(t *testing.T) {
	t.Parallel()
	ns, pods := startBusyWorkers(t, config.Strict, preferAlone, 4)
	tell(t, "idle", "yes", pods[2:]...)

	scaleWorkers(ns, 2)

	mustScaleIn(t, ns, pods, pods[2:]...)
	ns.MustBeDeletedBy(harness.FunctionUser, ownGrace, pods[2:]...)
	var messages []string
	for _, pod := range pods[2:] {
		messages = append(messages, ns.WaitEvent("PodPreferred", "Pod/"+pod.Name).Message)
	}
	told := strings.Join(messages, " ")
	for _, pod := range pods[:2] {
		if !strings.Contains(told, "in place of pod "+pod.Name) {
			t.Errorf("no pod went in place of %s: %s", pod.Name, told)
		}
	}
}

func TestPreferFollowsSeveralQuickSteps(t *testing.T) {
	t.Parallel()
	ns, pods := startBusyWorkers(t, config.Enforce, preferAlone, 5)
	tell(t, "idle", "yes", pods[2:]...)

	scaleWorkers(ns, 4)
	scaleWorkers(ns, 3)
	// Above its maximum, an autoscaler needs no metrics.
	ns.Kubectl("autoscale", "deployment", "db", "--max=2")

	mustScaleIn(t, ns, pods, pods[2:]...)
}

func TestPreferLeavesTheChoiceToTheControllerWhenNobodyAnswers(t *testing.T) {
	t.Parallel()
	ns, pods := startBusyWorkers(t, config.Enforce, preferWithSteps, 3)
	tell(t, "idle", "hang", pods...)
	tell(t, "drained", "yes", pods...)

	scaleWorkers(ns, 2)

	mustScaleIn(t, ns, pods, pods[0])
	mustDrainOnlyFor(t, config.ReasonScaleIn, pods[0])
}

func TestPreferFillsUpWithTheControllersFirstChoice(t *testing.T) {
	t.Parallel()
	ns, pods := startBusyWorkers(t, config.Enforce, preferAlone, 4)
	tell(t, "idle", "yes", pods[3])

	scaleWorkers(ns, 2)

	mustScaleIn(t, ns, pods, pods[0], pods[3])
}

func TestPreferPassesOverAnIdlePodThatAPolicyProtects(t *testing.T) {
	t.Parallel()
	ns, pods := startBusyWorkers(t, config.Enforce, preferAlone, 4)
	protected := pods[2]
	tell(t, "idle", "yes", pods[2:]...)
	refuseDeletesIf(t, ns, "pods", protected.Name, harness.FunctionUser, "request.name == '"+protected.Name+"'")

	scaleWorkers(ns, 3)
	mustScaleIn(t, ns, pods, pods[3])

	scaleWorkers(ns, 2)
	mustScaleIn(t, ns, pods, pods[3], pods[0])
}

func TestPreferLetsAnUnreadyPodGoFirst(t *testing.T) {
	t.Parallel()
	harness.Need(t, harness.Kubelet)
	ns := harness.NewNamespace(t, config.Enforce, harness.Policy{config.KeyRules: preferAlone})
	workers := memberWorkload(3).Deployment()
	// Only the test sets this condition.
	workers.Spec.Template.Spec.ReadinessGates = []corev1.PodReadinessGate{{ConditionType: "example.com/up"}}
	workers.Spec.Template.Spec.Containers[0].ReadinessProbe = &corev1.Probe{PeriodSeconds: 1, ProbeHandler: corev1.ProbeHandler{TCPSocket: &corev1.TCPSocketAction{Port: intstr.FromString("http")}}}
	ns.Create(workers)
	harness.Eventually(t, "three pods", func() bool { return len(ns.PodsSeen("app=db")) == 3 })
	setUp := func(name string, status corev1.ConditionStatus) {
		ns.Kubectl("patch", "pod", name, "--subresource=status", "--patch", fmt.Sprintf(`{"status": {"conditions": [{"type": "example.com/up", "status": %q}]}}`, status))
	}
	for _, name := range ns.PodsSeen("app=db") {
		setUp(name, corev1.ConditionTrue)
	}
	pods := ns.WaitPods("app=db", 3)
	tell(t, "idle", "yes", pods[1:]...)
	setUp(pods[0].Name, corev1.ConditionFalse)
	ns.Kubectl("wait", "deployment/db", "--for=jsonpath={.status.readyReplicas}=2", "--timeout=90s")

	scaleWorkers(ns, 2)

	mustScaleIn(t, ns, pods, pods[0])
}

// startTwoInTurn scales in by two idle pods, of which one drains and the other waits for its turn.
func startTwoInTurn(t *testing.T) (ns *harness.Namespace, pods []*harness.Pod, first, second *harness.Pod) {
	t.Helper()
	ns, pods = startBusyWorkers(t, config.Enforce, preferWithSteps, 5)
	tell(t, "idle", "yes", pods[3:]...)
	scaleWorkers(ns, 3)
	draining, waiting := awaitDraining(t, config.ReasonScaleIn, 1, pods[3:])
	ns.WaitEvent("Held", "Pod/"+waiting[0].Name, "room in its batch")
	return ns, pods, draining[0], waiting[0]
}

func TestPreferSparesAPodThatHasTakenWorkMeanwhile(t *testing.T) {
	t.Parallel()
	ns, pods, first, second := startTwoInTurn(t)

	tell(t, "idle", "", second)
	tell(t, "idle", "yes", pods[2])
	tell(t, "drained", "yes", pods...)

	mustScaleIn(t, ns, pods, first, pods[2])
	mustDrainOnlyFor(t, config.ReasonScaleIn, first, pods[2])
}

func TestAReversedScaleInSparesAPreferredPod(t *testing.T) {
	t.Parallel()
	ns, pods, first, second := startTwoInTurn(t)

	scaleWorkers(ns, 4)
	ns.WaitEvent("PodSpared", second.Name)
	tell(t, "drained", "yes", pods...)

	mustScaleIn(t, ns, pods, first)
}

func TestPreferLeavesAStatefulSetToItsOrdinals(t *testing.T) {
	t.Parallel()
	harness.Need(t, harness.Kubelet)
	ns := harness.NewNamespace(t, config.Enforce, harness.Policy{config.KeyRules: preferAlone})
	_, pods := startMembers(t, ns, 2)
	tell(t, "idle", "yes", pods[0])

	ns.Kubectl("scale", "statefulset", "db", "--replicas=1")

	ns.WaitDead(pods[1])
	ns.WaitEvent("PolicyWarning", "StatefulSet/db", "no effect")
	ns.MustSurvive(pods[0])
}

func TestPlanShowsWhichPodIsPreferred(t *testing.T) {
	t.Parallel()
	harness.Need(t, harness.Kubelet)
	ns := harness.NewNamespace(t, config.Enforce, harness.Policy{
		config.KeyRules: "[{name: db, selector: app=db, prefer: {port: http, path: /status, jsonPath: .state, equals: idle}}]",
	})
	ns.Create(harness.Workload{Name: "db", Replicas: 2}.Deployment())
	pods := ns.WaitPods("app=db", 2)
	harness.Get(t, "http://"+pods[0].IP+":8080/drain")
	awaitNote(t, "idle", pods[0])

	plan := runCLI(t, ns, "plan", "deployment/db", "--replicas=1", "--try")

	if !strings.Contains(plan, "Pod "+pods[0].Name+" says yes to prefer") || strings.Contains(plan, "Pod "+pods[1].Name+" says yes") {
		t.Errorf("only %s is idle, but the plan says:\n%s", pods[0].Name, plan)
	}
	ns.MustSurvive(pods...)
}
