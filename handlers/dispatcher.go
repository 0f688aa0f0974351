// Package handlers turns "look here" into reconciles over a namespace. It drops requests
// about namespaces that have not opted in, gives each other one a worker of its own,
// and resyncs them all, because events get lost.
package handlers

import (
	"context"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/clock"

	"teardown/config"
	"teardown/internal/hook"
	"teardown/internal/kube"
	"teardown/internal/policy"
	"teardown/internal/reconciler"
	"teardown/internal/report"
)

// Hint says where to look. Nothing else of an event is kept, so a forged, repeated,
// late or replayed one can cause no more than a look.
type Hint struct {
	Namespace string
	// Sweep asks for a look everywhere.
	Sweep bool
}

// Dispatcher is safe for concurrent use. It takes requests before Run is called, and
// drops them: Run begins with a resync.
type Dispatcher struct {
	shared     reconciler.Shared
	namespaces cache.SharedIndexInformer
	pings      chan struct{}
	health     health

	mu      sync.RWMutex
	workers map[string]*worker
	running sync.WaitGroup
}

// NewDispatcher makes no request yet. It calls results, which must not block, at the
// start and end of each teardown.
func NewDispatcher(settings config.Settings, client *kube.Client, registry prometheus.Registerer, results func(report.Milestone)) *Dispatcher {
	return &Dispatcher{
		shared: reconciler.Shared{
			Environment: reconciler.Environment{Settings: settings, Client: client, Defaults: policy.NewDefaults(client, settings, clock.RealClock{}), Clock: clock.RealClock{}},
			Hooks:       hook.NewPool(client, settings.Limits),
			Reporter:    report.New(client.Core, settings.SystemNamespace, registry, results),
		},
		namespaces: labelledNamespaces(client),
		pings:      make(chan struct{}, 1),
		workers:    map[string]*worker{},
	}
}

// Look queues a request, and reports whether it is of any use. It never blocks, and a
// useless request costs no API request.
func (d *Dispatcher) Look(hint Hint) bool {
	if hint.Sweep {
		signal(d.pings)
		return true
	}
	d.mu.RLock()
	defer d.mu.RUnlock()
	w := d.workers[hint.Namespace]
	if w != nil {
		w.request(deletion)
	}
	return w != nil
}

// Run works until ctx ends, and returns when the last reconcile and Event are done.
func (d *Dispatcher) Run(ctx context.Context) {
	var loops sync.WaitGroup
	loops.Go(func() { d.watchNamespaces(ctx) })
	for _, selection := range policy.Selections {
		loops.Go(func() { d.watchPolicies(ctx, selection) })
	}
	loops.Go(func() { d.checkAccess(ctx) })
	loops.Go(func() { d.resync(ctx) })
	loops.Wait()
	d.running.Wait()
	d.shared.Reporter.Close()
}

// Busy reports whether any namespace has a teardown open, or has yet to be looked at.
func (d *Dispatcher) Busy() bool {
	return d.anyWorker(func(w *worker) bool { return w.busy.Load() })
}

func (d *Dispatcher) anyWorker(is func(*worker) bool) bool {
	d.mu.RLock()
	defer d.mu.RUnlock()
	for _, w := range d.workers {
		if is(w) {
			return true
		}
	}
	return false
}

// assign passes a request to a namespace's worker, and starts one if there is none.
func (d *Dispatcher) assign(ctx context.Context, namespace string, why cause) {
	// The gate spares the function's own namespace, which would otherwise hold itself.
	if namespace == d.shared.Settings.SystemNamespace || ctx.Err() != nil {
		return
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	w := d.workers[namespace]
	if w == nil {
		w = newWorker(d, namespace)
		d.workers[namespace] = w
		d.running.Go(func() { w.run(ctx) })
	}
	w.request(why)
}

// retire removes a worker, unless something has been asked of it meanwhile.
func (d *Dispatcher) retire(w *worker) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	if cause(w.pending.Load())&reload != 0 {
		return false
	}
	delete(d.workers, w.namespace)
	return true
}

func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// sleep reports whether it slept the whole time.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}
