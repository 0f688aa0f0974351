package planner

import (
	"fmt"
	"slices"
	"time"

	"teardown/internal/ownership"
)

// joiningTime is when the timeout of a new member begins, or zero if it shares the
// teardown's. The deletes of one uninstall share it. A later one must not inherit time that is spent.
func (p *planning) joiningTime(t *teardown) time.Time {
	together := min(t.Rule.Settle.Duration, t.Rule.Timeout.Duration/10)
	// A record that was too large to store its members meets them anew after a restart.
	if !t.Key.isRule() || len(t.Pods) == 0 || p.Now.Sub(t.Started) <= together {
		return time.Time{}
	}
	return p.Now
}

func (t *teardown) deadline(pod *pod) time.Time {
	return later(pod.began.Add(t.Rule.Timeout.Duration), t.Extended)
}

func later(a, b time.Time) time.Time { return slices.MaxFunc([]time.Time{a, b}, time.Time.Compare) }

func earlier(a, b time.Time) time.Time { return slices.MinFunc([]time.Time{a, b}, time.Time.Compare) }

// setLimits lets each pod wait until its timeout ends, or up to the administrator's
// limit if its stage or an earlier one has a pod to drain under "onFailure: hold".
func (p *planning) setLimits(t *teardown) {
	holder := slices.IndexFunc(t.pods, func(pod *pod) bool {
		return t.needsDrain(pod) && !pod.Pod.Terminating() && nextHold(pod.Steps, pod.Step) < len(pod.Steps)
	})
	for i, pod := range t.pods {
		pod.limit = t.deadline(pod)
		if holder >= 0 && (i >= holder || (t.Reason == "" && pod.stage == t.pods[holder].stage)) {
			pod.limit = later(pod.limit, pod.began.Add(p.Policy.Limits.MaxHold))
		}
	}
}

// lastLimit is when nothing of the teardown may wait any longer, and how long that is.
func (t *teardown) lastLimit() (limit time.Time, allowed time.Duration) {
	for _, pod := range t.pods {
		if !pod.Pod.Terminating() && pod.limit.After(limit) {
			limit, allowed = pod.limit, pod.limit.Sub(pod.began)
		}
	}
	if limit.IsZero() {
		return t.Deadline(), t.Rule.Timeout.Duration
	}
	return limit, allowed
}

// joinerHasTime reports whether a late member's own timeout is still running. It looks at
// the record: a pod is not among those that are going while its owner's delete is refused.
func (p *planning) joinerHasTime(t *teardown) bool {
	for uid, member := range t.Pods {
		if o := p.Graph.Object(uid); o != nil && !o.Terminating() && p.Now.Before(member.Joined.Add(t.Rule.Timeout.Duration)) {
			return true
		}
	}
	return false
}

// timeOutPods lets go of the pods whose time is up while others still have some.
func (p *planning) timeOutPods(t *teardown) {
	const why = "its timeout ended"
	grace := t.graceAfter(TimedOutOutcome)
	var newly []*ownership.Object
	for _, pod := range t.pods {
		switch {
		case pod.Pod.Terminating():
			continue
		case t.Pods[pod.Pod.UID].TimedOut:
		case !t.member(pod).DueAt.IsZero():
			continue // it waits for Kubernetes now, and not for us
		case p.Now.Before(pod.limit):
			p.recheckAt(pod.limit)
			continue
		default:
			if t.needsDrain(pod) {
				p.reportUndrained(t, pod, why)
			}
			t.update(pod, func(m *Member) { m.TimedOut = true })
			newly = append(newly, pod.Pod)
		}
		pod.Grace, pod.Override = grace, "the end of its timeout"
		p.stop(t, pod)
	}
	if len(newly) > 0 {
		t.changed()
		p.emit(&t.Record, TimedOut, t.Subject, fmt.Sprintf("The timeout has ended for some pods of the %s. Each goes at once, %s: %s. The others keep their time.",
			t.noun(), describeGrace(grace), nameSome(newly)))
	}
}

// queue is what waits behind the batch whose turn it is.
type queue struct {
	batches int
	// deadline is the first of their timeouts to end.
	deadline time.Time
}

func (t *teardown) queue() (q queue) {
	last := t.pods[0]
	for _, pod := range t.pods {
		if t.inCurrentBatch(pod) || pod.State != PodHeld {
			continue
		}
		if pod.stage != last.stage || pod.Batch != last.Batch {
			q.batches, last = q.batches+1, pod
		}
		if q.deadline.IsZero() || pod.limit.Before(q.deadline) {
			q.deadline = pod.limit
		}
	}
	return q
}
