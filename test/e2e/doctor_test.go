//go:build e2e

package e2e

import (
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"teardown/config"
	"teardown/test/harness"
)

// waitForDoctor runs doctor until each pattern matches a line, since admission takes a moment to see a change.
func waitForDoctor(t *testing.T, ns *harness.Namespace, patterns ...string) {
	t.Helper()
	var report []byte
	defer func() {
		if t.Failed() {
			t.Logf("doctor said:\n%s", report)
		}
	}()
	harness.Eventually(t, "doctor to say "+strings.Join(patterns, " and "), func() bool {
		report, _ = exec.CommandContext(t.Context(), harness.CLI(t), "doctor", "--namespace", ns.Name).CombinedOutput()
		for _, pattern := range patterns {
			if !regexp.MustCompile("(?m)^" + pattern).Match(report) {
				return false
			}
		}
		return true
	})
}

// Every part of the install is there, and the function is Ready, but nothing is held.
func TestDoctorFindsAGateThatHoldsNothing(t *testing.T) {
	harness.Disrupt(t)
	ns := harness.NewNamespace(t, config.Enforce, nil)
	ns.Create(harness.Workload{Name: "a-plain-deployment"}.Deployment())
	pod := heldPod(t, ns, nil)
	ns.WaitPods("app=a-plain-deployment", 1)
	waitForDoctor(t, ns, "ok +collector:", "ok +hold: .*/db-0")

	// The service account exists, and the collector goes by another name than the install expects.
	harness.Kubectl(t, "patch", "validatingadmissionpolicy", "teardown-probe", "--type=json", "--patch",
		`[{"op": "replace", "path": "/spec/validations/0/expression", "value": "request.userInfo.username == 'another'"}]`)
	// As behind a firewall, the API server does not reach the webhook: its Service has no such port.
	setPort := func(port string) {
		harness.Kubectl(t, "patch", "validatingwebhookconfiguration", config.GateName, "--type=json", "--patch",
			`[{"op": "add", "path": "/webhooks/0/clientConfig/service/port", "value": `+port+`}]`)
	}
	port := harness.Kubectl(t, "get", "validatingwebhookconfiguration", config.GateName, "-o", "jsonpath={.webhooks[0].clientConfig.service.port}")
	t.Cleanup(func() { setPort(port) })
	setPort(harness.FreePort(t))

	leftover := harness.Objects(t, `{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding,
  metadata: {name: teardown-gate-enforce}, spec: {policyName: teardown-gate, validationActions: [Deny]}}`)
	installer{t: t}.apply(leftover)
	t.Cleanup(func() { installer{t: t}.kubectl(leftover, "delete") })

	waitForDoctor(t, ns, "ok +function:", "warning +gate: .*teardown-gate-enforce is left", "FAIL +collector: it does not use", "FAIL +hold: .* the webhook was not reached")
	if left := harness.Kubectl(t, "--namespace", harness.SystemNamespace, "get", "configmaps", "-o", "name"); regexp.MustCompile("probe|control").MatchString(left) {
		t.Errorf("doctor left its ConfigMaps:\n%s", left)
	}
	ns.MustSurvive(pod)
}
