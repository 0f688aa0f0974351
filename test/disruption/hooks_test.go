package disruption_test

import (
	"context"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"teardown/internal/planner"
	"teardown/test/disruption"
)

const retryStepAfter = 5 * time.Second

// hooks is the reconciler's Drainer. Like the real one, it forgets what a plan no longer lists.
type hooks struct {
	*function
	steps  map[types.UID]*step
	probes map[planner.ProbeID]*probe
}

type step struct {
	teardown planner.TeardownKey
	result   planner.HookResult
}

type probe struct {
	answered bool
	result   planner.ProbeResult
}

func newHooks(f *function) *hooks {
	return &hooks{function: f, steps: map[types.UID]*step{}, probes: map[planner.ProbeID]*probe{}}
}

func (h *hooks) Sync(_ context.Context, plan *planner.Plan) {
	maps.DeleteFunc(h.steps, func(uid types.UID, s *step) bool {
		return !slices.ContainsFunc(plan.Drains, func(d planner.Drain) bool {
			return d.Pod.UID == uid && d.Teardown == s.teardown && d.Step == s.result.Step
		})
	})
	for _, d := range plan.Drains {
		if h.steps[d.Pod.UID] == nil {
			h.steps[d.Pod.UID] = &step{teardown: d.Teardown, result: planner.HookResult{Step: d.Step}}
			h.call(d, h.steps[d.Pod.UID])
		}
	}
	maps.DeleteFunc(h.probes, func(id planner.ProbeID, _ *probe) bool {
		return !slices.ContainsFunc(plan.Probes, func(p planner.ProbeCall) bool { return p.ID == id })
	})
	for _, p := range plan.Probes {
		if h.probes[p.ID] == nil {
			h.probes[p.ID] = h.ask(h.pod(p.Pod))
		}
	}
}

// call tries a step until it succeeds or is no longer wanted.
func (h *hooks) call(d planner.Drain, s *step) {
	pod := h.pod(d.Pod)
	if h.running != h.function || h.steps[d.Pod.UID] != s || pod == nil {
		return
	}
	h.Call(pod, string(d.Hook.Path), func(done bool) {
		h.enqueue()
		if s.result.Drained = done; done {
			return
		}
		if s.result.FailingSince.IsZero() {
			s.result.Failure, s.result.FailingSince = "status 500", h.Now
		}
		h.After(retryStepAfter, func() { h.call(d, s) })
	})
}

func (h *hooks) ask(pod *disruption.Pod) *probe {
	p := &probe{result: planner.ProbeResult{Passed: pod.Leader}}
	if pod.Health == disruption.Failing {
		p.result = planner.ProbeResult{Failure: "status 500"}
	}
	h.After(h.UpTo(time.Second), func() {
		p.answered = true
		h.enqueue()
	})
	return p
}

func (h *hooks) Results() map[types.UID]planner.HookResult {
	results := map[types.UID]planner.HookResult{}
	for uid, s := range h.steps {
		results[uid] = s.result
	}
	return results
}

func (h *hooks) ProbeResults() map[planner.ProbeID]planner.ProbeResult {
	results := map[planner.ProbeID]planner.ProbeResult{}
	for id, p := range h.probes {
		if p.answered {
			results[id] = p.result
		}
	}
	return results
}
