package planner

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"teardown/config"
	"teardown/internal/ownership"
)

const (
	// overdueAfter is how long a pod may outstay its grace and still be waited for.
	overdueAfter = 30 * time.Second
	// maxOverdueEvents covers a lost node's pods, and keeps a lost zone from flooding the API with Events.
	maxOverdueEvents = 200
)

// spare sets aside the pods that no teardown touches or waits for.
func (c *claims) spare(o *ownership.Object) bool {
	switch {
	case c.overdue(o):
		c.spareOverdue(o, c.pinned[o.UID])
	case o.Finished && !c.finished[o.UID]:
		c.Spared = append(c.Spared, Spared{Pod: o, Reason: "it no longer runs, so it is left to Kubernetes"})
	case config.Skipped(o.Labels) && !c.Graph.NamespaceTerminating():
		c.Spared = append(c.Spared, Spared{Pod: o, Reason: "the label " + config.SkipLabel + " leaves it to Kubernetes"})
	default:
		return false
	}
	return true
}

func (p *planning) overdue(o *ownership.Object) bool {
	return o.IsPod() && o.Terminating() && !p.Now.Before(o.Deletion.Add(overdueAfter))
}

func (c *claims) spareOverdue(o *ownership.Object, g *group) {
	if c.overduePods[o.UID] {
		return
	}
	c.overduePods[o.UID] = true
	cause := "its node may be lost"
	if len(o.Finalizers) > 0 {
		cause = "it has the finalizers " + strings.Join(o.Finalizers, ", ")
	}
	c.Spared = append(c.Spared, Spared{Pod: o, Reason: "it has outstayed its grace; " + cause, Overdue: true})
	if len(c.overduePods) > maxOverdueEvents {
		return
	}
	var teardown *Summary
	if g != nil {
		teardown = g.summary()
	}
	c.emit(teardown, PodOverdue, o.Ref, fmt.Sprintf(
		"Pod %s has outstayed its grace, which ended at %s, and may still be running; %s. It is no longer waited for, and is not forced.",
		o.Name, clock(o.Deletion), cause))
}

// sumUpOverduePods puts one event in the place of too many. Its text has no count, or each reconcile would make it news.
func (c *claims) sumUpOverduePods() {
	if len(c.overduePods) <= maxOverdueEvents {
		return
	}
	c.Events = slices.DeleteFunc(c.Events, func(n Event) bool { return n.Reason == PodOverdue })
	c.emit(nil, PodOverdue, c.Graph.Namespace.Ref, fmt.Sprintf(
		"More than %d pods have outstayed their grace, and may still be running; `teardown status` names them. They are no longer waited for, and are not forced.", maxOverdueEvents))
}
