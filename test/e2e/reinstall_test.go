//go:build e2e

package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"teardown/config"
	"teardown/test/harness"
)

// dbManifest has a pod that is never scheduled, and that stays until its finalizer comes off.
const dbManifest = `
apiVersion: v1
kind: Service
metadata: {name: db, labels: {app: db, version: one}}
spec: {clusterIP: None, selector: {app: db}}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db, labels: {version: one}}
spec:
  serviceName: db
  selector: {matchLabels: {app: db}}
  template:
    metadata: {labels: {app: db}, finalizers: [example.com/slow]}
    spec: {schedulerName: none, containers: [{name: main, image: none}]}
`

// heldRelease is dbManifest as two charts, and its objects once they are deleted and held.
type heldRelease struct {
	t             *testing.T
	ns            *harness.Namespace
	same, changed string
	service, set  *harness.Object
}

func newHeldRelease(t *testing.T) *heldRelease {
	t.Helper()
	chart := func(manifest string) string {
		dir := t.TempDir()
		harness.Check(t, os.CopyFS(dir, fstest.MapFS{
			"Chart.yaml": {Data: []byte("{apiVersion: v2, name: db, version: 1.0.0}")}, "templates/db.yaml": {Data: []byte(manifest)},
		}))
		return dir
	}
	return &heldRelease{
		t: t, same: chart(dbManifest), changed: chart(strings.ReplaceAll(dbManifest, "version: one", "version: two")),
		ns: harness.NewNamespace(t, config.Enforce, harness.Policy{
			config.KeyForeground: "StatefulSet.apps", config.KeyRules: `[{name: db, selector: app=db, settle: 2m, keep: {services: app=db}}]`,
		}),
	}
}

func manifestOf(chart string) string { return "--filename=" + filepath.Join(chart, "templates") }

func (r *heldRelease) try(command ...string) (string, error) {
	args := slices.Concat(command[1:], []string{"--namespace=" + r.ns.Name, "--kubeconfig=" + harness.Kubeconfig(r.t)})
	out, err := exec.CommandContext(r.t.Context(), command[0], args...).CombinedOutput()
	return string(out), err
}

func (r *heldRelease) must(command ...string) string {
	r.t.Helper()
	out, err := r.try(command...)
	if err != nil {
		r.t.Fatalf("%q: %v\n%s", command, err, out)
	}
	return out
}

func (r *heldRelease) mustFail(saying []string, command ...string) {
	r.t.Helper()
	out, err := r.try(command...)
	for _, part := range saying {
		if err == nil || !strings.Contains(out, part) {
			r.t.Errorf("%q must fail and say %q; got %v\n%s", command, part, err, out)
		}
	}
}

func (r *heldRelease) mustBeRefused(command ...string) {
	r.t.Helper()
	r.mustFail([]string{
		"Service db has been deleted, and teardown keeps it only until the pods that it serves are gone", r.ns.Name + " services/db",
		"StatefulSet db has been deleted, and teardown keeps it only until its descendants are gone", r.ns.Name + " statefulsets.apps/db",
	}, command...)
}

// hold waits for the finalizers, which must not stop an install, and then uninstalls.
func (r *heldRelease) hold(install, uninstall []string) {
	r.t.Helper()
	r.must(install...)
	r.service = r.ns.List(corev1.SchemeGroupVersion.WithKind("Service"), "")[0]
	r.set = r.ns.List(appsv1.SchemeGroupVersion.WithKind("StatefulSet"), "")[0]
	awaitFinalizer(r.t, r.ns, config.KeepFinalizer, r.service)
	awaitFinalizer(r.t, r.ns, config.ForegroundFinalizer, r.set)
	harness.Eventually(r.t, "the pod", func() bool { return r.ns.Kubectl("get", "pods", "--output=name") != "" })
	r.must(install...)
	r.must(uninstall...)
}

// end lets the pod go, after which the same install works.
func (r *heldRelease) end(install []string) {
	r.t.Helper()
	r.ns.Kubectl("patch", "pod", "db-0", "--type=merge", `--patch={"metadata":{"finalizers":null}}`)
	r.must("kubectl", "wait", "--for=delete", "--timeout=-1s", "services/db", "statefulsets.apps/db")
	r.must(install...)
}

func TestReinstallByKubectlIsRefusedWhileHeld(t *testing.T) {
	t.Parallel()
	r := newHeldRelease(t)
	install := []string{"kubectl", "apply", manifestOf(r.same)}
	r.hold(install, []string{"kubectl", "delete", "--wait=false", manifestOf(r.same)})

	r.mustBeRefused("kubectl", "apply", manifestOf(r.changed))
	r.mustBeRefused("kubectl", "apply", "--server-side", "--force-conflicts", manifestOf(r.changed))
	r.mustBeRefused("kubectl", "apply", "--server-side", manifestOf(r.same))
	r.mustFail([]string{"object is being deleted"}, "kubectl", "create", manifestOf(r.same))
	// With nothing to change, it sends no write. The manual quotes its warning.
	if out := r.must(install...); !strings.Contains(out, "currently being deleted") {
		t.Errorf("kubectl gave no warning:\n%s", out)
	}
	r.end(install)
}

func TestReinstallByHelmIsRefusedWhileHeld(t *testing.T) {
	t.Parallel()
	r := newHeldRelease(t)
	install, uninstall := []string{"helm", "upgrade", "--install", "db", r.same}, []string{"helm", "uninstall", "db"}
	r.hold(install, uninstall)

	// Helm names only the first object that fails.
	refusal := []string{"has been deleted, and teardown keeps it"}
	r.mustFail(refusal, "helm", "install", "db", r.changed)
	r.must(uninstall...)
	r.mustFail(refusal, "helm", "upgrade", "--install", "db", r.changed)
	r.must(uninstall...)
	if strings.HasPrefix(installer{t: t}.run(nil, "helm", "version", "--short"), "v4.") {
		r.mustFail(refusal, "helm", "install", "db", r.changed, "--server-side=false")
		r.must(uninstall...)
		r.must("helm", "install", "db", r.same, "--server-side=false")
		r.must(uninstall...)
		r.mustFail(refusal, install...)
	}
	r.end(install)
}

func TestWhatBelongsToADeletionIsNotRefusedWhileHeld(t *testing.T) {
	t.Parallel()
	r := newHeldRelease(t)
	r.must("kubectl", "apply", manifestOf(r.same))
	r.must("kubectl", "patch", "statefulset/db", "service/db", "--type=strategic", `--patch={"metadata":{"finalizers":["example.com/operator"]}}`)
	r.hold([]string{"kubectl", "apply", manifestOf(r.same)}, []string{"kubectl", "delete", "--wait=false", manifestOf(r.same)})

	sets := r.ns.Client.AppsV1().StatefulSets(r.ns.Name)
	for _, write := range []struct{ manager, patch, subresource string }{
		{"", `{"metadata":{"annotations":{"example.com/note":"finalizing"}}}`, ""},
		{"an-operator", `{"spec":{"minReadySeconds":1}}`, ""},
		{"kube-controller-manager", `{"metadata":{"ownerReferences":null}}`, ""},
		{"helm", `{"status":{"collisionCount":1}}`, "status"},
		{"helm", `{"metadata":{"$deleteFromPrimitiveList/finalizers":["example.com/operator"]}}`, ""},
	} {
		if _, err := sets.Patch(t.Context(), "db", types.StrategicMergePatchType, []byte(write.patch), metav1.PatchOptions{FieldManager: write.manager}, write.subresource); err != nil {
			t.Errorf("%+v: %v", write, err)
		}
	}
	r.must("kubectl", "annotate", "service/db", "example.com/note=held")
	r.must("kubectl", "patch", "service/db", `--patch={"metadata":{"$deleteFromPrimitiveList/finalizers":["example.com/operator"]}}`)
	r.must(harness.CLI(t), "release", "--yes")
	r.ns.WaitGone(r.service, r.set)
}
