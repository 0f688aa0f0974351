package suggest

import (
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"

	"teardown/internal/ownership"
)

// Kinds are the kinds that For reads.
var Kinds = []schema.GroupKind{
	ownership.StatefulSet, ownership.Deployment, ownership.DaemonSet, ownership.Job, ownership.Service,
}

// Reads reports whether an object is of one of the Kinds.
func Reads(object *unstructured.Unstructured) bool {
	return slices.Contains(Kinds, object.GroupVersionKind().GroupKind())
}

// releaseLabels tell one installation of a system from another.
var releaseLabels = []string{"app.kubernetes.io/instance", "release", "cluster-name"}

// workload is any kind with a pod template, read as a StatefulSet, whose fields include the others'.
type workload struct{ appsv1.StatefulSet }

func readWorkload(object *unstructured.Unstructured) (*workload, error) {
	w := &workload{}
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &w.StatefulSet); err != nil {
		return nil, err
	}
	// These go into YAML and into commands to paste.
	names := []string{w.Name, w.Namespace, w.Spec.ServiceName}
	for _, container := range w.containers() {
		names = append(names, container.Name)
		for _, port := range container.Ports {
			names = append(names, port.Name)
		}
	}
	for _, name := range names {
		if name != "" && len(validation.IsDNS1123Subdomain(name)) > 0 {
			return nil, fmt.Errorf("%q is not a name that Kubernetes takes", name)
		}
	}
	_, err := labels.ValidatedSelectorFromSet(w.selector())
	return w, err
}

func (w *workload) String() string { return w.Kind + " " + w.Name }

func (w *workload) is(kind schema.GroupKind) bool { return w.GroupVersionKind().GroupKind() == kind }

func (w *workload) podLabels() labels.Set { return w.Spec.Template.Labels }

func (w *workload) selector() labels.Set {
	if w.Spec.Selector == nil || len(w.Spec.Selector.MatchLabels) == 0 {
		return w.podLabels()
	}
	return w.Spec.Selector.MatchLabels
}

// containers includes the sidecars that are declared as init containers.
func (w *workload) containers() []corev1.Container {
	return slices.Concat(w.Spec.Template.Spec.Containers, w.Spec.Template.Spec.InitContainers)
}

// application is the name that a chart gives its pods.
func (w *workload) application() string {
	return w.podLabels()[firstKey(w.podLabels(), "app.kubernetes.io/name", "app", "application")]
}

func firstKey(set labels.Set, keys ...string) string {
	if i := slices.IndexFunc(keys, set.Has); i >= 0 {
		return keys[i]
	}
	return ""
}
