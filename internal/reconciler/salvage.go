package reconciler

import (
	"errors"
	"slices"

	"teardown/internal/planner"
	"teardown/internal/state"
)

// Salvage returns the records to go on from after a save. A plan that has lost a record to another
// replica is void, but what it has stored stands, since that replica may act on it.
func Salvage(before []planner.Record, plan *planner.Plan, saveErr error) []planner.Record {
	stands, void := standing(plan, saveErr)
	if !void {
		return plan.Records
	}
	return slices.Concat(
		slices.DeleteFunc(slices.Clone(before), func(r planner.Record) bool { return stands[r.Key] }),
		slices.DeleteFunc(slices.Clone(plan.Records), func(r planner.Record) bool { return !stands[r.Key] }))
}

// standingEvents returns the plan's Events that are true after a save.
func standingEvents(plan *planner.Plan, saveErr error) []planner.Event {
	stands, void := standing(plan, saveErr)
	if !void {
		return plan.Events
	}
	return slices.DeleteFunc(slices.Clone(plan.Events), func(e planner.Event) bool { return e.Teardown == nil || !stands[e.Teardown.Key] })
}

// standing marks what a void plan has stored, but for a yes to an evictor: nobody has been told, and the next plan may take it back.
func standing(plan *planner.Plan, saveErr error) (stands map[planner.TeardownKey]bool, void bool) {
	taken, void := errors.AsType[state.TakenError](saveErr)
	if !void {
		return nil, false
	}
	stands = map[planner.TeardownKey]bool{}
	for _, key := range taken.Stored {
		stands[key] = true
	}
	for _, record := range plan.Records {
		for pod := range record.Pods {
			if plan.Answers[planner.RequestID{UID: pod, By: planner.ByEviction}].Action == planner.Accept {
				delete(stands, record.Key)
			}
		}
	}
	return stands, true
}
