package reconciler

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/types"
	clocktesting "k8s.io/utils/clock/testing"

	"teardown/internal/ownership"
	"teardown/internal/planner"
	"teardown/internal/state"
)

func eventOf(key planner.TeardownKey) planner.Event {
	return planner.Event{Teardown: &planner.Summary{Key: key}}
}

func TestWhatAVoidPlanHasStoredStandsButForAYes(t *testing.T) {
	before := []planner.Record{{Key: "stored"}, {Key: "lost"}, {Key: "promised"}, {Key: "over"}}
	plan := &planner.Plan{
		Records: []planner.Record{
			{Key: "stored", Round: 1}, {Key: "lost", Round: 1}, {Key: "promised", Round: 1, Pods: map[types.UID]planner.Member{"pod": {}}},
		},
		Answers: map[planner.RequestID]planner.Verdict{{UID: "pod", By: planner.ByEviction}: {Action: planner.Accept}},
		Events:  []planner.Event{{}, eventOf("stored"), eventOf("lost"), eventOf("promised"), eventOf("over")},
	}
	taken := state.TakenError{Stored: []planner.TeardownKey{"stored", "promised", "over"}}
	records, events := Salvage(before, plan, taken), standingEvents(plan, taken)
	rounds := map[planner.TeardownKey]int{}
	for _, record := range records {
		rounds[record.Key] = record.Round
	}
	if diff := cmp.Diff(map[planner.TeardownKey]int{"stored": 1, "lost": 0, "promised": 0}, rounds); diff != "" {
		t.Errorf("records (-want +got):\n%s", diff)
	}
	if want := []planner.Event{plan.Events[1], plan.Events[4]}; !slices.Equal(events, want) {
		t.Errorf("the Events are %+v, want those of stored and over", events)
	}
}

// interrupted is a Storage whose first save fails, and a Drainer that has a result.
type interrupted struct {
	scripted
	failure error
	told    []planner.Event
}

func (s *interrupted) Save(context.Context, *planner.Plan) error {
	if s.saves++; s.saves == 1 {
		return s.failure
	}
	return nil
}

func (s *interrupted) Report(_ context.Context, _ *ownership.Object, events []planner.Event) {
	s.told = append(s.told, events...)
}

func (*interrupted) Results() map[types.UID]planner.HookResult {
	return map[types.UID]planner.HookResult{"pod": {Drained: true}}
}

func (*interrupted) ProbeResults() map[planner.ProbeID]planner.ProbeResult { return nil }
func (*interrupted) Sync(context.Context, *planner.Plan)                   {}

func TestASecondTryRepeatsNoResultAndLosesNoEvent(t *testing.T) {
	for _, failure := range []error{state.TakenError{Stored: []planner.TeardownKey{"ours"}}, errors.Join(state.ErrNotStored)} {
		s := &interrupted{failure: failure}
		r := Reconciler{
			Source: s, Writer: &recordedWrites{}, Observer: s, Drainer: s, Clock: clocktesting.NewFakePassiveClock(time.Time{}),
			Planner: func(in planner.Input) planner.Plan {
				if in.Hooks["pod"].Drained {
					return planner.Plan{Events: []planner.Event{eventOf("ours")}}
				}
				return planner.Plan{Drains: []planner.Drain{{}}}
			},
		}
		if result, err := r.Reconcile(t.Context()); err != nil || len(s.told) != 1 || !result.Again {
			t.Errorf("after %v: %v, told %+v, again %t; want one Event, and another reconcile for the results", failure, err, s.told, result.Again)
		}
	}
}
