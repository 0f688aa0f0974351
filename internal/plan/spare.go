package plan

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"teardown/config"
	"teardown/internal/doom"
)

const (
	// overdueAfter is how long a pod may outstay its grace and still be waited for.
	overdueAfter = 30 * time.Second
	// maxOverdueNotices covers a lost node's pods, and keeps a lost zone from flooding the API with Events.
	maxOverdueNotices = 200
)

// spare sets aside the pods that no teardown touches or waits for. t may be nil.
func (p *pass) spare(o *doom.Object, t *teardown) bool {
	switch {
	case p.overdue(o):
		p.spareOverdue(o, t)
	case config.Skipped(o.Labels) && !p.Graph.NamespaceTerminating():
		p.Spared = append(p.Spared, Spared{Pod: o, Reason: "the label " + config.SkipLabel + " leaves it to Kubernetes"})
	default:
		return false
	}
	return true
}

func (p *pass) overdue(o *doom.Object) bool {
	return o.IsPod() && o.Terminating() && !p.Now.Before(o.Deletion.Add(overdueAfter))
}

func (p *pass) spareOverdue(o *doom.Object, t *teardown) {
	cause := "its node may be lost"
	if len(o.Finalizers) > 0 {
		cause = "it has the finalizers " + strings.Join(o.Finalizers, ", ")
	}
	p.Spared = append(p.Spared, Spared{Pod: o, Reason: "it has outstayed its grace; " + cause, Overdue: true})
	if p.overduePods++; p.overduePods > maxOverdueNotices {
		return
	}
	var record *Record
	if t != nil {
		record = &t.Record
	}
	p.notice(record, PodOverdue, o.Ref, fmt.Sprintf(
		"Pod %s has outstayed its grace, which ended at %s, and may still be running; %s. It is no longer waited for, and is not forced.",
		o.Name, clock(o.Deletion), cause))
}

// sumUpOverduePods puts one notice in the place of too many. Its text has no count, or each pass would make it news.
func (p *pass) sumUpOverduePods() {
	if p.overduePods <= maxOverdueNotices {
		return
	}
	p.Notices = slices.DeleteFunc(p.Notices, func(n Notice) bool { return n.Reason == PodOverdue })
	p.notice(nil, PodOverdue, p.Graph.Namespace.Ref, fmt.Sprintf(
		"More than %d pods have outstayed their grace, and may still be running; `teardown status` names them. They are no longer waited for, and are not forced.", maxOverdueNotices))
}

// findStrandedPods reports the held pods whose owner's kind has been uninstalled. The
// collector may have seen the owner go, but we have no proof, so we delete none.
func (p *pass) findStrandedPods() {
	if !p.Mode.Acts() {
		return
	}
	unserved := func(ref doom.Ref) bool {
		_, absence := p.Graph.Owner(ref)
		return absence == doom.Unserved
	}
	alive := func(ref doom.Ref) bool { return !unserved(ref) && !p.forecast.Going(ref) }
	stranded := 0
	for _, o := range p.Graph.Objects() {
		i := slices.IndexFunc(o.Owners, unserved)
		if i < 0 || !o.IsPod() || p.forecast.Fated(o) || !GateHolds(o, p.Kinds) || slices.ContainsFunc(o.Owners, alive) {
			continue
		}
		reason := fmt.Sprintf("the cluster no longer serves %s %s, so nothing proves that its owner %s is gone; `teardown release` hands it back to the garbage collector",
			o.Owners[i].APIVersion, o.Owners[i].Kind, o.Owners[i].Name)
		p.Spared = append(p.Spared, Spared{Pod: o, Reason: reason, Stranded: true})
		if stranded++; stranded <= maxHeldNotices {
			p.notice(nil, OwnerNotServed, o.Ref, fmt.Sprintf("Pod %s may be held for good: %s.", o.Name, reason))
		}
	}
}
