package reconciler

import (
	"context"
	"errors"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/utils/clock"

	"teardown/config"
	"teardown/internal/kube"
	"teardown/internal/ownership"
	"teardown/internal/planner"
	"teardown/internal/policy"
	"teardown/internal/state"
)

// defaultsMaxAge lets the namespaces of one resync share a read of the default policy.
const defaultsMaxAge = 20 * time.Second

const parallelRecordWrites = 16

// Environment is what the loaders of all namespaces have in common.
type Environment struct {
	Settings config.Settings
	Client   *kube.Client
	Defaults *policy.Defaults
	Clock    clock.PassiveClock
	// Replica names this process to the other replicas. It is empty for a command.
	Replica string
}

// Loader is the Storage that reads a namespace from a cluster: its policy, its stored
// state and its objects. One goroutine may use it at a time.
type Loader struct {
	Environment
	// Namespace is the Namespace object, which the caller keeps current.
	Namespace *ownership.Object
	Cache     *kube.Cache
	Store     *state.Store
	// Memo is given the namespace's own policy at each read. If it is current at the
	// first Load, that reads neither the policy nor the stored state, unless invalidated.
	Memo *policy.Memo
	// Kinds are read besides those that pods and the policy lead to.
	Kinds []schema.GroupKind
	// Requests are those that the gate holds, which the caller keeps current.
	Requests []planner.Request
	// ReadOnly is for a command, which acts with its user's rights. It stores nothing,
	// and goes without what the user may not read.
	ReadOnly bool

	// Forbidden says what a ReadOnly loader went without.
	Forbidden Forbidden
	// Warnings are about the policy as it was last read. The caller may take them.
	Warnings []planner.Event

	// current is set once the policy is known. It or the stored state is stale while it may have changed.
	current, policyStale, recordsStale bool
	policyUnsaved                      bool
	stored                             state.State
	policy                             config.Policy
	foreground                         []schema.GroupKind
	// matched are the records that the cache is known to be no older than, or nil before it has read anything.
	matched *[]planner.Record
	// budgeted is set if the last input had a disruption budget.
	budgeted bool
	// scalesRead is when even the scales that can wait were last read. A node's drain reconciles many times a second.
	scalesRead time.Time
}

// Forbidden marks the parts of a namespace's input that could not be read.
type Forbidden struct{ Records, Policy, Defaults bool }

// NewLoader reads nothing yet.
func NewLoader(env Environment, namespace *ownership.Object, cache *kube.Cache) *Loader {
	return &Loader{Environment: env, Namespace: namespace, Cache: cache, Store: env.storeOf(namespace.Ref), Memo: new(policy.Memo)}
}

func (e Environment) storeOf(namespace ownership.Ref) *state.Store {
	store := state.NewStore(e.Client.Core.ConfigMaps(e.Settings.SystemNamespace), namespace.Name, namespace.UID)
	store.Writer, store.ParallelWrites = e.Replica, parallelRecordWrites
	return store
}

// Forget removes all that is stored about a namespace, whatever its UID.
func (e Environment) Forget(ctx context.Context, namespace string) error {
	store := e.storeOf(ownership.Ref{Name: namespace})
	if _, err := store.Load(ctx); err != nil {
		return err
	}
	return store.Clear(ctx)
}

// Invalidate makes the next Load read the policy and the stored state again.
func (l *Loader) Invalidate() { l.policyStale = true }

// InvalidateRecords makes the next Load read the stored state again.
func (l *Loader) InvalidateRecords() { l.recordsStale = true }

// Load returns all of the planner's input that comes from the cluster.
func (l *Loader) Load(ctx context.Context) (planner.Input, error) {
	if err := l.refresh(ctx); err != nil {
		return planner.Input{}, err
	}
	graph, err := l.Cache.Snapshot(ctx, l.Namespace, l.kindsToRead())
	if err == nil && l.lags(graph) {
		l.Cache.Expire()
		graph, err = l.Cache.Snapshot(ctx, l.Namespace, l.kindsToRead())
	}
	if err != nil {
		return planner.Input{}, err
	}
	return l.input(ctx, planner.Input{Graph: graph}), nil
}

// Reload keeps the input's objects unless the new policy or records call for others.
func (l *Loader) Reload(ctx context.Context, in planner.Input) (planner.Input, error) {
	kinds := l.kindsToRead()
	if err := l.readPolicyAndState(ctx, in.Now); err != nil {
		return planner.Input{}, err
	}
	if !l.lags(in.Graph) && slices.Equal(kinds, l.kindsToRead()) {
		return l.input(ctx, in), nil
	}
	return l.Load(ctx)
}

// lags reports whether a graph is older than a request, or than another replica's record.
func (l *Loader) lags(graph *ownership.Graph) bool {
	newer := func(request planner.Request) bool {
		pod := graph.Object(request.UID)
		if pod == nil || request.ResourceVersion == "" {
			return false
		}
		order, err := resourceversion.CompareResourceVersion(request.ResourceVersion, pod.ResourceVersion)
		return err == nil && order > 0
	}
	return slices.ContainsFunc(l.Requests, newer) || (l.matched != nil && lags(graph, *l.matched, l.stored.Teardowns))
}

// input completes what has been read already.
func (l *Loader) input(ctx context.Context, read planner.Input) planner.Input {
	in := planner.Input{
		Now: l.Clock.Now(), Graph: read.Graph, Scales: read.Scales, Budgets: read.Budgets, Requests: l.Requests, Records: l.stored.Teardowns,
		Mode: config.ModeOf(l.Namespace.Labels), Policy: l.policy, Foreground: l.foreground,
		Kinds: l.Settings.Kinds, Reaper: l.Settings.Reaper, Webhook: l.Settings.Gate == config.GateWebhook, Replica: l.Replica,
	}
	l.readScalesAndBudgets(ctx, &in)
	l.matched, l.budgeted = new(in.Records), len(in.Budgets) > 0
	return in
}

func (l *Loader) kindsToRead() []schema.GroupKind {
	return slices.Concat(l.Kinds, planner.FinalizerKinds(l.policy, l.foreground), l.stored.Finalized, workloadKinds(l.stored.Teardowns))
}

// refresh reads what is not current. The Memo saves an idle namespace three requests. A teardown still begins with a read: see Reload.
func (l *Loader) refresh(ctx context.Context) error {
	notBefore := l.Clock.Now().Add(-defaultsMaxAge)
	own, remembered := l.Memo.Get()
	if l.Store.Behind() || l.policyStale || (!l.current && !remembered) {
		return l.readPolicyAndState(ctx, notBefore)
	}
	if l.recordsStale {
		if err := l.readState(ctx); err != nil {
			return err
		}
	}
	if l.current {
		return nil
	}
	defaults, err := l.Defaults.Load(ctx, notBefore)
	if err != nil {
		return err
	}
	return l.adopt(defaults, own)
}

// readPolicyAndState reads both uncached, and takes over what another process has stored.
func (l *Loader) readPolicyAndState(ctx context.Context, defaultsNotBefore time.Time) error {
	// A command shows what a namespace's policy would do once it had opted in.
	optedIn := l.ReadOnly || config.ModeOf(l.Namespace.Labels) != config.Off
	var (
		configMaps []policy.ConfigMap
		defaults   policy.InForce
		group      errgroup.Group
		remember   = l.Memo.Begin()
	)
	group.Go(func() error { return l.unlessForbidden(l.readState(ctx), &l.Forbidden.Records) })
	if optedIn {
		group.Go(func() (err error) {
			configMaps, err = policy.Fetch(ctx, l.Client, l.Namespace.Name)
			return l.unlessForbidden(err, &l.Forbidden.Policy)
		})
		group.Go(func() (err error) {
			defaults, err = l.Defaults.Load(ctx, defaultsNotBefore)
			return l.unlessForbidden(err, &l.Forbidden.Defaults)
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	if !optedIn {
		l.stored.Policies = nil
	}
	own := policy.Merge(configMaps, l.stored.Policies, l.Settings.Limits, l.Clock.Now())
	if err := l.adopt(defaults, own); err != nil {
		return err
	}
	remember(own)
	// It is stored at once, since the objects may not be readable. Save reports a failure.
	l.policyUnsaved = !l.ReadOnly
	_ = l.savePolicies(ctx)
	return nil
}

func (l *Loader) adopt(defaults, own policy.InForce) error {
	l.stored.Policies = own.Kept
	resolved := policy.Resolve(defaults, own, l.Settings.Limits)
	foreground, unknown, err := policy.ForegroundKinds(l.Client.RESTMapper, resolved, l.Namespace.Ref)
	if err != nil {
		return err
	}
	l.policy, l.foreground, l.current, l.policyStale = resolved, foreground, true, false
	if l.Warnings = slices.Concat(unknown, own.Refusals); l.ReadOnly {
		l.Warnings = slices.Concat(defaults.Refusals, own.Refusals, unknown)
	}
	return nil
}

func (l *Loader) readState(ctx context.Context) error {
	read := func(ctx context.Context) (state.State, error) { return l.Store.Reload(ctx, l.stored) }
	if l.ReadOnly {
		read = l.Store.Load
	}
	stored, err := read(ctx)
	if err != nil {
		return err
	}
	l.stored, l.recordsStale = stored, false
	return nil
}

func (l *Loader) unlessForbidden(err error, forbidden *bool) error {
	if *forbidden = l.ReadOnly && apierrors.IsForbidden(err); *forbidden {
		return nil
	}
	return err
}

// Save stores the plan's records, and where its finalizers are.
func (l *Loader) Save(ctx context.Context, plan *planner.Plan) error {
	if l.ReadOnly {
		return nil
	}
	err := l.Store.SaveTeardowns(ctx, plan.Records)
	if err == nil && l.budgeted && plan.Accepts() {
		err = l.Store.Confirm(ctx)
	}
	l.stored.Teardowns = Salvage(l.stored.Teardowns, plan, err)
	if l.matched = new(l.stored.Teardowns); errors.Is(err, state.ErrTaken) {
		return err
	}
	// A kind that could not be listed may still carry our finalizers.
	unseen := slices.DeleteFunc(l.stored.Finalized, func(kind schema.GroupKind) bool {
		return !l.Cache.Missed(kind) || slices.Contains(plan.Finalized, kind)
	})
	l.stored.Finalized = slices.Concat(unseen, plan.Finalized)
	return errors.Join(err, l.Store.SaveFinalized(ctx, l.stored.Finalized), l.savePolicies(ctx))
}

// savePolicies makes no request unless the policy has changed, or the last try failed.
func (l *Loader) savePolicies(ctx context.Context) error {
	if !l.policyUnsaved {
		return nil
	}
	err := l.Store.SavePolicies(ctx, l.stored.Policies)
	l.policyUnsaved = err != nil
	return err
}
