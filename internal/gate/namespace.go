package gate

import (
	"cmp"
	"maps"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"teardown/internal/ownership"
	"teardown/internal/planner"
)

// longestBackoff is a little more than the garbage collector or a controller ever waits between two tries.
const longestBackoff = 20 * time.Minute

// namespace is what the gate remembers of one. Its methods that only read accept nil.
type namespace struct {
	held map[types.UID]*held
	// doubts are by the UID of a pod, or of its ReplicaSet.
	doubts map[types.UID]doubt
	// verdicts are the last plan's that stand until the next.
	verdicts map[types.UID]planner.Verdict
	// holdsEvictions is set if one of them makes an eviction wait.
	holdsEvictions bool
	evictors       map[string]*evictor
	// unansweredSince is when the first hold or failure came after the last reconcile that succeeded.
	unansweredSince time.Time
	// next is the reconcile that has not begun yet, if an attempt waits for it.
	next *Round
}

// held is the latest request for an object.
type held struct {
	planner.Request
	last time.Time
	// active puts it in the planner's input, and fresh means that no reconcile has begun since it was made.
	active, fresh bool
	// passed is set if its last verdict was Pass.
	passed bool
}

func (g *Keeper) namespace(name string) *namespace {
	if g.namespaces[name] == nil {
		g.namespaces[name] = &namespace{held: map[types.UID]*held{}, doubts: map[types.UID]doubt{}, evictors: map[string]*evictor{}}
	}
	return g.namespaces[name]
}

func (n *namespace) verdict(uid types.UID) planner.Verdict {
	if n == nil {
		return planner.Verdict{}
	}
	return n.verdicts[uid]
}

// claims reports whether an open teardown wants the attempt held, whatever the policy says by now.
func (n *namespace) claims(a attempt) bool {
	verdict := n.verdict(a.Object.UID)
	if a.by == planner.ByEviction {
		return verdict.Evictions
	}
	owner, _ := ownership.ScaledOwner(a.Object)
	return verdict.Action == planner.Wait || (a.by == planner.ByController && n.verdict(owner.UID).Action == planner.Wait)
}

func (n *namespace) stalled(now time.Time) bool {
	return n != nil && !n.unansweredSince.IsZero() && now.Sub(n.unansweredSince) >= OpenAfter
}

// note keeps an attempt for the next reconcile. The repeat of one that a teardown has taken on is no news.
func (n *namespace) note(a attempt, now time.Time, taken bool) {
	n.unansweredSince = cmp.Or(n.unansweredSince, now)
	h, request := n.held[a.Object.UID], a.request(now)
	if h == nil || h.By != a.by || h.expired(now) {
		h, taken = &held{}, false
		n.held[a.Object.UID] = h
	} else {
		request.At = h.At
	}
	h.Request, h.last, h.active, h.fresh = request, now, true, h.fresh || !taken
}

// expired reports whether a request's caller has stopped asking.
func (h *held) expired(now time.Time) bool {
	if h.By == planner.ByCollector {
		return !h.active && now.Sub(h.last) > longestBackoff
	}
	return !h.active && lapsed(h.At, h.last, now)
}

func (n *namespace) nextRound() *Round {
	if n.next == nil {
		n.next = &Round{done: make(chan struct{})}
	}
	return n.next
}

// prune forgets the callers that have gone, and the namespaces with nothing left to remember.
func (g *Keeper) prune(now time.Time) {
	if now.Sub(g.pruned) < OpenAfter {
		return
	}
	g.pruned = now
	maps.DeleteFunc(g.namespaces, func(name string, n *namespace) bool {
		maps.DeleteFunc(n.evictors, func(_ string, e *evictor) bool { return e.forgotten(now) })
		maps.DeleteFunc(n.held, func(uid types.UID, h *held) bool {
			h.active = h.active && (n.verdicts[uid].Action != "" || now.Sub(h.last) < longestBackoff)
			return h.expired(now)
		})
		maps.DeleteFunc(n.doubts, func(_ types.UID, d doubt) bool { return d.forgotten(now) })
		idle := len(n.held)+len(n.doubts)+len(n.verdicts)+len(n.evictors) == 0 && n.unansweredSince.IsZero()
		return (idle && n.next == nil) || !g.optedIn(name)
	})
}
