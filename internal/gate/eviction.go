package gate

import (
	"context"
	"slices"

	"k8s.io/utils/ptr"
	"knative.dev/pkg/logging"

	"teardown/config"
	"teardown/internal/ownership"
	"teardown/internal/planner"
	"teardown/internal/webhook"
)

// evict reads the pod, which an eviction only names.
// A dry run goes through: that is also what a yes would make of it.
func (g *Keeper) evict(ctx context.Context, a attempt) webhook.Answer {
	if !a.real() || a.Released || (!a.mode.Acts() && !a.mayHaveSteps()) {
		return webhook.Answer{}
	}
	reading, cancel := context.WithTimeout(ctx, verdictWithin)
	defer cancel()
	pod, err := g.host.Pod(reading, a.Namespace, a.Name)
	switch {
	case err != nil:
		logging.FromContext(ctx).Warnw("Could not read the pod of an eviction", "namespace", a.Namespace, "name", a.Name, "error", err)
		return g.take(ctx, a, g.unread(a))
	case pod == nil || !a.preconditionsHold(pod):
		return webhook.Answer{} // the API server refuses it
	}
	a.Object = pod
	if a.mode.Acts() && !a.named(g.kinds) && planner.Holds(a.policy, pod, g.kinds) {
		// A budget refuses a pod whose owner is gone, and this replica may not have heard of the deletion.
		a.inDeletion = g.host.OwnersLetGo(reading, a.Namespace, pod)
	}
	return g.hold(ctx, a)
}

func (a attempt) mayHaveSteps() bool {
	hasSteps := func(rule config.Rule) bool { return slices.ContainsFunc(config.Reasons(), rule.DrainsFor) }
	return a.policy == nil || slices.ContainsFunc(a.policy.Rules, hasSteps)
}

func drainsLivePods(rule config.Rule) bool {
	return slices.ContainsFunc(config.Reasons(), func(reason config.Reason) bool { return reason != config.ReasonDelete && rule.DrainsFor(reason) })
}

// unread lets the eviction through, unless some pod here may have to wait.
func (g *Keeper) unread(a attempt) step {
	g.mu.Lock()
	defer g.mu.Unlock()
	mayWait := a.mayHaveSteps() || g.namespaces[a.Namespace].holdsAny()
	if !a.mode.Acts() || !mayWait {
		return step{}
	}
	a.Object = &ownership.Object{Ref: ownership.Ref{APIVersion: "v1", Kind: ownership.Pod.Kind, Name: a.Name}}
	return g.namespace(a.Namespace).undecided(a, g.clock.Now())
}

func (a attempt) preconditionsHold(pod *ownership.Object) bool {
	p := a.Options.Preconditions
	return p == nil || (ptr.Deref(p.UID, pod.UID) == pod.UID && ptr.Deref(p.ResourceVersion, pod.ResourceVersion) == pod.ResourceVersion)
}
