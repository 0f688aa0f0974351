//go:build e2e

package e2e

import (
	"testing"

	"teardown/config"
	"teardown/test/harness"
)

func TestDeletedHookSecretServesOnlyTheTeardownsThatHadBegun(t *testing.T) {
	t.Parallel()
	harness.Need(t, harness.Kubelet)
	ns := harness.NewNamespace(t, config.Enforce, harness.Policy{config.KeyRules: `
- name: earlier
  selector: app=earlier
  stages: [{name: all, order: reverse-ordinal, drain: {port: http, path: /drain, credentials: db}}]
- name: later
  selector: app=later
  stages: [{name: all, drain: {port: http, path: /drain, credentials: db, onFailure: hold}}]
`})
	secret := ns.Create(hookSecret(map[string]string{"db.token": "token"}))
	laterOwner := ns.Create(harness.Workload{Name: "later"}.StatefulSet())
	earlier := createPausedSet(t, ns, harness.Workload{Name: "earlier", Replicas: 2})
	later := ns.WaitPods("app=later", 1)

	earlier.begin()
	ns.Delete(secret)
	ns.Delete(laterOwner)
	ns.WaitEvent("HookFailed", "later-0", "teardown-hooks is missing")

	earlier.end(earlier.pods...)
	mustNote(t, earlier.pods, "drain", "sigterm")
	ns.MustSurvive(later...)
	mustNeverNote(t, "drain", later...)

	ns.Create(hookSecret(map[string]string{"db.token": "token"}))
	mustNote(t, later, "drain", "sigterm")
}
