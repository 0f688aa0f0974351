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
