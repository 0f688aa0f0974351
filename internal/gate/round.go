package gate

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"teardown/internal/planner"
)

// notStored is the answer to an evictor whose yes may or may not have been stored.
var notStored = planner.Verdict{Action: planner.Allow, Why: "teardown could not store its promise to evict it"}

// Round is one reconcile of a namespace, as the gate takes part in it.
type Round struct {
	gate      *Keeper
	namespace string
	began     time.Time
	collected []planner.Request
	calls     []*call
}

// call is a request of a controller or an evictor that the round is to answer. The gate's lock guards it.
type call struct {
	request planner.Request
	subject subject
	// waiting counts the callers that can still be told, and promised is set once a yes to them is being stored.
	waiting  int
	promised bool
	verdict  planner.Verdict
	answered chan struct{}
	// observed is set if the pod is going whatever the answer.
	observed bool
}

func (n *namespace) nextRound() *Round {
	if n.next == nil {
		n.next = &Round{}
	}
	return n.next
}

func (r *Round) join(a attempt, now time.Time) *call {
	request := a.request(now)
	i := slices.IndexFunc(r.calls, func(c *call) bool { return c.request.ID() == request.ID() && c.request.DryRun == request.DryRun })
	if i < 0 {
		i, r.calls = len(r.calls), append(r.calls, &call{request: request, subject: a.subject(), answered: make(chan struct{}), observed: !a.mode.Acts()})
	}
	r.calls[i].waiting++
	return r.calls[i]
}

// leave gives up the wait for an answer, unless a yes is on its way.
func (g *Keeper) leave(c *call) (promised bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if !c.promised {
		c.waiting--
	}
	return c.promised
}

// withdrawn is set for an eviction whose callers have all been told no. It must start nothing.
func (c *call) withdrawn() bool {
	return c.request.By == planner.ByEviction && c.waiting == 0 && !c.observed
}

func (c *call) answer(verdict planner.Verdict) {
	select {
	case <-c.answered:
	default:
		c.verdict = verdict
		close(c.answered)
	}
}

// Begin is called before a reconcile reads anything, so that what it reads is newer than the requests.
func (g *Keeper) Begin(name string) *Round {
	g.mu.Lock()
	defer g.mu.Unlock()
	now := g.clock.Now()
	g.prune(now)
	n := g.namespace(name)
	round := n.nextRound()
	n.next = nil
	round.gate, round.namespace, round.began = g, name, now
	for _, held := range n.collected {
		round.collected = append(round.collected, held.Request)
	}
	return round
}

// Requests returns those that are still meant.
func (r *Round) Requests() []planner.Request {
	r.gate.mu.Lock()
	defer r.gate.mu.Unlock()
	requests := slices.Clone(r.collected)
	for _, c := range r.calls {
		if !c.withdrawn() {
			requests = append(requests, c.request)
		}
	}
	return requests
}

// Promise reports whether every evictor that the plan accepts can still be told so. If so, they now wait until they are.
func (r *Round) Promise(plan *planner.Plan) bool {
	r.gate.mu.Lock()
	defer r.gate.mu.Unlock()
	accepted := r.accepted(plan)
	if slices.ContainsFunc(accepted, (*call).withdrawn) {
		return false
	}
	for _, c := range accepted {
		c.promised = true
	}
	return true
}

// Accept tells the evictors that the plan accepts, before a step can change what their budgets say.
// A yes that is not stored would be lost in a restart, so those evictions are let through.
func (r *Round) Accept(plan *planner.Plan, stored bool) {
	r.gate.mu.Lock()
	defer r.gate.mu.Unlock()
	for _, c := range r.accepted(plan) {
		if stored {
			c.answer(plan.Answers[c.request.ID()])
		} else {
			c.answer(notStored)
		}
	}
}

func (r *Round) accepted(plan *planner.Plan) []*call {
	return slices.DeleteFunc(slices.Clone(r.calls), func(c *call) bool { return plan.Answers[c.request.ID()].Action != planner.Accept })
}

// Fail ends the round of a reconcile that made no plan. A promise may have been stored all the same, so its eviction is let through.
func (r *Round) Fail() {
	r.gate.mu.Lock()
	defer r.gate.mu.Unlock()
	n := r.gate.namespace(r.namespace)
	n.unansweredSince = cmp.Or(n.unansweredSince, r.began)
	for _, c := range r.calls {
		if c.promised {
			c.answer(notStored)
		}
		c.answer(c.verdict) // a provisional one, or none
		n.forgetAllowed(c.subject)
	}
}

// End answers the callers, and makes a plan's verdicts the gate's.
func (r *Round) End(plan *planner.Plan) {
	r.gate.mu.Lock()
	defer r.gate.mu.Unlock()
	n := r.gate.namespace(r.namespace)
	// An evictor that only waited too long in a queue that moves is no sign that plans cannot tell.
	moving := len(r.accepted(plan)) > 0
	for _, c := range r.calls {
		verdict := plan.Answers[c.request.ID()]
		if verdict.Provisional && c.waiting > 0 {
			c.verdict, n.nextRound().calls = verdict, append(n.nextRound().calls, c)
			continue
		}
		switch c.answer(verdict); {
		case verdict.Action == planner.Allow && c.waiting == 0 && !c.request.DryRun:
			n.runs[c.subject] = run{last: r.began, allowed: c.request.UID}
		case (verdict.Action != "" && !c.request.DryRun) || (moving && c.withdrawn()):
			delete(n.runs, c.subject)
		default:
			n.forgetAllowed(c.subject)
		}
	}
	maps.DeleteFunc(n.collected, func(uid types.UID, held collectorRequest) bool {
		quiet := r.began.Sub(held.last)
		switch plan.Verdicts[uid].Action {
		case "":
			return quiet >= OpenAfter || (quiet >= 0 && n.verdicts[uid].Action != "")
		case planner.Allow:
			return quiet > longestBackoff
		default:
			delete(n.runs, subject{by: planner.ByCollector, uid: uid})
			return false
		}
	})
	n.verdicts, n.unansweredSince = plan.Verdicts, time.Time{}
}
