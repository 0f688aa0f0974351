//go:build e2e

package e2e

import (
	"strings"
	"testing"

	"teardown/config"
	"teardown/test/harness"
)

func TestAScaleInWaitsForEveryPeerAndIsSparedMeanwhile(t *testing.T) {
	t.Parallel()
	harness.Need(t, harness.Kubelet)
	ns := harness.NewNamespace(t, config.Enforce, harness.Policy{config.KeyRules: `
- name: db
  selector: app=db
  drain:
    - when: scale-in
      port: http
      peer: all
      until: {path: /value/metrics, metric: 'lag{role="replica"}', atMost: 0}
      showOutput: true
      onFailure: hold
    - {when: scale-in, port: http, path: /note/leave}
`})
	owner, pods := startMembers(t, ns, 3)
	tell(t, "metrics", `lag{role="replica"} 0`, pods...)
	tell(t, "metrics", `lag{role="replica"} 40`, pods[1])

	const why = `of the peer db-1 has lag{role="replica"} at most 0 (it said "40")`
	ns.Patch(owner, `{"spec":{"replicas":2}}`)
	ns.WaitEvent("Held", "Pod/db-2", "told no since", why)
	harness.Eventually(t, "status to name the question", func() bool { return strings.Contains(runCLI(t, ns, "status"), why) })
	ns.Patch(owner, `{"spec":{"replicas":3}}`)
	ns.WaitEvent("PodSpared", "Pod/db-2")
	tell(t, "metrics", `lag{role="replica"} 0`, pods[1])
	ns.MustSurvive(pods...)
	mustNeverNote(t, "leave", pods...)

	ns.Patch(owner, `{"spec":{"replicas":2}}`)
	mustNote(t, pods[2:], "leave", "sigterm")
	ns.MustSurvive(pods[:2]...)
}

func TestShowOutputGivesACommandsComplaint(t *testing.T) {
	t.Parallel()
	harness.Need(t, harness.Kubelet)
	ns := harness.NewNamespace(t, config.Enforce, harness.Policy{config.KeyRules: `
- {name: db, selector: app=db, drain: {exec: [/ko-app/standin, memberctl, complain], showOutput: true, deadline: 10s}}`})
	grantExec(ns)
	startBystander(t, ns)
	owner, pods := startMembers(t, ns, 1)

	ns.Delete(owner)
	ns.WaitEvent("HookFailed", "Pod/db-0", `exited with code 1 (it said "no such member")`)
	ns.WaitDead(pods...)
}
