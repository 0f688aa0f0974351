//go:build e2e

package e2e

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"teardown/config"
	"teardown/test/harness"
)

const (
	machineFinalizer    = "machine.cluster.x-k8s.io"
	infrastructureGroup = "infrastructure.cluster.x-k8s.io"
)

// installClusterAPI applies the CRDs of the version that test/recipes/cluster-api pins.
func installClusterAPI(t *testing.T, files ...string) {
	t.Helper()
	harness.Need(t, harness.Audit)
	module := filepath.Join(harness.Root(), "test", "recipes", "cluster-api")
	out, err := exec.CommandContext(t.Context(), "go", "-C", module, "list", "-m", "-f={{.Dir}}", "sigs.k8s.io/cluster-api").Output()
	source := strings.TrimSpace(string(out))
	if err != nil || source == "" {
		t.Fatalf("Cluster API's source is missing (%v); run `make cluster-api-source`", err)
	}
	args := []string{"apply", "--server-side"}
	for _, file := range files {
		args = append(args, "--filename="+filepath.Join(source, "config", "crd", "bases", file))
	}
	installingCRDs.Lock()
	defer installingCRDs.Unlock()
	harness.Kubectl(t, args...)
}

// machinePool is a MachineDeployment's tree, without the controllers that would act on it.
type machinePool struct {
	ns              *harness.Namespace
	deployment, set *harness.Object
	machines        []*harness.Object
}

const machineSpec = `{clusterName: c, bootstrap: {dataSecretName: b}, infrastructureRef: {}}`

func createMachine(t *testing.T, ns *harness.Namespace, name string, owners ...metav1.OwnerReference) *harness.Object {
	t.Helper()
	machine := createCustom(t, ns, fmt.Sprintf(`{apiVersion: cluster.x-k8s.io/v1beta1, kind: Machine,
  metadata: {name: %s, labels: {pool: p}, finalizers: [%s]}, spec: %s}`, name, machineFinalizer, machineSpec), owners...)
	t.Cleanup(func() { removeMachine(ns, machine) })
	return machine
}

// removeMachine does what the Machine's controller does once the server is gone.
func removeMachine(ns *harness.Namespace, machine *harness.Object) {
	if ns.Exists(machine) {
		ns.Patch(machine, `{"metadata":{"finalizers":null}}`)
	}
}

func createMachinePool(t *testing.T, policy harness.Policy, machines int) machinePool {
	t.Helper()
	installClusterAPI(t, "cluster.x-k8s.io_machinedeployments.yaml", "cluster.x-k8s.io_machinesets.yaml", "cluster.x-k8s.io_machines.yaml")
	const owner = `{apiVersion: cluster.x-k8s.io/v1beta1, kind: %s, metadata: {name: p},
  spec: {clusterName: c, selector: {matchLabels: {pool: p}}, template: {spec: ` + machineSpec + `}}}`
	p := machinePool{ns: harness.NewNamespace(t, config.Enforce, nil)}
	p.deployment = createCustom(t, p.ns, fmt.Sprintf(owner, "MachineDeployment"))
	p.set = createCustom(t, p.ns, fmt.Sprintf(owner, "MachineSet"), controllerRef(p.deployment))
	for i := range machines {
		p.machines = append(p.machines, createMachine(t, p.ns, fmt.Sprintf("p-%02d", i), controllerRef(p.set)))
	}
	if policy != nil {
		p.ns.SetPolicy(policy)
		awaitFinalizer(t, p.ns, config.ForegroundFinalizer, p.deployment, p.set)
	}
	return p
}

func (p machinePool) awaitMachinesDeleted(t *testing.T) {
	t.Helper()
	for _, machine := range p.machines {
		harness.Eventually(t, machine.GetName()+" to be deleted", func() bool {
			current := p.ns.Current(machine)
			if current == nil || !slices.Contains(current.GetFinalizers(), machineFinalizer) {
				t.Fatalf("%s lost its finalizer", machine.GetName())
			}
			return current.GetDeletionTimestamp() != nil
		})
	}
}

// awaitTestMachinesCollected waits until the collector knows that kind. Before, it would spare any.
func awaitTestMachinesCollected(t *testing.T, ns *harness.Namespace) {
	t.Helper()
	gone := metav1.OwnerReference{APIVersion: "v1", Kind: "ConfigMap", Name: "gone", UID: "gone"}
	ns.WaitGone(createCustom(t, ns, `{apiVersion: `+infrastructureGroup+`/v1beta1, kind: TestMachine, metadata: {name: garbage}}`, gone))
}

func TestRecipeClusterAPI(t *testing.T) {
	t.Parallel()
	p := createMachinePool(t, harness.Policy{config.KeyRecipes: "cluster-api"}, 12)
	ns := p.ns
	controlPlane := createCustom(t, ns, `{apiVersion: v1, kind: ConfigMap, metadata: {name: control-plane}}`)
	stray, foreign := createMachine(t, ns, "stray"), createMachine(t, ns, "foreign", controllerRef(controlPlane))
	installCRD(t, ns, infrastructureGroup, "v1beta1", "TestMachine")
	server := createCustom(t, ns, `{apiVersion: `+infrastructureGroup+`/v1beta1, kind: TestMachine, metadata: {name: p-00}}`, controllerRef(p.machines[0]))
	awaitTestMachinesCollected(t, ns)

	ns.Delete(p.deployment)
	ns.WaitEvent("WaitingForDescendants", "MachineDeployment/p ", "Machine/p-00", "and 3 more")
	if event := ns.WaitEvent("LeftBehind", "MachineDeployment/p ", "Machine/stray"); strings.Contains(event.Message, "foreign") {
		t.Errorf("another owner's Machine is named: %s", event.Message)
	}
	p.awaitMachinesDeleted(t)
	for _, machine := range p.machines[1:] {
		removeMachine(ns, machine)
	}
	harness.Consistently(t, 2*time.Second, "the owners outlast the last Machine", func() bool { return ns.Exists(p.deployment) && ns.Exists(p.set) })
	// The Machine's node is still being drained.
	mustBeUntouched(t, ns, server)

	removeMachine(ns, p.machines[0])
	ns.WaitGone(p.deployment, server)
	if ns.Exists(p.set) {
		t.Error("the MachineSet outlasted its MachineDeployment")
	}
	mustBeUntouched(t, ns, stray, foreign)
}

func TestRecipeClusterAPIReportsAStuckMachine(t *testing.T) {
	t.Parallel()
	p := createMachinePool(t, harness.Policy{config.KeyRecipes: "cluster-api", config.KeyTimeout: "5s"}, 1)
	p.ns.Delete(p.deployment)
	p.ns.WaitEvent("TimedOut", "MachineDeployment/p ", "Machine/p-00")
	p.awaitMachinesDeleted(t)
}

func TestWithoutRecipeAMachineDeploymentGoesBeforeItsMachines(t *testing.T) {
	t.Parallel()
	p := createMachinePool(t, nil, 1)
	p.ns.Delete(p.deployment)
	p.ns.WaitGone(p.deployment, p.set)
	p.awaitMachinesDeleted(t)
}
