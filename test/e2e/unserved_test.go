//go:build e2e && install

package e2e

import (
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"teardown/config"
	"teardown/test/harness"
)

// An operator's uninstall removes its CRD. The collector has seen the owner go, and the function has not.
func TestInstallReleasesThePodsOfARemovedCRD(t *testing.T) {
	function := harness.Disrupt(t)
	ns := harness.NewNamespace(t, config.Strict, nil)
	installCRD(t, ns, "example.com", "v1", "Gadget")
	function.InstallWith("--set-json", `extraKinds=[{"apiVersion": "example.com/v1", "kind": "Gadget", "resource": "gadgets", "roles": ["workload"]}]`)
	gadget := createCustom(t, ns, `{apiVersion: example.com/v1, kind: Gadget, metadata: {name: g}}`)
	pod := harness.Workload{Name: "operated"}.Pod()
	pod.OwnerReferences = []metav1.OwnerReference{harness.OwnerRef(gadget)}
	ns.Create(pod)
	startBystander(t, ns)
	pods := ns.WaitPods("app=operated", 1)
	waitForGate(t, ns, pods[0], true)

	function.Scale(0)
	ns.Kubectl("delete", "gadget", "g")
	ns.WaitRefused(harness.CollectorUser, pods...)
	ns.Kubectl("delete", "crd", "gadgets.example.com")
	function.Scale(harness.Replicas)
	ns.WaitEvent("OwnerNotServed", "Pod/operated", "teardown release")
	ns.MustSurvive(pods...)

	user := installer{t: t}
	if said := user.run(nil, harness.CLI(t), "release", "--namespace", ns.Name, "--yes"); !strings.Contains(said, "Pod operated handed back") {
		t.Errorf("release said %q", said)
	}
	ns.WaitDead(pods...)
	ns.MustBeDeletedBy(harness.CollectorUser, ownGrace, pods...)
}
