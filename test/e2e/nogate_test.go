//go:build e2e && install

package e2e

import (
	"path/filepath"
	"testing"

	"teardown/config"
	"teardown/test/harness"
)

// Helm takes the webhook away and brings it back.
func TestInstallWithoutTheWebhook(t *testing.T) {
	install, function := bareCluster(t)
	chart, image := filepath.Join(harness.Root(), "deploy", "chart"), "image="+harness.Image(t, "./cmd/teardown")
	upgrade := func(gate config.Gate) {
		install.helm("upgrade", "teardown", chart, "--wait", "--set", image, "--set", "gate="+string(gate))
		function.WaitReady()
	}
	install.helmInstall(chart, "--set", image)
	enforce, strict := harness.NewNamespace(t, config.Enforce, nil), harness.NewNamespace(t, config.Strict, nil)
	probe, db := heldPod(t, enforce, nil), slowDatabase("db", 2)
	set := strict.Create(db.StatefulSet())
	startBystander(t, strict)
	pods := strict.WaitPods(db.Selector(), 2)
	waitForGate(t, enforce, probe, true)

	upgrade(config.GateNone)
	waitForGate(t, enforce, probe, false)
	enforce.WaitEvent("NeedsStrict", "gate=none")
	waitForDoctor(t, enforce, "FAIL +gate: .* nothing is held without the webhook", " +fix: kubectl label .*=strict")
	waitForDoctor(t, strict, "ok +gate:", "ok +collector:", "ok +hold:")
	strict.Delete(set)
	strict.MustGoInOrder(pods[1:], pods[:1])
	strict.MustBeDeletedBy(harness.FunctionUser, ownGrace, pods...)
	if events := strict.Events("NeedsStrict"); len(events) > 0 {
		t.Errorf("a strict namespace was warned: %s", events[0].Message)
	}

	upgrade(config.GateWebhook)
	waitForGate(t, enforce, probe, true)
	waitForDoctor(t, enforce, "ok +gate:", "ok +hold:")
	enforce.MustSurvive(probe)
}
