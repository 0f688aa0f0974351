//go:build e2e

package e2e

import (
	"os"
	"os/exec"
	"slices"
	"testing"
	"testing/fstest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"teardown/config"
	"teardown/test/harness"
)

func helmIn(t *testing.T, ns *harness.Namespace, args ...string) {
	t.Helper()
	args = append(args, "--kubeconfig", harness.Kubeconfig(t), "--namespace", ns.Name)
	if out, err := exec.CommandContext(t.Context(), "helm", args...).CombinedOutput(); err != nil {
		t.Fatalf("helm %v: %v\n%s", args, err, out)
	}
}

// installKafka installs a chart of two brokers and one controller, with more templates.
func installKafka(t *testing.T, ns *harness.Namespace, brokersLinger time.Duration, templates string) (brokers, controllers []*harness.Pod) {
	t.Helper()
	for _, w := range []harness.Workload{{Name: "broker", Replicas: 2, Linger: brokersLinger, Grace: 600}, {Name: "controller"}} {
		w.Labels = labelled("app.kubernetes.io/instance=bus,app.kubernetes.io/name=kafka,app.kubernetes.io/component=" + w.Name)
		set, service := w.StatefulSet(), headlessService(w.Name, w.Labels)
		set.TypeMeta = metav1.TypeMeta{APIVersion: "apps/v1", Kind: "StatefulSet"}
		service.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "Service"}
		for _, object := range []metav1.Object{set, service} {
			manifest, err := yaml.Marshal(object)
			harness.Check(t, err)
			templates += "\n---\n" + string(manifest)
		}
	}
	chart := t.TempDir()
	harness.Check(t, os.CopyFS(chart, fstest.MapFS{
		"Chart.yaml":         {Data: []byte("{apiVersion: v2, name: kafka, version: 1.0.0}")},
		"templates/all.yaml": {Data: []byte(harness.Manifest(t, templates))},
	}))
	helmIn(t, ns, "install", "bus", chart)
	return ns.WaitPods("app=broker", 2), ns.WaitPods("app=controller", 1)
}

func TestKafkaBrokersGoBeforeControllersOnHelmUninstall(t *testing.T) {
	t.Parallel()
	harness.Need(t, harness.Kubelet)
	ns := harness.NewNamespace(t, config.Enforce, nil)
	ns.Create(harness.Workload{Name: "other", Labels: labelled("app.kubernetes.io/instance=other,app.kubernetes.io/name=kafka")}.StatefulSet())
	brokers, controllers := installKafka(t, ns, time.Second, documented(t, "recipes/kafka.md", "name: kafka"))
	otherRelease := ns.WaitPods("app=other", 1)
	awaitFinalizer(t, ns, config.KeepFinalizer, ns.List(corev1.SchemeGroupVersion.WithKind("Service"), "")...)

	helmIn(t, ns, "uninstall", "bus", "--wait", "--timeout="+patienceFor(3).String())
	mustBeGoneNow(t, ns, slices.Concat(brokers, controllers)...)
	ns.MustGoInOrder(brokers[1:], brokers[:1], controllers)
	ns.MustSurvive(otherRelease...)
}

func TestWithoutItsRuleKafkaLosesItsControllers(t *testing.T) {
	t.Parallel()
	harness.Need(t, harness.Kubelet)
	ns := harness.NewNamespace(t, config.Enforce, nil)
	brokers, controllers := installKafka(t, ns, harness.Forever, "")

	helmIn(t, ns, "uninstall", "bus")
	ns.WaitDead(controllers...)
	if !brokers[0].Alive() {
		t.Error("the brokers went first even without the rule")
	}
}
