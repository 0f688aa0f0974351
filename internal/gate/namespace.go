package gate

import (
	"cmp"
	"fmt"
	"maps"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"teardown/config"
	"teardown/internal/ownership"
	"teardown/internal/planner"
)

const (
	// longestBackoff is a little more than the garbage collector or a controller ever waits between two tries.
	longestBackoff = 20 * time.Minute
	// minTries keeps one old refusal from counting against a new request.
	minTries = 3
)

// namespace is what the gate has of one. Its methods that only read accept nil.
type namespace struct {
	// verdicts are the last plan's.
	verdicts map[types.UID]planner.Verdict
	// collected are the collector's requests. It does not wait for an answer, so they stay until a plan is done with them.
	collected map[types.UID]collectorRequest
	// runs are the callers that have been refused without a verdict.
	runs map[subject]run
	// unansweredSince is when the first hold or failure came after the last reconcile that succeeded.
	unansweredSince time.Time
	// next is the reconcile that has not begun yet, if there is a request for it.
	next *Round
}

type collectorRequest struct {
	planner.Request
	last time.Time
}

// subject is what a caller keeps asking for: an object, a ReplicaSet's pods, or the pod of some name.
type subject struct {
	by   planner.Caller
	uid  types.UID
	name string
}

type run struct {
	first, last time.Time
	tries       int
	// allowed is an object for which the answer was yes, but came after its caller had been refused.
	allowed types.UID
}

func (g *Keeper) namespace(name string) *namespace {
	if g.namespaces[name] == nil {
		g.namespaces[name] = &namespace{collected: map[types.UID]collectorRequest{}, runs: map[subject]run{}}
	}
	return g.namespaces[name]
}

func (n *namespace) verdict(uid types.UID) planner.Verdict {
	if n == nil {
		return planner.Verdict{}
	}
	return n.verdicts[uid]
}

func (n *namespace) holdsAny() bool { return n != nil && len(n.verdicts) > 0 }

// concerns reports whether an open teardown may want the attempt held, whatever the policy says
// by now. Any eviction may need a budget of which a pod that is being drained has taken the room.
func (n *namespace) concerns(a attempt) bool {
	if a.Eviction {
		return n.holdsAny() && planner.Holdable(a.Object)
	}
	owner, _ := ownership.ScaledOwner(a.Object)
	return n.verdict(a.Object.UID).Action == planner.Hold || (a.by == planner.ByController && n.verdict(owner.UID).Action == planner.Hold)
}

func (n *namespace) stalled(now time.Time) bool {
	return n != nil && !n.unansweredSince.IsZero() && now.Sub(n.unansweredSince) >= OpenAfter
}

func (n *namespace) noteCollector(request planner.Request) {
	last := request.At
	request.At = cmp.Or(n.collected[request.UID].At, last)
	n.collected[request.UID] = collectorRequest{Request: request, last: last}
}

// undecided refuses a request that has no verdict, but not for ever.
func (n *namespace) undecided(a attempt, now time.Time) step {
	r := n.runs[a.subject()]
	if r.allowed != "" && r.allowed == a.Object.UID {
		delete(n.runs, a.subject())
		return step{}
	}
	r.first, r.last, r.tries = cmp.Or(r.first, now), now, r.tries+1
	if n.runs[a.subject()] = r; r.tries < minTries || now.Sub(r.first) < OpenAfter {
		return step{answer: refuse(notReached)}
	}
	return giveUp(a, fmt.Sprintf("for %v teardown could not tell what to do about the request to stop it", OpenAfter))
}

// forgetAllowed follows a reconcile that could not tell: the request may be for another reason by now.
func (n *namespace) forgetAllowed(s subject) {
	if n.runs[s].allowed != "" {
		delete(n.runs, s)
	}
}

// prune forgets the callers that have gone, and the namespaces with nothing left to remember.
func (g *Keeper) prune(now time.Time) {
	if now.Sub(g.pruned) < OpenAfter {
		return
	}
	g.pruned = now
	maps.DeleteFunc(g.namespaces, func(name string, n *namespace) bool {
		maps.DeleteFunc(n.runs, func(_ subject, r run) bool { return now.Sub(r.last) > longestBackoff })
		idle := len(n.collected)+len(n.runs)+len(n.verdicts) == 0 && n.unansweredSince.IsZero()
		mode, _ := g.host.Policy(name)
		return n.next == nil && (idle || mode == config.Off)
	})
}
