package replay

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"teardown/config"
	"teardown/internal/ownership"
	"teardown/internal/planner"
	"teardown/internal/webhook"
)

// retryEvery is how often kubectl drain asks.
const retryEvery = 5 * time.Second

// The users by which the gate knows its callers.
const (
	collector  = "system:serviceaccount:kube-system:generic-garbage-collector"
	controller = "system:serviceaccount:kube-system:statefulset-controller"
	evictor    = "kubectl-drain"
)

// host is the model as the gate sees it. Wake reconciles at once, so no caller has to wait for a verdict.
type host struct {
	*cluster
	wake func()
}

func (host) Ready() error                                  { return nil }
func (h host) Policy(string) (config.Mode, *config.Policy) { return h.in.Mode, &h.in.Policy }
func (h host) Wake(string, bool)                           { h.wake() }

func (h host) Pod(_ context.Context, _, name string) (*ownership.Object, error) {
	return h.podNamed(name), nil
}

func (h host) OwnersLetGo(_ context.Context, _ string, pod *ownership.Object) bool {
	return ownership.OwnersLetGo(h.graph(), pod)
}

func (h host) Report(ctx context.Context, _ string, event planner.Event) {
	function{cluster: h.cluster}.Report(ctx, h.namespace, []planner.Event{event})
}

// decide calls the webhook, if the install has one.
func (c *cluster) decide(ctx context.Context, attempt webhook.Attempt) webhook.Answer {
	if !c.in.Webhook {
		return webhook.Answer{}
	}
	attempt.Namespace, attempt.Trusted = c.namespace.Name, true
	return c.gate.Decide(ctx, attempt)
}

// held reports whether either gate keeps the collector from an object. A pod that only the
// admission policy would hold goes at the same moment under the webhook, with the same grace.
func (c *cluster) held(ctx context.Context, o *ownership.Object) bool {
	return (c.in.Mode.Acts() && planner.GateHolds(o, c.in.Kinds)) ||
		(o.IsPod() && c.decide(ctx, webhook.Attempt{Name: o.Name, User: collector, Object: o, DryRun: true}).Code != 0)
}

// request is a caller's wish to stop a pod.
type request struct {
	by planner.Caller
	// answer is the last that it got, and retry when it asks again.
	answer webhook.Answer
	retry  time.Time
}

// ask sends the gate each request that is new or due again, and stops the pods that it lets through.
func (c *cluster) ask(ctx context.Context, wanted map[types.UID]planner.Caller) (changed bool) {
	maps.DeleteFunc(c.callers.requests, func(uid types.UID, r request) bool { return wanted[uid] != r.by })
	for _, uid := range slices.SortedFunc(maps.Keys(wanted), func(a, b types.UID) int { return ownership.ByName(c.objects[b], c.objects[a]) }) {
		pod, by := c.objects[uid], wanted[uid]
		r, known := c.callers.requests[uid]
		switch {
		case pod == nil || pod.Terminating() || r.answer.Accepted || c.in.Now.Before(r.retry):
			continue
		case known && by == planner.ByController && c.members[uid]:
			// The function will stop the pod, so the controller's further tries change nothing.
			continue
		}
		attempt := webhook.Attempt{Name: pod.Name, User: controller, Object: pod}
		if by == planner.ByEviction {
			attempt = webhook.Attempt{Name: pod.Name, User: evictor, Eviction: true}
		}
		c.callers.stopping[uid], changed = pod, true
		answer := c.decide(ctx, attempt)
		c.callers.requests[uid] = request{by: by, answer: answer, retry: c.in.Now.Add(retryEvery)}
		switch now := c.objects[uid]; {
		case answer.Accepted:
			c.log(Action{Action: Answer, Message: "yes: " + answer.Message}, pod.Ref)
		case answer.Code != 0 && by == planner.ByEviction && answer != r.answer:
			c.log(Action{Action: Answer, Message: fmt.Sprintf("%d: %s", answer.Code, answer.Message)}, pod.Ref)
		case answer.Code == 0 && now != nil && !now.Terminating():
			c.delete(Stop, now, config.Grace{}, "")
			c.awake = true
		}
	}
	return changed
}
