//go:build e2e && install

package e2e

import (
	"path/filepath"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"teardown/config"
	"teardown/test/harness"
)

// Helm takes the install from one gate to the other and back, and each does the main job.
func TestInstallWithEitherGate(t *testing.T) {
	install, function := bareCluster(t)
	chart, image := filepath.Join(harness.Root(), "deploy", "chart"), "image="+harness.Image(t, "./cmd/teardown")
	install.helmInstall(chart, "--set", image)
	ns := harness.NewNamespace(t, config.Enforce, harness.Policy{config.KeyRules: "[{name: loose, selector: app=bare}]"})
	ns.Create(harness.Workload{Name: "bare"}.Pod())
	bystander := harness.Workload{Name: "bystander"}
	ns.Create(bystander.StatefulSet())
	probe := ns.WaitPods(bystander.Selector(), 1)[0]
	ask := dryDelete(t, harness.CollectorUser, ns.Name, probe.Name)

	for _, gate := range []struct {
		name    config.Gate
		refused func(error) bool
	}{{config.GatePolicy, apierrors.IsInvalid}, {config.GateWebhook, apierrors.IsTooManyRequests}} {
		db := slowDatabase(string(gate.name), 2)
		set := ns.Create(db.StatefulSet())
		install.helm("upgrade", "teardown", chart, "--wait", "--set", image, "--set", "gate="+string(gate.name))
		function.WaitReady()
		harness.Eventually(t, "the "+string(gate.name)+" to hold", func() bool { return gate.refused(ask()) })
		if registered := len(webhooks(t, ns)) > 0; registered != (gate.name == config.GateWebhook) {
			t.Errorf("with gate=%s, there are webhooks: %t", gate.name, registered)
		}
		waitForDoctor(t, ns, "ok +gate:", "ok +collector:", "ok +hold:")
		if gate.name == config.GatePolicy {
			ns.WaitEvent("NotHeld", "loose", "bare", "no owner")
		}

		pods := ns.WaitPods(db.Selector(), 2)
		ns.Delete(set)
		ns.MustGoInOrder(pods[1:], pods[:1])
		ns.MustBeDeletedBy(harness.FunctionUser, ownGrace, pods...)
		function.Scale(0)
		waitForGate(t, ns, probe, false)
		function.Scale(1)
	}
	ns.MustSurvive(probe)
}
