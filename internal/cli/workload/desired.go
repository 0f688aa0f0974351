// Package workload says which pods the controllers of StatefulSets, Deployments and
// ReplicaSets stop when one is scaled in or rolled out, for `plan` and `replay`.
package workload

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"teardown/internal/ownership"
)

// RevisionAnnotation numbers a Deployment's templates, on it and on each of its ReplicaSets.
const RevisionAnnotation = "deployment.kubernetes.io/revision"

// Desired is what a workload asks for, as far as a file or an event shows it.
type Desired struct {
	// Replicas is nil if it is not shown.
	Replicas *int
	// Revision is the controller's name for the template. Template is a digest, for an object that no controller has seen.
	Revision, Template string

	// The rest is for StatefulSets.
	FirstOrdinal, Partition int
	OnDelete                bool
}

// Scales reports whether a kind is one whose scale-ins and rollouts can be held.
func Scales(kind schema.GroupKind) bool {
	return kind == ownership.StatefulSet || kind == ownership.Deployment || kind == ownership.ReplicaSet
}

// DesiredOf reads a workload.
func DesiredOf(u *unstructured.Unstructured) Desired {
	d := Desired{Revision: u.GetAnnotations()[RevisionAnnotation]}
	if replicas, found, _ := unstructured.NestedInt64(u.Object, "spec", "replicas"); found {
		d.Replicas = new(int(replicas))
	}
	if template, found, _ := unstructured.NestedFieldNoCopy(u.Object, "spec", "template"); found {
		encoded, _ := json.Marshal(template) // it was read as JSON is
		d.Template = fmt.Sprintf("%x", sha256.Sum256(encoded))
	}
	if u.GroupVersionKind().GroupKind() == ownership.StatefulSet {
		first, _, _ := unstructured.NestedInt64(u.Object, "spec", "ordinals", "start")
		partition, _, _ := unstructured.NestedInt64(u.Object, "spec", "updateStrategy", "rollingUpdate", "partition")
		strategy, _, _ := unstructured.NestedString(u.Object, "spec", "updateStrategy", "type")
		d.Revision, _, _ = unstructured.NestedString(u.Object, "status", "updateRevision")
		d.FirstOrdinal, d.Partition, d.OnDelete = int(first), int(partition), strategy == string(appsv1.OnDeleteStatefulSetStrategyType)
	}
	return d
}

// Replaces reports whether the template differs from an earlier one. A manifest and
// the same object from a cluster differ in their defaults, and so are not compared.
func (d Desired) Replaces(earlier Desired) bool {
	if d.Revision != "" || earlier.Revision != "" {
		return d.Revision != "" && earlier.Revision != "" && d.Revision != earlier.Revision
	}
	return d.Template != "" && earlier.Template != "" && d.Template != earlier.Template
}
