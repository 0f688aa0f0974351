//go:build e2e

package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"teardown/config"
	"teardown/internal/hook"
	"teardown/test/harness"
)

// memberOutput is what a member's command prints. A shell would split it, and run a part.
const memberOutput = `c0nfidential; "two  words" $(id) $(POD_NAME)`

func memberWorkload(replicas int32) harness.Workload {
	return harness.Workload{
		Name: "db", Replicas: replicas, Image: standInImage, Args: []string{"member"},
		Env: map[string]string{"OUTPUT": strings.ReplaceAll(memberOutput, "$", "$$")},
	}
}

// startMembers starts the StatefulSet "db" of stand-ins, whose answers tell sets.
func startMembers(t *testing.T, ns *harness.Namespace, replicas int) (*harness.Object, []*harness.Pod) {
	t.Helper()
	owner := ns.Create(memberWorkload(int32(replicas)).StatefulSet())
	pods := ns.WaitPods("app=db", replicas)
	tell(t, "up", "yes", pods...)
	return owner, pods
}

func tell(t *testing.T, name, value string, pods ...*harness.Pod) {
	t.Helper()
	for _, pod := range pods {
		// A member is Ready a moment before it listens.
		harness.Eventually(t, pod.Name+" to take the value "+name, func() bool {
			return callJSON(t.Context(), http.MethodPut, "http://"+pod.IP+":8080/value/"+name, value, nil) == nil
		})
	}
}

func timesNoted(what string, pods ...*harness.Pod) (times int) {
	for _, pod := range pods {
		times += strings.Count(pod.Log(), "Z "+what+"\n")
	}
	return times
}

// ran is what a member notes when its command has run with these arguments.
func ran(args ...string) string { return fmt.Sprintf("ran %q", args) }

func TestExecWaitsForItsGrantAndKeepsOutputToItself(t *testing.T) {
	t.Parallel()
	harness.Need(t, harness.Kubelet)
	ns := harness.NewNamespace(t, config.Enforce, harness.Policy{config.KeyRules: `
- name: db
  selector: app=db
  stages:
    - name: all
      drain:
        - {exec: [/ko-app/standin, memberctl, id], capture: ID, onFailure: hold}
        - {exec: [/ko-app/standin, memberctl, leave, $(ID), --name=$(POD_NAME), "*"], container: app}
        - {exec: [/ko-app/standin, memberctl, fail, $(ID)], deadline: 15s}
        - {port: http, path: /note/skipped}
        - {port: http, path: /note/held, onFailure: hold}
`})
	startBystander(t, ns)
	owner, pods := startMembers(t, ns, 1)

	ns.Delete(owner)
	ns.WaitEvent("HookFailed", "Pod/db-0", hook.GrantExec(harness.SystemNamespace, ns.Name))
	ns.MustSurvive(pods...)
	mustNeverNote(t, ran("id"), pods...)

	grantExec(ns)
	mustNote(t, pods, ran("id"), ran("leave", memberOutput, "--name=db-0", "*"), ran("fail", memberOutput), "held", "sigterm")
	mustNeverNote(t, "skipped", pods...)
	ns.WaitEvent("HookFailed", "Pod/db-0", "exited with code 3")
	ns.WaitDead(pods...)
	if strings.Contains(ns.FunctionLog()+fmt.Sprint(ns.Events("")), "c0nfidential") {
		t.Error("a command's output is in a log line or an Event")
	}
}

func TestExecNeedsTheNamespacesLabelBesideItsGrant(t *testing.T) {
	t.Parallel()
	harness.Need(t, harness.Kubelet)
	ns := harness.NewNamespace(t, config.Observe, nil)
	_, pods := startMembers(t, ns, 1)
	grantExec(ns)
	awaitExecRefusal(t, ns, "only in namespaces labelled")
	mustNeverNote(t, ran("direct"), pods...)
}

// awaitExecRefusal tries a command in db-0 with the function's rights.
func awaitExecRefusal(t *testing.T, ns *harness.Namespace, why string) {
	t.Helper()
	harness.Eventually(t, "exec to be refused with "+why, func() bool {
		out, err := ns.TryKubectl("exec", "--as="+harness.FunctionUser, "db-0", "--", "/ko-app/standin", "memberctl", "direct")
		return err != nil && strings.Contains(out+err.Error(), why)
	})
}

func TestExecSparesAReplacementOfTheSameName(t *testing.T) {
	t.Parallel()
	harness.Need(t, harness.Kubelet)
	ns := harness.NewNamespace(t, config.Enforce, harness.Policy{config.KeyRules: `
- name: db
  selector: app=db
  stages: [{name: all, drain: {exec: [/ko-app/standin, memberctl, leave], onFailure: hold}}]
`})
	owner, _ := startMembers(t, ns, 1)
	ns.Delete(owner)
	ns.WaitEvent("HookFailed", "Pod/db-0", "may not run commands")

	// Without the grant the command is being retried, and none can be on its way while the pod is swapped.
	ns.Kubectl("delete", "pod", "db-0")
	_, replacement := startMembers(t, ns, 1)
	grantExec(ns)

	provokeReconcile(ns)
	ns.MustSurvive(replacement...)
	mustNeverNote(t, ran("leave"), replacement...)
}

func TestProbedLeaderGoesLastThoughItMovesAndAPodIsSilent(t *testing.T) {
	t.Parallel()
	harness.Need(t, harness.Kubelet)
	ns := harness.NewNamespace(t, config.Enforce, harness.Policy{config.KeyRules: `
- name: db
  selector: app=db
  stages:
    - name: followers
      order: reverse-ordinal
      drain: {port: http, path: /note/follower, until: {path: /value/drained}}
    - name: leader
      probe: {port: http, path: /value/role, equals: leader, timeout: 3s}
      drain: {port: http, path: /note/leader}
`})
	startBystander(t, ns)
	owner, pods := startMembers(t, ns, 4)
	silent, next, first, old := pods[0], pods[1], pods[2], pods[3]
	tell(t, "role", "hang", silent)
	tell(t, "role", "follower", next, first)
	tell(t, "role", "leader", old)
	tell(t, "drained", "yes", silent, next, old)

	ns.Delete(owner)
	awaitNote(t, "follower", first)
	tell(t, "role", "follower", old)
	tell(t, "role", "leader", next)
	tell(t, "drained", "yes", first)

	ns.MustGoInOrder(harness.OneByOne(first, old, silent, next)...)
	mustNote(t, []*harness.Pod{first, old, silent}, "follower", "sigterm")
	mustNote(t, []*harness.Pod{next}, "leader", "sigterm")
	mustNeverNote(t, "follower", next)
}

func TestOnceStepMovesOnFromAPodWhereItFails(t *testing.T) {
	t.Parallel()
	harness.Need(t, harness.Kubelet)
	ns := harness.NewNamespace(t, config.Enforce, harness.Policy{config.KeyRules: `
- name: db
  selector: app=db
  timeout: 3m
  stages:
    - name: all
      drain:
        - {once: true, port: http, path: /note/backup, unless: {path: /value/saved, equals: "yes"}, until: {path: /value/copied}}
        - {port: http, path: /note/flush}
`})
	startBystander(t, ns)
	owner, pods := startMembers(t, ns, 3)
	// The other two answer 503, which fails the step before its call.
	able := pods[1]
	tell(t, "saved", "no", able)

	ns.Delete(owner)
	harness.EventuallyWithin(t, 2*harness.Patience, "the backup", func() bool { return timesNoted("backup", able) > 0 })
	ns.MustSurvive(pods...)
	mustNeverNote(t, "flush", pods...)
	tell(t, "copied", "yes", able)

	mustNote(t, pods, "flush", "sigterm")
	if times := timesNoted("backup", pods...); times != 1 {
		t.Errorf("the backup ran %d times", times)
	}
}

func TestPeerThatStaysGetsEachCapturedValue(t *testing.T) {
	t.Parallel()
	harness.Need(t, harness.Kubelet)
	ns := harness.NewNamespace(t, config.Enforce, harness.Policy{config.KeyRules: `
- name: db
  selector: app=db
  stages:
    - name: all
      batch: 1
      drain:
        - {when: scale-in, port: http, path: /value/status, capture: {ID: .member.id}}
        - {when: scale-in, peer: true, port: http, path: /note/remove, body: {id: $(ID), by: $(PEER_NAME)}}
`})
	owner, pods := startMembers(t, ns, 3)
	tell(t, "status", `{"member":{"id":18446744073709551615}}`, pods[1])
	tell(t, "status", `{"member":{"id":"a\"b"}}`, pods[2])

	ns.Patch(owner, `{"spec":{"replicas":1}}`)
	ns.WaitDead(pods[1:]...)
	mustNote(t, pods[:1], `remove {"by":"db-0","id":"a\"b"}`, `remove {"by":"db-0","id":"18446744073709551615"}`)
	ns.MustSurvive(pods[0])
}

func TestRaisingTheRevisionCorrectsAnOpenTeardown(t *testing.T) {
	t.Parallel()
	harness.Need(t, harness.Kubelet)
	rule := func(revision, port int) harness.Policy {
		return harness.Policy{config.KeyRules: fmt.Sprintf(`
- name: db
  selector: app=db
  revision: %d
  stages: [{name: all, order: reverse-ordinal, drain: {port: %d, path: /note/drain, onFailure: hold}}]
`, revision, port)}
	}
	ns := harness.NewNamespace(t, config.Enforce, rule(1, 8081))
	startBystander(t, ns)
	owner, pods := startMembers(t, ns, 2)
	ns.Delete(owner)
	ns.WaitEvent("HookFailed", "Pod/db-1", "connection refused")

	ns.SetPolicy(rule(1, 8080))
	provokeReconcile(ns)
	ns.MustSurvive(pods...)
	mustNeverNote(t, "drain", pods...)

	ns.SetPolicy(rule(2, 8080))
	ns.MustGoInOrder(pods[1:], pods[:1])
	mustNote(t, pods, "drain", "sigterm")
}

func TestRestartRepeatsAtMostTheRunningStep(t *testing.T) {
	function := harness.Disrupt(t)
	harness.Need(t, harness.Kubelet)
	ns := harness.NewNamespace(t, config.Strict, harness.Policy{config.KeyRules: `
- name: db
  selector: app=db
  stages:
    - name: all
      drain:
        - {port: http, path: /note/backup, once: true}
        - {port: http, path: /value/id, capture: ID}
        - {port: http, path: /note/first}
        - {port: http, path: /note/running, until: {path: /value/done}}
        - {port: http, path: /note/last, body: $(ID)}
`})
	startBystander(t, ns)
	owner, pods := startMembers(t, ns, 2)
	tell(t, "id", "before", pods...)
	ns.Delete(owner)
	awaitNote(t, "running", pods...)
	tell(t, "id", "after", pods...)

	function.Kill()
	harness.Eventually(t, "the running step to be repeated", func() bool {
		return !slices.ContainsFunc(pods, func(pod *harness.Pod) bool { return timesNoted("running", pod) < 2 })
	})
	ns.MustSurvive(pods...)
	tell(t, "done", "yes", pods...)

	mustNote(t, pods, "first", "running", "last before", "sigterm")
	if backups, firsts := timesNoted("backup", pods...), timesNoted("first", pods...); backups != 1 || firsts != len(pods) {
		t.Errorf("finished steps ran again: %d backups and %d first steps in %d pods", backups, firsts, len(pods))
	}
}
