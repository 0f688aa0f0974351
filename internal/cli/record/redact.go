package record

import (
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"teardown/config"
)

// kept lists all that a recording has of an object. A list of what to leave out would
// never be whole: arguments, annotations and any custom resource can hold a secret.
var kept = [][]string{
	{"apiVersion"},
	{"kind"},
	{"metadata", "name"},
	{"metadata", "namespace"},
	{"metadata", "uid"},
	{"metadata", "resourceVersion"},
	{"metadata", "creationTimestamp"},
	{"metadata", "deletionTimestamp"},
	{"metadata", "deletionGracePeriodSeconds"},
	{"metadata", "labels"},
	{"metadata", "annotations", config.GraceAnnotation},
	{"metadata", "ownerReferences"},
	{"metadata", "finalizers"},
	{"spec", "replicas"},
	{"spec", "selector"},
	{"spec", "nodeName"},
	{"spec", "terminationGracePeriodSeconds"},
	{"status", "phase"},
}

func redact(whole *unstructured.Unstructured, also ...[]string) *unstructured.Unstructured {
	safe := &unstructured.Unstructured{Object: map[string]any{}}
	for _, path := range append(also, kept...) {
		if value, found, _ := unstructured.NestedFieldNoCopy(whole.Object, path...); found {
			_ = unstructured.SetNestedField(safe.Object, value, path...) // every step of the path is a map of our own
		}
	}
	return safe
}
