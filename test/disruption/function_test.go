package disruption_test

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"testing"
	"time"

	"go.uber.org/zap"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/clock"
	"knative.dev/pkg/logging"

	"teardown/config"
	"teardown/internal/gate"
	"teardown/internal/ownership"
	"teardown/internal/planner"
	"teardown/internal/reconciler"
	"teardown/internal/webhook"
	"teardown/test/disruption"
)

const namespace = "test"

// installation is what outlasts a restart of the function.
type installation struct {
	*disruption.Cluster
	t      *testing.T
	ctx    context.Context
	policy config.Policy
	// stored is the JSON of the records that have to survive.
	stored map[version][]byte
	// flaky makes some reads and writes fail, and slow keeps some attempts waiting in vain for a reconcile.
	flaky, slow bool
	// running is nil while the function is down.
	running *function
}

func install(t *testing.T, c *disruption.Cluster) *installation {
	t.Helper()
	limits := config.DefaultLimits()
	limits.MaxHold = c.Policy.MaxHold
	document, err := config.Parse(config.Source{Namespace: namespace, Name: config.PolicyName, Data: c.Policy.Data()}, limits)
	if err != nil {
		t.Fatalf("%v\n%v", err, c)
	}
	in := &installation{
		Cluster: c, t: t, ctx: logging.WithLogger(t.Context(), zap.NewNop().Sugar()),
		policy: config.Resolve(nil, []*config.Document{document}, limits),
	}
	in.start()
	return in
}

// function is one process: the real gate, reconciler and planner, with the model for all that they call.
type function struct {
	*installation
	gate       *gate.Keeper
	reconciler reconciler.Reconciler
	requests   map[types.UID]planner.Request
	records    []planner.Record
	release    planner.Release
	// queued is when the next reconcile is due, or zero.
	queued time.Time
}

// start replaces the process, if there is one, with no gap.
func (in *installation) start() {
	in.Tell("the function starts")
	in.Forget()
	f := &function{installation: in, records: in.restore()}
	clock := modelClock{cluster: in.Cluster}
	f.gate = gate.New(host{f}, config.DefaultKinds(), clock)
	f.reconciler = reconciler.Reconciler{Source: apiServer{f}, Writer: apiServer{f}, Observer: narrator{f}, Clock: clock, Drainer: newHooks(f)}
	in.running, in.Gate, in.Changed = f, f.decide, f.enqueue
	f.enqueue()
}

func (in *installation) crash(downFor time.Duration) {
	in.Tell("the function is down")
	in.running, in.Gate = nil, nil
	in.Interrupt()
	in.After(downFor, func() {
		in.Interrupt()
		in.start()
	})
}

func (f *function) fails() bool { return f.flaky && !f.Blind && f.OneIn(10) }

func (f *function) enqueue() { f.reconcileAt(f.Now.Add(f.UpTo(30 * time.Millisecond))) }

// reconcileAt keeps the soonest time, as a work queue does.
func (f *function) reconcileAt(when time.Time) {
	if when.IsZero() || (!f.queued.IsZero() && f.queued.Before(when)) {
		return
	}
	f.queued = when
	f.After(when.Sub(f.Now), func() {
		if f.running == f && f.queued.Equal(when) {
			f.reconcile()
		}
	})
}

func (f *function) reconcile() {
	round := f.gate.Begin(namespace)
	f.requests, f.queued = round.Requests, time.Time{}
	result, err := f.reconciler.Reconcile(f.ctx)
	if err != nil {
		round.Fail()
		f.enqueue()
		return
	}
	round.End(&result.Plan)
	f.release = planner.Release{}
	if f.reconcileAt(result.Recheck); result.Again {
		f.enqueue()
	}
}

// decide is the webhook.
func (f *function) decide(r disruption.Request) disruption.Answer {
	const accounts = "system:serviceaccount:kube-system:"
	attempt := webhook.Attempt{Namespace: namespace, Name: r.Pod.Name, Object: ownership.NewPod(r.Pod.Object()), DryRun: r.DryRun, Trusted: !r.Forged}
	switch {
	case r.Reason == disruption.Eviction:
		attempt.User, attempt.Eviction, attempt.Object = "admin", true, nil
	case r.Reason == disruption.Delete:
		attempt.User, attempt.Options = accounts+"generic-garbage-collector", *metav1.NewPreconditionDeleteOptions(r.Pod.UID)
	case r.Pod.Set.Kind == disruption.StatefulSet:
		attempt.User = accounts + "statefulset-controller"
	default:
		attempt.User = accounts + "replicaset-controller"
	}
	switch f.gate.Decide(f.ctx, attempt).Code {
	case 0:
		return disruption.Allowed
	case http.StatusNotFound:
		return disruption.NotFound
	default:
		return disruption.Held
	}
}

var errUnavailable = errors.New("the API server did not answer")

// host is the rest of the process as the gate sees it.
type host struct{ *function }

func (host) Ready() error { return nil }

func (h host) Policy(string) (config.Mode, *config.Policy) { return config.Enforce, &h.policy }

// Wake reconciles while the attempt waits, or else too late for it.
func (h host) Wake(string) {
	if h.slow && h.OneIn(3) {
		h.enqueue()
	} else {
		h.reconcile()
	}
}

func (h host) Pod(_ context.Context, _, name string) (*ownership.Object, error) {
	if h.fails() {
		h.Forget()
		return nil, errUnavailable
	}
	return ownership.NewPod(h.Cluster.Pod(name).Object()), nil
}

func (h host) Report(ctx context.Context, _ string, event planner.Event) {
	narrator(h).Report(ctx, nil, []planner.Event{event})
}

// narrator adds the function's Events to the story of a failure.
type narrator struct{ *function }

func (n narrator) Report(_ context.Context, _ *ownership.Object, events []planner.Event) {
	quiet := []planner.Reason{planner.Held, planner.HookFailed}
	for _, event := range events {
		if !slices.Contains(quiet, event.Reason) {
			n.Tell("    %s: %s", event.Reason, event.Message)
		}
	}
}

func (narrator) Deleted(context.Context, planner.Delete, error)            {}
func (narrator) Finalized(context.Context, planner.FinalizerChange, error) {}

// modelClock tells the model's time. That stands still during an attempt, so any wait is over at once.
type modelClock struct {
	clock.RealClock
	cluster *disruption.Cluster
}

func (c modelClock) Now() time.Time                  { return c.cluster.Now }
func (c modelClock) Since(t time.Time) time.Duration { return c.cluster.Now.Sub(t) }

func (modelClock) After(time.Duration) <-chan time.Time {
	over := make(chan time.Time)
	close(over)
	return over
}
