package harness

import (
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes/scheme"
)

// Object is an object as the API server returned it.
type Object = unstructured.Unstructured

// Kubectl runs kubectl in the namespace and returns its standard output.
func (ns *Namespace) Kubectl(args ...string) string {
	ns.t.Helper()
	out, err := ns.TryKubectl(args...)
	Check(ns.t, err)
	return out
}

// TryKubectl is Kubectl for a command that may fail. The error holds its standard error.
func (ns *Namespace) TryKubectl(args ...string) (string, error) {
	ns.t.Helper()
	return kubectl(ns.t, "", append([]string{"--namespace", ns.Name}, args...)...)
}

// Apply applies a manifest in the namespace, with its ko:// images resolved.
func (ns *Namespace) Apply(yaml string) {
	ns.t.Helper()
	_, err := kubectl(ns.t, Manifest(ns.t, yaml), "--namespace", ns.Name, "apply", "--filename=-")
	Check(ns.t, err)
}

// Create creates a typed or unstructured object, in the namespace unless its kind has
// none, and with its ko:// images resolved.
func (ns *Namespace) Create(object runtime.Object) *Object {
	ns.t.Helper()
	kinds, _, err := scheme.Scheme.ObjectKinds(object)
	Check(ns.t, err)
	object = object.DeepCopyObject()
	object.GetObjectKind().SetGroupVersionKind(kinds[0])
	text, err := runtime.Encode(unstructured.UnstructuredJSONScheme, object)
	Check(ns.t, err)
	var resolved Object
	Check(ns.t, resolved.UnmarshalJSON([]byte(Manifest(ns.t, string(text)))))
	created, err := ns.resource(kinds[0]).Create(lasting(ns.t), &resolved, metav1.CreateOptions{})
	Check(ns.t, err)
	return created
}

// List lists the namespace's objects of a kind that match a label selector.
func (ns *Namespace) List(kind schema.GroupVersionKind, selector string) []*Object {
	ns.t.Helper()
	list, err := ns.resource(kind).List(lasting(ns.t), metav1.ListOptions{LabelSelector: selector})
	Check(ns.t, err)
	objects := make([]*Object, len(list.Items))
	for i := range list.Items {
		objects[i] = &list.Items[i]
	}
	return objects
}

// Patch applies a JSON merge patch and returns the result.
func (ns *Namespace) Patch(object *Object, patch string) *Object {
	ns.t.Helper()
	patched, err := ns.resource(object.GroupVersionKind()).Patch(lasting(ns.t), object.GetName(), types.MergePatchType, []byte(patch), metav1.PatchOptions{})
	Check(ns.t, err)
	return patched
}

// Delete deletes in the background, as kubectl does, and returns the time just before it did.
func (ns *Namespace) Delete(object *Object) time.Time {
	ns.t.Helper()
	return ns.DeleteWith(object, metav1.DeletePropagationBackground)
}

// DeleteWith is Delete with a propagation policy of the caller's.
func (ns *Namespace) DeleteWith(object *Object, propagation metav1.DeletionPropagation) time.Time {
	ns.t.Helper()
	client := ns.resource(object.GroupVersionKind())
	at := time.Now()
	Check(ns.t, client.Delete(lasting(ns.t), object.GetName(), metav1.DeleteOptions{PropagationPolicy: &propagation}))
	return at
}

// Current reads the object anew. It is nil once gone, even if a replacement has its name.
func (ns *Namespace) Current(object *Object) *Object {
	ns.t.Helper()
	current, err := ns.resource(object.GroupVersionKind()).Get(lasting(ns.t), object.GetName(), metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil
	}
	Check(ns.t, err)
	if current.GetUID() != object.GetUID() {
		return nil
	}
	return current
}

// Exists reports whether the object is still there, terminating or not.
func (ns *Namespace) Exists(object *Object) bool {
	ns.t.Helper()
	return ns.Current(object) != nil
}

// WaitGone waits until none of the objects exists.
func (ns *Namespace) WaitGone(objects ...*Object) {
	ns.t.Helper()
	for _, object := range objects {
		Eventually(ns.t, object.GetKind()+"/"+object.GetName()+" to go", func() bool { return !ns.Exists(object) })
	}
}

// WaitReady waits until the object, a Knative Service for one, reports its latest spec Ready.
func (ns *Namespace) WaitReady(object *Object) {
	ns.t.Helper()
	Eventually(ns.t, object.GetKind()+"/"+object.GetName()+" to be Ready", func() bool {
		current := ns.Current(object)
		if current == nil {
			return false
		}
		var state struct {
			Status struct {
				ObservedGeneration int64              `json:"observedGeneration"`
				Conditions         []metav1.Condition `json:"conditions"`
			} `json:"status"`
		}
		Check(ns.t, runtime.DefaultUnstructuredConverter.FromUnstructured(current.Object, &state))
		return state.Status.ObservedGeneration == current.GetGeneration() && meta.IsStatusConditionTrue(state.Status.Conditions, "Ready")
	})
}

// OwnerRef refers to an owner that is not the controller, and that waits for its
// dependent under foreground deletion.
func OwnerRef(owner *Object) metav1.OwnerReference {
	return metav1.OwnerReference{
		APIVersion: owner.GetAPIVersion(), Kind: owner.GetKind(), Name: owner.GetName(), UID: owner.GetUID(),
		BlockOwnerDeletion: new(true),
	}
}

func (ns *Namespace) resource(kind schema.GroupVersionKind) dynamic.ResourceInterface {
	ns.t.Helper()
	mapper := connect(ns.t).mapper
	var mapping *meta.RESTMapping
	Eventually(ns.t, "the API server to serve "+kind.String(), func() bool {
		var err error
		if mapping, err = mapper.RESTMapping(kind.GroupKind(), kind.Version); err != nil {
			mapper.Reset()
		}
		return err == nil
	})
	if mapping.Scope.Name() == meta.RESTScopeNameRoot {
		return ns.Dynamic.Resource(mapping.Resource)
	}
	return ns.Dynamic.Resource(mapping.Resource).Namespace(ns.Name)
}
