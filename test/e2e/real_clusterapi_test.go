//go:build e2e && recipes

package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
	"testing/fstest"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"teardown/config"
	"teardown/test/harness"
)

// The hook stands for a slow drain: it too comes before the infrastructure goes. A
// pre-drain hook would be skipped, since these Machines have no node.
const slowMachineHook = "pre-terminate.delete.hook.machine.cluster.x-k8s.io/test"

// No webhook is registered, so this spells out what they would fill in.
const realMachineDeployment = `
apiVersion: cluster.x-k8s.io/v1beta1
kind: MachineDeployment
metadata: {name: p, labels: {cluster.x-k8s.io/cluster-name: c}}
spec:
  clusterName: c
  replicas: 3
  minReadySeconds: 0
  revisionHistoryLimit: 1
  strategy: {type: RollingUpdate, rollingUpdate: {maxSurge: 1, maxUnavailable: 0}}
  selector: {matchLabels: {pool: p}}
  template:
    metadata: {labels: {pool: p}, annotations: {` + slowMachineHook + `: ""}}
    spec:
      clusterName: c
      bootstrap: {dataSecretName: b}
      infrastructureRef: {apiVersion: infrastructure.cluster.x-k8s.io/v1beta1, kind: TestMachineTemplate, name: t}
`

func clusterAPIKind(kind string) schema.GroupVersionKind {
	return schema.GroupVersionKind{Group: "cluster.x-k8s.io", Version: "v1beta1", Kind: kind}
}

// TestRealClusterAPI deletes a MachineDeployment under controllers that have no foreground deletion.
func TestRealClusterAPI(t *testing.T) {
	installClusterAPI(t, "")
	for name, recipes := range map[string]string{"without": "", "with": "cluster-api"} {
		t.Run(name, func(t *testing.T) {
			ns := harness.NewNamespace(t, config.Enforce, harness.Policy{config.KeyRecipes: recipes})
			deployment, machines := createRealMachines(t, ns)
			set, servers := ns.List(clusterAPIKind("MachineSet"), "")[0], awaitServers(t, ns, len(machines))
			awaitTestMachinesCollected(t, ns)
			if recipes != "" {
				awaitFinalizer(t, ns, config.ForegroundFinalizer, deployment, set)
			}

			ns.Delete(deployment)
			machinePool{ns: ns, machines: machines}.awaitMachinesDeleted(t)
			if recipes == "" {
				ns.WaitGone(deployment, set)
			} else {
				t.Log(ns.WaitEvent("WaitingForDescendants", "MachineDeployment/p ", machines[0].GetName()).Message)
				harness.Consistently(t, 5*time.Second, "the owners outlast the Machines", func() bool { return ns.Exists(deployment) && ns.Exists(set) })
			}
			left := len(ns.List(clusterAPIKind("Machine"), ""))
			t.Logf("with %d Machines still being removed, the MachineDeployment exists: %t", left, ns.Exists(deployment))
			if left != len(machines) {
				t.Errorf("there are %d Machines; want the same %d", left, len(machines))
			}
			mustBeUntouched(t, ns, servers...)

			ns.Kubectl("annotate", "machines.cluster.x-k8s.io", "--all", slowMachineHook+"-")
			if recipes == "" {
				ns.WaitGone(machines...)
			}
			ns.WaitGone(deployment)
			if left := ns.Kubectl("get", "machinesets.cluster.x-k8s.io,machines.cluster.x-k8s.io,testmachines", "--output=name"); left != "" {
				t.Errorf("these are left:\n%s", left)
			}
			cluster := ns.List(clusterAPIKind("Cluster"), "")[0]
			mustBeUntouched(t, ns, cluster)
			ns.Delete(cluster)
			ns.WaitGone(cluster)
		})
	}
}

// awaitServers returns the infrastructure objects, once each belongs to its Machine.
func awaitServers(t *testing.T, ns *harness.Namespace, count int) (servers []*harness.Object) {
	t.Helper()
	harness.Eventually(t, "each Machine to own its infrastructure object", func() bool {
		servers = slices.DeleteFunc(ns.List(schema.FromAPIVersionAndKind(infrastructureGroup+"/v1beta1", "TestMachine"), ""), func(server *harness.Object) bool {
			owners := server.GetOwnerReferences()
			return len(owners) != 1 || owners[0].Kind != "Machine"
		})
		return len(servers) == count
	})
	return servers
}

func createRealMachines(t *testing.T, ns *harness.Namespace) (deployment *harness.Object, machines []*harness.Object) {
	t.Helper()
	for _, kind := range []string{"TestMachine", "TestMachineTemplate"} {
		installCRD(t, ns, infrastructureGroup, "v1beta1", kind)
	}
	ns.Kubectl("label", "--overwrite", "crd", "testmachines.infrastructure.cluster.x-k8s.io",
		"testmachinetemplates.infrastructure.cluster.x-k8s.io", "cluster.x-k8s.io/v1beta1=v1beta1")
	startClusterAPI(t, ns)
	createCustom(t, ns, `{apiVersion: cluster.x-k8s.io/v1beta1, kind: Cluster, metadata: {name: c}, spec: {}}`)
	createCustom(t, ns, `{apiVersion: infrastructure.cluster.x-k8s.io/v1beta1, kind: TestMachineTemplate, metadata: {name: t}, spec: {template: {spec: {}}}}`)
	deployment = createCustom(t, ns, realMachineDeployment)
	harness.Eventually(t, "the controllers to make three Machines", func() bool {
		machines = ns.List(clusterAPIKind("Machine"), "")
		return len(machines) == 3
	})
	awaitFinalizer(t, ns, machineFinalizer, machines...)
	return deployment, machines
}

// startClusterAPI runs the core controllers for one namespace.
func startClusterAPI(t *testing.T, ns *harness.Namespace) {
	t.Helper()
	harness.Need(t, harness.Kubelet) // for its own network: the webhook server listens on every address
	program := os.Getenv("CLUSTER_API_MANAGER")
	if program == "" {
		t.Fatal("this test needs the controllers; run `make test-cluster-api`")
	}
	dir := t.TempDir()
	certificate, key := serverCertificate(t, "unused.test")
	harness.Check(t, os.CopyFS(dir, fstest.MapFS{"tls.crt": {Data: []byte(certificate)}, "tls.key": {Data: []byte(key)}}))
	log, err := os.Create(filepath.Join(dir, "log"))
	harness.Check(t, err)
	manager := exec.CommandContext(t.Context(), program, "--namespace="+ns.Name, "--webhook-cert-dir="+dir,
		"--webhook-port=19443", "--health-addr=0", "--diagnostics-address=0", "--insecure-diagnostics")
	manager.Stdout, manager.Stderr = log, log
	harness.Check(t, manager.Start())
	t.Cleanup(func() {
		_, _ = manager.Wait(), log.Close() // the test's context has ended it
		if text, _ := os.ReadFile(log.Name()); t.Failed() {
			t.Logf("the end of the controllers' log:\n%s", text[max(0, len(text)-8000):])
		}
	})
}
