package live

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"teardown/internal/kube"
	"teardown/internal/ownership"
	"teardown/internal/planner"
	"teardown/internal/reconciler"
)

const maxRefusals = 10

// Actor reconciles a namespace on a user's behalf, so the one rule holds for commands
// too. Unlike the function, it tries nothing twice that it has been refused.
type Actor struct {
	*Namespace
	// Tell takes a sentence about each change.
	Tell func(change string)
	// Refused marks the objects that the API server would not let the user change.
	Refused map[types.UID]bool
	// Freed has the finalizers that it has taken off each object.
	Freed map[types.UID][]string

	refusals []error
	failure  error
}

// Act returns an Actor that tells of each write.
func (n *Namespace) Act(tell func(change string)) *Actor {
	return &Actor{Namespace: n, Tell: tell, Refused: map[types.UID]bool{}, Freed: map[types.UID][]string{}}
}

// Run reconciles with the given planner until it plans no write and waiting says no.
// A refusal ends the waiting, and is returned.
func (a *Actor) Run(ctx context.Context, source reconciler.Storage, next func(planner.Input) planner.Plan, waiting func(reconciler.Decision) bool) error {
	defer a.Cache.Reset()
	r := reconciler.Reconciler{Source: source, Writer: a.Cache, Observer: a, Clock: a.Clock, Planner: next}
	for {
		result, err := r.Reconcile(ctx)
		switch err := errors.Join(err, result.SaveErr, a.failure); {
		case err != nil:
			return err
		case len(result.Deletes)+len(result.Finalizers) == 0 && (len(a.refusals) > 0 || !waiting(result.Decision)):
			return errors.Join(a.refusals...)
		case result.Again:
			continue
		}
		a.Watch(ctx)
		if err := a.Await(ctx, a.Changed, PollEvery); err != nil {
			return err
		}
	}
}

// Report says nothing: Events are the function's to write.
func (*Actor) Report(context.Context, *ownership.Object, []planner.Event) {}

// Deleted takes note of a delete.
func (a *Actor) Deleted(_ context.Context, d planner.Delete, err error) {
	done := "deleted"
	if seconds, set := d.Grace.Seconds(); d.RequestedBy == planner.ByEviction {
		done = "evicted"
	} else if set {
		done = fmt.Sprintf("deleted, with a grace of %ds", seconds)
	}
	a.wrote(d.Object, "deleting", done, err)
}

// Finalized takes note of a finalizer's removal.
func (a *Actor) Finalized(_ context.Context, change planner.FinalizerChange, err error) {
	if err == nil {
		a.Freed[change.Object.UID] = append(a.Freed[change.Object.UID], change.Finalizer)
	}
	a.wrote(change.Object, "taking the finalizer off", "freed of the finalizer "+change.Finalizer, err)
}

// wrote sorts an error. A stale write is for the next plan, and a refusal stops only what depends on that object.
func (a *Actor) wrote(o *ownership.Object, doing, done string, err error) {
	if err == nil {
		a.Tell(o.String() + " " + done)
		return
	}
	switch err = fmt.Errorf("%s %s in %s: %w", doing, o, a.Name, err); {
	case errors.Is(err, kube.ErrStale):
	case kube.IsRefusal(err):
		if a.Refused[o.UID] = true; len(a.refusals) < maxRefusals {
			a.refusals = append(a.refusals, err)
		}
	case a.failure == nil:
		a.failure = err
	}
}

// PodMetadata is what a patch sets. A nil annotation is removed.
type PodMetadata struct {
	UID         types.UID          `json:"uid"`
	Labels      map[string]string  `json:"labels,omitempty"`
	Annotations map[string]*string `json:"annotations,omitempty"`
}

// PatchPod names the UID, so that it cannot land on a namesake. A pod that has gone is no error.
func (n *Namespace) PatchPod(ctx context.Context, pod *ownership.Object, set PodMetadata) error {
	set.UID = pod.UID
	body, err := json.Marshal(map[string]PodMetadata{"metadata": set})
	if err != nil {
		return err
	}
	if _, err = n.Core.Pods(n.Name).Patch(ctx, pod.Name, types.MergePatchType, body, metav1.PatchOptions{}); apierrors.IsNotFound(err) {
		return nil
	}
	return err
}
