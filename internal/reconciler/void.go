package reconciler

import (
	"errors"
	"reflect"
	"slices"

	"teardown/internal/planner"
	"teardown/internal/state"
)

// voidPlans holds the plans that lost one record to another replica, by the other records that they had stored by then.
// The next plan comes to the same Events again, unless that replica has built on such a record. Then nobody would.
type voidPlans map[planner.TeardownKey]Decision

func (v voidPlans) note(d Decision, saveErr error) {
	taken, _ := errors.AsType[state.TakenError](saveErr)
	for _, key := range taken.Stored {
		v[key] = d
	}
}

// unreported returns the Events that the plan which has been stored whole does not repeat, and forgets all.
func (v voidPlans) unreported(stored Decision) (events []planner.Event) {
	for key, void := range v {
		if reflect.DeepEqual(void.foundRecord(key), stored.foundRecord(key)) {
			continue
		}
		events = append(events, slices.DeleteFunc(slices.Clone(void.Events), func(e planner.Event) bool { return e.Teardown == nil || e.Teardown.Key != key })...)
	}
	clear(v)
	return events
}

func (d Decision) foundRecord(key planner.TeardownKey) *planner.Record {
	if i := slices.IndexFunc(d.Input.Records, func(r planner.Record) bool { return r.Key == key }); i >= 0 {
		return &d.Input.Records[i]
	}
	return nil
}
