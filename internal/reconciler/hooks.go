package reconciler

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"teardown/internal/hook"
	"teardown/internal/planner"
	"teardown/internal/report"
)

// drainer is the function's Drainer.
type drainer struct {
	hooks    *hook.Runner
	reporter *report.Reporter
	failures map[types.UID]int
}

func (r *drainer) Sync(ctx context.Context, d *planner.Plan) {
	teardowns := map[planner.TeardownKey]hook.Teardown{}
	for i := range d.Records {
		if record := &d.Records[i]; record.HasHooks() {
			// A rule's key comes round again.
			teardowns[record.Key] = hook.Teardown(fmt.Sprintf("%s@%d", record.Key, record.Started.UnixNano()))
		}
	}
	// An uninstall may remove the Secret long before a later stage needs it.
	r.hooks.Prepare(ctx, slices.Collect(maps.Values(teardowns))...)
	wanted := make(map[hook.Target]hook.Step, len(d.Drains))
	for _, drain := range d.Drains {
		wanted[hook.Target{Name: drain.Pod.Name, UID: drain.Pod.UID, Teardown: teardowns[drain.Teardown]}] = hook.Step{Hook: drain.Hook}
	}
	r.hooks.Sync(wanted)
}

// Results also counts the failures since it was last called.
func (r *drainer) Results() map[types.UID]planner.HookResult {
	results, failures := map[types.UID]planner.HookResult{}, map[types.UID]int{}
	for uid, result := range r.hooks.Results() {
		results[uid] = planner.HookResult{Drained: result.Drained, Failure: result.Failure, FailingSince: result.FailingSince}
		failures[uid] = result.Failures
		r.reporter.HooksFailed(max(result.Failures-r.failures[uid], 0))
	}
	r.failures = failures
	return results
}
