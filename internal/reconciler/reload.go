package reconciler

import (
	"context"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"knative.dev/pkg/logging"

	"teardown/config"
	"teardown/internal/ownership"
	"teardown/internal/planner"
	"teardown/internal/policy"
	"teardown/internal/state"
)

// defaultsMaxAge lets the namespaces of one resync share a read of the default policy.
const defaultsMaxAge = 20 * time.Second

// reload reads the policy and the stored state, uncached.
func (r *Runner) reload(ctx context.Context, namespace *ownership.Object, defaultsNotBefore time.Time) error {
	mode := config.ModeOf(namespace.Labels)
	var (
		configMaps []corev1.ConfigMap
		defaults   policy.InForce
		group      errgroup.Group
	)
	group.Go(func() error { return r.adopt(ctx) })
	if mode != config.Off {
		group.Go(func() (err error) { configMaps, err = policy.Read(ctx, r.Client, r.name); return err })
		group.Go(func() (err error) { defaults, err = r.Defaults.Load(ctx, defaultsNotBefore); return err })
	}
	if err := group.Wait(); err != nil {
		return err
	}
	if mode == config.Off {
		r.own.Kept = nil
	}
	r.own = policy.Merge(configMaps, r.own.Kept, r.Settings.Limits, time.Now())
	if err := r.store.SavePolicies(ctx, r.own.Kept); err != nil {
		logging.FromContext(ctx).Errorw("The policy is in force but could not be stored", "error", err)
	}
	resolved := policy.Resolve(defaults, r.own, r.Settings.Limits)
	foreground, events, err := policy.ForegroundKinds(r.Client.RESTMapper, resolved, namespace.Ref)
	if err != nil {
		return err
	}
	r.policy, r.foreground, r.loaded = resolved, foreground, true

	if mode == config.Enforce && r.Settings.KeepAwakeURL != "" {
		events = append(events, planner.Event{Reason: planner.NeedsStrict, Object: namespace.Ref, Message: "The function scales to zero, and while it is down the gate of an enforce namespace is open. Label the namespace " + config.ModeLabel + "=strict."})
	}
	r.Reporter.Report(ctx, namespace, append(events, r.own.Refusals...))
	return nil
}

// adopt takes over what an earlier process or another replica stored.
func (r *Runner) adopt(ctx context.Context) error {
	state, err := r.store.Reload(ctx, state.State{Teardowns: r.records, Policies: r.own.Kept, Finalized: r.finalized})
	if err == nil {
		r.records, r.own.Kept, r.finalized = state.Teardowns, state.Policies, state.Finalized
	}
	return err
}

// Forget removes all that is stored about a namespace that no longer exists.
func Forget(ctx context.Context, shared Shared, namespace string) error {
	store := state.NewStore(shared.Client.Core.ConfigMaps(shared.Settings.SystemNamespace), namespace, "")
	if _, err := store.Load(ctx); err != nil {
		return err
	}
	return store.Clear(ctx)
}
