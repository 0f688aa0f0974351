//go:build e2e

package e2e

import (
	"strings"
	"syscall"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"teardown/config"
	"teardown/test/harness"
)

// Whatever ails the function, an enforce namespace is left to Kubernetes, and a strict
// one waits for it to recover, as does a scale-in that asks to.
func TestEnforceOpens(t *testing.T) {
	harness.Need(t, harness.Kubelet)
	function := harness.Disrupt(t)
	ns, strict := harness.NewNamespace(t, config.Enforce, nil), harness.NewNamespace(t, config.Strict, nil)
	deleted := harness.NewNamespace(t, config.Enforce, nil)
	deleted.Create(harness.Workload{Name: "db"}.StatefulSet())
	owners := map[string]*harness.Object{}
	for _, name := range []string{"probe", "wedged", "forbidden", "crashing"} {
		owners[name] = ns.Create(harness.Workload{Name: name}.StatefulSet())
	}
	set := strict.Create(slowDatabase("db", 2).StatefulSet())
	patient := harness.NewNamespace(t, config.Enforce, harness.Policy{config.KeyRules: `[{name: db, selector: app=db, stages: [{name: all, drain: {when: scale-in, port: http, path: /drain}}]}]`})
	patient.Create(harness.Workload{Name: "db", Replicas: 2, Labels: map[string]string{config.WaitWhenDownLabel: "true"}}.StatefulSet())
	db := createPausedDatabase(t, ns, 2)
	probe, held := ns.WaitPods("app=probe", 1)[0], harness.Reversed(strict.WaitPods("app=db", 2))
	unheld, waiting := deleted.WaitPods("app=db", 1), patient.WaitPods("app=db", 2)
	mustOpen := func(name string) {
		t.Helper()
		pods := ns.WaitPods("app="+name, 1)
		waitForGate(t, ns, probe, false)
		ns.Delete(owners[name])
		ns.MustBeDeletedBy(harness.CollectorUser, ownGrace, pods...)
	}
	inSystem := func(args ...string) {
		t.Helper()
		harness.Kubectl(t, append([]string{"--namespace", harness.SystemNamespace}, args...)...)
	}

	t.Log("wedged")
	waitForGate(t, ns, probe, true)
	function.Signal(syscall.SIGSTOP)
	mustOpen("wedged")
	function.Signal(syscall.SIGCONT)
	waitForGate(t, ns, probe, true)

	t.Log("absent, in mid-drain")
	db.begin()
	ns.WaitRefused(harness.CollectorUser, db.pods[1])
	function.Scale(0)
	strict.Delete(set)
	deleted.DeleteNamespace()
	ns.MustBeDeletedBy(harness.CollectorUser, pausedGrace, db.pods[1])
	db.end(db.pods...)

	t.Log("there, but never Ready")
	inSystem("set", "env", "deployment/teardown", "KUBE_API_QPS=many")
	inSystem("scale", "deployment/teardown", "--replicas=1")
	harness.Eventually(t, "a pod of the function", func() bool {
		pods, err := ns.Client.CoreV1().Pods(harness.SystemNamespace).List(t.Context(), metav1.ListOptions{LabelSelector: harness.FunctionSelector})
		return err == nil && len(pods.Items) > 0
	})
	mustOpen("crashing")
	deleted.MustBeDeletedBy(harness.NamespaceControllerUser, ownGrace, unheld...)
	strict.WaitRefused(harness.CollectorUser, held...)
	patient.Kubectl("scale", "statefulset/db", "--replicas=1")
	harness.Eventually(t, "the scale-in to fail", func() bool {
		return strings.Contains(patient.Kubectl("get", "events", "--field-selector", "reason=FailedDelete"), "wait-when-down")
	})
	strict.MustSurvive(held...)
	patient.MustSurvive(waiting...)
	function.Install()
	mustNote(t, waiting[1:], "drain", "sigterm")
	waitNoRecord(t, patient)
	// No step names a rollout and no other pod is being drained, so neither webhook may keep it waiting.
	patient.Kubectl("rollout", "restart", "statefulset/db")
	patient.MustBeDeletedBy(statefulSetControllerUser, ownGrace, waiting[0])
	mustNeverNote(t, "drain", waiting[0])
	strict.MustGoInOrder(harness.OneByOne(held...)...)
	waitNoRecord(t, ns)
	waitNoRecord(t, strict)
	waitForGate(t, ns, probe, true)

	t.Log("without its RBAC")
	inSystem("delete", "clusterrolebinding", "teardown")
	mustOpen("forbidden")
	function.Install()
	waitForGate(t, ns, probe, true)
	ns.MustSurvive(probe)
}
