package disruption

import (
	"cmp"
	"slices"
	"time"
)

// promptly covers a probe, a reconcile, and the news of it to another replica.
const promptly = 5 * time.Second

// limit is how long a pod may be held. A step that says "hold" keeps its pod, and those that wait for that.
func (c *Cluster) limit(p *Pod) time.Duration {
	holds := func(step Step) bool { return step.Hold }
	waits := p.begun.IsZero() || p.garbage()
	if slices.ContainsFunc(p.steps(), holds) || (waits && p.rule.has(holds)) {
		return c.Policy.MaxHold
	}
	return p.rule.Timeout
}

// checkClocks bounds each drain and each deletion, and the wait of a surplus pod for which there is room.
func (c *Cluster) checkClocks() {
	if c.Gate == nil && !c.down.IsZero() {
		c.Outage()
	}
	c.checkStandstill()
	for _, p := range c.Pods {
		if p.Terminating() || p.since.IsZero() {
			continue
		}
		since := p.begun
		if since.IsZero() && p.garbage() {
			// The function's clock starts when it first sees the deletion.
			since = slices.MaxFunc([]time.Time{p.Set.deleted, c.down}, time.Time.Compare)
		}
		if held := c.Now.Sub(since); !since.IsZero() && held > p.rule.Timeout+slack && c.Now.Sub(c.down) > slack && held > c.limit(p)+slack {
			c.fault(HoldsEnd, "%s has been held for %v, and its limit is %v", p, held, c.limit(p))
		}
		if !c.mayBegin(p) {
			p.roomSince = time.Time{}
		} else if p.roomSince = cmp.Or(p.roomSince, c.Now); c.Now.Sub(p.roomSince) > promptly {
			c.fault(Needless, "%s has to go, and waits though its batch has room", p)
		}
	}
}

// checkStandstill finds the waits that only a timeout could end, since every pod is in service and nothing is under way.
func (c *Cluster) checkStandstill() {
	busy := func(p *Pod) bool {
		return !p.available() || !notBegun(p) || p.had(func(call *Call) bool { return call.running })
	}
	if c.blind || c.troubled.Equal(c.Now) || !c.Namespace.Deleted.IsZero() || slices.ContainsFunc(c.Pods, busy) {
		c.stillSince = time.Time{}
		return
	}
	c.stillSince = cmp.Or(c.stillSince, c.Now)
	for _, p := range c.Pods {
		if c.wants(p, anyPod) != "" && c.stoodStillSince(cmp.Or(p.Set.deleted, p.Set.refusedSince)) {
			c.fault(Needless, "%s has to go, and waits though no pod is out of service or on its way", p)
		}
	}
}

// stoodStillSince reports whether both the standstill and a wait have lasted too long.
func (c *Cluster) stoodStillSince(since time.Time) bool {
	return !since.IsZero() && !c.stillSince.IsZero() && min(c.Now.Sub(since), c.Now.Sub(c.stillSince)) > slack
}

// mayBegin reports whether nothing could keep a StatefulSet's condemned pod waiting, or a broken one that is rolled back.
func (c *Cluster) mayBegin(p *Pod) bool {
	set := p.Set
	if !p.begun.IsZero() || p.Phase != Running || set == nil || set.Kind != StatefulSet || set.Gone || !set.Parallel || (!set.condemns(p) && (p.Ready || set.refusedPod != p)) {
		return false
	}
	busy := count(c.created, func(other *Pod) bool {
		return other.sameStage(p) && !other.begun.IsZero() && c.recent(other) && !p.fillsGapOf(other)
	})
	// A replica that was killed keeps its claim for a while.
	return !set.refusedSince.IsZero() && !c.blind && c.Now.Sub(c.down) > slack && len(p.stepsFor(c.wants(p, anyPod))) > 0 && (p.rule.Batch == 0 || busy < p.rule.Batch)
}

// recent reports whether the function could still be waiting for a pod, or for its replacement.
func (c *Cluster) recent(p *Pod) bool {
	return !p.since.IsZero() && (!p.gone || c.Now.Sub(p.Deleted) < p.rule.Timeout+promptly)
}

// checkRefusal requires a cause, and bounds how long a controller gets nowhere.
func (c *Cluster) checkRefusal(r Request) {
	switch p := r.Pod; {
	case c.troubled.Equal(c.Now) || c.blind || r.By == Collector || r.By == NamespaceController:
	case p.Phase == Pending && p.begun.IsZero() && !p.garbage():
		c.fault(Needless, "%s is held, and has never started", p)
	case r.By == Evictor:
		c.Seen["evictors that were told no"]++
		if c.BudgetAllows(p) && (!slices.ContainsFunc(c.created, c.recent) || c.stoodStillSince(c.stillSince)) && (!c.guards(p) || !c.Budget.queued) {
			c.fault(Needless, "the eviction of %s is refused, and no pod is out of service", p)
		}
	default:
		p.Set.refusedSince, p.Set.refusedPod = cmp.Or(p.Set.refusedSince, c.Now), p
		if refused := c.Now.Sub(p.Set.refusedSince); refused > p.rule.Timeout+slack && refused > c.limit(p)+slack {
			c.fault(HoldsEnd, "the controller of %s has been refused for %v", p, refused)
		}
	}
}
