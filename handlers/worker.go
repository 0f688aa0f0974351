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
	"teardown/internal/ownership"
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

// worker makes one namespace's reconciles, so that a slow or broken namespace delays no other.
type worker struct {
	dispatcher *Dispatcher
	namespace  string
	wake       chan struct{}
	pending    atomic.Uint32
	busy       atomic.Bool
	// reconcileBegan is when the reconcile in progress began, in Unix nanoseconds, or zero.
	reconcileBegan atomic.Int64

	controller  *reconciler.Controller
	uid         types.UID
	followUntil time.Time
}

func newWorker(d *Dispatcher, namespace string) *worker {
	w := &worker{dispatcher: d, namespace: namespace, wake: make(chan struct{}, 1)}
	w.busy.Store(true)
	return w
}

func (w *worker) request(why cause) {
	w.pending.Or(uint32(why))
	signal(w.wake)
}

func (w *worker) run(ctx context.Context) {
	ctx = logging.WithLogger(ctx, logging.FromContext(ctx).With("namespace", w.namespace))
	defer w.closeController()
	planning := rate.NewLimiter(planningRate, planningBurst)
	backoff := firstBackoff
	var due <-chan time.Time
	for {
		select {
		case <-ctx.Done():
			return
		case <-w.wake:
		case <-due:
		}
		why := cause(w.pending.Swap(0))
		w.reconcileBegan.Store(time.Now().UnixNano())
		result, optedIn, err := w.reconcile(ctx, why)
		w.reconcileBegan.Store(0)
		if ctx.Err() != nil {
			return
		}
		w.dispatcher.health.noteReconcile(err)
		if err != nil {
			logging.FromContext(ctx).Errorw("The pass failed, and will be tried again", "error", err)
			w.dispatcher.shared.Reporter.ReconcileFailed()
			w.busy.Store(true)
			w.request(why)
			sleep(ctx, wait.Jitter(backoff, 0.2))
			backoff = min(2*backoff, lastBackoff)
			w.keepFollowing(ctx, true)
			continue
		}
		backoff = firstBackoff
		if !optedIn && !result.Again && !result.Busy && w.dispatcher.retire(w) {
			return
		}
		due = w.schedule(ctx, why, result)
		_ = planning.WaitN(ctx, min(int(result.Cost.Milliseconds())+1, planningBurst))
	}
}

// reconcile also serves a namespace that has opted out or gone, by clearing up after it.
func (w *worker) reconcile(ctx context.Context, why cause) (result reconciler.Result, optedIn bool, err error) {
	shared := w.dispatcher.shared
	namespace := w.dispatcher.cached(w.namespace)
	if namespace == nil {
		// Only an uncached read may cost a namespace its records.
		if namespace, err = shared.Client.Namespace(ctx, w.namespace); err != nil {
			return result, false, err
		}
	}
	if namespace == nil {
		w.closeController()
		return result, false, shared.Forget(ctx, w.namespace)
	}
	w.openController(ctx, namespace)
	optedIn = config.ModeOf(namespace.Labels) != config.Off
	if why&resynced != 0 && why&deletion == 0 && !w.busy.Load() {
		ctx = kube.LowPriority(ctx)
	}
	result, err = w.controller.Reconcile(ctx, reconciler.Trigger{
		Namespace:   namespace,
		Reload:      why&reload != 0 || !optedIn,
		Interrupted: func() bool { return cause(w.pending.Load())&deletion != 0 },
	})
	return result, optedIn, err
}

// schedule decides whether to keep watching, and returns when the next reconcile is due.
func (w *worker) schedule(ctx context.Context, why cause, result reconciler.Result) <-chan time.Time {
	now := time.Now()
	busy := result.Busy || result.Again
	w.busy.Store(busy)
	if busy || why&deletion != 0 {
		w.followUntil = now.Add(linger)
	}
	w.keepFollowing(ctx, result.WorthWatching() || now.Before(w.followUntil))

	next := result.Recheck
	sooner := func(t time.Time) {
		if next.IsZero() || t.Before(next) {
			next = t
		}
	}
	switch {
	case result.Again:
		sooner(now)
	case busy:
		sooner(now.Add(pollEvery))
	case now.Before(w.followUntil):
		sooner(w.followUntil)
	case next.IsZero():
		return nil
	}
	return time.After(next.Sub(now))
}

func (w *worker) keepFollowing(ctx context.Context, follow bool) {
	switch {
	case w.controller == nil:
	case follow:
		w.controller.Watch(ctx)
	default:
		w.controller.StopWatching()
	}
}

func (w *worker) openController(ctx context.Context, namespace *ownership.Object) {
	if w.uid != namespace.UID {
		w.closeController()
	}
	if w.controller == nil {
		w.controller, w.uid = reconciler.NewController(ctx, w.dispatcher.shared, namespace, func() { signal(w.wake) }), namespace.UID
	}
}

func (w *worker) closeController() {
	if w.controller != nil {
		w.controller.Close()
		w.controller = nil
	}
}
