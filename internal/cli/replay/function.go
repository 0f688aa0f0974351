package replay

import (
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"teardown/internal/cli/plan"
	"teardown/internal/planner"
)

// pass is the function's part. It reports whether anything changed.
func (c *cluster) pass() bool {
	if !c.awake && (c.due.IsZero() || c.in.Now.Before(c.due)) {
		return false
	}
	c.graph()
	next := planner.Next(c.in)
	c.in.Records, c.due = next.Records, next.Recheck
	for _, event := range c.repeats.News(c.namespace.Name, next.Events, c.in.Now) {
		// The timeline itself shows who waits.
		if event.Reason != planner.Held {
			c.log(Action{Action: Report, Reason: event.Reason, Message: event.Message}, event.Object)
		}
	}
	started := c.startHooks(next.Drains)
	for _, d := range next.Deletes {
		c.delete(Delete, d.Object, d.Grace, d.Propagation)
	}
	for _, change := range next.Finalizers {
		c.finalize(change)
	}
	changed := started || len(next.Deletes)+len(next.Finalizers) > 0
	c.awake = changed || len(next.Open) > 0 || !next.Recheck.IsZero()
	return changed
}

func (c *cluster) startHooks(drains []planner.Drain) (started bool) {
	wanted := map[types.UID]bool{}
	for _, drain := range drains {
		wanted[drain.Pod.UID] = true
		if _, running := c.drains[drain.Pod.UID]; !running {
			started, c.drains[drain.Pod.UID] = true, c.in.Now.Add(c.options.DrainTime)
			c.log(Action{Action: Drain, Message: plan.DescribeHook(drain.Hook)}, drain.Pod.Ref)
		}
	}
	maps.DeleteFunc(c.drains, func(uid types.UID, _ time.Time) bool { return !wanted[uid] })
	return started
}

func (c *cluster) finalize(change planner.FinalizerChange) {
	// A write of the same reconcile makes this one conflict, and the next reconcile plans it again.
	if c.objects[change.Object.UID] != change.Object {
		return
	}
	if !change.Add {
		c.log(Action{Action: RemoveFinalizer, Finalizer: change.Finalizer}, change.Object.Ref)
		c.dropFinalizer(change.Object, change.Finalizer)
		return
	}
	c.log(Action{Action: AddFinalizer, Finalizer: change.Finalizer}, change.Object.Ref)
	after := *change.Object
	after.Finalizers = append(slices.Clip(after.Finalizers), change.Finalizer)
	c.put(&after)
}
