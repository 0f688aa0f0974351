// Package handlers turns events into reconciles, through a work queue of the namespaces
// that have opted in. It also resyncs them in turn, because events get lost. An idle
// namespace costs no request and no watch of its own.
package handlers

import (
	"context"
	"fmt"
	"maps"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/clock"

	"teardown/config"
	"teardown/internal/gate"
	"teardown/internal/hook"
	"teardown/internal/kube"
	"teardown/internal/lint"
	"teardown/internal/ownership"
	"teardown/internal/policy"
	"teardown/internal/reconciler"
	"teardown/internal/report"
	"teardown/internal/state"
)

// maxReconciles bounds the reconciles in progress, and so their memory. A namespace has
// one at most, so it takes that many slow namespaces to delay another.
const maxReconciles = 256

// Dispatcher is safe for concurrent use. It takes requests before Run is called, and
// drops them: Run begins with a resync.
type Dispatcher struct {
	shared        reconciler.Shared
	clock         clock.Clock
	newController func(ctx context.Context, namespace *ownership.Object, memo *policy.Memo, changed func()) controller
	gate          *gate.Keeper
	namespaces    informer
	policies      []informer
	records       informer
	// replicas has the function's pods, and pod names this one.
	replicas  informer
	pod       string
	finalized kindWatches
	queue     workqueue.TypedDelayingInterface[string]
	backoff   workqueue.TypedRateLimiter[string]
	// scans holds a token for each namespace that a resync has queued or is reading.
	scans                  chan struct{}
	pings, defaultsChanged chan struct{}
	health                 health

	mu     sync.RWMutex
	states map[string]*namespaceState
}

// NewDispatcher makes no request yet. It calls results, which must not block, at the
// start and end of each teardown.
func NewDispatcher(settings config.Settings, client *kube.Client, registry prometheus.Registerer, results func(report.Milestone)) *Dispatcher {
	clock := clock.RealClock{}
	shared := reconciler.Shared{
		Environment: reconciler.Environment{Settings: settings, Client: client, Defaults: policy.NewDefaults(client, settings, clock), Clock: clock, Replica: replicaName()},
		LintRate:    reconciler.NewLintRate(),
		Hooks:       hook.NewPool(client, settings),
		Reporter:    report.New(client.Core, settings.SystemNamespace, registry, results),
	}
	shared.Defaults.NotStored = func(ctx context.Context, err error) {
		shared.Reporter.NotStored(ctx, &ownership.Object{Ref: ownership.Ref{Name: settings.SystemNamespace}}, err)
	}
	d := &Dispatcher{
		shared:          shared,
		clock:           clock,
		pod:             os.Getenv("HOSTNAME"),
		queue:           workqueue.NewTypedDelayingQueueWithConfig(workqueue.TypedDelayingQueueConfig[string]{Clock: clock}),
		backoff:         workqueue.NewTypedItemExponentialFailureRateLimiter[string](firstBackoff, lastBackoff),
		finalized:       kindWatches{byKind: map[schema.GroupKind]*kindWatch{}},
		scans:           make(chan struct{}, parallelScans),
		pings:           make(chan struct{}, 1),
		defaultsChanged: make(chan struct{}, 1),
		states:          map[string]*namespaceState{},
	}
	d.newController = func(ctx context.Context, namespace *ownership.Object, memo *policy.Memo, changed func()) controller {
		return reconciler.NewController(ctx, d.shared, namespace, memo, changed)
	}
	d.gate = gate.New(gateHost{d}, settings.Kinds, clock)
	d.namespaces = newInformer(client, namespaces, metav1.NamespaceAll, metav1.ListOptions{LabelSelector: config.ModeLabel}, d.namespaceChanged)
	for _, selection := range policy.Selections {
		d.policies = append(d.policies, newInformer(client, configMaps, metav1.NamespaceAll, selection, d.policyChanged))
	}
	d.records = newInformer(client, configMaps, settings.SystemNamespace, metav1.ListOptions{LabelSelector: state.Teardowns}, d.recordChanged)
	d.replicas = newInformer(client, pods, settings.SystemNamespace, metav1.ListOptions{LabelSelector: lint.FunctionSelector}, func(change) {})
	return d
}

// replicaName is the same after a container's restart, which therefore need not wait for its own claims to run out.
func replicaName() string {
	host, _ := os.Hostname()
	return fmt.Sprint(host, "/", os.Getpid())
}

// Resync asks for a resync of every namespace. It never blocks.
func (d *Dispatcher) Resync() { signal(d.pings) }

// Enqueue says that something is being deleted in a namespace, and reports whether
// that has opted in. It never blocks, and costs no API request if it has not.
func (d *Dispatcher) Enqueue(namespace string) bool {
	s := d.state(namespace)
	if s != nil {
		d.request(s, deletion|addressed)
	}
	return s != nil
}

// Cached returns what governs a namespace, from memory. It never blocks. ok is false
// for a namespace that is not known to be labelled, and while a policy that has changed
// is still to be read, which then happens at once. The last known policy is returned even so.
func (d *Dispatcher) Cached(name string) (_ policy.Cached, ok bool) {
	s, namespace := d.state(name), d.cached(name)
	if s == nil || namespace == nil {
		return policy.Cached{}, false
	}
	own, ownCurrent := s.policy.Get()
	defaults, defaultsCurrent := d.shared.Defaults.Get()
	if !ownCurrent {
		d.request(s, reload)
	}
	return policy.Cached{
		Mode: config.ModeOf(namespace.Labels), Terminating: namespace.Terminating(), Policy: policy.Resolve(defaults, own, d.shared.Settings.Limits),
	}, ownCurrent && defaultsCurrent
}

// Run works until ctx ends, and returns when the last reconcile and Event are done.
func (d *Dispatcher) Run(ctx context.Context) {
	var running sync.WaitGroup
	for _, informer := range d.informers() {
		running.Go(func() { informer.RunWithContext(ctx) })
	}
	running.Go(func() { d.checkAccess(ctx) })
	context.AfterFunc(ctx, d.queue.ShutDown)
	// A policy that was read before its watch began could change unnoticed.
	if cache.WaitForCacheSync(ctx.Done(), d.synced) {
		running.Go(func() { d.followDefaults(ctx) })
		running.Go(func() { d.resync(ctx) })
		d.work(ctx)
	}
	running.Wait()
	for _, s := range d.states {
		s.closeController()
	}
	d.shared.Reporter.Close()
}

// work starts a goroutine for each reconcile, so that an idle function has none.
func (d *Dispatcher) work(ctx context.Context) {
	var reconciles errgroup.Group
	reconciles.SetLimit(maxReconciles)
	for name, stopped := d.queue.Get(); !stopped; name, stopped = d.queue.Get() {
		reconciles.Go(func() error {
			defer d.queue.Done(name)
			d.process(ctx, name)
			return nil
		})
	}
	_ = reconciles.Wait()
}

// Busy reports whether any namespace has a teardown open, or has yet to be reconciled.
func (d *Dispatcher) Busy() bool {
	return slices.ContainsFunc(d.allStates(), func(s *namespaceState) bool { return !s.idle.Load() })
}

func (d *Dispatcher) state(namespace string) *namespaceState {
	d.mu.RLock()
	defer d.mu.RUnlock()
	return d.states[namespace]
}

// request asks for a reconcile.
func (d *Dispatcher) request(s *namespaceState, why cause) {
	s.pending.Or(uint32(why))
	d.queue.Add(s.name)
}

// track begins to keep state for a namespace if it is new, and calls then with it.
// The state is not dropped meanwhile.
func (d *Dispatcher) track(namespace string, then func(*namespaceState)) {
	// The gate spares the function's own namespace, which would otherwise hold itself.
	if namespace == d.shared.Settings.SystemNamespace {
		return
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.states[namespace] == nil {
		d.states[namespace] = &namespaceState{name: namespace, planning: rate.NewLimiter(planningRate, planningBurst)}
	}
	then(d.states[namespace])
}

// untrack drops a namespace's state, unless it has been asked for again.
func (d *Dispatcher) untrack(s *namespaceState) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if cause(s.pending.Load())&(reload|recorded|scan) == 0 {
		delete(d.states, s.name)
	}
}

func (d *Dispatcher) allStates() []*namespaceState {
	d.mu.RLock()
	defer d.mu.RUnlock()
	return slices.Collect(maps.Values(d.states))
}

// signal wakes whoever sleeps on the channel, now or next.
func signal(wake chan<- struct{}) {
	select {
	case wake <- struct{}{}:
	default:
	}
}

// sleep reports whether ctx is still live.
func (d *Dispatcher) sleep(ctx context.Context, duration time.Duration, wake <-chan struct{}) bool {
	select {
	case <-ctx.Done():
	case <-wake:
	case <-d.clock.After(duration):
	}
	return ctx.Err() == nil
}
