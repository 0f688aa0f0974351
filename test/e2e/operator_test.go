//go:build e2e

package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"teardown/config"
	"teardown/test/harness"
)

const operatedRule = `
- name: operated
  selector: role
  groupBy: cluster
  stages: [{name: workers, selector: role=worker}, {name: head, grace: 40s}]`

// installOperatorKind installs a kind that the chart does not list, and waits until the collector follows it.
func installOperatorKind(t *testing.T, ns *harness.Namespace, kind string) {
	t.Helper()
	installCRD(t, ns, "operator.example.com", "v1", kind)
	gone := metav1.OwnerReference{APIVersion: "v1", Kind: "ConfigMap", Name: "gone", UID: "gone"}
	ns.WaitGone(createCustom(t, ns, fmt.Sprintf(`{apiVersion: operator.example.com/v1, kind: %s, metadata: {name: garbage}}`, kind), gone))
}

// createOperated makes an owner and, as its operator would, a worker and a head directly below it.
func createOperated(t *testing.T, ns *harness.Namespace, kind, name string, linger time.Duration) (owner *harness.Object, worker, head []*harness.Pod) {
	t.Helper()
	owner = createCustom(t, ns, fmt.Sprintf(`{apiVersion: operator.example.com/v1, kind: %s, metadata: {name: %s}}`, kind, name))
	for _, role := range []string{"worker", "head"} {
		pod := harness.Workload{Name: name + "-" + role, Linger: linger, Labels: map[string]string{"cluster": name, "role": role}}.Pod()
		pod.OwnerReferences = []metav1.OwnerReference{controllerRef(owner)}
		ns.Create(pod)
	}
	return owner, ns.WaitPods("app="+name+"-worker", 1), ns.WaitPods("app="+name+"-head", 1)
}

func TestARuleAloneOrdersAnOperatorsPods(t *testing.T) {
	t.Parallel()
	ns := harness.NewNamespace(t, config.Enforce, harness.Policy{config.KeyRules: operatedRule})
	installOperatorKind(t, ns, "PodSet")
	if can, _ := ns.TryKubectl("auth", "can-i", "get", "podsets.operator.example.com", "--as", harness.FunctionUser); !strings.HasPrefix(can, "no") {
		t.Fatalf("the function must have no right on the owner, but can-i says %q", can)
	}
	_, liveWorker, liveHead := createOperated(t, ns, "PodSet", "live", 0)

	for name, propagation := range map[string]metav1.DeletionPropagation{"back": metav1.DeletePropagationBackground, "fore": metav1.DeletePropagationForeground} {
		owner, worker, head := createOperated(t, ns, "PodSet", name, time.Second)
		ns.DeleteWith(owner, propagation)
		ns.MustGoInOrder(worker, head)
		ns.MustBeDeletedBy(harness.FunctionUser, 40, head...)
		ns.WaitGone(owner)
	}
	ns.MustSurvive(liveWorker[0], liveHead[0])
}

// An operator's uninstall deletes its resources, and its CRD right after.
func TestARemovedCRDHoldsNoPodForEver(t *testing.T) {
	t.Parallel()
	harness.Need(t, harness.Kubelet)
	ns := harness.NewNamespace(t, config.Enforce, harness.Policy{config.KeyRules: operatedRule})
	installOperatorKind(t, ns, "Removed")
	startBystander(t, ns)
	owner, worker, head := createOperated(t, ns, "Removed", "old", harness.Forever)
	ns.Delete(owner)
	ns.WaitTerminating(worker...)
	ns.WaitRefused(harness.CollectorUser, head...)

	ns.Kubectl("delete", "crd", "removeds.operator.example.com")
	provokeReconcile(ns)
	ns.MustSurvive(head...)
	worker[0].Kill()

	ns.MustBeDeletedBy(harness.FunctionUser, 40, head...)
	head[0].Kill()
	waitNoRecord(t, ns)
}
