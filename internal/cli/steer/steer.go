// Package steer is what an operator does by hand, with their own rights: release
// held pods, and delete with a grace of their choosing. The planner decides each
// step, and kube.Cache.Delete takes it, so the one rule holds here too.
package steer

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"teardown/config"
	"teardown/internal/cli/inspect"
	"teardown/internal/kube"
	"teardown/internal/ownership"
	"teardown/internal/planner"
)

// Change is a write that has been made.
type Change struct {
	Namespace string
	Object    *ownership.Object
	// Finalizer is the one that was taken off. It is empty for a delete.
	Finalizer string
	Grace     config.Grace
	// HandedBack is set for a pod that was left to the garbage collector instead.
	HandedBack bool
}

// writer carries out plans in one namespace, and remembers what it was refused.
type writer struct {
	*inspect.Namespace
	tell     func(Change)
	refused  map[types.UID]bool
	refusals []error
}

func newWriter(namespace *inspect.Namespace, tell func(Change)) *writer {
	return &writer{Namespace: namespace, tell: tell, refused: map[types.UID]bool{}}
}

// delete reports whether any of the deletes went through.
func (w *writer) delete(ctx context.Context, graph *ownership.Graph, deletes []planner.Delete) (progress bool, _ error) {
	var failures error
	for i, err := range w.Cache.Delete(ctx, graph, deletes, func() bool { return ctx.Err() == nil }) {
		if err == nil {
			progress = true
			w.tell(Change{Namespace: w.Name, Object: deletes[i].Object, Grace: deletes[i].Grace})
		} else if err = w.failed("deleting", deletes[i].Object, err); failures == nil {
			failures = err
		}
	}
	return progress, failures
}

// failed sorts an error. A stale write is for the next plan, and a refusal stops
// only what depends on that object.
func (w *writer) failed(doing string, o *ownership.Object, err error) error {
	if errors.Is(err, kube.ErrStale) {
		return nil
	}
	err = fmt.Errorf("%s %s in %s: %w", doing, o, w.Name, err)
	if !kube.IsRefusal(err) {
		return err
	}
	const maxRefusals = 10
	if w.refused[o.UID] = true; len(w.refusals) < maxRefusals {
		w.refusals = append(w.refusals, err)
	}
	return nil
}

// podMetadata is what a patch sets. A nil annotation is removed.
type podMetadata struct {
	UID         types.UID          `json:"uid"`
	Labels      map[string]string  `json:"labels,omitempty"`
	Annotations map[string]*string `json:"annotations,omitempty"`
}

// patchPod names the UID, so that it cannot land on a namesake. A pod that has gone is no error.
func (w *writer) patchPod(ctx context.Context, pod *ownership.Object, set podMetadata) error {
	set.UID = pod.UID
	body, err := json.Marshal(map[string]podMetadata{"metadata": set})
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, inspect.RequestTimeout)
	defer cancel()
	if _, err = w.Core.Pods(w.Name).Patch(ctx, pod.Name, types.MergePatchType, body, metav1.PatchOptions{}); apierrors.IsNotFound(err) {
		return nil
	}
	return err
}
