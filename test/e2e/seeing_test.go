//go:build e2e

package e2e

import (
	"os/exec"
	"testing"

	"teardown/config"
	"teardown/test/harness"
)

func TestATenantSeesWhatWasDeletedAndReleasesIt(t *testing.T) {
	t.Parallel()
	ns := harness.NewNamespace(t, config.Enforce, harness.Policy{config.KeyRules: `
- name: web
  selector: app=web
  stages: [{name: all, drain: {port: http, path: /drain, until: {path: /never}, onFailure: hold}}]`})
	owner := ns.Create(harness.Workload{Name: "web", Replicas: 2}.Deployment())
	ns.Kubectl("create", "serviceaccount", "tenant")
	ns.Kubectl("create", "rolebinding", "tenant", "--clusterrole=edit", "--serviceaccount="+ns.Name+":tenant")
	startBystander(t, ns)
	pods := ns.WaitPods("app=web", 2)

	ns.Delete(owner)

	ns.WaitEvent("TeardownStarted", "Deployment/web ")
	ns.WaitEvent("Held", pods[0].Name, "It now waits for its drain hook, which last failed", "404")
	release := exec.CommandContext(t.Context(), harness.CLI(t), "release", "deployment/web", "--yes", "--kubeconfig", harness.KubeconfigFor(t, ns.Name, "tenant"))
	if output, err := release.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	ns.WaitEvent("TeardownFinished", "Deployment/web ", "(released)")
	if lost := ns.Events("LostRace"); len(lost) > 0 {
		t.Errorf("the release was reported as %q", lost[0].Message)
	}
}

func TestObserveNamesAPortThatNoPodHas(t *testing.T) {
	t.Parallel()
	ns := harness.NewNamespace(t, config.Off, harness.Policy{config.KeyRules: `[{name: db, selector: app=db, stages: [{name: all, drain: {port: htpp, path: /drain}}]}]`})
	startBystander(t, ns)
	ns.Create(harness.Workload{Name: "db"}.StatefulSet())
	ns.WaitPods("app=db", 1)

	ns.SetMode(config.Observe)

	ns.WaitEvent("PolicyWarning", "htpp")
}
