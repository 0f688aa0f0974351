// Package deletion is `teardown delete`: a user's delete of one object, with a grace of their choosing.
package deletion

import (
	"context"
	"errors"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"teardown/config"
	"teardown/internal/cli/live"
	"teardown/internal/cli/plan"
	"teardown/internal/ownership"
	"teardown/internal/planner"
)

// Deletion is a user's delete of one object.
type Deletion struct {
	*live.Actor
	// warn tells where the pods may not go as the user asked.
	warn   func(...string)
	target *ownership.Object
	before planner.Input
	// going is all that the delete will take with it.
	going []*ownership.Object
}

// New reads the target and what will go with it, and checks with a dry run
// that the delete will be accepted, so that nothing is prepared in vain.
func New(ctx context.Context, namespace *live.Namespace, ref ownership.Ref, tell func(change string), warn func(...string)) (*Deletion, error) {
	if ref.GroupKind() == ownership.Pod {
		return nil, errors.New("a pod's own delete is no teardown; use kubectl delete, or name the pod's owner")
	}
	target, _, err := namespace.Get(ctx, ref)
	if err != nil {
		return nil, err
	}
	if target.HasFinalizer(metav1.FinalizerOrphanDependents) {
		return nil, fmt.Errorf("%s has the orphan finalizer, which asks that its pods stay; use kubectl delete --cascade to say whether they should", target)
	}
	d := &Deletion{Actor: namespace.Act(tell), target: target, warn: warn}
	d.Kinds = append(d.Kinds, target.GroupKind())
	if d.before, err = d.Read(ctx); err != nil {
		return nil, err
	}
	d.going = plan.Going(d.before.Graph, target)
	return d, d.deleteTarget(ctx, metav1.DryRunAll)
}

// Scope is what to follow after the delete.
func (d *Deletion) Scope() live.Scope {
	scope := live.Scope{Namespace: d.Name, Owner: d.target.Ref, Pods: map[types.UID]bool{}}
	for _, o := range d.going {
		if o.IsPod() {
			scope.Pods[o.UID] = true
		}
	}
	return scope
}

// Drains reports whether the policy has a step for a pod that will go.
func (d *Deletion) Drains() bool {
	return d.before.Mode.Acts() && slices.ContainsFunc(d.going, func(o *ownership.Object) bool {
		return o.IsPod() && planner.Holdable(o) && planner.Drains(&d.before.Policy, o, config.ReasonDelete)
	})
}

// Delete deletes the target, and leaves the rest to the function or to Kubernetes.
func (d *Deletion) Delete(ctx context.Context) error {
	if err := d.deleteTarget(ctx); err != nil {
		return err
	}
	d.Tell(d.target.String() + " deleted")
	return nil
}

func (d *Deletion) deleteTarget(ctx context.Context, dryRun ...string) error {
	if d.target.Terminating() {
		return nil
	}
	objects, err := d.Objects(d.target.Ref)
	if err != nil {
		return err
	}
	return objects.Delete(ctx, d.target.Name, metav1.DeleteOptions{
		Preconditions: &metav1.Preconditions{UID: &d.target.UID}, PropagationPolicy: new(metav1.DeletePropagationBackground), DryRun: dryRun,
	})
}

// DeleteWithGrace is Delete with another grace for these pods alone. The function
// reads it from an annotation on each, which dies with them. Where no function will
// act and nothing will be held, Stop gives the grace instead.
func (d *Deletion) DeleteWithGrace(ctx context.Context, grace config.Grace) error {
	function, err := d.Function(ctx)
	if err != nil {
		return err
	}
	if mode := d.before.Mode; !mode.Acts() || (mode == config.Enforce && function.Down()) {
		return d.Stop(ctx, grace)
	}
	d.warnOfUnreachablePods(grace)
	return d.deleteAnnotated(ctx, grace)
}

// deleteAnnotated takes the annotations off again if the delete does not happen.
func (d *Deletion) deleteAnnotated(ctx context.Context, grace config.Grace) (err error) {
	var annotated []*ownership.Object
	for _, o := range d.going {
		if o.IsPod() && !o.Terminating() && err == nil {
			if err = d.annotate(ctx, o, new(grace.String())); err == nil {
				annotated = append(annotated, o)
			}
		}
	}
	if err == nil {
		err = d.Delete(ctx)
	}
	if err != nil {
		for _, pod := range annotated {
			err = errors.Join(err, d.annotate(context.WithoutCancel(ctx), pod, pod.GraceOverride))
		}
	}
	return err
}

// warnOfUnreachablePods names the pods that will not get the grace.
func (d *Deletion) warnOfUnreachablePods(grace config.Grace) {
	seconds, set := grace.Seconds()
	for _, o := range d.going {
		switch {
		case !o.IsPod():
		case o.Terminating() && set && seconds < o.Grace:
			d.warn(fmt.Sprintf("Pod %s was already terminating, with a grace of %ds that no API call can shorten.", o.Name, o.Grace))
		case config.Skipped(o.Labels):
			d.warn(fmt.Sprintf("Pod %s has the label %s, so Kubernetes stops it, with its own grace.", o.Name, config.SkipLabel))
		}
	}
}

// annotate sets a pod's grace annotation, or with nil removes it.
func (d *Deletion) annotate(ctx context.Context, pod *ownership.Object, value *string) error {
	if err := d.PatchPod(ctx, pod, live.PodMetadata{Annotations: map[string]*string{config.GraceAnnotation: value}}); err != nil {
		return fmt.Errorf("setting the grace of pod %s: %w", pod.Name, err)
	}
	return nil
}
