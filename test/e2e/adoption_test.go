//go:build e2e && install

package e2e

import (
	"path/filepath"
	"testing"

	"teardown/config"
	"teardown/test/harness"
)

func TestInstallByHelmAdoptsThePlainManifest(t *testing.T) {
	harness.Need(t, harness.Kubelet)
	function, install := harness.Disrupt(t), installer{t: t}
	ns := harness.NewNamespace(t, config.Enforce, nil)
	bystander := harness.Workload{Name: "bystander"}
	ns.Create(bystander.StatefulSet())
	db := createPausedDatabase(t, ns, 3)
	probe, before := ns.WaitPods(bystander.Selector(), 1)[0], install.functionPods("{.items[*].metadata.name}")
	waitForGate(t, ns, probe, true)
	db.begin()
	stop := keepAsking(t, ns, probe)

	// A value that differs from the manifest's makes a conflict, and a new pod.
	install.helmInstall(filepath.Join(harness.Root(), "deploy", "chart"), "--take-ownership", "--force-conflicts",
		"--set", "image="+harness.Image(t, "./cmd/teardown"), "--set", "logLevel=debug")
	function.WaitReady()

	stop()
	if install.functionPods("{.items[*].metadata.name}") == before {
		t.Error("the function's pod was not replaced")
	}
	db.mustFinishInOrder()
	mustHaveCompleted(t, ns)
	ns.MustSurvive(probe)
	install.helm("uninstall", "teardown", "--no-hooks", "--wait")
	mustBeUninstalled(t)
}
