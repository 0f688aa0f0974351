package reconciler

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	clocktesting "k8s.io/utils/clock/testing"

	"teardown/config"
	"teardown/internal/ownership"
	"teardown/internal/planner"
	"teardown/internal/state"
)

// scripted is a Storage whose saves fail as told, and an Observer that hears nothing.
type scripted struct {
	Observer
	requests       []planner.Request
	failures       []error
	saves, reloads int
}

func (s *scripted) Load(context.Context) (planner.Input, error) {
	return planner.Input{Graph: ownership.NewGraph(&ownership.Object{}, nil, nil), Requests: s.requests}, nil
}

func (s *scripted) Reload(_ context.Context, in planner.Input) (planner.Input, error) {
	s.reloads++
	return in, nil
}

func (s *scripted) Save(context.Context, *planner.Plan) error {
	if s.saves++; s.saves > len(s.failures) {
		return nil
	}
	return fmt.Errorf("%w: %w", state.ErrNotStored, s.failures[s.saves-1])
}

func (*scripted) Report(context.Context, *ownership.Object, []planner.Event) {}
func (*scripted) Finalized(context.Context, planner.FinalizerChange, error)  {}

func (s *scripted) reconcile(t *testing.T, plan planner.Plan) Result {
	t.Helper()
	r := Reconciler{
		Source: s, Writer: &recordedWrites{}, Observer: s, Clock: clocktesting.NewFakePassiveClock(time.Time{}),
		Planner: func(planner.Input) planner.Plan { return plan },
	}
	result, err := r.Reconcile(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	return result
}

func TestOnlyAStoreThatKeepsFailingIsGoneWithout(t *testing.T) {
	busy, full := errors.New("busy"), apierrors.NewForbidden(schema.GroupResource{}, "", errors.New("over quota"))
	for name, c := range map[string]struct {
		failures []error
		saves    int
		stored   bool
	}{
		"a brief fault": {[]error{busy, busy}, 3, true},
		"a lasting one": {[]error{busy, busy, busy, busy, busy, busy, busy}, maxTries, false},
		"a refusal":     {[]error{full}, 1, false},
	} {
		s := &scripted{failures: c.failures}
		if err := s.reconcile(t, planner.Plan{}).SaveErr; s.saves != c.saves || (err == nil) != c.stored {
			t.Errorf("%s: %d saves ended in %v, want %d", name, s.saves, err, c.saves)
		}
	}
}

func TestARequestIsLetThroughOnlyOnFreshRecords(t *testing.T) {
	request := planner.Request{UID: "pod", By: planner.ByEviction}
	for action, want := range map[planner.VerdictKind]int{planner.Allow: 1, planner.Refuse: 0} {
		s := &scripted{requests: []planner.Request{request}}
		if s.reconcile(t, planner.Plan{Answers: map[planner.RequestID]planner.Verdict{request.ID(): {Action: action}}}); s.reloads != want {
			t.Errorf("%s: %d reloads, want %d", action, s.reloads, want)
		}
	}
}

// impatient callers lose one of their number each time that they are about to be told yes, but the last.
type impatient struct{ waiting []planner.Request }

func (c *impatient) Requests() []planner.Request { return c.waiting }
func (c *impatient) Accept(*planner.Plan, bool)  {}

func (c *impatient) Promise(*planner.Plan) bool {
	if len(c.waiting) == 1 {
		return true
	}
	c.waiting = c.waiting[1:]
	return false
}

func TestEvictorsThatStopWaitingCostTheOthersNoRead(t *testing.T) {
	s, callers := &scripted{}, &impatient{waiting: make([]planner.Request, 2*maxTries)}
	r := Reconciler{
		Source: s, Writer: &recordedWrites{}, Observer: s, Clock: clocktesting.NewFakePassiveClock(time.Time{}), Callers: callers,
		Planner: func(planner.Input) planner.Plan { return planner.Plan{} },
	}
	result, err := r.Reconcile(t.Context())
	if err != nil || len(result.Input.Requests) != 1 || s.reloads != 0 || s.saves != 1 {
		t.Errorf("%d reloads and %d saves ended in %v, with %d requests; want one save, for the one that still waits", s.reloads, s.saves, err, len(result.Input.Requests))
	}
}

// The other replica may have put it on, by a policy that this one has yet to hear of.
func TestAFinalizerIsTakenOffOnlyOnAFreshPolicy(t *testing.T) {
	for add, want := range map[bool]int{false: 1, true: 0} {
		s := &scripted{}
		change := planner.FinalizerChange{Object: &ownership.Object{}, Finalizer: config.ForegroundFinalizer, Add: add}
		if s.reconcile(t, planner.Plan{Finalizers: []planner.FinalizerChange{change}}); s.reloads != want {
			t.Errorf("adding %t: %d reloads, want %d", add, s.reloads, want)
		}
	}
}
