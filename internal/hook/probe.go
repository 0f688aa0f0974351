package hook

import (
	"context"
	"reflect"

	"teardown/config"
	"teardown/internal/planner"
)

// probeID is one asking of a stage's probe in one pod.
type probeID struct {
	target
	asking planner.ProbeID
}

type probeJob struct {
	cancel context.CancelFunc
	probe  config.Probe
	// result is nil until the probe has ended.
	result *planner.ProbeResult
}

// SyncProbes makes one attempt for each new call, and cancels and forgets those
// that are no longer listed. The pods need not be eligible for deletion. It never blocks.
func (r *Runner) SyncProbes(calls ...planner.ProbeCall) {
	r.mu.Lock()
	defer r.mu.Unlock()
	probes := make(map[probeID]config.Probe, len(calls))
	for _, call := range calls {
		probes[probeID{target{idOf(call.Pod), r.open[call.Teardown]}, call.ID}] = call.Probe
	}
	for id, job := range r.probes {
		if probe, listed := probes[id]; !listed || !reflect.DeepEqual(probe, job.probe) {
			job.cancel()
			delete(r.probes, id)
		}
	}
	for id, probe := range probes {
		if r.probes[id] == nil && r.ctx.Err() == nil {
			r.probes[id] = r.startProbe(id.target, probe)
		}
	}
}

// ProbeResults returns the results of the last SyncProbes' calls, as far as they have ended.
func (r *Runner) ProbeResults() map[planner.ProbeID]planner.ProbeResult {
	r.mu.Lock()
	defer r.mu.Unlock()
	results := make(map[planner.ProbeID]planner.ProbeResult, len(r.probes))
	for id, job := range r.probes {
		if job.result != nil {
			results[id.asking] = *job.result
		}
	}
	return results
}

func (r *Runner) startProbe(target target, probe config.Probe) *probeJob {
	ctx, cancel := context.WithCancel(r.ctx)
	j := &probeJob{cancel: cancel, probe: probe}
	r.running.Go(func() {
		result := r.probe(ctx, target, probe)
		if ctx.Err() != nil {
			return
		}
		r.mu.Lock()
		j.result = &result
		r.mu.Unlock()
		r.changed()
	})
	return j
}

func (r *Runner) probe(ctx context.Context, target target, probe config.Probe) (result planner.ProbeResult) {
	err := r.probeShare.do(ctx, func() (err error) {
		a := attempt{hook: probe.Hook()}
		if a.pod, err = r.locate(ctx, target, a.hook, r.pool.cluster.AnyPod, podID{}); err == nil {
			a.pod.largeReplies = r.probeShare.largeReplies
			result.Passed, err = a.ask(ctx, probe.Until)
		}
		return err
	})
	if err != nil {
		return planner.ProbeResult{Failure: err.Error()}
	}
	return result
}
