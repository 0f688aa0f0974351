//go:build e2e && install

package e2e

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"teardown/config"
	"teardown/test/harness"
)

// The test cluster has Knative Serving, so this runs itself again on a second
// cluster, of simulated nodes, that has none.
func TestInstallWithoutKnative(t *testing.T) {
	if harness.Has(t, harness.Serving) {
		cmd := exec.CommandContext(t.Context(), filepath.Join(harness.Root(), "test", "cluster", "cluster"),
			"with", "go", "test", "-tags=e2e,install", "-count=1", "-run=^"+t.Name()+"$", ".")
		cmd.Env = append(cmd.Environ(), "NODES=kwok", "CLUSTER_DIR="+t.TempDir())
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("%v\n%s", err, out)
		}
		return
	}

	ns := harness.NewNamespace(t, config.Enforce, nil)
	if versions := harness.Kubectl(t, "api-versions"); strings.Contains(versions, "knative") {
		t.Fatalf("the cluster has Knative's kinds:\n%s", versions)
	}
	db := harness.Workload{Name: "db", Replicas: 3}
	set := ns.Create(db.StatefulSet())
	startBystander(t, ns)
	pods := ns.WaitPods(db.Selector(), 3)
	waitForGate(t, ns, pods[0], true)

	ns.Delete(set)
	ns.MustGoInOrder(harness.OneByOne(harness.Reversed(pods)...)...)
	ns.MustBeDeletedBy(harness.FunctionUser, ownGrace, pods...)
	ns.WaitEvent("TeardownFinished")
}
