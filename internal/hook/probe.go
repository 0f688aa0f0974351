package hook

import (
	"context"
	"time"

	"teardown/internal/planner"
)

// SyncProbes makes one attempt for each new call, and cancels and forgets those
// that are no longer listed. The pods need not be eligible for deletion. It never blocks.
func (r *Runner) SyncProbes(calls ...planner.ProbeCall) {
	r.mu.Lock()
	defer r.mu.Unlock()
	wanted := make(map[jobID]planner.Drain, len(calls))
	for _, call := range calls {
		wanted[jobID{target: target{idOf(call.Pod), r.open[call.Teardown]}, asking: call.ID}] = planner.Drain{Hook: call.Probe.Hook()}
	}
	r.sync(r.probes, wanted, r.probe)
}

// ProbeResults returns the results of the last SyncProbes' calls, as far as they have ended.
func (r *Runner) ProbeResults() map[planner.ProbeID]planner.ProbeResult {
	r.mu.Lock()
	defer r.mu.Unlock()
	results := make(map[planner.ProbeID]planner.ProbeResult, len(r.probes))
	for id, job := range r.probes {
		if job.answer != nil {
			results[id.asking] = *job.answer
		}
	}
	return results
}

func (r *Runner) probe(ctx context.Context, target target, step planner.Drain, j *job) {
	var answer planner.ProbeResult
	err := r.probeShare.do(ctx, func() (err error) {
		a := attempt{hook: step.Hook}
		if a.pod, err = r.locate(ctx, target, a.hook, r.pool.cluster.AnyPod, podID{}); err == nil {
			a.pod.largeReplies = r.probeShare.largeReplies
			asked := time.Now()
			answer.Passed, err = a.ask(ctx, *a.hook.Until)
			answer.TimedOut = err != nil && time.Since(asked) >= min(a.hook.Timeout.Duration, connectTimeout)
		}
		return err
	})
	if err != nil {
		answer.Failure = err.Error()
	}
	if ctx.Err() == nil {
		r.update(j, func() { j.answer = &answer })
	}
}
