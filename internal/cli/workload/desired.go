// Package workload says which pods the controllers of StatefulSets, Deployments and
// ReplicaSets stop when one is scaled in or rolled out, for `plan` and `replay`.
package workload

import (
	"cmp"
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

	// Scale is a StatefulSet's, and Strategy is a Deployment's.
	Scale    ownership.Scale
	Strategy appsv1.DeploymentStrategy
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
	// A field of the wrong type is left out, and the rest is still read.
	spec, _ := json.Marshal(u.Object["spec"])
	switch u.GroupVersionKind().GroupKind() {
	case ownership.StatefulSet:
		var set appsv1.StatefulSet
		_ = json.Unmarshal(spec, &set.Spec)
		d.Scale = ownership.StatefulSetScale(&set)
		d.Revision, _, _ = unstructured.NestedString(u.Object, "status", "updateRevision")
	case ownership.Deployment:
		var deployment appsv1.DeploymentSpec
		_ = json.Unmarshal(spec, &deployment)
		d.Strategy = deployment.Strategy
	}
	return d
}

// After fills in what an event that is written by hand may leave out, since it has not changed.
func (d Desired) After(earlier Desired) Desired {
	d.Replicas, d.Revision, d.Template = cmp.Or(d.Replicas, earlier.Replicas), cmp.Or(d.Revision, earlier.Revision), cmp.Or(d.Template, earlier.Template)
	d.Scale.Parallel, d.Strategy = d.Scale.Parallel || earlier.Scale.Parallel, cmp.Or(d.Strategy, earlier.Strategy)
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
