// Package kubetest has an in-memory core API for unit tests of code that only stores objects.
package kubetest

import (
	"errors"
	"strconv"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"
	corev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/kubernetes/typed/core/v1/fake"
	"k8s.io/client-go/testing"
	"k8s.io/utils/ptr"
)

// NewCore returns an empty one. The whole fake clientset would add a minute to a cold build.
// Like an API server, it refuses an update or a delete that names an old resourceVersion.
func NewCore() corev1.CoreV1Interface {
	tracker := testing.NewObjectTracker(scheme.Scheme, scheme.Codecs.UniversalDecoder())
	core := &fake.FakeCoreV1{Fake: &testing.Fake{}}
	core.AddReactor("*", "*", versioned(tracker))
	return core
}

// versioned needs no lock: a Fake runs one reaction at a time.
func versioned(tracker testing.ObjectTracker) testing.ReactionFunc {
	react, latest := testing.ObjectReaction(tracker), 0
	return func(action testing.Action) (bool, runtime.Object, error) {
		var name, version string
		switch action := action.(type) {
		case testing.UpdateAction: // or a create, which has the same methods
			object := action.GetObject().(metav1.Object)
			name, version = object.GetName(), object.GetResourceVersion()
			latest++
			object.SetResourceVersion(strconv.Itoa(latest))
		case testing.DeleteAction:
			preconditions := ptr.Deref(action.GetDeleteOptions().Preconditions, metav1.Preconditions{})
			name, version = action.GetName(), ptr.Deref(preconditions.ResourceVersion, "")
		}
		if version != "" {
			current, err := tracker.Get(action.GetResource(), action.GetNamespace(), name)
			if err == nil && current.(metav1.Object).GetResourceVersion() != version {
				return true, nil, apierrors.NewConflict(action.GetResource().GroupResource(), name, errors.New("the object has been modified"))
			}
		}
		return react(action)
	}
}
