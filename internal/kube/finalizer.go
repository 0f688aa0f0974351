package kube

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"teardown/config"
	"teardown/internal/ownership"
	"teardown/internal/planner"
)

// finalizerPatch replaces the list of finalizers. The resourceVersion makes the API
// server refuse it if anyone has changed the object, and so perhaps the list.
type finalizerPatch struct {
	Metadata struct {
		ResourceVersion string   `json:"resourceVersion"`
		Finalizers      []string `json:"finalizers"`
		// Labels are merged, and nil removes one.
		Labels map[string]*types.UID `json:"labels,omitempty"`
	} `json:"metadata"`
}

// Finalize adds or removes one of our finalizers, and touches no other.
// config.KeepLabel comes and goes in the same write as config.KeepFinalizer.
func (c *Cache) Finalize(ctx context.Context, change planner.FinalizerChange) error {
	o := change.Object
	var patch finalizerPatch
	patch.Metadata.ResourceVersion = o.ResourceVersion
	patch.Metadata.Finalizers = slices.DeleteFunc(slices.Clone(o.Finalizers), func(name string) bool { return name == change.Finalizer })
	var label *types.UID
	if change.Add {
		patch.Metadata.Finalizers, label = append(patch.Metadata.Finalizers, change.Finalizer), &o.UID
	}
	// A deleted Service keeps the label, by which the next reconcile finds the slices that the gate held.
	if _, labelled := o.Labels[config.KeepLabel]; change.Finalizer == config.KeepFinalizer && !o.Terminating() && (change.Add || labelled) {
		patch.Metadata.Labels = map[string]*types.UID{config.KeepLabel: label}
	}
	body, encodingErr := json.Marshal(patch)
	resource, err := c.client.RESTMapper.Exact(o.GroupVersionKind())
	if err := errors.Join(encodingErr, err); err != nil {
		return fmt.Errorf("patching %s: %w", o, err)
	}
	after, err := c.client.metadataOf(resource, c.namespace).Patch(ctx, o.Name, types.MergePatchType, body, metav1.PatchOptions{})
	switch {
	case err != nil:
		return writeError(err)
	case o.Terminating() && len(patch.Metadata.Finalizers) == 0:
		c.noteWrite(o, nil)
	default:
		c.noteWrite(o, ownership.NewObject(resource.Kind, after))
	}
	return nil
}

// Relabel makes a Service's config.KeepLabel agree with its finalizer.
func (c *Cache) Relabel(ctx context.Context, service *ownership.Object) error {
	return c.Finalize(ctx, planner.FinalizerChange{Object: service, Finalizer: config.KeepFinalizer, Add: service.HasFinalizer(config.KeepFinalizer)})
}
