// Package kubetest has an in-memory core API for unit tests of code that only stores objects.
package kubetest

import (
	"k8s.io/client-go/kubernetes/scheme"
	corev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/kubernetes/typed/core/v1/fake"
	"k8s.io/client-go/testing"
)

// NewCore returns an empty one. The whole fake clientset would add a minute to a cold build.
func NewCore() corev1.CoreV1Interface {
	core := &fake.FakeCoreV1{Fake: &testing.Fake{}}
	core.AddReactor("*", "*", testing.ObjectReaction(testing.NewObjectTracker(scheme.Scheme, scheme.Codecs.UniversalDecoder())))
	return core
}
