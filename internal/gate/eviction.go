package gate

import (
	"context"
	"net/http"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	"knative.dev/pkg/logging"

	"teardown/config"
	"teardown/internal/ownership"
	"teardown/internal/planner"
	"teardown/internal/webhook"
)

const (
	// retryWithin is a little more than `kubectl drain` waits between two tries.
	retryWithin = 8 * time.Second
	// slowestRetry is the longest wait between two tries that is taken for a client's pace.
	slowestRetry = time.Minute
)

// evictor is the client that last asked to evict the pod of some name. Such clients retry by
// name. If its pod goes in another way meanwhile, its next request would hit the replacement.
type evictor struct {
	user     string
	pod      types.UID
	last     time.Time
	interval time.Duration
	// misled is set while the pod may go without this client being told.
	misled bool
}

func (e *evictor) stillAsking(now time.Time) bool {
	return now.Sub(e.last) < max(retryWithin, 2*e.interval)
}

func (e *evictor) forgotten(now time.Time) bool { return now.Sub(e.last) > 2*slowestRetry }

// evict reads the pod, which an eviction only names, unless no eviction is held here anyway.
func (g *Keeper) evict(ctx context.Context, a attempt) webhook.Answer {
	if a.DryRun || !a.Trusted || a.Released || !g.mayHoldEviction(a) {
		return webhook.Answer{}
	}
	reading, cancel := context.WithTimeout(ctx, verdictWithin)
	defer cancel()
	pod, err := g.host.Pod(reading, a.Namespace, a.Name)
	switch {
	case err != nil:
		logging.FromContext(ctx).Warnw("Could not read the pod of an eviction", "namespace", a.Namespace, "name", a.Name, "error", err)
		// No plan has a verdict on this stand-in, so it is refused for OpenAfter at most.
		a.Object, a.policy = &ownership.Object{Ref: ownership.Ref{APIVersion: "v1", Kind: ownership.Pod.Kind, Name: a.Name, UID: standIn(a.Name)}, MayRun: true}, nil
		return g.hold(ctx, a)
	case pod == nil || !a.preconditionsHold(pod):
		return webhook.Answer{} // the API server refuses it
	}
	a.Object = pod
	g.forgetStandIn(a)
	if g.meetsReplacement(a) {
		return webhook.Answer{Code: http.StatusNotFound, Message: "the pod that this client was evicting is gone, and this is its replacement"}
	}
	answer := g.hold(ctx, a)
	g.noteEvictor(a, answer.Code != 0)
	return answer
}

func standIn(name string) types.UID { return types.UID("name/" + name) }

// forgetStandIn keeps two failed reads, with good ones between them, from counting as one long failure.
func (g *Keeper) forgetStandIn(a attempt) {
	g.mu.Lock()
	defer g.mu.Unlock()
	n := g.namespace(a.Namespace)
	delete(n.held, standIn(a.Name))
	delete(n.doubts, standIn(a.Name))
}

func (g *Keeper) mayHoldEviction(a attempt) bool {
	if a.policy == nil || slices.ContainsFunc(a.policy.Rules, func(rule config.Rule) bool { return rule.DrainsFor(config.ReasonEviction) }) {
		return true
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	n := g.namespaces[a.Namespace]
	return n != nil && (n.holdsEvictions || n.evictors[a.Name] != nil)
}

func (a attempt) preconditionsHold(pod *ownership.Object) bool {
	p := a.Options.Preconditions
	return p == nil || (ptr.Deref(p.UID, pod.UID) == pod.UID && ptr.Deref(p.ResourceVersion, pod.ResourceVersion) == pod.ResourceVersion)
}

// meetsReplacement is true once. A client that asks again after a 404 means the new pod.
func (g *Keeper) meetsReplacement(a attempt) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	n := g.namespace(a.Namespace)
	e := n.evictors[a.Name]
	if e == nil || e.pod == a.Object.UID {
		return false
	}
	byName := a.Options.Preconditions == nil || a.Options.Preconditions.UID == nil
	if e.user != a.User || !byName || !e.misled || !e.stillAsking(g.clock.Now()) {
		return false
	}
	delete(n.evictors, a.Name)
	return true
}

func (g *Keeper) noteEvictor(a attempt, refused bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	n, now := g.namespace(a.Namespace), g.clock.Now()
	e, next := n.evictors[a.Name], &evictor{user: a.User, pod: a.Object.UID, last: now, misled: refused}
	same := e != nil && e.user == next.user && !e.forgotten(now)
	// A slow client's second try may meet the replacement already. Unless its pace is kept, so would each later one.
	if same && (e.pod == next.pod || e.misled) {
		next.interval = min(now.Sub(e.last), slowestRetry)
	}
	if same || refused {
		n.evictors[a.Name] = next
	}
}

// followEvictions notes whether each client will see its pod go. Once it is let through,
// any replica may have told it so, unless this one has stopped the pod itself.
func (n *namespace) followEvictions(plan *planner.Plan) {
	for _, e := range n.evictors {
		if slices.ContainsFunc(plan.Deletes, func(d planner.Delete) bool { return d.Object.UID == e.pod }) {
			e.misled = true
		} else if plan.Verdicts[e.pod].Action == planner.LetThrough {
			e.misled = false
		}
	}
}
