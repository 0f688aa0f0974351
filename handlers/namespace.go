package handlers

import (
	"context"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"knative.dev/pkg/logging"

	"teardown/config"
	"teardown/internal/kube"
	"teardown/internal/reconciler"
)

const (
	// linger keeps the watches after a request or a teardown, so that a flood of events costs no request.
	linger = 10 * time.Second
	// pollEvery covers what an open teardown cannot watch, and events that were held back.
	pollEvery = 2 * time.Second

	firstBackoff = 100 * time.Millisecond
	lastBackoff  = 8 * time.Second

	// A namespace may plan for this many milliseconds a second, and so many at a stretch.
	planningRate  = 200
	planningBurst = 1000
)

// cause is the set of reasons for the next reconcile.
type cause uint32

const (
	// deletion: an event spoke of a deletion here.
	deletion cause = 1 << iota
	// reload: the policy or the namespace itself may have changed.
	reload
	// resynced: nothing is known to have happened, so the reconcile can queue behind others.
	resynced
)

// controller is a reconciler.Controller.
type controller interface {
	Reconcile(context.Context, reconciler.Trigger) (reconciler.Result, error)
	Watch(context.Context)
	StopWatching()
	Close()
}

// namespaceState is all that is kept of a namespace between reconciles.
type namespaceState struct {
	name    string
	pending atomic.Uint32
	idle    atomic.Bool
	// reconcileBegan is nil between reconciles.
	reconcileBegan atomic.Pointer[time.Time]

	// The rest belongs to whoever has taken the name from the queue.
	controller controller
	uid        types.UID
	planning   *rate.Limiter
	// notBefore keeps events from cutting short a backoff or a pause in planning.
	notBefore  time.Time
	watchUntil time.Time
}

// process reconciles a namespace that the queue has handed out, and queues its next reconcile.
func (d *Dispatcher) process(ctx context.Context, name string) {
	s, began := d.state(name), d.clock.Now()
	if s == nil || ctx.Err() != nil {
		return
	}
	if began.Before(s.notBefore) {
		d.queue.AddAfter(name, s.notBefore.Sub(began))
		return
	}
	ctx = logging.WithLogger(ctx, logging.FromContext(ctx).With("namespace", name))
	why := cause(s.pending.Swap(0))
	s.reconcileBegan.Store(&began)
	result, optedIn, err := d.reconcile(ctx, s, why)
	s.reconcileBegan.Store(nil)
	if ctx.Err() != nil {
		return
	}
	now := d.clock.Now()
	d.health.noteReconcile(now, err)
	if err != nil {
		logging.FromContext(ctx).Errorw("The reconcile failed, and will be tried again", "error", err)
		d.shared.Reporter.ReconcileFailed()
		s.idle.Store(false)
		s.pending.Or(uint32(why))
		s.watch(ctx, true)
		s.notBefore = now.Add(wait.Jitter(d.backoff.When(name), 0.2))
		d.queue.Add(name)
		return
	}
	d.backoff.Forget(name)
	busy := result.Busy || result.Again
	if !optedIn && !busy && d.untrack(s) {
		s.closeController()
		return
	}
	s.idle.Store(!busy)
	s.notBefore = now.Add(s.planning.ReserveN(now, min(int(result.Cost.Milliseconds())+1, planningBurst)).DelayFrom(now))
	if busy || why&deletion != 0 {
		s.watchUntil = now.Add(linger)
	}
	s.watch(ctx, result.WorthWatching() || now.Before(s.watchUntil))

	// Of several delays, the queue keeps the shortest.
	if !result.Recheck.IsZero() {
		d.queue.AddAfter(name, result.Recheck.Sub(now))
	}
	switch {
	case result.Again:
		d.queue.Add(name)
	case busy:
		d.queue.AddAfter(name, pollEvery)
	case now.Before(s.watchUntil):
		d.queue.AddAfter(name, s.watchUntil.Sub(now))
	}
}

// reconcile also serves a namespace that has opted out or gone, by clearing up after it.
func (d *Dispatcher) reconcile(ctx context.Context, s *namespaceState, why cause) (result reconciler.Result, optedIn bool, err error) {
	namespace := d.cached(s.name)
	if namespace == nil {
		// Only an uncached read may cost a namespace its records.
		if namespace, err = d.shared.Client.Namespace(ctx, s.name); err != nil {
			return result, false, err
		}
	}
	if namespace == nil {
		s.closeController()
		return result, false, d.shared.Forget(ctx, s.name)
	}
	if s.controller == nil || s.uid != namespace.UID {
		s.closeController()
		s.controller, s.uid = d.newController(ctx, namespace, func() { d.queue.Add(s.name) }), namespace.UID
	}
	optedIn = config.ModeOf(namespace.Labels) != config.Off
	if why&resynced != 0 && why&deletion == 0 && s.idle.Load() {
		ctx = kube.LowPriority(ctx)
	}
	result, err = s.controller.Reconcile(ctx, reconciler.Trigger{
		Namespace:   namespace,
		Reload:      why&reload != 0 || !optedIn,
		Interrupted: func() bool { return cause(s.pending.Load())&deletion != 0 },
	})
	return result, optedIn, err
}

func (s *namespaceState) watch(ctx context.Context, on bool) {
	switch {
	case s.controller == nil:
	case on:
		s.controller.Watch(ctx)
	default:
		s.controller.StopWatching()
	}
}

func (s *namespaceState) closeController() {
	if s.controller != nil {
		s.controller.Close()
		s.controller = nil
	}
}
