//go:build e2e

package e2e

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/util/cert"
	"sigs.k8s.io/yaml"

	"teardown/config"
	"teardown/test/harness"
)

const standInImage = "ko://teardown/test/e2e/standin"

// documented returns the YAML example of a page of the manual that holds marker,
// so that what people copy is what was tested.
func documented(t *testing.T, page, marker string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(harness.Root(), "docs", page))
	harness.Check(t, err)
	for _, block := range strings.Split(string(text), "```yaml\n")[1:] {
		if example, _, _ := strings.Cut(block, "```"); strings.Contains(example, marker) {
			return example
		}
	}
	t.Fatalf("%s has no example with %q", page, marker)
	return ""
}

// labelled reads "a=b,c=d".
func labelled(text string) map[string]string {
	set, err := labels.ConvertSelectorToLabelsMap(text)
	if err != nil {
		panic(err)
	}
	return set
}

// headlessService selects the pods that have its own labels.
func headlessService(name string, set map[string]string) *corev1.Service {
	return &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: set},
		Spec:       corev1.ServiceSpec{ClusterIP: corev1.ClusterIPNone, Selector: maps.Clone(set)},
	}
}

func hookSecret(data map[string]string) *corev1.Secret {
	return &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: config.HookSecret}, StringData: data}
}

// serverCertificate returns a certificate followed by its own private CA, and its key.
func serverCertificate(t *testing.T, name string) (certificate, key string) {
	t.Helper()
	certificatePEM, keyPEM, err := cert.GenerateSelfSignedCertKey(name, nil, nil)
	harness.Check(t, err)
	return string(certificatePEM), string(keyPEM)
}

func awaitFinalizer(t *testing.T, ns *harness.Namespace, finalizer string, objects ...*harness.Object) {
	t.Helper()
	for _, object := range objects {
		harness.Eventually(t, object.GetName()+" to get "+finalizer, func() bool {
			return slices.Contains(ns.Current(object).GetFinalizers(), finalizer)
		})
	}
}

func awaitNote(t *testing.T, what string, pods ...*harness.Pod) {
	t.Helper()
	for _, pod := range pods {
		harness.Eventually(t, pod.Name+" to note "+what, func() bool { return !pod.Noted(what).IsZero() })
	}
}

// mustNote requires that each pod noted these things, in this order.
func mustNote(t *testing.T, pods []*harness.Pod, sequence ...string) {
	t.Helper()
	awaitNote(t, sequence[len(sequence)-1], pods...)
	for _, pod := range pods {
		var previous time.Time
		for _, what := range sequence {
			at := pod.Noted(what)
			if at.IsZero() || at.Before(previous) {
				t.Errorf("%s must note %q in this order, but logged:\n%s", pod.Name, sequence, pod.Log())
			}
			previous = at
		}
	}
}

func mustNeverNote(t *testing.T, what string, pods ...*harness.Pod) {
	t.Helper()
	for _, pod := range pods {
		if !pod.Noted(what).IsZero() {
			t.Errorf("%s must not note %q, but logged:\n%s", pod.Name, what, pod.Log())
		}
	}
}

// mustOutlive waits for the object to go, and requires that the pods went first.
// Call it while they are still there.
func mustOutlive(t *testing.T, ns *harness.Namespace, object *harness.Object, pods ...*harness.Pod) {
	t.Helper()
	harness.EventuallyWithin(t, patienceFor(len(pods)), object.GetName()+" to go", func() bool { return !ns.Exists(object) })
	mustBeGoneNow(t, ns, pods...)
}

// patienceFor allows for pods that go one after another.
func patienceFor(pods int) time.Duration { return time.Duration(pods) * harness.Patience }

// mustBeGoneNow asks the API as well, since the watch on processes may lag.
func mustBeGoneNow(t *testing.T, ns *harness.Namespace, pods ...*harness.Pod) {
	t.Helper()
	for _, pod := range pods {
		_, err := ns.Client.CoreV1().Pods(ns.Name).Get(t.Context(), pod.Name, metav1.GetOptions{})
		if !apierrors.IsNotFound(err) && pod.Alive() {
			t.Errorf("%s must be gone by now, but still runs", pod.Name)
		}
	}
}

func mustBeUntouched(t *testing.T, ns *harness.Namespace, objects ...*harness.Object) {
	t.Helper()
	for _, object := range objects {
		if current := ns.Current(object); current == nil || current.GetDeletionTimestamp() != nil {
			t.Errorf("%s/%s must survive, but has been deleted", object.GetKind(), object.GetName())
		}
	}
}

// installingCRDs keeps two tests from creating the same one at once.
var installingCRDs sync.Mutex

// installCRD leaves the kind installed: removing one stalls the collector for every other test.
func installCRD(t *testing.T, ns *harness.Namespace, group, version, kind string) {
	t.Helper()
	harness.Need(t, harness.Audit)
	installingCRDs.Lock()
	defer installingCRDs.Unlock()
	ns.Apply(strings.NewReplacer("GROUP", group, "VERSION", version, "KIND", kind, "PLURAL", strings.ToLower(kind)+"s").Replace(`
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: PLURAL.GROUP}
spec:
  group: GROUP
  scope: Namespaced
  names: {kind: KIND, plural: PLURAL}
  versions:
    - {name: VERSION, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}
`))
}

// createCustom creates an object from YAML, under its owners.
func createCustom(t *testing.T, ns *harness.Namespace, manifest string, owners ...metav1.OwnerReference) *harness.Object {
	t.Helper()
	var object harness.Object
	harness.Check(t, yaml.Unmarshal([]byte(manifest), &object))
	object.SetOwnerReferences(owners)
	return ns.Create(&object)
}

func controllerRef(owner *harness.Object) metav1.OwnerReference {
	return *metav1.NewControllerRef(owner, owner.GroupVersionKind())
}
