//go:build e2e

package e2e

import (
	"encoding/json"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"sigs.k8s.io/yaml"

	"teardown/config"
	"teardown/test/harness"
)

// withPrestop applies the manual's patch.
func withPrestop(t *testing.T, set *appsv1.StatefulSet) *appsv1.StatefulSet {
	t.Helper()
	original, err := json.Marshal(set)
	harness.Check(t, err)
	patch, err := yaml.YAMLToJSON([]byte(documented(t, "prestop.md", "--copy-to")))
	harness.Check(t, err)
	merged, err := strategicpatch.StrategicMergePatch(original, patch, set)
	harness.Check(t, err)
	var patched appsv1.StatefulSet
	harness.Check(t, json.Unmarshal(merged, &patched))
	return &patched
}

func allowPrestop(ns *harness.Namespace, set string) {
	ns.Kubectl("create", "role", set, "--verb=get", "--resource=statefulsets", "--resource-name="+set)
	ns.Kubectl("create", "rolebinding", set, "--role="+set, "--serviceaccount="+ns.Name+":default")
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
	awaitNote(t, "sigterm", pods[0])
	mustNeverNote(t, "drain", pods[0])
}

func TestPrestopWithoutRightsDrainsAndFailsVisibly(t *testing.T) {
	t.Parallel()
	harness.Need(t, harness.Kubelet)
	ns := harness.NewNamespace(t, config.Off, nil)
	owner := ns.Create(withPrestop(t, harness.Workload{Name: "db"}.StatefulSet()))
	pods := ns.WaitPods("app=db", 1)

	ns.Patch(owner, `{"spec":{"replicas":0}}`)
	mustNote(t, pods, "drain", "sigterm")
	awaitFailedPrestop(t, ns, pods[0], "needs to get the StatefulSet db")
}
