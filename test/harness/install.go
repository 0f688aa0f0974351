package harness

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/util/retry"
)

// Where the function is installed.
const (
	SystemNamespace  = "teardown-system"
	FunctionSelector = "app.kubernetes.io/name=teardown"
	functionName     = "teardown"
)

// Replicas is how many the manifest has.
const Replicas = 2

// Files in the cluster's directory: the manifest last applied, and a mark that
// nothing has disturbed the install since.
const (
	manifestFile = "function.yaml"
	intactFile   = "function.intact"
)

// pending is this run's manifest until it has been installed. From then on any
// intact install will do, or runs that share a cluster would take turns to roll it.
// The claim guards it.
var pending struct {
	prepared bool
	manifest string
}

// prepareManifest builds the function, which is best done before taking the lock.
func prepareManifest(t T) {
	t.Helper()
	if pending.prepared {
		return
	}
	if os.Getenv("E2E_KEEP_FUNCTION") == "" || appliedManifest(t) == "" {
		name := "standalone.yaml"
		if Has(t, Eventing) {
			name = "knative.yaml"
		}
		pending.manifest = ShippedManifest(t, name)
	}
	pending.prepared = true
}

// ShippedManifest reads a file of deploy/, with images that the cluster can run.
func ShippedManifest(t T, name string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(Root(), "deploy", name))
	Check(t, err)
	return Manifest(t, string(text))
}

func appliedManifest(t T) string {
	text, _ := os.ReadFile(filepath.Join(connect(t).dir, manifestFile))
	return string(text)
}

func installed(t T) bool {
	t.Helper()
	c := connect(t)
	if _, err := os.Stat(filepath.Join(c.dir, intactFile)); err != nil {
		return false
	}
	if pending.manifest == appliedManifest(t) {
		pending.manifest = ""
	}
	return pending.manifest == "" && (!c.simulated || len(standIns()) > 0)
}

func ensureInstalled(t T) {
	t.Helper()
	if installed(t) {
		return
	}
	c := connect(t)
	markDisturbed(t)
	if pending.manifest != "" {
		Check(t, os.WriteFile(filepath.Join(c.dir, manifestFile), []byte(pending.manifest), 0o600))
		pending.manifest = ""
	}
	apply(t, appliedManifest(t))
	Check(t, os.WriteFile(filepath.Join(c.dir, intactFile), nil, 0o600))
}

func markDisturbed(t T) {
	t.Helper()
	Check(t, os.RemoveAll(filepath.Join(connect(t).dir, intactFile)))
}

func apply(t T, manifest string) {
	t.Helper()
	c := connect(t)
	Eventually(t, "an earlier "+SystemNamespace+" to go", func() bool {
		namespace, err := c.client.CoreV1().Namespaces().Get(lasting(t), SystemNamespace, metav1.GetOptions{})
		return err != nil || namespace.DeletionTimestamp == nil
	})
	_, err := kubectl(t, manifest, "apply", "--filename=-")
	Check(t, err)
	if c.features[Eventing] {
		Kubectl(t, "--namespace", SystemNamespace, "wait", "--for=condition=Ready", "--timeout=5m", "--all", "ksvc,brokers,triggers,apiserversources")
		return
	}

	// Applying leaves in place what a test has added, such as a variable.
	var shipped appsv1.Deployment
	for _, object := range Objects(t, manifest) {
		if object.GetKind() == "Deployment" && object.GetName() == functionName {
			Check(t, runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &shipped))
		}
	}
	editFunction(t, func(spec *appsv1.DeploymentSpec) { *spec = shipped.Spec })
}

// Objects parses a manifest.
func Objects(t T, manifest string) []*unstructured.Unstructured {
	t.Helper()
	var objects []*unstructured.Unstructured
	for decoder := yaml.NewYAMLToJSONDecoder(strings.NewReader(manifest)); ; {
		var object *unstructured.Unstructured
		err := decoder.Decode(&object)
		if errors.Is(err, io.EOF) {
			return objects
		}
		Check(t, err)
		if object != nil {
			objects = append(objects, object)
		}
	}
}

// editFunction changes the function's Deployment and waits until that has taken effect.
func editFunction(t T, edit func(*appsv1.DeploymentSpec)) {
	t.Helper()
	saveFunctionLog(t)
	deployments := connect(t).client.AppsV1().Deployments(SystemNamespace)
	Check(t, retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		deployment, err := deployments.Get(lasting(t), functionName, metav1.GetOptions{})
		if err != nil {
			return err
		}
		edit(&deployment.Spec)
		_, err = deployments.Update(lasting(t), deployment, metav1.UpdateOptions{})
		return err
	}))
	deployment := waitRolledOut(t)
	if connect(t).simulated {
		replaceStandIns(t, deployment)
	}
}

// waitRolledOut waits until the Deployment's pods are Ready and its old ones are gone.
func waitRolledOut(t T) *appsv1.Deployment {
	t.Helper()
	var deployment *appsv1.Deployment
	ready := false
	defer func() {
		if !ready {
			describe, _ := kubectl(t, "", "--namespace", SystemNamespace, "describe", "pods")
			t.Logf("%s\n%s", describe, tail(functionLog(t), 30))
		}
	}()
	Eventually(t, "the function to roll out", func() bool {
		var err error
		deployment, err = connect(t).client.AppsV1().Deployments(SystemNamespace).Get(lasting(t), functionName, metav1.GetOptions{})
		if err != nil || deployment.Status.ObservedGeneration < deployment.Generation {
			return false
		}
		want, pods := *deployment.Spec.Replicas, functionPods(t)
		for i := range pods {
			if !isReady(&pods[i]) {
				return false
			}
		}
		return deployment.Status.UpdatedReplicas == want && deployment.Status.Replicas == want && len(pods) == int(want)
	})
	if *deployment.Spec.Replicas > 0 && servesWebhook(deployment.Spec.Template.Spec) {
		waitForWebhook(t)
	}
	ready = true
	return deployment
}

// functionPods is empty while the API server is away.
func functionPods(t T) []corev1.Pod {
	pods, err := connect(t).client.CoreV1().Pods(SystemNamespace).List(lasting(t), metav1.ListOptions{LabelSelector: FunctionSelector})
	if err != nil {
		return nil
	}
	return pods.Items
}
