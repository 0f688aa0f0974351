//go:build e2e && install

package e2e

import (
	"bytes"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"teardown/config"
	"teardown/test/harness"
)

func inSystem(t *testing.T, args ...string) string {
	t.Helper()
	return harness.Kubectl(t, append([]string{"--namespace", harness.SystemNamespace}, args...)...)
}

// Without its selector the Service keeps its endpoints, as it does while the controller manager fails over.
func TestInstallAnswersWhileItsServiceLags(t *testing.T) {
	harness.Need(t, harness.Kubelet)
	function, install := harness.Disrupt(t), installer{t: t}
	ns := harness.NewNamespace(t, config.Enforce, nil)
	pod := heldPod(t, ns, nil)
	waitForGate(t, ns, pod, true)
	old := strings.Fields(install.functionPods("{.items[*].metadata.name}"))
	setSelector := func(selector string) {
		inSystem(t, "patch", "service", config.GateName, "--patch", `{"spec": {"selector": `+selector+`}}`)
	}
	setSelector("null")
	// Kubernetes mirrors the endpoints of a Service without a selector, and that must not outlast the test.
	t.Cleanup(func() { inSystem(t, "delete", "service", config.GateName) })

	inSystem(t, append([]string{"delete", "pods", "--wait=false"}, old...)...)
	// The lag, in which nobody calls.
	time.Sleep(8 * time.Second)
	stop := keepAsking(t, ns, pod)
	inSystem(t, "rollout", "status", "deployment/teardown")
	setSelector(`{"app.kubernetes.io/name": "teardown"}`)
	function.WaitReady()

	stop()
	ns.MustSurvive(pod)
}

// The node's drain comes to the function's pods first.
func TestInstallOutlastsTheDrainOfItsNode(t *testing.T) {
	for name, replicas := range map[string]int{"by default": harness.Replicas, "control": 1} {
		t.Run(name, func(t *testing.T) {
			install, function := bareCluster(t)
			values := "image=" + harness.Image(t, "./cmd/teardown")
			if replicas == 1 {
				values += ",replicas=1"
			}
			install.helmInstall(filepath.Join(harness.Root(), "deploy", "chart"), "--set", values)
			function.WaitReady()
			ns := namespaceWithSteps(t, config.Enforce, config.ReasonEviction)
			_, pods := startMembers(t, ns, 2)
			tell(t, "drained", "yes", pods...)
			waitForGate(t, ns, pods[0], true)
			node := pods[0].Object().Spec.NodeName
			harness.Kubectl(t, "cordon", node)
			t.Cleanup(func() { harness.Kubectl(t, "uncordon", node) })

			var evicted []string
			for own := range strings.FieldsSeq(install.functionPods("{.items[*].metadata.name}")) {
				err := evictOnce(t, &harness.Namespace{Name: harness.SystemNamespace, Client: ns.Client}, own, metav1.DeleteOptions{})
				if !apierrors.IsTooManyRequests(err) {
					harness.Check(t, err)
					evicted = append(evicted, own)
				}
			}
			if len(evicted) != 1 {
				t.Fatalf("%v of the function's pods were evicted, want one", evicted)
			}
			inSystem(t, "wait", "--for=delete", "--timeout="+harness.Patience.String(), "pod/"+evicted[0])
			harness.Check(t, evictOnce(t, ns, pods[1].Name, metav1.DeleteOptions{}))

			ns.WaitDead(pods[1])
			if drained := !pods[1].Noted(string(config.ReasonEviction)).IsZero(); drained != (replicas > 1) {
				t.Errorf("the pod was drained: %t", drained)
			}
			mustBeSpared(t, ns, pods[0])
		})
	}
}

func TestInstallLetsADrainFinishBeforeItGoes(t *testing.T) {
	for name, waits := range map[string]bool{"by default": true, "control": false} {
		t.Run(name, func(t *testing.T) {
			install, function := bareCluster(t)
			values := "image=" + harness.Image(t, "./cmd/teardown")
			if !waits {
				values += ",uninstallWaitSeconds=0"
			}
			install.helmInstall(filepath.Join(harness.Root(), "deploy", "chart"), "--set", values)
			function.WaitReady()
			ns := namespaceWithSteps(t, config.Strict, config.ReasonDelete)
			startBystander(t, ns)
			owner, pods := startMembers(t, ns, 3)
			ns.Delete(owner)
			awaitDraining(t, config.ReasonDelete, 2, pods)

			var said bytes.Buffer
			helm := exec.CommandContext(t.Context(), "helm", "uninstall", "teardown", "--namespace", harness.SystemNamespace)
			helm.Stdout, helm.Stderr = &said, &said
			harness.Check(t, helm.Start())
			if waits {
				harness.Eventually(t, "the uninstall to wait", func() bool {
					return strings.Contains(inSystem(t, "logs", "--ignore-errors", "--selector", "job-name=teardown-wait"), ns.Name)
				})
				ns.MustSurvive(pods...)
				tell(t, "drained", "yes", pods...)
			}
			if err := helm.Wait(); err != nil {
				t.Fatalf("%v: %s", err, &said)
			}

			t.Log(&said)
			ns.WaitDead(pods...)
			if drained := !pods[0].Noted(string(config.ReasonDelete)).IsZero(); drained != waits {
				t.Errorf("the last pod was drained: %t", drained)
			}
			if text := said.String(); strings.Contains(text, "Waiting, up to 4m0s in all, for rule db in "+ns.Name) != waits || strings.Contains(text, "undrained") == waits {
				t.Error("helm did not say what became of the drain")
			}
			mustBeUninstalled(t)
		})
	}
}

func TestInstallOnTheHostsNetwork(t *testing.T) {
	harness.Need(t, harness.Kubelet)
	function := harness.Disrupt(t)
	// The cluster has one node.
	function.InstallWith("--set", "hostNetwork=true,ports.webhook=10260,ports.http=18081,replicas=1")
	if addresses := strings.Fields(installer{t: t}.functionPods("{.items[0].status.podIP} {.items[0].status.hostIP}")); addresses[0] != addresses[1] {
		t.Fatalf("the pod's and the node's addresses are %s", addresses)
	}
	ns := namespaceWithSteps(t, config.Enforce, config.ReasonScaleIn)
	_, pods := startMembers(t, ns, 2)
	waitForGate(t, ns, pods[0], true)

	ns.Kubectl("scale", "statefulset/db", "--replicas=1")

	awaitDraining(t, config.ReasonScaleIn, 1, pods)
	tell(t, "drained", "yes", pods[1])
	mustDrainOnlyFor(t, config.ReasonScaleIn, pods[1])
	mustBeSpared(t, ns, pods[0])
}

// The manifest goes in backwards, with a pause at its worst point: the admission
// policies and the function are there, and the function's rights are not.
func TestInstallInAnyOrder(t *testing.T) {
	install, function := bareCluster(t)
	db := harness.Workload{Name: "db", Replicas: 2, Linger: 300 * time.Millisecond}
	strict, enforce := harness.NewNamespace(t, config.Strict, nil), harness.NewNamespace(t, config.Enforce, nil)
	set := strict.Create(db.StatefulSet())
	startBystander(t, strict)
	enforce.Create(db.StatefulSet())

	backwards := slices.Clone(install.standalone)
	slices.Reverse(backwards)
	install.apply(withoutKinds(backwards, "ClusterRoleBinding", "RoleBinding"))
	held, unheld := strict.WaitPods(db.Selector(), 2), enforce.WaitPods(db.Selector(), 2)
	waitForGate(t, strict, held[0], true)

	strict.Delete(set)
	enforce.DeleteNamespace()
	strict.WaitRefused(harness.CollectorUser, held...)
	enforce.WaitDead(unheld...)
	harness.Eventually(t, "the namespace controller to get past the pods", func() bool {
		return enforce.Kubectl("get", "statefulsets,serviceaccounts", "-o", "name") == ""
	})
	strict.MustSurvive(held...)

	install.apply(backwards)
	function.WaitReady()
	strict.MustGoInOrder(harness.OneByOne(harness.Reversed(held)...)...)
	strict.MustBeDeletedBy(harness.FunctionUser, ownGrace, held...)
}

// One Helm release serves both parts, because installing is what takes the time.
func TestInstallByHelmWithTheReaper(t *testing.T) {
	install, _ := bareCluster(t)
	install.helmInstall(filepath.Join(harness.Root(), "deploy", "chart"),
		"--set", "image="+harness.Image(t, "./cmd/teardown"),
		"--set", "uninstallWaitSeconds=3",
		"--set", "reaper.enabled=true,reaper.image="+harness.Image(t, "./cmd/reaper"))

	t.Run("reaper", testReaper)
	t.Run("uninstall in mid-drain", func(t *testing.T) { testUninstallInMidDrain(t, installer{t: t}) })
}
