package gate

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"teardown/internal/planner"
	"teardown/internal/webhook"
)

// waitWhenDown serves the webhook that fails closed. Anyone can call that one, so it starts
// nothing, and waits for the verdict on the API server's call of the other. That call may
// have failed open, as on a replica whose node is lost, so without a verdict the answer is no.
func (g *Keeper) waitWhenDown(ctx context.Context, a attempt) webhook.Answer {
	var answer webhook.Answer
	_ = wait.PollUntilContextTimeout(ctx, 20*time.Millisecond, verdictWithin, true, func(context.Context) (decided bool, _ error) {
		answer, decided = g.follow(a)
		return decided, nil
	})
	return answer
}

// follow gives the answer that the other webhook has come to, if it has.
func (g *Keeper) follow(a attempt) (_ webhook.Answer, decided bool) {
	ready := g.host.Ready() == nil
	g.mu.Lock()
	defer g.mu.Unlock()
	n := g.namespaces[a.Namespace]
	switch verdict := n.verdict(a.Object.UID); {
	case !ready || n.stalled(g.clock.Now()):
		return refuse("teardown cannot drain it at present, and its label asks to wait for that"), true
	case verdict.Action == planner.Wait:
		return refuse(verdict.Why), true
	case verdict.Action == planner.LetThrough || !a.mode.Acts() || !g.wants(n, a):
		return webhook.Answer{}, true
	case n != nil && n.held[a.Object.UID] != nil && n.held[a.Object.UID].passed:
		return webhook.Answer{}, true
	default:
		return refuse(notReached), false
	}
}
