package replay

// A reconcile takes as long as its namespace is large. So the exit of a pod for which nobody
// is waiting alone gets none, nor does its event. That leaves the timeline as it is.

import (
	"cmp"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"teardown/internal/ownership"
	"teardown/internal/planner"
)

// quiet reports whether the last plan says only that pods wait their turn. Any other
// report may be due again at a reconcile that is left out.
func (c *cluster) quiet() bool {
	return !c.options.NoShortcuts && !c.callers.busy() && !slices.ContainsFunc(c.last.Events, func(e planner.Event) bool { return e.Reason != planner.Held })
}

// idle reports whether the function has seen all that there is, and found nothing to do or to wait for.
func (c *cluster) idle() bool {
	return c.quiet() && !c.awake && c.due.IsZero() && c.loaded == c.changes
}

// tellsOfAnExit reports whether an event is about a pod that is on its way out already. It would wake an idle function for nothing.
func (c *cluster) tellsOfAnExit(e Change) bool {
	if e.Object == nil || !e.Object.IsPod() {
		return false
	}
	pod := c.known(e.Object.Ref)
	return c.isGone(e.Object.UID) || (pod != nil && pod.Terminating() && len(pod.Finalizers) == 0)
}

// place is shared by pods of which only the last to end matters to anyone.
type place struct {
	key   planner.TeardownKey
	stage string
	owner types.UID
}

// places leaves out the terminating pods whose own end may matter: to a pod of the same stage that waits, or to a dependent.
func (c *cluster) places() map[types.UID]place {
	graph, stages, waiting := c.graph(), map[types.UID]place{}, map[place]bool{}
	for i := range c.last.Open {
		for _, pod := range c.last.Open[i].Remaining {
			at := place{key: c.last.Open[i].Key, stage: pod.Stage.Name}
			stages[pod.Pod.UID], waiting[at] = at, waiting[at] || !pod.Pod.Terminating()
		}
	}
	places := map[types.UID]place{}
	for uid := range c.exits {
		pod, at := c.objects[uid], stages[uid]
		if waiting[at] || len(pod.Owners) > 1 || len(pod.Finalizers) > 0 || len(graph.Dependents(uid)) > 0 {
			continue
		}
		if len(pod.Owners) == 1 && graph.Object(pod.Owners[0].UID) != nil {
			at.owner = pod.Owners[0].UID
		}
		places[uid] = at
	}
	return places
}

// quietExits returns, in order, the pods that end before anything else happens, and while another
// in the same place is still running. It also returns when something else does happen, or zero.
func (c *cluster) quietExits() (quiet []*ownership.Object, next time.Time) {
	var places map[types.UID]place
	if c.quiet() {
		places = c.places()
	}
	last := map[place]time.Time{}
	for uid, at := range places {
		if c.exits[uid].After(last[at]) {
			last[at] = c.exits[uid]
		}
	}
	moments := []time.Time{c.due, c.namespaceControllerStarts()}
	for _, r := range c.callers.requests {
		moments = append(moments, r.retry)
	}
	for _, j := range c.jobs {
		moments = append(moments, j.next)
	}
	for uid, when := range c.exits {
		if at, shared := places[uid]; shared && when.Before(last[at]) {
			quiet = append(quiet, c.objects[uid])
		} else {
			moments = append(moments, when)
		}
	}
	for _, when := range moments {
		if when.After(c.in.Now) && (next.IsZero() || when.Before(next)) {
			next = when
		}
	}
	quiet = slices.DeleteFunc(quiet, func(o *ownership.Object) bool { return !c.exits[o.UID].Before(next) })
	slices.SortFunc(quiet, func(a, b *ownership.Object) int {
		return cmp.Or(c.exits[a.UID].Compare(c.exits[b.UID]), ownership.ByName(a, b))
	})
	return quiet, next
}
