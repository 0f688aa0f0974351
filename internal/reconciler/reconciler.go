// Package reconciler makes one reconcile over a namespace: read, plan, store, act, report.
// When to make the next is its caller's business.
package reconciler

import (
	"context"
	"errors"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"knative.dev/pkg/logging"

	"teardown/config"
	"teardown/internal/hook"
	"teardown/internal/kube"
	"teardown/internal/ownership"
	"teardown/internal/planner"
	"teardown/internal/policy"
	"teardown/internal/report"
	"teardown/internal/state"
)

// largeNamespace is the number of objects from which it is cheaper to keep
// watching a namespace than to list it for every resync and deletion.
const largeNamespace = 500

// Shared is what the reconciles over all namespaces have in common.
type Shared struct {
	Settings config.Settings
	Client   *kube.Client
	Defaults *policy.Defaults
	Hooks    *hook.Pool
	Reporter *report.Reporter
}

// Runner makes the reconciles over one namespace, one at a time.
type Runner struct {
	Shared
	name    string
	changed func()
	cache   *kube.Cache
	store   *state.Store
	hooks   *hook.Runner

	// loaded is set once the fields below it have been read.
	loaded     bool
	own        policy.InForce
	policy     config.Policy
	foreground []schema.GroupKind
	records    []planner.Record
	finalized  []schema.GroupKind

	backoffs     map[types.UID]*backoff
	hookFailures map[types.UID]int

	// relabelled is when each Service's label was last put right.
	relabelled map[types.UID]time.Time
}

// Request says what a reconcile is to be made over.
type Request struct {
	Namespace *ownership.Object
	// Reload reads the policy and the stored state even if no teardown begins.
	Reload bool
	// Interrupted is asked between deletes, so that a long run yields to a new deletion.
	Interrupted func() bool
}

// Result says when the next reconcile is needed.
type Result struct {
	// Again asks for it at once: this reconcile changed something, or did not finish.
	Again bool
	// Recheck asks for it at a time, or is zero.
	Recheck time.Time
	// Busy is set while a teardown is open, or a write is still to be made.
	Busy bool
	// Watch is set when the namespace should be followed even while it is not busy.
	Watch bool
	// Cost is the time spent planning.
	Cost time.Duration
}

// NewRunner returns the Runner of one namespace, by UID. It calls changed, which
// must not block, when a hook or a followed object gives cause for a reconcile.
func NewRunner(ctx context.Context, shared Shared, namespace ownership.Ref, changed func()) *Runner {
	return &Runner{
		Shared: shared, name: namespace.Name, changed: changed, relabelled: map[types.UID]time.Time{},
		cache:    shared.Client.NewCache(namespace.Name, shared.Settings.Kinds),
		store:    state.NewStore(shared.Client.Core.ConfigMaps(shared.Settings.SystemNamespace), namespace.Name, namespace.UID),
		hooks:    shared.Hooks.For(ctx, namespace.Name, changed),
		backoffs: map[types.UID]*backoff{},
	}
}

// Follow keeps what the last reconcile read current, until ctx ends or Rest.
func (r *Runner) Follow(ctx context.Context) { r.cache.Follow(ctx, r.changed) }

// Rest drops the watches and what they fed. The next reconcile lists again.
func (r *Runner) Rest() { r.cache.Reset() }

// Close ends all that the Runner has running.
func (r *Runner) Close() {
	r.Rest()
	r.hooks.Close()
	r.Reporter.Holding(r.name, nil)
}

// Run makes a reconcile. It waits for no pod and no hook.
func (r *Runner) Run(ctx context.Context, request Request) (Result, error) {
	d, err := r.decideAndStore(ctx, request)
	if err != nil {
		return Result{}, err
	}
	r.Reporter.Report(ctx, request.Namespace, d.Events)
	r.runHooks(ctx, d)
	result := r.act(ctx, d, request.Interrupted)
	if config.ModeOf(request.Namespace.Labels).Acts() {
		r.Reporter.Holding(r.name, d.Open)
		result.Watch = len(r.finalizerKinds()) > 0
	} else {
		r.Reporter.Holding(r.name, nil)
	}
	result.Watch = result.Watch || len(d.graph.Objects()) >= largeNamespace
	result.Busy = result.Busy || len(d.Open) > 0 || d.storeErr != nil
	result.Cost = d.cost
	if d.storeErr != nil && ctx.Err() == nil {
		logging.FromContext(ctx).Errorw("Could not store the state; going on from memory, which a restart would lose", "error", d.storeErr)
		r.Reporter.ReconcileFailed()
	}
	return result, nil
}

// decision is a plan together with what it was made from.
type decision struct {
	planner.Plan
	graph *ownership.Graph
	cost  time.Duration
	// storeErr does not stop the reconcile: a full store must not strand pods.
	storeErr error
}

func (r *Runner) decideAndStore(ctx context.Context, request Request) (decision, error) {
	began := time.Now()
	if request.Reload || !r.loaded || r.store.Behind() {
		if err := r.reload(ctx, request.Namespace, began.Add(-defaultsMaxAge)); err != nil {
			return decision{}, err
		}
	}
	d, err := r.decide(ctx, request.Namespace)
	// A policy that is about to be pinned may have been written a moment before the
	// delete, and a pod that seems to have been missed may be another replica's work.
	if err == nil && (r.beginsTeardown(d) || missesPod(d)) {
		d, err = r.reconsider(ctx, d.graph, began)
	}
	if err != nil {
		return d, err
	}
	if d.storeErr = r.store.SaveTeardowns(ctx, d.Records); errors.Is(d.storeErr, state.ErrTaken) {
		logging.FromContext(ctx).Info("Adopting a teardown that another replica began")
		if d, err = r.reconsider(ctx, d.graph, began); err != nil {
			return d, err
		}
		d.storeErr = r.store.SaveTeardowns(ctx, d.Records)
	}
	r.records = d.Records

	// A kind that could not be listed may still carry our finalizers.
	r.finalized = slices.DeleteFunc(r.finalized, func(kind schema.GroupKind) bool { return !r.cache.Missed(kind) || slices.Contains(d.Finalized, kind) })
	r.finalized = append(r.finalized, d.Finalized...)
	if err := r.store.SaveFinalized(ctx, r.finalized); err != nil {
		// Without that note, a new finalizer could be forgotten for good.
		d.Finalizers = slices.DeleteFunc(d.Finalizers, func(change planner.FinalizerChange) bool { return change.Add })
		d.storeErr = errors.Join(d.storeErr, err)
	}
	if r.store.Behind() {
		r.changed() // the next reconcile takes in what the other writer stored
	}
	return d, nil
}

// reconsider decides again with the policy and the stored state as they are now.
func (r *Runner) reconsider(ctx context.Context, graph *ownership.Graph, notBefore time.Time) (decision, error) {
	kinds, known := r.kindsToRead(), r.records
	if err := r.reload(ctx, graph.Namespace, notBefore); err != nil {
		return decision{}, err
	}
	// Another replica's record may be of a deletion that the graph does not show yet.
	same := slices.EqualFunc(known, r.records, func(a, b planner.Record) bool { return a.Started.Equal(b.Started) })
	if !same || !slices.Equal(kinds, r.kindsToRead()) {
		return r.decide(ctx, graph.Namespace)
	}
	return r.plan(graph), nil
}

func (r *Runner) decide(ctx context.Context, namespace *ownership.Object) (decision, error) {
	graph, err := r.cache.Snapshot(ctx, namespace, r.kindsToRead())
	if err != nil {
		return decision{}, err
	}
	return r.plan(graph), nil
}

func (r *Runner) plan(graph *ownership.Graph) decision {
	in := planner.Input{
		Now: time.Now(), Graph: graph, Mode: config.ModeOf(graph.Namespace.Labels),
		Policy: r.policy, Foreground: r.foreground, Kinds: r.Settings.Kinds, Reaper: r.Settings.Reaper,
		Records: r.records, Hooks: r.hookResults(), Refused: r.refused(),
	}
	return decision{Plan: planner.Next(in), graph: graph, cost: time.Since(in.Now)}
}

func (r *Runner) kindsToRead() []schema.GroupKind {
	return slices.Concat(r.finalizerKinds(), r.finalized, planner.KindsToRead(r.records))
}

func (r *Runner) finalizerKinds() []schema.GroupKind {
	return planner.FinalizerKinds(r.policy, r.foreground)
}

func (r *Runner) beginsTeardown(d decision) bool {
	known := make(map[planner.Key]time.Time, len(r.records))
	for i := range r.records {
		known[r.records[i].Key] = r.records[i].Started
	}
	return slices.ContainsFunc(d.Open, func(s planner.Status) bool { return !known[s.Key].Equal(s.Started) })
}

func missesPod(d decision) bool {
	return slices.ContainsFunc(d.Events, func(n planner.Event) bool { return n.Reason == planner.AlreadyTerminating })
}
