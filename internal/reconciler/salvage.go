package reconciler

import (
	"errors"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"teardown/internal/planner"
	"teardown/internal/state"
)

// Salvage returns the records to go on from after a save, and the plan's Events that go with them. A plan that has
// lost a record to another replica is void, but what it has stored stands, since that replica may act on it.
// Only a yes to an evictor does not: nobody has been told, and the next plan may take it back.
func Salvage(before []planner.Record, plan *planner.Plan, saveErr error) ([]planner.Record, []planner.Event) {
	taken, void := errors.AsType[state.TakenError](saveErr)
	if !void {
		return plan.Records, plan.Events
	}
	stands := map[planner.TeardownKey]bool{}
	for _, key := range taken.Stored {
		stands[key] = true
	}
	accepted := func(pod types.UID) bool {
		return plan.Answers[planner.RequestID{UID: pod, By: planner.ByEviction}].Action == planner.Accept
	}
	for _, record := range plan.Records {
		for pod := range record.Pods {
			stands[record.Key] = stands[record.Key] && !accepted(pod)
		}
	}
	records := slices.Concat(
		slices.DeleteFunc(slices.Clone(before), func(r planner.Record) bool { return stands[r.Key] }),
		slices.DeleteFunc(slices.Clone(plan.Records), func(r planner.Record) bool { return !stands[r.Key] }))
	return records, slices.DeleteFunc(slices.Clone(plan.Events), func(e planner.Event) bool { return e.Teardown == nil || !stands[e.Teardown.Key] })
}
