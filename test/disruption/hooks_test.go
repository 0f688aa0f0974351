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

// hooks is the reconciler's Drainer. Like the real one, it ends and forgets what a plan no longer lists.
type hooks struct {
	*process
	steps  map[types.UID]*step
	probes map[planner.ProbeID]*probe
}

type step struct {
	teardown planner.TeardownKey
	call     *disruption.Call
	result   planner.HookResult
}

type probe struct {
	answered bool
	result   planner.ProbeResult
}

func newHooks(p *process) *hooks {
	return &hooks{process: p, steps: map[types.UID]*step{}, probes: map[planner.ProbeID]*probe{}}
}

func (h *hooks) Sync(_ context.Context, plan *planner.Plan) {
	for uid, s := range h.steps {
		if !slices.ContainsFunc(plan.Drains, func(d planner.Drain) bool {
			return d.Pod.UID == uid && d.Teardown == s.teardown && d.Step == s.result.Step
		}) {
			h.Cancel(s.call)
			delete(h.steps, uid)
		}
	}
	for _, d := range plan.Drains {
		if h.steps[d.Pod.UID] == nil {
			h.steps[d.Pod.UID] = h.call(d)
		}
	}
	maps.DeleteFunc(h.probes, func(id planner.ProbeID, _ *probe) bool {
		return !slices.ContainsFunc(plan.Probes, func(p planner.ProbeCall) bool { return p.ID == id })
	})
	for _, p := range plan.Probes {
		if h.probes[p.ID] == nil {
			h.probes[p.ID] = h.ask(h.api.pod(p.Pod.UID), p.ID)
		}
	}
}

func (h *hooks) call(d planner.Drain) *step {
	s := &step{teardown: d.Teardown, result: planner.HookResult{Step: d.Step}}
	h.Tell("    %s runs a step", h.name)
	s.call = h.Call(h.api.pod(d.Pod.UID), string(d.Hook.Path), func(done bool) {
		if s.result.Drained = done; !done {
			s.result.Failure, s.result.FailingSince = "status 500", h.Now
		}
		h.enqueue()
	})
	return s
}

func (h *hooks) ask(pod *disruption.Pod, id planner.ProbeID) *probe {
	question := pod.Probe
	if id.Stage == planner.PreferStage {
		question = pod.SaysIdle
	}
	p := &probe{result: planner.ProbeResult{Failure: "status 500"}}
	if yes, answered := question(); answered {
		p.result = planner.ProbeResult{Passed: yes}
	}
	h.After(h.UpTo(time.Second), func() {
		p.answered = true
		h.enqueue()
	})
	return p
}

func (h *hooks) lose() {
	for _, s := range h.steps {
		s.call.Lose()
	}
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
