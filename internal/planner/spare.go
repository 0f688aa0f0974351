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
func (p *planning) spare(o *ownership.Object, r *roster) bool {
	switch {
	case p.overdue(o):
		p.spareOverdue(o, r.byPod[o.UID])
	case o.Finished && !r.finished[o.UID]:
		p.Spared = append(p.Spared, Spared{Pod: o, Reason: "it no longer runs, so it is left to Kubernetes"})
	case config.Skipped(o.Labels) && !p.Graph.NamespaceTerminating():
		p.Spared = append(p.Spared, Spared{Pod: o, Reason: "the label " + config.SkipLabel + " leaves it to Kubernetes"})
	default:
		return false
	}
	return true
}

func (p *planning) overdue(o *ownership.Object) bool {
	return o.IsPod() && o.Terminating() && !p.Now.Before(o.Deletion.Add(overdueAfter))
}

func (p *planning) spareOverdue(o *ownership.Object, t *teardown) {
	cause := "its node may be lost"
	if len(o.Finalizers) > 0 {
		cause = "it has the finalizers " + strings.Join(o.Finalizers, ", ")
	}
	p.Spared = append(p.Spared, Spared{Pod: o, Reason: "it has outstayed its grace; " + cause, Overdue: true})
	if p.overduePods++; p.overduePods > maxOverdueEvents {
		return
	}
	var record *Record
	if t != nil {
		record = &t.Record
	}
	p.emit(record, PodOverdue, o.Ref, fmt.Sprintf(
		"Pod %s has outstayed its grace, which ended at %s, and may still be running; %s. It is no longer waited for, and is not forced.",
		o.Name, clock(o.Deletion), cause))
}

// sumUpOverduePods puts one event in the place of too many. Its text has no count, or each reconcile would make it news.
func (p *planning) sumUpOverduePods() {
	if p.overduePods <= maxOverdueEvents {
		return
	}
	p.Events = slices.DeleteFunc(p.Events, func(n Event) bool { return n.Reason == PodOverdue })
	p.emit(nil, PodOverdue, p.Graph.Namespace.Ref, fmt.Sprintf(
		"More than %d pods have outstayed their grace, and may still be running; `teardown status` names them. They are no longer waited for, and are not forced.", maxOverdueEvents))
}

// findStrandedPods reports the held pods whose owner's kind has been uninstalled. The
// collector may have seen the owner go, but we have no proof, so we delete none.
func (p *planning) findStrandedPods() {
	if !p.Mode.Acts() || !p.policyHolds() {
		return
	}
	unserved := func(ref ownership.Ref) bool {
		_, absence := p.Graph.Owner(ref)
		return absence == ownership.Unserved
	}
	alive := func(ref ownership.Ref) bool { return !unserved(ref) && !p.cascade.LetsGo(ref) }
	stranded := 0
	for _, o := range p.Graph.Objects() {
		i := slices.IndexFunc(o.Owners, unserved)
		if i < 0 || !o.IsPod() || p.cascade.WillBeDeleted(o) || !GateHolds(o, p.Kinds) || slices.ContainsFunc(o.Owners, alive) {
			continue
		}
		reason := fmt.Sprintf("the cluster no longer serves %s %s, so nothing proves that its owner %s is gone; `teardown release` hands it back to the garbage collector",
			o.Owners[i].APIVersion, o.Owners[i].Kind, o.Owners[i].Name)
		p.Spared = append(p.Spared, Spared{Pod: o, Reason: reason, Stranded: true})
		if stranded++; stranded <= maxHeldEvents {
			p.emit(nil, OwnerNotServed, o.Ref, fmt.Sprintf("Pod %s may be held for good: %s.", o.Name, reason))
		}
	}
}
