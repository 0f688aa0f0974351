package record

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"teardown/config"
	"teardown/internal/cli/manifest"
	"teardown/internal/cli/workload"
	"teardown/internal/ownership"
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
	{"metadata", "annotations", workload.RevisionAnnotation},
	{"metadata", "ownerReferences"},
	{"metadata", "finalizers"},
	{"spec", "replicas"},
	{"spec", "ordinals"},
	{"spec", "updateStrategy", "type"},
	{"spec", "updateStrategy", "rollingUpdate", "partition"},
	{"spec", "updateStrategy", "rollingUpdate", "maxUnavailable"},
	{"spec", "podManagementPolicy"},
	{"spec", "persistentVolumeClaimRetentionPolicy", "whenScaled"},
	{"spec", "strategy", "type"},
	{"spec", "strategy", "rollingUpdate", "maxSurge"},
	{"spec", "strategy", "rollingUpdate", "maxUnavailable"},
	{"spec", "selector"},
	{"spec", "hostNetwork"},
	{"spec", "nodeName"},
	{"spec", "terminationGracePeriodSeconds"},
	{"status", "phase"},
	{"status", "updateRevision"},
}

// keptOfItems lists the fields that are kept of the items of a pod's lists.
var keptOfItems = []struct{ list, fields []string }{
	{[]string{"spec", "containers"}, []string{"name", "ports"}},
	{[]string{"spec", "initContainers"}, []string{"name", "ports"}},
	{[]string{"status", "conditions"}, []string{"type", "status", "reason"}},
}

func redact(whole *unstructured.Unstructured, also ...[]string) *unstructured.Unstructured {
	safe := &unstructured.Unstructured{Object: map[string]any{}}
	for _, path := range append(also, kept...) {
		if value, found, _ := unstructured.NestedFieldNoCopy(whole.Object, path...); found {
			_ = unstructured.SetNestedField(safe.Object, value, path...) // every step of the path is a map of our own
		}
	}
	if whole.GroupVersionKind().GroupKind() != ownership.Pod {
		return safe
	}
	for _, keep := range keptOfItems {
		items, found, _ := unstructured.NestedSlice(whole.Object, keep.list...)
		for _, item := range items {
			fields, _ := item.(map[string]any)
			maps.DeleteFunc(fields, func(name string, _ any) bool { return !slices.Contains(keep.fields, name) })
		}
		if found {
			_ = unstructured.SetNestedSlice(safe.Object, items, keep.list...)
		}
	}
	if pod, err := manifest.ItemOf(whole); err == nil && pod.WaitsForQuorum {
		// The command itself may hold a secret.
		containers, _, _ := unstructured.NestedFieldNoCopy(safe.Object, "spec", "containers")
		_ = unstructured.SetNestedStringSlice(containers.([]any)[0].(map[string]any), []string{"await_online_quorum_plus_one"}, "lifecycle", "preStop", "exec", "command")
	}
	return safe
}
