// Package gate decides what the webhook holds. It goes by a namespace's policy and by the
// verdicts of its last plan, hands what it has held to the next reconcile, and lets go of
// whatever no reconcile accounts for.
package gate

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/clock"
	"k8s.io/utils/ptr"

	"teardown/config"
	"teardown/internal/ownership"
	"teardown/internal/planner"
	"teardown/internal/webhook"
)

const (
	// verdictWithin is how long a caller is kept waiting for a reconcile. The API server waits 5 s for us.
	verdictWithin = 2 * time.Second
	// OpenAfter is how long anything is held that no reconcile accounts for. Kubernetes'
	// controllers double their waits, and so ask next after 41 s.
	OpenAfter = 30 * time.Second

	accountPrefix = "system:serviceaccount:kube-system:"
	collector     = accountPrefix + "generic-garbage-collector"
)

var callers = map[string]planner.Caller{
	collector:                                planner.ByCollector,
	accountPrefix + "namespace-controller":   planner.ByCollector,
	accountPrefix + "statefulset-controller": planner.ByController,
	accountPrefix + "replicaset-controller":  planner.ByController,
}

// Host is what the gate needs of the rest of the process. Only Pod may block.
type Host interface {
	Ready() error
	// Policy answers from memory. The policy is nil while it is being read.
	Policy(namespace string) (config.Mode, *config.Policy)
	// Wake asks for a reconcile of the namespace.
	Wake(namespace string)
	// Pod reads a pod, and returns nil if there is none of that name.
	Pod(ctx context.Context, namespace, name string) (*ownership.Object, error)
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

// attempt is a webhook.Attempt with all that is known of it before any lock is taken.
type attempt struct {
	webhook.Attempt
	by     planner.Caller
	mode   config.Mode
	policy *config.Policy
}

// Decide implements webhook.Decider.
func (g *Keeper) Decide(ctx context.Context, request webhook.Attempt) webhook.Answer {
	a := attempt{Attempt: request, by: callers[request.User]}
	a.mode, a.policy = g.host.Policy(a.Namespace)
	switch {
	case a.by == planner.ByController && !a.Eviction && !a.Trusted:
		return g.waitWhenDown(ctx, a)
	case a.mode == config.Off || g.host.Ready() != nil:
		return webhook.Answer{}
	case a.Eviction:
		a.by = planner.ByEviction
		return g.evict(ctx, a)
	case a.by == "" || (a.by == planner.ByCollector && !a.mode.Acts()):
		return webhook.Answer{}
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
		g.host.Wake(a.Namespace)
	}
	if step.await != nil {
		select {
		case <-step.await.done:
		case <-g.clock.After(verdictWithin):
		case <-ctx.Done():
		}
		step = g.conclude(a, step.await)
	}
	if step.opened != nil {
		g.host.Report(ctx, a.Namespace, *step.opened)
	}
	return step.answer
}

// step is what to do about an attempt once the lock has been let go.
type step struct {
	answer webhook.Answer
	wake   bool
	// await is the reconcile whose verdict is the answer.
	await  *Round
	opened *planner.Event
}

func (g *Keeper) admit(a attempt) step {
	g.mu.Lock()
	defer g.mu.Unlock()
	now, n := g.clock.Now(), g.namespaces[a.Namespace]
	verdict := n.verdict(a.Object.UID)
	why := cmp.Or(verdict.Why, notReached)
	switch {
	case verdict.Action == planner.LetThrough || !g.wants(n, a):
		return step{}
	case n.stalled(now):
		return step{wake: true, opened: &planner.Event{Reason: planner.GateOpened, Object: ownership.Ref{APIVersion: "v1", Kind: ownership.Namespace.Kind, Name: a.Namespace}, Message: fmt.Sprintf(
			"No reconcile of namespace %s has succeeded for %v, so its pods are left to Kubernetes, in no order and undrained, until one does. The function's log has the cause.", a.Namespace, OpenAfter)}}
	case a.DryRun || !a.Trusted:
		if a.mode.Acts() {
			return step{answer: refuse(why)}
		}
		return step{}
	}
	n = g.namespace(a.Namespace)
	n.note(a, now, verdict.Action == planner.Wait)
	switch {
	case !a.mode.Acts():
		return step{wake: true}
	case verdict.Action == planner.Wait:
		return step{wake: true, answer: refuse(why)}
	case a.by == planner.ByCollector:
		// Its workers are few and shared by the whole cluster, and it always asks again.
		s := n.undecided(a, now, false)
		s.wake = true
		return s
	default:
		// Only the owner, or a budget, can tell whether this one is to be held.
		return step{wake: true, await: n.nextRound()}
	}
}

// conclude answers an attempt that has waited for a reconcile, whether or not that has ended.
func (g *Keeper) conclude(a attempt, round *Round) step {
	g.mu.Lock()
	defer g.mu.Unlock()
	n, verdict := g.namespace(a.Namespace), round.verdicts[a.Object.UID]
	if owner, _ := ownership.ScaledOwner(a.Object); verdict.Action != "" && a.by == planner.ByController {
		delete(n.doubts, owner.UID)
	}
	switch h := n.held[a.Object.UID]; {
	case verdict.Action == planner.Wait || verdict.Action == planner.Refuse:
		return step{answer: refuse(verdict.Why)}
	case verdict.Action != "":
		return step{}
	case h == nil:
		return step{answer: refuse(notReached)}
	case h.passed && !round.ended:
		// Reconciles are slow, and the last one let this very request pass.
		return step{}
	default:
		return n.undecided(a, g.clock.Now(), round.ended)
	}
}

// wants reports whether the policy or an open teardown may want the attempt held.
func (g *Keeper) wants(n *namespace, a attempt) bool { return g.named(a) || n.claims(a) }

// named reports whether the policy may want the attempt held.
func (g *Keeper) named(a attempt) bool {
	switch {
	case a.Object.IsPod() && !planner.Holdable(a.Object):
		return false
	case a.policy == nil:
		return true
	case a.by == planner.ByCollector:
		return planner.Holds(a.policy, a.Object, g.kinds)
	case a.by == planner.ByEviction:
		return planner.Drains(a.policy, a.Object, config.ReasonEviction)
	default:
		return planner.Drains(a.policy, a.Object, config.ReasonScaleIn) || planner.Drains(a.policy, a.Object, config.ReasonRollout)
	}
}

// cutsGrace reports whether the delete of a terminating pod asks for less than it was given. Kubernetes'
// controllers name no grace period. The API server names the pod's own when it judges their delete again,
// which it does if ours has landed meanwhile.
func (a attempt) cutsGrace() bool {
	return ptr.Deref(a.Options.GracePeriodSeconds, 0) < a.Object.Grace
}

// request is the attempt as the planner takes it.
func (a attempt) request(now time.Time) planner.Request {
	r := planner.Request{By: a.by, At: now, Propagation: ptr.Deref(a.Options.PropagationPolicy, "")}
	//nolint:staticcheck // The API server still honours it.
	if orphan := a.Options.OrphanDependents; orphan != nil {
		r.Propagation = map[bool]metav1.DeletionPropagation{true: metav1.DeletePropagationOrphan, false: metav1.DeletePropagationBackground}[*orphan]
	}
	if seconds := a.Options.GracePeriodSeconds; seconds != nil {
		r.Grace = config.GraceOf(time.Duration(min(*seconds, maxGraceSeconds)) * time.Second)
	}
	if a.User == collector && !a.Eviction {
		r.Owners = a.Object.Owners
	}
	return r
}

// maxGraceSeconds keeps a caller's number from overflowing a Duration.
const maxGraceSeconds = 1 << 31

const notReached = "teardown has not reached this object yet"

func refuse(why string) webhook.Answer {
	return webhook.Answer{Code: http.StatusTooManyRequests, Message: why}
}
