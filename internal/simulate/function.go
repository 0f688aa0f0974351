package simulate

import (
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"teardown/internal/plan"
	"teardown/internal/preview"
)

// pass is the function's part. It reports whether anything changed.
func (c *cluster) pass() bool {
	if !c.awake && (c.due.IsZero() || c.in.Now.Before(c.due)) {
		return false
	}
	c.graph()
	next := plan.Next(c.in)
	c.in.Records, c.due = next.Records, next.Recheck
	for _, notice := range c.repeats.News(c.namespace.Name, next.Notices, c.in.Now) {
		// The timeline itself shows who waits.
		if notice.Reason != plan.Held {
			c.log(Action{Action: Report, Reason: notice.Reason, Message: notice.Message}, notice.Object)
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

func (c *cluster) startHooks(drains []plan.Drain) (started bool) {
	wanted := map[types.UID]bool{}
	for _, drain := range drains {
		wanted[drain.Pod.UID] = true
		if _, running := c.drains[drain.Pod.UID]; !running {
			started, c.drains[drain.Pod.UID] = true, c.in.Now.Add(c.options.DrainTime)
			c.log(Action{Action: Drain, Message: preview.DescribeHook(drain.Hook)}, drain.Pod.Ref)
		}
	}
	maps.DeleteFunc(c.drains, func(uid types.UID, _ time.Time) bool { return !wanted[uid] })
	return started
}

func (c *cluster) finalize(change plan.FinalizerChange) {
	// A write of the same pass makes this one conflict, and the next pass plans it again.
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
