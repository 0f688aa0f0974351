package gate

import (
	"cmp"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"teardown/config"
	"teardown/internal/planner"
)

// Round is one reconcile of a namespace, as the gate takes part in it.
type Round struct {
	// Requests is for the planner's input.
	Requests map[types.UID]planner.Request

	gate      *Keeper
	namespace string
	began     time.Time
	done      chan struct{}
	ended     bool
	verdicts  map[types.UID]planner.Verdict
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
	round.gate, round.namespace, round.began, round.Requests = g, name, now, map[types.UID]planner.Request{}
	for uid, h := range n.held {
		if h.fresh = false; h.active {
			round.Requests[uid] = h.Request
		}
	}
	return round
}

// Fail ends the round of a reconcile that made no plan.
func (r *Round) Fail() {
	r.gate.mu.Lock()
	defer r.gate.mu.Unlock()
	n := r.gate.namespace(r.namespace)
	n.unansweredSince = cmp.Or(n.unansweredSince, r.began)
	r.ended = true
	close(r.done)
}

// End makes a plan's verdicts the gate's.
func (r *Round) End(plan *planner.Plan) {
	r.gate.mu.Lock()
	defer r.gate.mu.Unlock()
	n := r.gate.namespace(r.namespace)
	for uid := range r.Requests {
		if h := n.held[uid]; h != nil && !h.fresh && !h.settle(n.verdicts[uid], plan.Verdicts[uid], r.began) {
			delete(n.held, uid)
		}
	}
	n.verdicts, n.holdsEvictions, n.unansweredSince = map[types.UID]planner.Verdict{}, false, time.Time{}
	for uid, verdict := range plan.Verdicts {
		if verdict.Action == planner.Wait || verdict.Action == planner.LetThrough {
			n.verdicts[uid], n.holdsEvictions = verdict, n.holdsEvictions || verdict.Evictions
		}
	}
	n.clearDoubts(plan)
	n.followEvictions(plan)
	r.verdicts, r.ended = plan.Verdicts, true
	close(r.done)
}

// settle takes in a request's verdict, and reports whether there is anything left to remember.
func (h *held) settle(before, verdict planner.Verdict, began time.Time) (remember bool) {
	switch h.passed = verdict.Action == planner.Pass; {
	case verdict.Action == planner.Wait || verdict.Action == planner.LetThrough:
	case verdict.Action == planner.Refuse || before.Action != "" || (h.passed && h.By == planner.ByCollector):
		return false
	case h.passed || h.By == planner.ByController:
		// A controller asks again at once, and what it asked a moment ago may no longer be what it wants.
		h.active = false
	default:
		h.active = h.active && began.Sub(h.last) < OpenAfter
	}
	return true
}

func (g *Keeper) optedIn(namespace string) bool {
	mode, _ := g.host.Policy(namespace)
	return mode != config.Off
}
