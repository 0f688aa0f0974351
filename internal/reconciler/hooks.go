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
	"teardown/internal/report"
)

// drainer is the function's Drainer.
type drainer struct {
	namespace string
	hooks     *hook.Runner
	reporter  *report.Reporter
	failures  map[types.UID]int
	// rules names the rule of each pod that is being drained.
	rules map[types.UID]string
}

func (r *drainer) Sync(ctx context.Context, d *planner.Plan) {
	teardowns, rules := map[planner.TeardownKey]hook.Teardown{}, map[planner.TeardownKey]string{}
	for i := range d.Records {
		if record := &d.Records[i]; record.HasHooks() {
			rules[record.Key] = record.Rule.Name
			// A rule's key comes round again.
			teardowns[record.Key] = hook.Teardown(fmt.Sprintf("%s@%d", record.Key, record.Started.UnixNano()))
		}
	}
	// An uninstall may remove the Secret long before a later stage needs it.
	r.hooks.Prepare(ctx, slices.Collect(maps.Values(teardowns))...)
	steps := make(map[hook.Target]hook.Step, len(d.Drains))
	r.rules = make(map[types.UID]string, len(d.Drains))
	for _, drain := range d.Drains {
		r.rules[drain.Pod.UID] = rules[drain.Teardown]
		step := hook.Step{Hook: drain.Hook, Values: drain.Values, Requested: drain.Requested}
		for _, peer := range drain.Peers {
			step.Peers = append(step.Peers, hook.Peer{Name: peer.Name, UID: peer.UID})
		}
		steps[hook.Target{Name: drain.Pod.Name, UID: drain.Pod.UID, Teardown: teardowns[drain.Teardown], Step: drain.Step}] = step
	}
	r.hooks.Sync(steps)
	probes := make(map[hook.ProbeTarget]config.Probe, len(d.Probes))
	for _, probe := range d.Probes {
		probes[hook.ProbeTarget{Name: probe.Pod.Name, UID: probe.Pod.UID, Teardown: teardowns[probe.Teardown], Stage: probe.ID.Stage, Round: probe.ID.Round}] = probe.Probe
	}
	r.hooks.SyncProbes(probes)
}

func (r *drainer) ProbeResults() map[planner.ProbeID]planner.ProbeResult {
	results := map[planner.ProbeID]planner.ProbeResult{}
	for target, result := range r.hooks.ProbeResults() {
		results[planner.ProbeID{Pod: target.UID, Stage: target.Stage, Round: target.Round}] = planner.ProbeResult{Passed: result.Answer == hook.Passed, Failure: result.Failure}
	}
	return results
}

// Results also counts the failures since it was last called.
func (r *drainer) Results() map[types.UID]planner.HookResult {
	results, failures := map[types.UID]planner.HookResult{}, map[types.UID]int{}
	for uid, result := range r.hooks.Results() {
		results[uid] = planner.HookResult{Step: result.Step, Drained: result.Drained, Captured: result.Captured, Failure: result.Failure, FailingSince: result.FailingSince}
		failures[uid] = result.Failures
		if more := result.Failures - r.failures[uid]; more > 0 {
			r.reporter.HooksFailed(r.namespace, r.rules[uid], more)
		}
	}
	r.failures = failures
	return results
}
