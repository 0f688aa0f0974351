package reconciler

import (
	"context"
	"errors"
	"slices"

	"golang.org/x/time/rate"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"knative.dev/pkg/logging"

	"teardown/config"
	"teardown/internal/hook"
	"teardown/internal/kube"
	"teardown/internal/ownership"
	"teardown/internal/planner"
	"teardown/internal/policy"
	"teardown/internal/report"
)

// Shared is what the function's controllers have in common.
type Shared struct {
	Environment
	Hooks    *hook.Pool
	Reporter *report.Reporter
	LintRate *rate.Limiter
}

// Controller is the function's Reconciler of one namespace: it stores records, runs
// hooks and writes Events. One goroutine may use it at a time.
type Controller struct {
	Shared
	reconciler Reconciler
	loader     *Loader
	hooks      *hook.Runner
	changed    func()
}

// Trigger says why a namespace is reconciled.
type Trigger struct {
	Namespace *ownership.Object
	// Reload reads the policy and the stored state even if no teardown begins.
	Reload bool
	// Recorded reads the stored state alone.
	Recorded bool
	Callers  Callers
	// Interrupted is asked between deletes, so that a long run yields to a new deletion.
	Interrupted func() bool
	// Linted, if set, has the namespace checked for mistakes when that is due.
	Linted *Linted
}

// NewController returns the controller of one namespace, by UID. It calls changed, which
// must not block, when a hook or a watched object gives cause for a reconcile. The memo
// outlives it.
func NewController(ctx context.Context, shared Shared, namespace *ownership.Object, memo *policy.Memo, changed func()) *Controller {
	cache := shared.Client.NewCache(namespace.Name, shared.Settings.Kinds)
	c := &Controller{Shared: shared, loader: NewLoader(shared.Environment, namespace, cache), hooks: shared.Hooks.For(ctx, namespace.Name, changed), changed: changed}
	// The last good content may be in memory alone, if it could not be stored.
	last, _ := memo.Get()
	c.loader.Memo, c.loader.stored.Policies = memo, last.Kept
	c.reconciler = Reconciler{
		Source: c.loader, Writer: cache, Observer: logged{shared.Reporter}, Clock: shared.Clock,
		Drainer: &drainer{namespace: namespace.Name, Runner: c.hooks, reporter: shared.Reporter},
	}
	return c
}

// Reconcile also updates the metrics, and reports what is wrong with the policy.
func (c *Controller) Reconcile(ctx context.Context, trigger Trigger) (Result, error) {
	c.loader.Namespace, c.reconciler.Callers, c.reconciler.Interrupted = trigger.Namespace, trigger.Callers, trigger.Interrupted
	if trigger.Callers != nil {
		c.loader.Requests = trigger.Callers.Requests()
	}
	if trigger.Reload {
		c.loader.Invalidate()
	} else if trigger.Recorded {
		c.loader.InvalidateRecords()
	}
	result, err := c.reconciler.Reconcile(ctx)
	c.warn(ctx, trigger)
	if err != nil {
		return result, err
	}
	if result.Input.Mode.Acts() {
		c.Reporter.Holding(trigger.Namespace.Name, result.Open)
	} else {
		c.Reporter.Holding(trigger.Namespace.Name, nil)
	}
	if result.SaveErr != nil && ctx.Err() == nil {
		c.Reporter.NotStored(ctx, trigger.Namespace, result.SaveErr)
		c.Reporter.ReconcileFailed()
	}
	c.lint(ctx, trigger, result.Decision)
	if c.loader.Store.Behind() {
		c.changed() // the next reconcile takes in what the other writer stored
	}
	return result, nil
}

func (c *Controller) warn(ctx context.Context, trigger Trigger) {
	warnings := c.loader.Warnings
	c.loader.Warnings = nil
	if why := whyEnforceIsOpen(c.Settings); why != "" && config.ModeOf(trigger.Namespace.Labels) == config.Enforce {
		warnings = append(warnings, planner.Event{Reason: planner.NeedsStrict, Object: trigger.Namespace.Ref,
			Message: why + " Label the namespace " + config.ModeLabel + "=strict."})
	}
	c.Reporter.Report(ctx, trigger.Namespace, warnings)
}

// whyEnforceIsOpen is empty for an install that holds enforce namespaces.
func whyEnforceIsOpen(settings config.Settings) string {
	switch {
	case settings.Gate == config.GateNone:
		return "The function is installed with gate=none, so nothing is held in an enforce namespace."
	case settings.KeepAwakeURL != "":
		return "The function scales to zero, and while it is down the gate of an enforce namespace is open."
	default:
		return ""
	}
}

// FinalizerKinds lists the kinds on which the policy wants our finalizers, or which may carry them.
func (c *Controller) FinalizerKinds() []schema.GroupKind {
	if !config.ModeOf(c.loader.Namespace.Labels).Acts() {
		return c.loader.stored.Finalized
	}
	return slices.Concat(planner.FinalizerKinds(c.loader.policy, c.loader.foreground), c.loader.stored.Finalized)
}

// Watch keeps what the last reconcile read current, until ctx ends or Close.
func (c *Controller) Watch(ctx context.Context) { c.loader.Cache.Follow(ctx, c.changed) }

// Close ends all that the controller has running.
func (c *Controller) Close() {
	c.loader.Cache.Reset()
	c.hooks.Close()
	c.Reporter.Holding(c.loader.Namespace.Name, nil)
}

// logged is the function's Observer.
type logged struct{ *report.Reporter }

func (logged) Deleted(ctx context.Context, d planner.Delete, err error) {
	log := logging.FromContext(ctx).With("teardown", d.Teardown, "kind", d.Object.Kind, "name", d.Object.Name)
	switch {
	case err == nil:
		log.Infow("Deleted", "uid", d.Object.UID, "grace", d.Grace, "propagation", d.Propagation, "requestedBy", d.RequestedBy, "alreadyTerminating", d.Object.Terminating())
	case errors.Is(err, kube.ErrStale):
		log.Debugw("Not deleted", "error", err)
	default:
		log.Warnw("Delete failed", "error", err)
	}
}

func (logged) Finalized(ctx context.Context, change planner.FinalizerChange, err error) {
	if err == nil {
		logging.FromContext(ctx).Infow("Changed a finalizer", "kind", change.Object.Kind, "name", change.Object.Name, "finalizer", change.Finalizer, "added", change.Add)
	}
}
