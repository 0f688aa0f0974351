//go:build e2e

package e2e

import (
	"bytes"
	"context"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"teardown/config"
	"teardown/test/harness"
)

// installer is the install's own command line: kubectl, helm and whatever a user types beside them.
type installer struct {
	t *testing.T
	// standalone is the shipped manifest without its Namespace, which takes ten seconds to delete.
	standalone []*harness.Object
}

// bareCluster takes the function off the cluster until the test ends.
func bareCluster(t *testing.T) (installer, *harness.Function) {
	t.Helper()
	harness.Need(t, harness.Kubelet)
	function := harness.Disrupt(t)
	objects := harness.Objects(t, harness.ShippedManifest(t, "standalone.yaml"))
	i := installer{t, withoutKinds(objects, "Namespace")}
	i.remove(i.standalone)
	return i, function
}

func withoutKinds(objects []*harness.Object, kinds ...string) []*harness.Object {
	return slices.DeleteFunc(slices.Clone(objects), func(o *harness.Object) bool { return slices.Contains(kinds, o.GetKind()) })
}

func (i installer) run(stdin []byte, program string, args ...string) string {
	i.t.Helper()
	// The test's context has ended by the time that it cleans up.
	cmd := exec.CommandContext(context.WithoutCancel(i.t.Context()), program, args...)
	var stderr bytes.Buffer
	cmd.Dir, cmd.Stdin, cmd.Stderr = i.t.TempDir(), bytes.NewReader(stdin), &stderr
	out, err := cmd.Output()
	if err != nil {
		i.t.Fatalf("%s %s: %v\n%s%s", program, strings.Join(args, " "), err, out, &stderr)
	}
	return string(out)
}

// kubectl sends the objects in the order given.
func (i installer) kubectl(objects []*harness.Object, args ...string) {
	i.t.Helper()
	var stream bytes.Buffer
	for _, object := range objects {
		harness.Check(i.t, unstructured.UnstructuredJSONScheme.Encode(object, &stream))
	}
	i.run(stream.Bytes(), "kubectl", append(args, "--filename=-")...)
}

func (i installer) apply(objects []*harness.Object) {
	i.t.Helper()
	i.kubectl(objects, "apply")
}

// remove also waits for the function's pods to go.
func (i installer) remove(objects []*harness.Object) {
	i.t.Helper()
	i.kubectl(objects, "delete", "--ignore-not-found", "--wait=false")
	harness.Eventually(i.t, "the function's pods to go", func() bool { return i.functionPods("{.items}") == "[]" })
}

func (i installer) functionPods(jsonPath string) string {
	i.t.Helper()
	return harness.Kubectl(i.t, "--namespace", harness.SystemNamespace, "get", "pods", "--selector", harness.FunctionSelector, "-o", "jsonpath="+jsonPath)
}

func (i installer) helm(args ...string) {
	i.t.Helper()
	i.run(nil, "helm", append(args, "--namespace", harness.SystemNamespace, "--timeout", harness.Patience.String())...)
}

func (i installer) helmInstall(chart string, args ...string) {
	i.t.Helper()
	i.t.Cleanup(func() { i.helm("uninstall", "teardown", "--ignore-not-found", "--no-hooks", "--wait") })
	i.helm(append([]string{"install", "teardown", chart, "--create-namespace", "--wait"}, args...)...)
}

// waitForGate waits until the API server has loaded, or dropped, what holds the pod.
func waitForGate(t *testing.T, ns *harness.Namespace, pod *harness.Pod, closed bool) {
	t.Helper()
	harness.Eventually(t, "the gate to change", func() bool {
		_, err := ns.TryKubectl("delete", "pod", pod.Name, "--dry-run=server", "--as", harness.CollectorUser)
		return closed == (err != nil && strings.Contains(err.Error(), "teardown-gate"))
	})
}

func testUninstallInMidDrain(t *testing.T, install installer) {
	t.Helper()
	ns := harness.NewNamespace(t, config.Strict, harness.Policy{
		config.KeyForeground: "StatefulSet.apps",
		config.KeyRules:      `[{name: db, selector: app=db, settle: 0s, keep: {services: app=db}, stages: [{name: all, order: reverse-ordinal, batch: 1}]}]`,
	})
	db := harness.Workload{Name: "db", Replicas: 3, Linger: harness.Forever}
	set := ns.Create(db.StatefulSet())
	startBystander(t, ns)
	ns.Apply("apiVersion: v1\nkind: Service\nmetadata: {name: db, labels: {app: db}}\nspec: {clusterIP: None, selector: {app: db}}")
	pods := ns.WaitPods(db.Selector(), 3)
	ourFinalizers := func() int {
		return strings.Count(ns.Kubectl("get", "statefulsets,services", "-o", "jsonpath={.items[*].metadata.finalizers}"), "teardown.dev/")
	}
	harness.Eventually(t, "finalizers on both StatefulSets and the Service", func() bool { return ourFinalizers() == 3 })

	ns.Delete(set)
	ns.WaitTerminating(pods[2])
	harness.Eventually(t, "the teardown's record", func() bool { return len(ns.Records()) > 0 })
	if pods[0].Terminating() || pods[1].Terminating() {
		t.Fatal("the drain is not in the middle")
	}

	said := install.run(nil, "sh", "-c", "helm uninstall teardown --namespace "+harness.SystemNamespace+" 2>&1")

	if !regexp.MustCompile(`Warning: the teardown of .*db in ` + ns.Name + ` had not finished.* undrained`).MatchString(said) {
		t.Errorf("helm did not warn of the drain:\n%s", said)
	}
	if !strings.Contains(said, "without waiting any longer: timed out after 3s") {
		t.Errorf("helm did not say that it had waited:\n%s", said)
	}
	if count := ourFinalizers(); count > 0 {
		t.Errorf("%d of our finalizers are left", count)
	}
	if left := harness.Kubectl(t, "--namespace", harness.SystemNamespace, "get", "configmaps", "--selector", "teardown.dev/stored", "-o", "name"); left != "" {
		t.Errorf("records are left:\n%s", left)
	}
	mustBeUninstalled(t)
	ns.WaitTerminating(pods...)
}

func mustBeUninstalled(t *testing.T) {
	t.Helper()
	const installed = "priorityclasses,poddisruptionbudgets,validatingwebhookconfigurations,mutatingwebhookconfigurations,secrets,validatingadmissionpolicies,validatingadmissionpolicybindings,clusterroles,clusterrolebindings,serviceaccounts,jobs"
	if left := harness.Kubectl(t, "--namespace", harness.SystemNamespace, "get", installed, "--selector", "app.kubernetes.io/part-of=teardown", "-o", "jsonpath={.items[*].metadata.name}"); left != "" {
		t.Errorf("parts of the install are left:\n%s", left)
	}
}

func TestFunctionsPodIsRestricted(t *testing.T) {
	t.Parallel()
	ns := harness.NewNamespace(t, config.Off, nil)
	ns.Kubectl("label", "namespace", ns.Name, "pod-security.kubernetes.io/warn=restricted")
	for _, object := range harness.Objects(t, harness.ShippedManifest(t, "standalone.yaml")) {
		if object.GetKind() == "Deployment" {
			object.SetNamespace(ns.Name)
			installer{t: t}.kubectl([]*harness.Object{object}, "create", "--dry-run=server", "--warnings-as-errors", "--kubeconfig", harness.Kubeconfig(t))
		}
	}
	if _, err := ns.TryKubectl("create", "deployment", "lax", "--image=none", "--dry-run=server", "--warnings-as-errors"); err == nil {
		t.Error("the namespace does not warn of an unrestricted pod, so this test shows nothing")
	}
}
