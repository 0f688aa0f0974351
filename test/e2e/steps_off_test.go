//go:build e2e && install

package e2e

import (
	"testing"

	"teardown/config"
	"teardown/test/harness"
)

func TestInstallWithExecOff(t *testing.T) {
	function := harness.Disrupt(t)
	harness.Need(t, harness.Kubelet)
	// As after an apply that prunes nothing, the role and its binding are still there.
	function.InstallWith("--set", "exec.enabled=false")
	ns := harness.NewNamespace(t, config.Enforce, nil)
	grantExec(ns)
	ns.ForcePolicy(harness.Policy{config.KeyRules: `
- name: db
  selector: app=db
  stages: [{name: all, drain: {exec: [/ko-app/standin, memberctl, leave], onFailure: hold}}]
`})
	startBystander(t, ns)
	owner, pods := startMembers(t, ns, 1)
	awaitExecRefusal(t, ns, "exec.enabled=false")

	ns.Delete(owner)
	ns.WaitEvent("PolicyRefused", "turned commands off")
	ns.WaitDead(pods...)
	mustNeverNote(t, ran("leave"), pods...)
	mustNeverNote(t, ran("direct"), pods...)
}
