package disruption_test

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"testing"
	"time"

	"go.uber.org/zap"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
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

const (
	namespace = "test"
	// pollEvery is how soon the function reconciles again if it has work that no watch or timer would bring up.
	pollEvery = 2 * time.Second
	// standBy is how long a replica without a claim takes to read another's record.
	standBy = 2 * time.Second
)

// installation is what outlasts a restart of the function.
type installation struct {
	*disruption.Cluster
	t      *testing.T
	ctx    context.Context
	policy config.Policy
	api    *api
	// replicas are those that are up, and started counts all so far.
	replicas []*process
	started  int
	// flaky makes some reads and writes fail, slow keeps some callers waiting in vain, and blind hides specs and budgets.
	flaky, slow, blind bool
}

// run installs the function, puts its own mishaps on the agenda, and runs the scenario.
func run(t *testing.T, c *disruption.Cluster) {
	t.Helper()
	limits := config.DefaultLimits()
	limits.MaxHold = c.Policy.MaxHold
	document, err := config.Parse(config.Source{Namespace: namespace, Name: config.PolicyName, Data: c.Policy.Data()}, limits)
	if err != nil {
		t.Fatal(err)
	}
	in := &installation{
		Cluster: c, t: t, ctx: logging.WithLogger(t.Context(), zap.NewNop().Sugar()),
		policy: config.Resolve(nil, []*config.Document{document}, limits), flaky: c.OneIn(5), slow: c.OneIn(5),
	}
	in.api = newAPI(in)
	c.After(disruption.Settled, func() {
		for range 1 + c.IntN(2) {
			in.start("")
		}
	})
	c.Changed = func() {
		for _, p := range in.replicas {
			p.enqueue()
		}
	}
	for range c.IntN(3) {
		c.After(c.Sometime(), in.mishap)
	}
	c.Run()
	if len(c.Faults) == 0 && len(in.api.records) > 0 {
		c.Faults = append(c.Faults, fmt.Sprintf("%s: a record stays: %v", disruption.HoldsEnd, in.api.records[0].Data))
	}
}

func (in *installation) mishap() {
	switch n := in.IntN(16); {
	case len(in.replicas) == 0:
	case n < 5:
		in.start(in.stop().name)
	case n < 10:
		in.stop()
		in.After(in.UpTo(time.Second, 10*time.Second, 2*time.Minute), func() { in.start("") })
	case n < 12:
		for len(in.replicas) > 0 {
			in.stop()
			in.After(in.UpTo(time.Second, 30*time.Second), func() { in.start("") })
		}
	case n < 13:
		in.Tell("the function can no longer read owners' specs and budgets")
		in.blind = true
		in.Blind()
	default:
		in.release()
	}
}

// start adds a replica. A container that restarts keeps its name.
func (in *installation) start(name string) {
	if in.started++; name == "" {
		name = fmt.Sprint("replica-", in.started)
	}
	in.Tell("%s starts", name)
	p := in.newProcess(name)
	p.gate, p.hooks = gate.New(host{p}, config.DefaultKinds(), modelClock{cluster: in.Cluster}), newHooks(p)
	p.reconciler.Drainer = p.hooks
	in.replicas = append(in.replicas, p)
	in.Gate = func(r disruption.Request) disruption.Answer { return in.replicas[in.IntN(len(in.replicas))].decide(r) }
	p.enqueue()
}

func (in *installation) stop() *process {
	i := in.IntN(len(in.replicas))
	p := in.replicas[i]
	in.Tell("%s is killed", p.name)
	p.dead = true
	p.hooks.lose()
	if in.replicas = slices.Delete(in.replicas, i, i+1); len(in.replicas) == 0 {
		in.Gate = nil
	}
	in.Outage()
	return p
}

// release is `teardown release`: a process with no name, no gate and no hooks, which tries until it succeeds.
func (in *installation) release() {
	in.Tell("an operator releases everything")
	in.Release()
	command := in.newProcess("")
	command.reconciler.Planner = func(input planner.Input) planner.Plan {
		input.Release.All = true
		return planner.Next(input)
	}
	if _, err := command.reconciler.Reconcile(in.ctx); err != nil {
		in.t.Fatal(err)
	}
}

// process is the real gate, reconciler, planner and store, with the model for all that they call.
type process struct {
	*installation
	name       string
	gate       *gate.Keeper
	hooks      *hooks
	storage    *storage
	reconciler reconciler.Reconciler
	// queued is when the next reconcile is due, or zero. failed is set if a call has failed since the last one began.
	queued       time.Time
	failed, dead bool
	// claims is set if its last plan did.
	claims bool
	// pause, while it is set, suspends a reconcile until the caller has stopped waiting. resume finishes that.
	pause, resume func()
}

func (in *installation) newProcess(name string) *process {
	p := &process{installation: in, name: name}
	p.storage = newStorage(p)
	p.reconciler = reconciler.Reconciler{Source: p.storage, Writer: writer{p}, Observer: narrator{p}, Clock: modelClock{cluster: in.Cluster}}
	return p
}

var errUnavailable = errors.New("the API server did not answer")

func (p *process) fails(call string) bool {
	if !p.flaky || p.name == "" || !p.OneIn(12) {
		return false
	}
	p.Tell("%s fails to %s", p.name, call)
	p.Trouble()
	p.failed = true
	return true
}

func (p *process) enqueue() { p.reconcileAt(p.Now.Add(p.UpTo(30 * time.Millisecond))) }

// reconcileAt keeps the soonest time, as a work queue does.
func (p *process) reconcileAt(when time.Time) {
	if when.IsZero() || (!p.queued.IsZero() && p.queued.Before(when)) {
		return
	}
	p.queued = when
	p.After(when.Sub(p.Now), func() {
		if !p.dead && p.queued.Equal(when) {
			p.reconcile()
		}
	})
}

func (p *process) reconcile() {
	round := p.gate.Begin(namespace)
	p.reconciler.Callers, p.queued, p.failed = round, time.Time{}, false
	result, err := p.reconciler.Reconcile(p.ctx)
	if err != nil {
		round.Fail()
		p.enqueue()
		return
	}
	round.End(&result.Plan)
	p.claims = result.Claims()
	if p.reconcileAt(result.Recheck); result.Again {
		p.enqueue()
	} else if result.Busy && (p.failed || p.blind) {
		p.reconcileAt(p.Now.Add(pollEvery))
	}
}

// decide is the webhook.
func (p *process) decide(r disruption.Request) disruption.Answer {
	const accounts = "system:serviceaccount:kube-system:"
	attempt := webhook.Attempt{Namespace: namespace, Name: r.Pod.Name, Object: p.api.object(r.Pod), DryRun: r.DryRun, Trusted: !r.Forged}
	switch {
	case r.By == disruption.Evictor:
		attempt.User, attempt.Eviction, attempt.Object = "admin", true, nil
	case r.By == disruption.NamespaceController:
		attempt.User = accounts + "namespace-controller"
	case r.By == disruption.Collector:
		attempt.User, attempt.Options = accounts+"generic-garbage-collector", *metav1.NewPreconditionDeleteOptions(r.Pod.UID)
	case r.Pod.Set.Kind == disruption.StatefulSet:
		attempt.User = accounts + "statefulset-controller"
	default:
		attempt.User = accounts + "replicaset-controller"
	}
	answer := p.gate.Decide(p.ctx, attempt)
	if p.resume != nil {
		p.resume()
		p.resume = nil
	}
	p.Tell("    %s answers: %s", p.name, answer.Message)
	p.Namespace.Refusal = answer.Message
	switch {
	case answer.Accepted:
		return disruption.Accepted
	case answer.Code == 0:
		return disruption.Allowed
	default:
		return disruption.Refused
	}
}

// host is the rest of the process as the gate sees it.
type host struct{ *process }

func (host) Ready() error { return nil }

func (h host) Policy(string) (config.Mode, *config.Policy) { return config.Enforce, &h.policy }

// Wake reconciles while the caller waits. A slow reconcile begins too late for it, or ends too late.
func (h host) Wake(string, bool) {
	if !h.slow || !h.OneIn(3) {
		h.reconcile()
		return
	}
	h.Tell("%s is slow", h.name)
	if h.Trouble(); h.OneIn(2) {
		h.enqueue()
		return
	}
	next, stop := iter.Pull(func(yield func(struct{}) bool) {
		h.pause = func() { yield(struct{}{}) }
		h.reconcile()
		h.pause = nil
	})
	next()
	h.resume = stop
}

func (h host) Pod(_ context.Context, _, name string) (*ownership.Object, error) {
	if h.fails("read a pod") {
		return nil, errUnavailable
	}
	return h.api.object(h.Cluster.Pod(name)), nil
}

func (h host) OwnersLetGo(_ context.Context, _ string, pod *ownership.Object) bool {
	return !h.fails("read an owner") && ownership.OwnersLetGo(h.api.graph(), pod)
}

func (h host) Report(ctx context.Context, _ string, event planner.Event) {
	h.GateOpens()
	narrator(h).Report(ctx, nil, []planner.Event{event})
}

// narrator adds the function's Events to the story of a failure.
type narrator struct{ *process }

func (n narrator) Report(_ context.Context, _ *ownership.Object, events []planner.Event) {
	for _, event := range events {
		if n.Story != nil && event.Reason != planner.Held && event.Reason != planner.HookFailed {
			n.Tell("    %s: %s: %s", n.name, event.Reason, event.Message)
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
