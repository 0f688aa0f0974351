//go:build e2e

package e2e

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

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
	secret := ns.Create(drainSecret())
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

	ns.Create(drainSecret())
	mustNote(t, later, "drain", "sigterm")
}

// drainSecret has the credentials "db", for the test workload's /drain.
func drainSecret() *corev1.Secret {
	return hookSecret(map[string]string{"db.token": "token", "db.ports": "8080", "db.paths": "/drain"})
}

func TestCredentialsAreSentOnlyWhereTheSecretAllows(t *testing.T) {
	t.Parallel()
	harness.Need(t, harness.Kubelet)
	ns := harness.NewNamespace(t, config.Enforce, harness.Policy{config.KeyRules: `
- {name: db, selector: app=db, stages: [{name: all, drain: {port: http, path: /drain, credentials: db, onFailure: hold}}]}`})
	ns.Create(hookSecret(map[string]string{"db.token": "token"}))
	startBystander(t, ns)
	owner := ns.Create(harness.Workload{Name: "db"}.StatefulSet())
	pods := ns.WaitPods("app=db", 1)

	ns.Delete(owner)
	const patch = `{"stringData":{"db.paths":"/drain","db.ports":"8080"}}`
	ns.WaitEvent("HookFailed", "db-0", "kubectl patch secret teardown-hooks -n "+ns.Name+" --patch '"+patch+"'")
	ns.MustSurvive(pods...)
	mustNeverNote(t, "drain", pods...)

	ns.Kubectl("patch", "secret", config.HookSecret, "--patch", patch)
	mustNote(t, pods, "drain", "sigterm")
}
