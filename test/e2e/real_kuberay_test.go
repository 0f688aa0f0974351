//go:build e2e && kuberay

package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"teardown/config"
	"teardown/test/harness"
)

const (
	rayJobFinalizer = "ray.io/rayjob-finalizer"
	// A suspended job gets its finalizer, and starts no Ray cluster.
	suspendedRayJob = `
apiVersion: ray.io/v1
kind: RayJob
metadata: {name: job}
spec:
  suspend: true
  shutdownAfterJobFinishes: true
  entrypoint: "true"
  rayClusterSpec:
    headGroupSpec:
      template: {spec: {containers: [{name: head, image: dev.local/unused}]}}`
)

// TestRealKubeRay deletes a namespace that holds the operator and a RayJob.
func TestRealKubeRay(t *testing.T) {
	harness.Need(t, harness.Kubelet)
	program, source := os.Getenv("KUBERAY_OPERATOR"), os.Getenv("KUBERAY_SOURCE")
	if program == "" || source == "" {
		t.Fatal("this test needs the operator; run `make test-kuberay`")
	}
	harness.Kubectl(t, "apply", "--server-side", "--filename", filepath.Join(source, "config/crd/bases"))
	const image = "dev.local/ray-operator:test"
	if out, err := exec.CommandContext(t.Context(), filepath.Join(harness.Root(), "test/cluster/cluster"), "image", image, program).CombinedOutput(); err != nil {
		t.Fatalf("loading the image: %v\n%s", err, out)
	}

	for name, mode := range map[string]config.Mode{"without": config.Off, "with": config.Enforce} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ns := harness.NewNamespace(t, mode, operatorLast(rayJobFinalizer, "10m"))
			operator := startKubeRay(t, ns, source, image)
			job := createCustom(t, ns, suspendedRayJob)
			stripFinalizersAtLast(t, ns, "rayjobs", job)
			awaitFinalizer(t, ns, rayJobFinalizer, job)

			start := ns.DeleteNamespace()

			if mode.Acts() {
				ns.WaitNamespaceGone()
				t.Logf("the namespace was gone after %v", time.Since(start).Round(time.Second))
				ns.WaitEvent("TeardownFinished", "rule operator", "(completed)")
				return
			}
			ns.WaitDead(operator)
			awaitFinalizersLeft(t, ns, rayJobFinalizer)
			harness.Consistently(t, 30*time.Second, "the RayJob keeps its namespace", func() bool { return ns.Exists(job) })
		})
	}
}

// startKubeRay installs the operator for one namespace, with the roles that it ships.
func startKubeRay(t *testing.T, ns *harness.Namespace, source, image string) *harness.Pod {
	t.Helper()
	ns.Kubectl("create", "serviceaccount", "operator")
	for _, file := range []string{"role.yaml", "leader_election_role.yaml"} {
		text, err := os.ReadFile(filepath.Join(source, "config/rbac", file))
		harness.Check(t, err)
		role := createCustom(t, ns, strings.Replace(string(text), "kind: ClusterRole", "kind: Role", 1))
		ns.Kubectl("create", "rolebinding", role.GetName(), "--role", role.GetName(), "--serviceaccount", ns.Name+":operator")
	}
	ns.Create(asOperator(harness.Workload{Image: image, Args: []string{"--watch-namespace=" + ns.Name}}))
	return ns.WaitPods("app=operator", 1)[0]
}
