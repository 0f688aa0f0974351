package reconciler

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"teardown/config"
	"teardown/internal/hook"
	"teardown/internal/planner"
)

// runHooks makes the plan's drains the ones that are running.
func (r *Runner) runHooks(ctx context.Context, d decision) {
	teardowns := map[planner.Key]hook.Teardown{}
	for i := range d.Records {
		if record := &d.Records[i]; record.HasHooks() {
			// A rule's key comes round again.
			teardowns[record.Key] = hook.Teardown(fmt.Sprintf("%s@%d", record.Key, record.Started.UnixNano()))
		}
	}
	// An uninstall may remove the Secret long before a later stage needs it.
	r.hooks.Prepare(ctx, slices.Collect(maps.Values(teardowns))...)
	wanted := make(map[hook.Target]config.Hook, len(d.Drains))
	for _, drain := range d.Drains {
		wanted[hook.Target{Name: drain.Pod.Name, UID: drain.Pod.UID, Teardown: teardowns[drain.Teardown]}] = drain.Hook
	}
	r.hooks.Sync(wanted)
}

// hookResults also counts the failures since it was last called.
func (r *Runner) hookResults() map[types.UID]planner.HookResult {
	results, failures := map[types.UID]planner.HookResult{}, map[types.UID]int{}
	for uid, result := range r.hooks.Results() {
		results[uid] = planner.HookResult{Drained: result.Drained, Failure: result.Failure, FailingSince: result.FailingSince}
		failures[uid] = result.Failures
		r.Reporter.HooksFailed(max(result.Failures-r.hookFailures[uid], 0))
	}
	r.hookFailures = failures
	return results
}
