package handlers

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"knative.dev/pkg/logging"

	"teardown/config"
	"teardown/internal/kube"
	"teardown/internal/policy"
	"teardown/internal/reconciler"
)

const (
	// linger keeps the watches after a request or a teardown, so that a flood of events costs no request.
	linger = 10 * time.Second
	// A namespace of largeNamespace objects is dear to list, and lingers longer. So does one
	// whose controller has to remember that it has just put a label back.
	longLinger     = 5 * time.Minute
	largeNamespace = 500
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
	// held: the gate has refused a request.
	held
	// addressed: an event or a caller that waits has come to this replica alone.
	addressed
	// changed: an object that needs a finalizer has changed.
	changed
	// reload: the policy, the stored state or the mode may have changed.
	reload
	// recorded: another writer has changed a record.
	recorded
	// retry: the last reconcile failed.
	retry
	// scan: nothing is known to have happened, so the reconcile can queue behind others.
	scan
)

// controller is a reconciler.Controller.
type controller interface {
	Reconcile(context.Context, reconciler.Trigger) (reconciler.Result, error)
	FinalizerKinds() []schema.GroupKind
	Watch(context.Context)
	Close()
}

// namespaceState is all that is kept of an idle namespace. An active one also has a
// controller, with the namespace's objects and watches.
type namespaceState struct {
	name           string
	policy         policy.Memo
	finalizerKinds atomic.Pointer[[]schema.GroupKind]
	pending        atomic.Uint32
	// idle is set while no teardown is open, and active while there is a controller.
	idle, active atomic.Bool
	// resynced is set once a resync has found it active, or a rescan wants it read. The next resync then reloads it.
	resynced atomic.Bool
	// claims is set while this replica runs the steps of a group.
	claims atomic.Bool
	// usesSecret is set while a rule needs the hooks' Secret.
	usesSecret atomic.Bool
	// read is when the last reconcile began, in Unix nanoseconds. Zero asks the next resync for one.
	read atomic.Int64
	// headStartEnds is when another replica's does, in Unix nanoseconds, or zero.
	headStartEnds atomic.Int64
	// requests are those of the reconcile in progress, or nil.
	requests atomic.Pointer[kube.Queue]

	// The rest belongs to whoever has taken the name from the queue.
	controller controller
	uid        types.UID
	planning   *rate.Limiter
	linted     reconciler.Linted
	// notBefore keeps events from cutting short a backoff or a pause in planning.
	notBefore   time.Time
	activeUntil time.Time
	// announced is when the log last said that a deletion was announced.
	announced time.Time
}

// process reconciles a namespace that the queue has handed out, and queues its next reconcile.
func (d *Dispatcher) process(run context.Context, name string) {
	s, began := d.state(name), d.clock.Now()
	if s == nil || run.Err() != nil {
		return
	}
	if early := max(s.notBefore.Sub(began), s.headStartLeft(began)); early > 0 {
		d.queue.AddAfter(name, early)
		return
	}
	s.headStartEnds.Store(0)
	why := cause(s.pending.Swap(0))
	if why&scan != 0 {
		defer func() { <-d.scans }()
	}
	// A timer or a watch of a controller that has since been closed.
	if why == 0 && s.controller == nil {
		return
	}
	ctx, requests := kube.WithQueue(logging.WithLogger(run, logging.FromContext(run).With("namespace", name)))
	if why&deletion != 0 && began.Sub(s.announced) >= linger {
		s.announced = began
		logging.FromContext(ctx).Info("Reconciling for an event that told of a deletion")
	}
	s.read.Store(began.UnixNano())
	s.requests.Store(requests)
	defer s.requests.Store(nil)
	round := d.gate.Begin(name)
	result, optedIn, err := d.reconcile(ctx, s, why, round)
	if err == nil {
		round.End(&result.Plan)
	} else {
		round.Fail()
	}
	if ctx.Err() != nil {
		return
	}
	now := d.clock.Now()
	d.health.noteReconcile(now, err)
	if err != nil {
		logging.FromContext(ctx).Errorw("The reconcile failed, and will be tried again", "error", err)
		d.shared.Reporter.ReconcileFailed()
		s.idle.Store(false)
		if s.controller != nil {
			s.controller.Watch(ctx)
		}
		s.notBefore = now.Add(wait.Jitter(d.backoff.When(name), 0.2))
		d.request(s, why&^scan|retry)
		return
	}
	d.backoff.Forget(name)
	s.claims.Store(result.Claims())
	s.usesSecret.Store(slices.ContainsFunc(result.Input.Policy.Rules, config.Rule.UsesSecret))
	busy := result.Busy || result.Again
	if !optedIn && !busy {
		s.closeController()
		d.untrack(s)
		return
	}
	s.idle.Store(!busy)
	s.notBefore = now.Add(s.planning.ReserveN(now, min(int(result.Cost.Milliseconds())+1, planningBurst)).DelayFrom(now))

	kinds := s.controller.FinalizerKinds()
	s.finalizerKinds.Store(&kinds)
	if watched := d.watchKinds(run, kinds, began); !s.staysActive(now, why, result) && watched {
		s.closeController()
		return
	}
	s.controller.Watch(ctx)
	d.requeue(s, now, result)
}

// staysActive reports whether the controller has work, or is likely to be asked for more.
func (s *namespaceState) staysActive(now time.Time, why cause, result reconciler.Result) bool {
	large := result.Input.Graph != nil && len(result.Input.Graph.Objects()) >= largeNamespace
	if result.Busy || result.Again || why&(deletion|held|changed) != 0 {
		until := now.Add(linger)
		if large || len(result.Relabel) > 0 {
			until = now.Add(longLinger)
		}
		if until.After(s.activeUntil) {
			s.activeUntil = until
		}
	}
	// Every resync would list a strict namespace.
	return now.Before(s.activeUntil) || !result.Recheck.IsZero() || len(result.Records) > 0 || (large && result.Input.Mode == config.Strict)
}

// requeue may name several times, of which the queue keeps the soonest.
func (d *Dispatcher) requeue(s *namespaceState, now time.Time, result reconciler.Result) {
	if !result.Recheck.IsZero() {
		d.queue.AddAfter(s.name, result.Recheck.Sub(now))
	}
	switch {
	case result.Again:
		d.queue.Add(s.name)
	case result.Busy:
		d.queue.AddAfter(s.name, pollEvery)
	case now.Before(s.activeUntil):
		d.queue.AddAfter(s.name, s.activeUntil.Sub(now))
	}
}

// reconcile also serves a namespace that has opted out or gone, by clearing up after it.
func (d *Dispatcher) reconcile(ctx context.Context, s *namespaceState, why cause, callers reconciler.Callers) (result reconciler.Result, optedIn bool, err error) {
	namespace := d.cached(s.name)
	if namespace == nil {
		// Only an uncached read may cost a namespace its records.
		if namespace, err = d.shared.Client.Namespace(ctx, s.name); err != nil {
			return result, false, err
		}
	}
	if namespace == nil {
		return result, false, d.shared.Forget(ctx, s.name)
	}
	optedIn = config.ModeOf(namespace.Labels) != config.Off
	if value, labelled := namespace.Labels[config.ModeLabel]; labelled && !optedIn {
		logging.FromContext(ctx).Warnw("The label "+config.ModeLabel+" must be exactly observe, enforce or strict; the namespace is left alone", "value", value)
	}
	if s.controller == nil || s.uid != namespace.UID {
		s.closeController()
		if s.uid != "" && s.uid != namespace.UID {
			s.policy.Forget() // A namesake inherits nothing.
		}
		s.controller, s.uid = d.newController(ctx, namespace, &s.policy, func() { d.overhear(s, 0) }), namespace.UID
		s.active.Store(true)
		// Where finalizers are is in the stored state.
		if kinds := s.finalizerKinds.Load(); kinds != nil && len(*kinds) > 0 {
			why |= reload
		}
	}
	if why&scan != 0 && why&(deletion|held) == 0 {
		ctx = kube.LowPriority(ctx)
	}
	result, err = s.controller.Reconcile(ctx, reconciler.Trigger{
		Namespace:   namespace,
		Callers:     callers,
		Linted:      &s.linted,
		Reload:      why&reload != 0 || !optedIn,
		Recorded:    why&recorded != 0,
		Interrupted: func() bool { return cause(s.pending.Load())&deletion != 0 },
	})
	return result, optedIn, err
}

func (s *namespaceState) closeController() {
	if s.controller != nil {
		s.controller.Close()
		s.controller = nil
		s.active.Store(false)
		s.resynced.Store(false)
	}
}
