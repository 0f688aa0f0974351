// Package gate decides what the webhook holds. It goes by a namespace's policy and by the
// verdicts of its last plan, puts the other requests to the next reconcile, and lets go of
// whatever no reconcile accounts for.
package gate

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"sync"
	"time"

	"k8s.io/utils/clock"

	"teardown/config"
	"teardown/internal/ownership"
	"teardown/internal/planner"
	"teardown/internal/webhook"
)

const (
	// verdictWithin is how long a caller is kept waiting for a reconcile. The API server waits 5 s for us.
	verdictWithin = 2 * time.Second
	// evictionWithin is longer, since some evictors take a refusal as final. For them the API server waits 10 s.
	evictionWithin = 6 * time.Second
	// OpenAfter is how long anything is held that no reconcile accounts for. Kubernetes'
	// controllers double their waits, and so ask next after 41 s.
	OpenAfter = 30 * time.Second
)

// Host is what the gate needs of the rest of the process. Only Pod and OwnersLetGo may block.
type Host interface {
	Ready() error
	// Policy answers from memory. The policy is nil while it is being read.
	Policy(namespace string) (config.Mode, *config.Policy)
	// Wake asks for a reconcile of the namespace, and says whether a caller waits for it.
	Wake(namespace string, awaited bool)
	// Pod reads a pod, and returns nil if there is none of that name.
	Pod(ctx context.Context, namespace, name string) (*ownership.Object, error)
	// OwnersLetGo reads the pod's owners, and reports whether they make it eligible for deletion.
	OwnersLetGo(ctx context.Context, namespace string, pod *ownership.Object) bool
	Report(ctx context.Context, namespace string, event planner.Event)
}

// Keeper is the webhook.Decider.
type Keeper struct {
	host  Host
	kinds config.Kinds
	clock clock.Clock

	mu sync.Mutex
	// namespaces has only those in which something is held, or was lately.
	namespaces map[string]*namespace
	pruned     time.Time
}

// New returns a gate that holds nothing yet.
func New(host Host, kinds config.Kinds, clock clock.Clock) *Keeper {
	return &Keeper{host: host, kinds: kinds, clock: clock, namespaces: map[string]*namespace{}}
}

// Decide implements webhook.Decider.
func (g *Keeper) Decide(ctx context.Context, request webhook.Attempt) webhook.Answer {
	a := attempt{Attempt: request, by: callers[request.User]}
	if a.Eviction {
		a.by = planner.ByEviction
	}
	a.mode, a.policy = g.host.Policy(a.Namespace)
	switch {
	case g.host.Ready() != nil:
		return a.whileDown()
	case a.mode == config.Off || a.by == "" || (a.by == planner.ByCollector && !a.mode.Acts()):
		return webhook.Answer{}
	case a.Eviction:
		return g.evict(ctx, a)
	case a.Object.Terminating() && a.mode.Acts() && a.cutsGrace():
		return refuse("it is terminating already, and this would cut its grace period")
	default:
		return g.hold(ctx, a)
	}
}

// hold decides on an attempt whose object is known.
func (g *Keeper) hold(ctx context.Context, a attempt) webhook.Answer {
	step := g.admit(a)
	if step.wake {
		g.host.Wake(a.Namespace, step.await != nil)
	}
	if step.await != nil {
		step = g.await(ctx, a, step.await)
	}
	return g.take(ctx, a, step)
}

// step is what to do about an attempt once the lock has been let go.
type step struct {
	answer webhook.Answer
	wake   bool
	// await is set if the answer has to come from a reconcile.
	await  *call
	opened *planner.Event
}

func (g *Keeper) take(ctx context.Context, a attempt, step step) webhook.Answer {
	if step.opened != nil {
		g.host.Report(ctx, a.Namespace, *step.opened)
	}
	return step.answer
}

func (g *Keeper) admit(a attempt) step {
	g.mu.Lock()
	defer g.mu.Unlock()
	now, n := g.clock.Now(), g.namespaces[a.Namespace]
	verdict := n.verdict(a.Object.UID)
	switch {
	case n.stalled(now) && a.waitsWhenDown():
		return step{answer: a.whileDown()}
	case (verdict.Action == planner.Allow && a.by == planner.ByCollector) || (!a.named(g.kinds) && !n.concerns(a)):
		return step{}
	case n.stalled(now):
		return step{wake: true, opened: &planner.Event{Reason: planner.GateOpened, Object: ownership.Ref{APIVersion: "v1", Kind: ownership.Namespace.Kind, Name: a.Namespace}, Message: fmt.Sprintf(
			"No reconcile of namespace %s has succeeded for %v, so its pods are left to Kubernetes, in no order and undrained, until one does. The function's log has the cause.", a.Namespace, OpenAfter)}}
	case !a.real() && !a.mode.Acts():
		return step{}
	case !a.real() && (a.by == planner.ByCollector || verdict.Action == planner.Hold):
		return step{answer: refuse(cmp.Or(verdict.Why, notReached))}
	}
	n = g.namespace(a.Namespace)
	if a.real() {
		n.unansweredSince = cmp.Or(n.unansweredSince, now)
	}
	if a.by == planner.ByCollector {
		// Its workers are few and shared by the whole cluster, and it always asks again.
		n.noteCollector(a.request(now))
		s := step{answer: refuse(verdict.Why)}
		if verdict.Action != planner.Hold {
			s = n.undecided(a, now)
		}
		s.wake = true
		return s
	}
	call := n.nextRound().join(a, now)
	switch {
	case !a.mode.Acts():
		return step{wake: true}
	case verdict.Action == planner.Hold && a.by == planner.ByController:
		return step{wake: true, answer: refuse(verdict.Why)}
	default:
		// Only the pod's owner, its budget or its batch can tell.
		return step{wake: true, await: call}
	}
}

// await waits for a reconcile to answer. A caller that is about to be told yes stays until that is stored.
func (g *Keeper) await(ctx context.Context, a attempt, call *call) step {
	within := verdictWithin
	if a.Eviction {
		within = evictionWithin
	}
	select {
	case <-call.answered:
	case <-g.clock.After(within):
	case <-ctx.Done():
	}
	if promised := g.leave(call); promised {
		select {
		case <-call.answered:
		case <-ctx.Done():
			return step{} // the API server has failed open, so the pod is going
		}
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	switch call.verdict.Action {
	case planner.Allow:
		if call.verdict == notStored {
			return giveUp(a, notStored.Why)
		}
		return step{}
	case planner.Accept:
		return step{answer: webhook.Answer{Accepted: true, Message: call.verdict.Why}}
	case planner.Hold, planner.Refuse:
		return step{answer: refuse(call.verdict.Why)}
	}
	if !a.real() {
		return step{answer: refuse(notReached)}
	}
	return g.namespace(a.Namespace).undecided(a, g.clock.Now())
}

// giveUp lets an attempt through, and says why.
func giveUp(a attempt, why string) step {
	return step{opened: &planner.Event{Reason: planner.GateOpened, Object: a.Object.Ref, Message: fmt.Sprintf("%s is left to Kubernetes, undrained: %s.", a.Object, why)}}
}

const notReached = "teardown has not reached this object yet"

func refuse(why string) webhook.Answer {
	return webhook.Answer{Code: http.StatusTooManyRequests, Message: why}
}
