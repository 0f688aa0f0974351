package pass

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"teardown/config"
	"teardown/internal/hook"
	"teardown/internal/plan"
)

// runHooks makes the plan's drains the ones that are running.
func (r *Runner) runHooks(ctx context.Context, d decision) {
	// An uninstall may remove the Secret long before a later stage needs it.
	if slices.ContainsFunc(d.Records, func(record plan.Record) bool { return record.HasHooks() && !r.prepared[record.Key] }) {
		r.hooks.Prepare(ctx)
	}
	r.prepared = map[plan.Key]bool{}
	for i := range d.Records {
		r.prepared[d.Records[i].Key] = true
	}
	wanted := make(map[hook.Target]config.Hook, len(d.Drains))
	for _, drain := range d.Drains {
		wanted[hook.Target{Name: drain.Pod.Name, UID: drain.Pod.UID}] = drain.Hook
	}
	r.hooks.Sync(wanted)
}

// hookResults also counts the failures since it was last called.
func (r *Runner) hookResults() map[types.UID]plan.HookResult {
	results, failures := map[types.UID]plan.HookResult{}, map[types.UID]int{}
	for uid, result := range r.hooks.Results() {
		results[uid] = plan.HookResult{Drained: result.Drained, Failure: result.Failure, FailingSince: result.FailingSince}
		failures[uid] = result.Failures
		r.Reporter.HooksFailed(max(result.Failures-r.hookFailures[uid], 0))
	}
	r.hookFailures = failures
	return results
}
