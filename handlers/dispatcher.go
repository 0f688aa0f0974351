// Package handlers turns events into reconciles, through a work queue of the namespaces
// that have opted in. It also resyncs them all, because events get lost.
package handlers

import (
	"context"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/time/rate"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/clock"

	"teardown/config"
	"teardown/internal/hook"
	"teardown/internal/kube"
	"teardown/internal/ownership"
	"teardown/internal/policy"
	"teardown/internal/reconciler"
	"teardown/internal/report"
)

// Hint is a request to reconcile. Nothing else of an event is kept, so a forged,
// repeated, late or replayed one can cause no more than a reconcile.
type Hint struct {
	Namespace string
	// Sweep asks for a resync of every namespace.
	Sweep bool
}

// Dispatcher is safe for concurrent use. It takes requests before Run is called, and
// drops them: Run begins with a resync.
type Dispatcher struct {
	shared        reconciler.Shared
	clock         clock.Clock
	newController func(ctx context.Context, namespace *ownership.Object, changed func()) controller
	namespaces    cache.SharedIndexInformer
	queue         workqueue.TypedDelayingInterface[string]
	backoff       workqueue.TypedRateLimiter[string]
	pings         chan struct{}
	health        health

	mu     sync.RWMutex
	states map[string]*namespaceState
}

// NewDispatcher makes no request yet. It calls results, which must not block, at the
// start and end of each teardown.
func NewDispatcher(settings config.Settings, client *kube.Client, registry prometheus.Registerer, results func(report.Milestone)) *Dispatcher {
	clock := clock.RealClock{}
	shared := reconciler.Shared{
		Environment: reconciler.Environment{Settings: settings, Client: client, Defaults: policy.NewDefaults(client, settings, clock), Clock: clock},
		Hooks:       hook.NewPool(client, settings.Limits),
		Reporter:    report.New(client.Core, settings.SystemNamespace, registry, results),
	}
	return &Dispatcher{
		shared: shared,
		clock:  clock,
		newController: func(ctx context.Context, namespace *ownership.Object, changed func()) controller {
			return reconciler.NewController(ctx, shared, namespace, changed)
		},
		namespaces: informer(client, "namespaces", metav1.ListOptions{LabelSelector: config.ModeLabel}),
		queue:      workqueue.NewTypedDelayingQueueWithConfig(workqueue.TypedDelayingQueueConfig[string]{Clock: clock}),
		backoff:    workqueue.NewTypedItemExponentialFailureRateLimiter[string](firstBackoff, lastBackoff),
		pings:      make(chan struct{}, 1),
		states:     map[string]*namespaceState{},
	}
}

// Look is Enqueue, or asks for a resync.
func (d *Dispatcher) Look(request Hint) bool {
	if request.Sweep {
		d.ping()
	}
	return request.Sweep || d.Enqueue(request.Namespace)
}

// Enqueue says that something is being deleted in a namespace, and reports whether
// that has opted in. It never blocks, and costs no API request if it has not.
func (d *Dispatcher) Enqueue(namespace string) bool {
	s := d.state(namespace)
	if s != nil {
		s.pending.Or(uint32(deletion))
		d.queue.Add(namespace)
	}
	return s != nil
}

// Run works until ctx ends, and returns when the last reconcile and Event are done.
func (d *Dispatcher) Run(ctx context.Context) {
	var running sync.WaitGroup
	running.Go(func() { d.watchNamespaces(ctx) })
	for _, selection := range policy.Selections {
		running.Go(func() { d.watchPolicies(ctx, selection) })
	}
	running.Go(func() { d.checkAccess(ctx) })
	running.Go(func() { d.resync(ctx) })
	context.AfterFunc(ctx, d.queue.ShutDown)
	// A fixed pool of workers could fill up with slow namespaces, or with a resync.
	// The client's rate limit bounds the work instead.
	for name, stopped := d.queue.Get(); !stopped; name, stopped = d.queue.Get() {
		running.Go(func() {
			defer d.queue.Done(name)
			d.process(ctx, name)
		})
	}
	running.Wait()
	for _, s := range d.states {
		s.closeController()
	}
	d.shared.Reporter.Close()
}

// Busy reports whether any namespace has a teardown open, or has yet to be reconciled.
func (d *Dispatcher) Busy() bool {
	return d.anyState(func(s *namespaceState) bool { return !s.idle.Load() })
}

func (d *Dispatcher) state(namespace string) *namespaceState {
	d.mu.RLock()
	defer d.mu.RUnlock()
	return d.states[namespace]
}

func (d *Dispatcher) anyState(is func(*namespaceState) bool) bool {
	d.mu.RLock()
	defer d.mu.RUnlock()
	for _, s := range d.states {
		if is(s) {
			return true
		}
	}
	return false
}

// track enqueues a namespace, and begins to keep state for it if it is new.
func (d *Dispatcher) track(namespace string, why cause) {
	// The gate spares the function's own namespace, which would otherwise hold itself.
	if namespace == d.shared.Settings.SystemNamespace {
		return
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.states[namespace] == nil {
		d.states[namespace] = &namespaceState{name: namespace, planning: rate.NewLimiter(planningRate, planningBurst)}
	}
	d.states[namespace].pending.Or(uint32(why))
	d.queue.Add(namespace)
}

// untrack drops a namespace's state, unless the namespace has changed meanwhile.
func (d *Dispatcher) untrack(s *namespaceState) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	if cause(s.pending.Load())&reload != 0 {
		return false
	}
	delete(d.states, s.name)
	return true
}
