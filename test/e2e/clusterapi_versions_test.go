//go:build e2e && install

package e2e

import (
	"fmt"
	"testing"
	"time"

	"teardown/config"
	"teardown/test/harness"
)

// Only metadata and the selector are read, so CRDs without a schema stand for those of v1beta2.
func TestInstallBesideClusterAPIv1beta2(t *testing.T) {
	function := harness.Disrupt(t)
	ns := harness.NewNamespace(t, config.Enforce, nil)
	removeCRDs := func() {
		harness.Kubectl(t, "delete", "crd", "--ignore-not-found", "machinedeployments.cluster.x-k8s.io", "machinesets.cluster.x-k8s.io", "machines.cluster.x-k8s.io")
	}
	removeCRDs()
	t.Cleanup(removeCRDs)
	for _, kind := range []string{"MachineDeployment", "MachineSet", "Machine"} {
		installCRD(t, ns, "cluster.x-k8s.io", "v1beta2", kind)
	}
	function.Restart()
	const object = `{apiVersion: cluster.x-k8s.io/v1beta2, kind: %s, metadata: {name: %s, labels: {pool: p}, finalizers: [%s]}, spec: {selector: {matchLabels: {pool: p}}}}`
	p := machinePool{ns: ns, deployment: createCustom(t, ns, fmt.Sprintf(object, "MachineDeployment", "p", ""))}
	p.set = createCustom(t, ns, fmt.Sprintf(object, "MachineSet", "p", ""), controllerRef(p.deployment))
	machine := createCustom(t, ns, fmt.Sprintf(object, "Machine", "p-00", machineFinalizer), controllerRef(p.set))
	t.Cleanup(func() { removeMachine(ns, machine) })
	p.machines = []*harness.Object{machine}
	stray := createCustom(t, ns, fmt.Sprintf(object, "Machine", "stray", ""))
	ns.SetPolicy(harness.Policy{config.KeyRecipes: "cluster-api"})
	awaitFinalizer(t, ns, config.ForegroundFinalizer, p.deployment, p.set)

	ns.Delete(p.deployment)

	p.awaitMachinesDeleted(t)
	harness.Consistently(t, 2*time.Second, "the owners outlast the Machine", func() bool { return ns.Exists(p.deployment) && ns.Exists(p.set) })
	removeMachine(ns, machine)
	ns.WaitGone(p.set, p.deployment)
	mustBeUntouched(t, ns, stray)
}
