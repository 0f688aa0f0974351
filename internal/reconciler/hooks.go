package reconciler

import (
	"context"

	"k8s.io/apimachinery/pkg/types"

	"teardown/internal/hook"
	"teardown/internal/planner"
	"teardown/internal/report"
)

// drainer is the function's Drainer: a hook.Runner whose failures are counted.
type drainer struct {
	*hook.Runner
	namespace string
	reporter  *report.Reporter
	failures  map[types.UID]int
	// rules names the rule of each pod that is being drained.
	rules map[types.UID]string
}

func (r *drainer) Sync(ctx context.Context, plan *planner.Plan) {
	// An uninstall may remove the Secret long before a later stage needs it.
	r.Prepare(ctx, plan.Records...)
	r.SyncSteps(plan.Drains...)
	r.SyncProbes(plan.Probes...)
	names := map[planner.TeardownKey]string{}
	for i := range plan.Records {
		names[plan.Records[i].Key] = plan.Records[i].Rule.Name
	}
	r.rules = make(map[types.UID]string, len(plan.Drains))
	for _, drain := range plan.Drains {
		r.rules[drain.Pod.UID] = names[drain.Teardown]
	}
}

// Results also counts the failures since it was last called.
func (r *drainer) Results() map[types.UID]planner.HookResult {
	results, failures := r.Runner.Results(), map[types.UID]int{}
	for uid, result := range results {
		failures[uid] = result.Failures
		if more := result.Failures - r.failures[uid]; more > 0 {
			r.reporter.HooksFailed(r.namespace, r.rules[uid], more)
		}
	}
	r.failures = failures
	return results
}
