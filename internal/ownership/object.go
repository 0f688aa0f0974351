package ownership

import (
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"teardown/config"
)

// Ref names one object, as an owner reference does. Records store it.
type Ref struct {
	APIVersion string    `json:"apiVersion"`
	Kind       string    `json:"kind"`
	Name       string    `json:"name"`
	UID        types.UID `json:"uid,omitempty"`
}

// GroupVersionKind parses the reference's type.
func (r Ref) GroupVersionKind() schema.GroupVersionKind {
	return schema.FromAPIVersionAndKind(r.APIVersion, r.Kind)
}

// GroupKind is the reference's type without its version.
func (r Ref) GroupKind() schema.GroupKind { return r.GroupVersionKind().GroupKind() }

// SameName reports whether two references differ at most in version and UID.
func (r Ref) SameName(other Ref) bool {
	return r.Name == other.Name && r.Kind == other.Kind && (r.APIVersion == other.APIVersion || r.GroupKind() == other.GroupKind())
}

func (r Ref) String() string {
	if r.GroupKind() == KnativeService {
		return "Knative Service " + r.Name
	}
	return r.Kind + " " + r.Name
}

// Object is the little that a teardown needs to know of an API object, so that ten
// thousand fit in memory. It is never changed once built.
type Object struct {
	Ref
	ResourceVersion string
	Labels          map[string]string
	Owners          []Ref
	// NonControllers are those of a pod's owners that are not its controller.
	NonControllers []types.UID
	// BlocksOwner is set when any owner reference has blockOwnerDeletion.
	BlocksOwner bool
	Finalizers  []string
	// GraceOverride is the value of config.GraceAnnotation, if there is one.
	GraceOverride *string
	// Deletion is the deletionTimestamp, or zero. For a pod it is the end of its grace.
	Deletion time.Time
	// Grace is the seconds that a terminating pod was given, and a running pod's own.
	Grace int64
	// MayRun is set for a pod that has a node and has not finished.
	MayRun bool
	// Ready, Finished and Evicted are a pod's: its condition, its phase, and whether the Eviction API stopped it.
	Ready, Finished, Evicted bool
	// NeverStarted is set for a Pending pod in which no container has run, so that there is nothing in it to drain.
	NeverStarted bool
	// Killed is set for a terminating pod with a container that SIGKILL ended.
	Killed bool
	// WaitsForQuorum is set for a pod whose preStop hook waits for its peers.
	WaitsForQuorum bool
	// OwnsClaims is set for a pod with an ephemeral volume or a resource claim, which have to go with it.
	OwnsClaims bool
	// LowestCost is set for a pod that has LowestDeletionCost.
	LowestCost bool
	// DeletionCost, Node, ReadySince and Created are what a ReplicaSet ranks its Ready pods by. The times are in Unix seconds.
	DeletionCost        int32
	Node                string
	ReadySince, Created int64
	// Released is set for a pod that `teardown release` has marked.
	Released bool
	// Selector is spec.selector. It is read only for owners that wait for descendants.
	Selector labels.Selector
}

// NewObject keeps what matters of any object's metadata. Pods need NewPod.
func NewObject(kind schema.GroupVersionKind, meta metav1.Object) *Object {
	o := &Object{
		Ref:             Ref{APIVersion: kind.GroupVersion().String(), Kind: kind.Kind, Name: meta.GetName(), UID: meta.GetUID()},
		ResourceVersion: meta.GetResourceVersion(),
		Labels:          meta.GetLabels(),
		Finalizers:      meta.GetFinalizers(),
	}
	for _, owner := range meta.GetOwnerReferences() {
		o.Owners = append(o.Owners, Ref{APIVersion: owner.APIVersion, Kind: owner.Kind, Name: owner.Name, UID: owner.UID})
		o.BlocksOwner = o.BlocksOwner || (owner.BlockOwnerDeletion != nil && *owner.BlockOwnerDeletion)
	}
	if value, ok := meta.GetAnnotations()[config.GraceAnnotation]; ok {
		o.GraceOverride = &value
	}
	if deletion := meta.GetDeletionTimestamp(); deletion != nil {
		o.Deletion = deletion.Time
	}
	return o
}

// IsPod reports whether the object is a pod.
func (o *Object) IsPod() bool { return o.Kind == Pod.Kind && o.APIVersion == "v1" }

// Terminating reports whether the object has been deleted and is still there.
func (o *Object) Terminating() bool { return !o.Deletion.IsZero() }

// HasFinalizer reports whether the object carries the finalizer.
func (o *Object) HasFinalizer(name string) bool { return slices.Contains(o.Finalizers, name) }

// DeletingDependents reports whether the object is in foreground deletion.
func (o *Object) DeletingDependents() bool {
	return o.Terminating() && o.HasFinalizer(metav1.FinalizerDeleteDependents)
}

// WaitsOnlyForUs reports whether the object would be gone but for config.ForegroundFinalizer.
func (o *Object) WaitsOnlyForUs() bool {
	return o.Terminating() && !o.MayRun && slices.Equal(o.Finalizers, []string{config.ForegroundFinalizer})
}

// AfterDelete predicts what the API server makes of the object when it accepts a
// delete. It returns nil if the object goes at once.
func (o *Object) AfterDelete(now time.Time, grace config.Grace, propagation metav1.DeletionPropagation) *Object {
	after := *o
	after.Finalizers = slices.DeleteFunc(slices.Clone(o.Finalizers), func(name string) bool {
		return name == metav1.FinalizerOrphanDependents || name == metav1.FinalizerDeleteDependents
	})
	switch propagation {
	case metav1.DeletePropagationForeground:
		after.Finalizers = append(after.Finalizers, metav1.FinalizerDeleteDependents)
	case metav1.DeletePropagationOrphan:
		after.Finalizers = append(after.Finalizers, metav1.FinalizerOrphanDependents)
	case metav1.DeletePropagationBackground:
	}
	if !o.MayRun && len(after.Finalizers) == 0 {
		return nil
	}
	// A second delete counts its grace from the first, and can only shorten it.
	if o.Terminating() {
		now = o.Deletion.Add(-time.Duration(o.Grace) * time.Second)
	}
	if seconds, set := grace.Seconds(); set && (!o.Terminating() || seconds < o.Grace) {
		after.Grace = seconds
	}
	if !o.MayRun {
		after.Grace = 0
	}
	after.Deletion = now.Add(time.Duration(after.Grace) * time.Second)
	return &after
}
