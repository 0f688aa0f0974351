package hook

import (
	"context"
	"reflect"

	"k8s.io/apimachinery/pkg/types"

	"teardown/config"
)

// ProbeTarget is one asking of a stage's probe in one pod. To ask again, raise Round.
type ProbeTarget struct {
	Name         string
	UID          types.UID
	Teardown     Teardown
	Stage, Round int
}

// ProbeAnswer is what a probe found.
type ProbeAnswer string

// The answers.
const (
	Passed    ProbeAnswer = "passed"
	NotPassed ProbeAnswer = "not passed"
	NoAnswer  ProbeAnswer = "no answer"
)

// ProbeOutcome is how a probe ended.
type ProbeOutcome struct {
	Answer ProbeAnswer
	// Failure says why there was NoAnswer. It is safe to show.
	Failure string
}

type probeJob struct {
	cancel context.CancelFunc
	probe  config.Probe
	result ProbeOutcome
}

// SyncProbes makes one attempt for each new target, and cancels and forgets those
// that are no longer listed. The pods need not be eligible for deletion. It never blocks.
func (r *Runner) SyncProbes(probes map[ProbeTarget]config.Probe) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for target, job := range r.probes {
		if probe, listed := probes[target]; !listed || !reflect.DeepEqual(probe, job.probe) {
			job.cancel()
			delete(r.probes, target)
		}
	}
	for target, probe := range probes {
		if r.probes[target] == nil && r.ctx.Err() == nil {
			r.probes[target] = r.startProbe(target, probe)
		}
	}
}

// ProbeResults returns the results of the last SyncProbes' targets, as far as they have ended.
func (r *Runner) ProbeResults() map[ProbeTarget]ProbeOutcome {
	r.mu.Lock()
	defer r.mu.Unlock()
	results := make(map[ProbeTarget]ProbeOutcome, len(r.probes))
	for target, job := range r.probes {
		if job.result.Answer != "" {
			results[target] = job.result
		}
	}
	return results
}

func (r *Runner) startProbe(target ProbeTarget, probe config.Probe) *probeJob {
	ctx, cancel := context.WithCancel(r.ctx)
	j := &probeJob{cancel: cancel, probe: probe}
	r.running.Go(func() {
		result := r.probe(ctx, Target{Name: target.Name, UID: target.UID, Teardown: target.Teardown}, probe)
		if ctx.Err() != nil {
			return
		}
		r.mu.Lock()
		j.result = result
		r.mu.Unlock()
		r.changed()
	})
	return j
}

func (r *Runner) probe(ctx context.Context, target Target, probe config.Probe) ProbeOutcome {
	var passed bool
	err := r.probeShare.do(ctx, func() (err error) {
		a := attempt{hook: probe.Hook()}
		if a.pod, err = r.locate(ctx, target, a.hook, r.pool.cluster.AnyPod, Peer{}); err == nil {
			a.pod.largeReplies = r.probeShare.largeReplies
			passed, err = a.ask(ctx, probe.Until)
		}
		return err
	})
	switch {
	case err != nil:
		return ProbeOutcome{Answer: NoAnswer, Failure: err.Error()}
	case passed:
		return ProbeOutcome{Answer: Passed}
	default:
		return ProbeOutcome{Answer: NotPassed}
	}
}
