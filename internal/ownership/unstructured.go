package ownership

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
)

// FromUnstructured keeps what matters of a whole object of any kind, its selector included.
func FromUnstructured(u *unstructured.Unstructured) (*Object, error) {
	if u.GroupVersionKind().GroupKind() == Pod {
		var pod corev1.Pod
		if err := runtime.DefaultUnstructuredConverter.FromUnstructured(u.Object, &pod); err != nil {
			return nil, fmt.Errorf("reading pod %q: %w", u.GetName(), err)
		}
		return NewPod(&pod), nil
	}
	o := NewObject(u.GroupVersionKind(), u)
	o.Selector = selectorOf(u)
	return o, nil
}

// selectorOf reads spec.selector in either of its usual forms. Anything else is none.
func selectorOf(u *unstructured.Unstructured) labels.Selector {
	if plain, found, err := unstructured.NestedStringMap(u.Object, "spec", "selector"); found && err == nil {
		return labels.SelectorFromSet(plain)
	}
	fields, found, err := unstructured.NestedMap(u.Object, "spec", "selector")
	var structured metav1.LabelSelector
	if !found || err != nil || runtime.DefaultUnstructuredConverter.FromUnstructured(fields, &structured) != nil {
		return nil
	}
	selector, err := metav1.LabelSelectorAsSelector(&structured)
	if err != nil {
		return nil
	}
	return selector
}
