package deletion

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"

	"teardown/config"
	"teardown/internal/cli/live"
	"teardown/internal/kube"
	"teardown/internal/ownership"
	"teardown/internal/planner"
	"teardown/internal/reconciler"
)

// StopFinalizer stands in for the gate during one Stop. An owner that is deleted
// with it starts no more pods, yet the collector leaves its dependents alone. So the
// first delete of each pod is ours, however slow we are. It is not the foreground
// finalizer, which a running function would take off.
const StopFinalizer = "teardown.dev/now"

var conflictRetries = wait.Backoff{Steps: 10, Duration: 10 * time.Millisecond, Factor: 1.5}

// Stop deletes the target and then, with no need of the function or the gate, all
// its pods at once with this grace. It returns when they are gone.
func (d *Deletion) Stop(ctx context.Context, grace config.Grace) (err error) {
	owners := d.owners()
	defer func() {
		// Also after an interrupt.
		for _, o := range owners {
			if failure := d.setStopFinalizer(context.WithoutCancel(ctx), o, false); failure != nil {
				err = errors.Join(err, fmt.Errorf("%s keeps the finalizer %s until `teardown release` takes it off: %w", o, StopFinalizer, failure))
			}
		}
	}()
	for _, o := range owners {
		if i := slices.IndexFunc(o.Finalizers, foreign); i >= 0 && !o.DeletingDependents() {
			d.warn(fmt.Sprintf("%s has the finalizer %s, and its pods stay until that comes off.", o, o.Finalizers[i]))
		}
		if err := d.setStopFinalizer(ctx, o, true); ctx.Err() != nil {
			return context.Cause(ctx)
		} else if err != nil {
			d.warn(fmt.Sprintf("%s could not be made to wait, so the garbage collector may reach its pods first: %v", o, err))
		}
	}
	d.warnOfUnreachablePods(grace)
	if d.target.GroupKind() == ownership.Namespace && d.before.Mode.Acts() {
		// Nothing makes the function wait here, so it has to give the same grace.
		err = d.deleteAnnotated(ctx, grace)
	} else {
		err = d.Delete(ctx)
	}
	if err == nil {
		err = d.takeDown(ctx, grace)
	}
	if errors.Is(err, live.ErrNoNamespace) {
		return nil
	}
	return err
}

// owners returns the target and the levels between it and its pods.
// A namespace needs no finalizer: its controller waits five seconds before it starts.
func (d *Deletion) owners() []*ownership.Object {
	if d.target.GroupKind() == ownership.Namespace {
		return nil
	}
	owners := []*ownership.Object{d.target}
	pods := d.Scope().Pods
	for _, o := range d.going {
		below := slices.Collect(maps.Keys(d.before.Graph.Descendants(o.UID)))
		if !o.IsPod() && slices.ContainsFunc(below, func(uid types.UID) bool { return pods[uid] }) {
			owners = append(owners, o)
		}
	}
	return owners
}

// setStopFinalizer reads the object afresh, since its controller keeps writing to it.
// Taking it off a deleted object takes the foreground one too, which has had its wish.
func (d *Deletion) setStopFinalizer(ctx context.Context, o *ownership.Object, want bool) error {
	return retry.OnError(conflictRetries, func(err error) bool { return errors.Is(err, kube.ErrStale) }, func() error {
		now, err := d.Find(ctx, d.Name, o.Ref)
		if err != nil || now == nil || now.UID != o.UID || now.HasFinalizer(StopFinalizer) == want || (want && now.Terminating()) {
			return err
		}
		if !want && waitsOnlyForUs(now) {
			now.Finalizers = nil
		}
		return d.Cache.Finalize(ctx, planner.FinalizerChange{Object: now, Finalizer: StopFinalizer, Add: want})
	})
}

// waitsOnlyForUs reports whether a deleted object is as good as gone.
func waitsOnlyForUs(o *ownership.Object) bool {
	return o.Terminating() && o.HasFinalizer(StopFinalizer) && !slices.ContainsFunc(o.Finalizers, foreign)
}

// unheld returns the object as it would be without StopFinalizer, or nil if it would be gone.
func unheld(o *ownership.Object) *ownership.Object {
	if waitsOnlyForUs(o) {
		return nil
	}
	if !o.HasFinalizer(StopFinalizer) {
		return o
	}
	without := *o
	without.Finalizers = slices.DeleteFunc(slices.Clone(o.Finalizers), func(name string) bool { return name == StopFinalizer })
	return &without
}

func foreign(finalizer string) bool {
	return finalizer != StopFinalizer && finalizer != config.ForegroundFinalizer
}

// stopping reads a namespace as it would be without StopFinalizer.
type stopping struct{ *live.Namespace }

func (s stopping) Load(ctx context.Context) (planner.Input, error) {
	in, err := s.Read(ctx)
	if err == nil {
		in.Graph = in.Graph.Suppose(unheld)
	}
	return in, err
}

// takeDown follows the planner under a policy that has no order and no hook.
func (d *Deletion) takeDown(ctx context.Context, grace config.Grace) error {
	scope := d.Scope()
	atOnce := config.Resolve(nil, nil, d.Settings.Limits)
	atOnce.StatefulSetOrder, atOnce.StatefulSetBatch = config.Parallel, 0
	// The collector cannot get past our finalizer, so every level is ours to delete.
	kinds := slices.Clone(d.Settings.Kinds)
	for _, o := range d.owners() {
		kinds = append(kinds, o.GroupKind())
	}
	// The cache was read before the delete, and would show nothing to do.
	d.Cache.Reset()
	return d.Run(ctx, stopping{d.Namespace}, func(in planner.Input) planner.Plan {
		in.Mode, in.Policy, in.Kinds, in.Foreground, in.Records = config.Enforce, atOnce, kinds, nil, nil
		next := planner.Next(in)
		var keys []planner.TeardownKey
		for i := range next.Open {
			if scope.Covers(&next.Open[i]) {
				keys = append(keys, next.Open[i].Key)
			}
		}
		deletes := slices.DeleteFunc(next.Deletes, func(next planner.Delete) bool {
			return d.Refused[next.Object.UID] || !slices.Contains(keys, next.Teardown)
		})
		for i := range deletes {
			if deletes[i].Object.IsPod() {
				deletes[i].Grace = grace
			}
		}
		return planner.Plan{Deletes: deletes, Spared: next.Spared}
	}, func(decision reconciler.Decision) bool { return d.awaitsPods(decision.Input.Graph, decision.Spared) })
}

// awaitsPods keeps the owners until their pods are gone: a controller that had not
// yet heard of its own deletion may start a replacement, which has to be ours too.
func (d *Deletion) awaitsPods(graph *ownership.Graph, spared []planner.Spared) bool {
	return slices.ContainsFunc(d.going, func(o *ownership.Object) bool {
		pod := graph.Object(o.UID)
		return o.IsPod() && pod != nil && (len(pod.Owners) > 0 || graph.NamespaceTerminating()) &&
			!slices.ContainsFunc(spared, func(s planner.Spared) bool { return s.Pod == pod })
	})
}
