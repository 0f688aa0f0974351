//go:build e2e

package e2e

import (
	"encoding/json"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"k8s.io/apimachinery/pkg/util/version"
	"sigs.k8s.io/yaml"

	"teardown/config"
	"teardown/test/harness"
)

// withPrestop applies the manual's patch. The flags override its own.
func withPrestop(t *testing.T, set *appsv1.StatefulSet, flags ...string) *appsv1.StatefulSet {
	t.Helper()
	original, err := json.Marshal(set)
	harness.Check(t, err)
	patch, err := yaml.YAMLToJSON([]byte(documented(t, "prestop.md", "--copy-to")))
	harness.Check(t, err)
	merged, err := strategicpatch.StrategicMergePatch(original, patch, set)
	harness.Check(t, err)
	var patched appsv1.StatefulSet
	harness.Check(t, json.Unmarshal(merged, &patched))
	exec := patched.Spec.Template.Spec.Containers[0].Lifecycle.PreStop.Exec
	exec.Command = append(exec.Command, flags...)
	return &patched
}

// allowPrestop grants only the right that is not optional.
func allowPrestop(ns *harness.Namespace, set string) {
	ns.Kubectl("create", "role", set, "--verb=get", "--resource=statefulsets", "--resource-name="+set)
	ns.Kubectl("create", "rolebinding", set, "--role="+set, "--serviceaccount="+ns.Name+":default")
}

// allowPrestopEverything grants the manual's rights for the set "db".
func allowPrestopEverything(t *testing.T, ns *harness.Namespace) {
	t.Helper()
	ns.Apply(strings.Replace(documented(t, "prestop.md", "kind: Role"), "ServiceAccount, name: db", "ServiceAccount, name: default", 1))
}

const prestopDrain = "{port: 8080, path: /drain}"

// mustStopUndrained waits until the pod's preStop command is over.
func mustStopUndrained(t *testing.T, pod *harness.Pod, why string) {
	t.Helper()
	awaitNote(t, "sigterm", pod)
	mustNeverNote(t, "drain", pod)
	if !strings.Contains(pod.Log(), why) {
		t.Errorf("the log of %s lacks %q:\n%s", pod.Name, why, pod.Log())
	}
}

func awaitFailedPrestop(t *testing.T, ns *harness.Namespace, pod *harness.Pod, cause string) {
	t.Helper()
	harness.Eventually(t, "the kubelet to report the failed hook", func() bool {
		return ns.Kubectl("get", "events", "--output=name", "--field-selector=reason=FailedPreStopHook,involvedObject.name="+pod.Name) != ""
	})
	if !strings.Contains(pod.Log(), cause) {
		t.Errorf("the log of %s lacks %q:\n%s", pod.Name, cause, pod.Log())
	}
}

func TestPrestopDrainsOnlyAnOrdinalThatIsRemoved(t *testing.T) {
	t.Parallel()
	harness.Need(t, harness.Kubelet)
	ns := harness.NewNamespace(t, config.Off, nil)
	allowPrestop(ns, "db")
	set := withPrestop(t, harness.Workload{Name: "db", Replicas: 2, Env: map[string]string{"DRAIN_TAKES": "1s"}}.StatefulSet())
	set.Spec.Ordinals = &appsv1.StatefulSetOrdinals{Start: 5}
	owner := ns.Create(set)
	pods := ns.WaitPods("app=db", 2)

	ns.Patch(owner, `{"spec":{"replicas":1}}`)
	mustNote(t, pods[1:], "drain", "idle", "sigterm")
	ns.MustSurvive(pods[0])

	ns.Kubectl("delete", "pod", "db-5", "--wait=false")
	mustStopUndrained(t, pods[0], "is being restarted")

	pods = ns.WaitPods("app=db", 1)
	ns.Patch(owner, `{"spec":{"replicas":0}}`)
	mustStopUndrained(t, pods[0], "--on-scale-to-zero gives no hook")

	ns.WaitDead(pods...)
	ns.Patch(owner, `{"spec":{"replicas":1}}`)
	pods = ns.WaitPods("app=db", 1)
	ns.Delete(owner)
	mustStopUndrained(t, pods[0], "--on-delete gives no hook")
}

func TestPrestopRunsStepsAndCommandsWithNoGrant(t *testing.T) {
	t.Parallel()
	harness.Need(t, harness.Kubelet)
	ns := harness.NewNamespace(t, config.Off, nil)
	allowPrestop(ns, "db")
	owner := ns.Create(withPrestop(t, memberWorkload(2).StatefulSet(), `--on-remove=[
 {port: 8080, path: /value/status, capture: {ID: .member.id}},
 {exec: [/ko-app/standin, memberctl, leave, $(ID)]}]`))
	pods := ns.WaitPods("app=db", 2)
	tell(t, "status", `{"member":{"id":"two words"}}`, pods...)

	ns.Patch(owner, `{"spec":{"replicas":1}}`)
	mustNote(t, pods[1:], ran("leave", "two words"), "sigterm")
	ns.MustSurvive(pods[0])
}

func TestPrestopWithoutRightsFailsVisiblyAndRemovesNoMember(t *testing.T) {
	t.Parallel()
	harness.Need(t, harness.Kubelet)
	ns := harness.NewNamespace(t, config.Off, nil)
	ns.Create(withPrestop(t, harness.Workload{Name: "db"}.StatefulSet()))
	db := ns.WaitPods("app=db", 1)

	ns.Kubectl("delete", "pod", "db-0", "--wait=false")
	mustStopUndrained(t, db[0], "--on-unknown gives no hook")
	awaitFailedPrestop(t, ns, db[0], "needs to get the StatefulSet db")
}

func TestPrestopTakesADeletedNamespaceForADeletion(t *testing.T) {
	t.Parallel()
	harness.Need(t, harness.Kubelet)
	ns := harness.NewNamespace(t, config.Off, nil)
	allowPrestopEverything(t, ns)
	ns.Create(withPrestop(t, harness.Workload{Name: "db"}.StatefulSet(), "--on-restart="+prestopDrain))
	pods := ns.WaitPods("app=db", 1)
	server, err := ns.Client.Discovery().ServerVersion()
	harness.Check(t, err)
	why := "is being deleted"
	if version.MustParse(server.GitVersion).LessThan(version.MajorMinor(1, 34)) {
		why = "no call is made" // the pod's rights may go before it has asked
	}

	ns.DeleteNamespace()
	mustStopUndrained(t, pods[0], why)
}

func TestPrestopTakesARecreatedSetForADeletion(t *testing.T) {
	t.Parallel()
	harness.Need(t, harness.Kubelet)
	// The hook never answers, so the old pod is still there when the set is back.
	ns := harness.NewNamespace(t, config.Enforce, harness.Policy{config.KeyRules: `
- {name: db, selector: app=db, stages: [{name: all, drain: {port: 8081, path: /, onFailure: hold}}]}`})
	allowPrestopEverything(t, ns)
	set := withPrestop(t, harness.Workload{Name: "db"}.StatefulSet(), "--on-remove=none", "--on-delete="+prestopDrain)
	owner := ns.Create(set)
	pods := ns.WaitPods("app=db", 1)

	ns.Delete(owner)
	ns.WaitEvent("HookFailed", "db-0")
	ns.Create(set)
	ns.Kubectl("delete", "pod", "db-0", "--wait=false")
	mustNote(t, pods, "drain", "sigterm")
	ns.SetMode(config.Off)
}

func TestPrestopOutsideAStatefulSetMakesTheUnknownCallAndSucceeds(t *testing.T) {
	t.Parallel()
	harness.Need(t, harness.Kubelet)
	ns := harness.NewNamespace(t, config.Off, nil)
	web := harness.Workload{Name: "web"}
	deployment, digits := web.Deployment(), harness.Workload{Name: "digits"}.Pod()
	deployment.Spec.Template = withPrestop(t, web.StatefulSet(), "--on-remove=none", "--on-unknown="+prestopDrain).Spec.Template
	// One in 850 of a Deployment's pods has such a name.
	digits.Name, digits.Spec = "web-5d4f8c7b9-24679", deployment.Spec.Template.Spec
	ns.Create(deployment)
	ns.Create(digits)
	pods := ns.WaitPods("app in (web, digits)", 2)

	ns.Kubectl("scale", "deployment/web", "--replicas=0")
	ns.Kubectl("delete", "pod", digits.Name, "--wait=false")
	mustNote(t, pods, "drain", "sigterm")
	ns.WaitDead(pods...)
	for _, pod := range pods {
		if strings.Contains(pod.Log(), "failed") {
			t.Errorf("the command failed in %s:\n%s", pod.Name, pod.Log())
		}
	}
	if events := ns.Kubectl("get", "events", "--output=name", "--field-selector=reason=FailedPreStopHook"); events != "" {
		t.Errorf("the kubelet reported a failed hook: %s", events)
	}
}
