package disruption

import "slices"

// out reports whether a pod is out of service by the function's doing.
func (c *Cluster) out(p *Pod) bool {
	return p.served && ((!p.gone && p.Phase != Failed) || (p.unreplaced && c.Now.Sub(p.Deleted) < p.rule.Timeout))
}

// startsAfresh reports whether a deletion follows a teardown that a timeout or a release has ended, and so does not wait for a pod of that.
func (c *Cluster) startsAfresh(p, other *Pod) bool {
	stoppedBefore := func(earlier *Pod) bool {
		return earlier.Terminating() && earlier.Deleted.Before(p.Set.deleted.Add(slack))
	}
	return p.garbage() && stoppedBefore(other) && slices.ContainsFunc(c.created, func(ended *Pod) bool {
		return ended.cutShort && ended.sameGroup(p) && stoppedBefore(ended)
	})
}

// fillsGapOf reports whether an unready pod is in the place of one that has gone. The two are one pod out of service.
func (p *Pod) fillsGapOf(old *Pod) bool {
	if p.Ready || !old.gone || p.Set == nil {
		return false
	}
	sets, _ := p.Set.workload()
	return slices.Contains(sets, old.Set) && (p.Set.Kind == ReplicaSet || p.Name == old.Name)
}

func (c *Cluster) checkBatch(p *Pod) {
	out := slices.DeleteFunc(slices.Clone(c.created), func(other *Pod) bool {
		return !c.out(other) || !other.sameStage(p) || c.startsAfresh(p, other) || p.fillsGapOf(other)
	})
	if p.rule.Batch > 0 && len(out) >= p.rule.Batch {
		c.fault(Batch, "%s is begun besides %v", p, out)
	}
	if len(out) > 0 {
		c.Seen["pods that were begun besides others"]++
	}
}

// checkBudget goes by the pods, and also by the status: what its lag allows, it allows in stock Kubernetes too.
func (c *Cluster) checkBudget(p *Pod) {
	if !c.guards(p) || !p.available() {
		return
	}
	b := c.Budget
	staying := count(c.Pods, func(other *Pod) bool { return c.guards(other) && other.available() && notBegun(other) })
	if begun := count(b.counted, func(other *Pod) bool { return !notBegun(other) && !other.Terminating() }); staying <= b.DesiredHealthy && b.Allowed <= begun {
		c.fault(Budgets, "%s is evicted with %d pods in service, of which the budget needs %d", p, staying, b.DesiredHealthy)
	}
}

// checkMaxUnavailable leaves it to the controller unless that takes a begun pod for available.
func (c *Cluster) checkMaxUnavailable(p *Pod) {
	sets, replicas := p.Set.workload()
	maxUnavailable := 1
	if d := p.Set.Deployment; d != nil {
		if maxUnavailable = d.MaxUnavailable; d.Recreate {
			return
		}
	}
	staying := count(c.Pods, func(other *Pod) bool { return slices.Contains(sets, other.Set) && other.available() && notBegun(other) })
	if p.Ready && staying < c.availableIn(sets...) && staying <= replicas-maxUnavailable {
		c.fault(MaxUnavailable, "%s goes with %d of %d pods in service, and maxUnavailable is %d", p, staying, replicas, maxUnavailable)
	}
}

// noteReady takes a pod that has started for the replacement of one that the function began.
func (c *Cluster) noteReady(p *Pod) {
	if p.Set == nil {
		return
	}
	waiting := c.unreplaced(p.Set, func(old *Pod) bool { return p.Set.Kind == ReplicaSet || old.Name == p.Name })
	if len(waiting) > 0 {
		waiting[0].unreplaced, waiting[0].replacedEarly = false, p.Set.Kind == ReplicaSet
	}
}

// unreplaced returns a workload's pods that await a replacement, first the one that would count for longest.
func (c *Cluster) unreplaced(set *Set, is func(*Pod) bool) []*Pod {
	sets, _ := set.workload()
	pods := slices.DeleteFunc(slices.Clone(c.created), func(p *Pod) bool { return !p.unreplaced || !slices.Contains(sets, p.Set) || !is(p) })
	slices.SortStableFunc(pods, func(a, b *Pod) int { return b.begun.Compare(a.begun) })
	return pods
}

// noteReplacements stops waiting for those that a workload does not want.
func (c *Cluster) noteReplacements() {
	for _, p := range c.created {
		switch set := p.Set; {
		case !p.unreplaced:
		case p.gone && c.Now.Sub(p.Deleted) >= p.rule.Timeout:
			p.unreplaced = false // or it would take the replacement of a later pod
		case set == nil || set.Gone || slices.ContainsFunc(p.reasons, func(r Reason) bool { return r.strength() > Rollout.strength() }):
			p.unreplaced = false
		case set.Deployment != nil && set.Deployment.Recreate && set.Template != set.Deployment.Template:
			p.unreplaced = false // none comes while an old pod is left
		case set.Kind == StatefulSet:
			p.unreplaced = !set.condemns(p)
		case p.Terminating():
			sets, replicas := set.workload()
			if waiting := c.unreplaced(set, (*Pod).Terminating); len(waiting) > replicas-c.availableIn(sets...) {
				waiting[0].unreplaced = false
			}
			// A new pod stands in for whichever goes first.
			for _, other := range c.Pods {
				if p.gone && p.unreplaced && other.replacedEarly && slices.Contains(sets, other.Set) {
					p.unreplaced, other.unreplaced, other.replacedEarly = false, true, false
				}
			}
		}
	}
}
