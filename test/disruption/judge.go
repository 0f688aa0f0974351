package disruption

import (
	"cmp"
	"fmt"
	"slices"
	"time"
)

// Check is one of the function's promises.
type Check string

// The checks.
const (
	Asked        Check = "only a real request starts anything"
	Surplus      Check = "exactly the surplus goes"
	Reversal     Check = "a pod goes if its drain has begun, and is spared otherwise"
	Steps        Check = "each pod gets the steps of its rule and its reason, in order"
	Budgets      Check = "the budget counts the pods that are being drained"
	Replacements Check = "a replacement is never evicted"
	HoldsEnd     Check = "every hold ends in time"
)

const (
	// slack covers failed writes, a restart and the wait for a silent client.
	slack = 45 * time.Second
	// stale is how long after its last request a client has surely given up.
	stale = 30 * time.Second
)

// history is what has happened to a pod.
type history struct {
	// asked has the time of the last real request for each reason.
	asked map[Reason]time.Time
	// firstAsked is that of the first of all, and held is since when the gate has refused one that still stands.
	firstAsked, held time.Time
	// begun is when its first step was called, and begunFor the reasons that could explain its steps.
	begun    time.Time
	begunFor []Reason
	done     []string
	// budgetRefused is set if the budget stood in the way of a pod that had been drained.
	hasClient, evictedByFunction, budgetRefused bool
	// evictable is set if stock Kubernetes would have evicted it.
	evictable bool
	// called are the steps that have been called in it.
	called         []string
	refusedBlindly []time.Time
}

func (c *Cluster) fault(check Check, format string, args ...any) {
	c.Faults = append(c.Faults, string(check)+": "+fmt.Sprintf(format, args...))
}

func (c *Cluster) noteAsked(r Request) {
	if p := r.Pod; r.real() {
		p.asked[r.Reason], p.firstAsked = c.Now, cmp.Or(p.firstAsked, c.Now)
		p.evictable = p.evictable || (r.Reason == Eviction && c.BudgetAllows(p))
	}
}

// noteAnswer also bounds how long a controller is refused one pod while nothing is done about it.
func (c *Cluster) noteAnswer(r Request, answer Answer) {
	p := r.Pod
	if answer != Held || !r.real() || r.Reason == Delete {
		return
	}
	if r.Reason != Eviction {
		p.held = cmp.Or(p.held, c.Now)
	}
	if c.Blind && (r.Reason != Eviction || c.BudgetAllows(p)) {
		p.refusedBlindly = append(p.refusedBlindly, c.Now)
		// A caller that backs off is not at fault, so tries count as well as time.
		if tries := p.refusedBlindly; len(tries) > 3 && c.Now.Sub(tries[0]) > 2*c.limit(p)+slack && tries[len(tries)-3].Sub(tries[0]) > c.limit(p)+slack {
			c.fault(HoldsEnd, "%s is refused again and again by a function that cannot tell what to do", p)
		}
	}
}

// Forget notes that the function has lost what it had in memory, or has missed a request.
func (c *Cluster) Forget() {
	c.forgot = c.Now
	for _, p := range c.Pods {
		p.refusedBlindly = nil
	}
}

// limit is how long a pod may be held.
func (c *Cluster) limit(p *Pod) time.Duration {
	rule := c.Policy.ruleOf(p)
	if rule.holds() && (p.Health != Healthy || rule.couples()) {
		return c.Policy.MaxHold
	}
	return rule.Timeout
}

// lacks reports whether a pod has yet to get one of the steps. Any pod's call of a once step will do.
func (c *Cluster) lacks(p *Pod, steps []Step, reason Reason) bool {
	return slices.ContainsFunc(steps, func(step Step) bool {
		ran := step.Once && slices.ContainsFunc(c.created, func(other *Pod) bool { return slices.Contains(other.called, step.Path) })
		return slices.Contains(step.When, reason) && !slices.Contains(p.done, step.Path) && !ran
	})
}

// checkOnce lets a step that has succeeded run again only in a later teardown, or after a restart.
func (c *Cluster) checkOnce(p *Pod, step Step, reasons []Reason) {
	for _, other := range c.podsOf(p.Set, (*Pod).active) {
		if other != p && len(reasons) == 1 && slices.Equal(other.begunFor, reasons) && slices.Contains(other.done, step.Path) &&
			!other.budgetRefused && c.forgot.Before(other.begun) {
			c.fault(Steps, "%s gets %s, which has run in %s", p, step.Path, other)
		}
	}
}

// checkNoReplacement judges an eviction that the gate has not turned away.
func (c *Cluster) checkNoReplacement(who client, p *Pod) {
	// Until a slow client has shown its pace, it may mean the new pod.
	steady := (who.every == retryEvery || who.tries > 1) && c.Now.Sub(c.forgot) > 2*who.every
	if p != who.target && who.target.evictedByFunction && steady {
		c.fault(Replacements, "the client of %s, which the function evicted, is taken to mean %s", who.target, p)
	}
}

func (c *Cluster) checkNotFound(who client, p *Pod) {
	c.Seen["replacements that were spared"]++
	if p == who.target {
		c.fault(Replacements, "%s is said to be gone", p)
	}
}

// Interrupt notes that the gate is open, or that an operator has released everything.
func (c *Cluster) Interrupt() { c.interrupted = c.Now }

func (p *Pod) leavesFor(reasons ...Reason) bool {
	return slices.ContainsFunc(p.begunFor, func(reason Reason) bool { return slices.Contains(reasons, reason) })
}

// objection says why the function may not set about a pod for a reason just now, if it may not.
func (c *Cluster) objection(p *Pod, reason Reason) (Check, string) {
	at, asked := p.asked[reason]
	switch {
	case reason == Delete && p.Garbage():
	case !asked:
		return Asked, "nobody has asked for that"
	case reason == Eviction && c.Now.Sub(at) > stale && !p.evictable:
		return Asked, "its client has given up"
	case reason == Eviction && !c.budgetHasRoom(p):
		return Budgets, "the budget has no room"
	case reason != Eviction && c.wants(p) != reason:
		return Reversal, "its controller no longer wants that"
	case reason != Eviction && !c.inSurplus(p):
		return Surplus, "the pods that are being drained make up the surplus"
	}
	return "", ""
}

func (c *Cluster) budgetHasRoom(p *Pod) bool {
	// A pod that something else deleted a moment ago is not in the status that stock Kubernetes goes by either.
	lag := c.Budget != nil && c.Budget.CurrentHealthy > c.healthy(anyPod) && slices.ContainsFunc(c.Pods, func(other *Pod) bool {
		return other.Terminating() && !other.leavesFor(Eviction) || !other.Ready && other.leavesFor(Delete, ScaleIn, Rollout)
	})
	staying := func(other *Pod) bool { return other != p && !slices.Equal(other.begunFor, []Reason{Eviction}) }
	return !c.guards(p) || !p.available() || lag || c.healthy(staying) >= c.Budget.MinAvailable
}

// inSurplus reports whether a ReplicaSet can spare a pod besides those that are being drained for it.
func (c *Cluster) inSurplus(p *Pod) bool {
	if p.Set == nil || p.Set.Kind != ReplicaSet || p.Garbage() {
		return true
	}
	staying := c.podsOf(p.Set, func(other *Pod) bool {
		return other != p && other.active() && (!other.leavesFor(ScaleIn, Rollout) || other.leavesFor(Eviction))
	})
	return len(staying) >= p.Set.Replicas
}

// warrants returns those of the reasons that let the function act on a pod, and faults it if there is none.
func (c *Cluster) warrants(p *Pod, what string, reasons ...Reason) (valid []Reason) {
	check, why := Asked, "nobody has asked for that"
	for _, reason := range reasons {
		switch against, text := c.objection(p, reason); {
		case against == "" || p.leavesFor(reason):
			valid = append(valid, reason)
		case check == Asked:
			check, why = against, text
		}
	}
	if len(valid) == 0 {
		if check == Asked && len(p.asked) > 0 && !slices.ContainsFunc(reasons, func(r Reason) bool { return !p.asked[r].IsZero() }) {
			check = Steps
		}
		c.fault(check, "%s %s, which is for %v, but %s", p, what, reasons, why)
	}
	return valid
}

// Call is the function's call of a step. Unless the pod is Endless, it answers after a while.
func (c *Cluster) Call(p *Pod, path string, answer func(done bool)) {
	c.Tell("the function calls %s of %s", path, p)
	steps := c.Policy.stepsOf(p)
	n := slices.IndexFunc(steps, func(step Step) bool { return step.Path == path })
	if n < 0 {
		c.fault(Steps, "%s gets %s, which is not of its stage in its first rule", p, path)
		return
	}
	reasons := c.warrants(p, "gets "+path, steps[n].When...)
	inOrder := func(reason Reason) bool { return !c.lacks(p, steps[:n], reason) }
	if len(reasons) > 0 && p.Health == Healthy && !slices.ContainsFunc(reasons, inOrder) {
		c.fault(Steps, "%s gets %s before an earlier step is done", p, path)
	}
	if steps[n].Once {
		c.checkOnce(p, steps[n], reasons)
	}
	p.begun, p.called = cmp.Or(p.begun, c.Now), append(p.called, path)
	for _, reason := range reasons {
		if !p.leavesFor(reason) {
			p.begunFor = append(p.begunFor, reason)
		}
	}
	c.After(c.UpTo(pick(c.dice, 100*time.Millisecond, 6*time.Second)), func() {
		if p.Health == Healthy {
			p.done = append(p.done, path)
		}
		if p.Health != Endless {
			answer(p.Health == Healthy)
		}
		if c.unreadyWhenDrained && p.Ready {
			p.Ready = false
			c.changed(p.Set)
		}
	})
}

// Delete is the function's delete of a pod.
func (c *Cluster) Delete(p *Pod) {
	c.Tell("the function deletes %s", p)
	if !p.Terminating() {
		c.checkDrained(p, c.warrants(p, "is deleted", Delete, ScaleIn, Rollout))
		c.terminate(p)
	}
}

// Evict is the function's eviction of a pod. It reports whether the budget allowed that.
func (c *Cluster) Evict(p *Pod) bool {
	allowed := c.BudgetAllows(p)
	c.Tell("the function evicts %s: allowed %v", p, allowed)
	p.budgetRefused = p.budgetRefused || !allowed
	if allowed && !p.Terminating() {
		c.checkDrained(p, c.warrants(p, "is evicted", Eviction))
		c.Seen["evictions that the function finished"]++
		p.evictedByFunction = true
		c.evict(p)
	}
	return allowed
}

// checkLetThrough judges a request that the gate did not hold.
func (c *Cluster) checkLetThrough(p *Pod, reason Reason) {
	if c.Gate == nil || p.Terminating() {
		return
	}
	if reason != Eviction && p.Phase == Running && !c.Blind && p.begun.IsZero() && !c.inSurplus(p) && c.interrupted.Before(p.firstAsked.Add(-slack)) {
		c.fault(Surplus, "%s is let through, and the pods that are being drained make up the surplus", p)
	}
	c.checkDrained(p, append([]Reason{reason}, p.begunFor...))
}

// checkDrained requires all the steps of one of the reasons for which a pod goes.
func (c *Cluster) checkDrained(p *Pod, reasons []Reason) {
	for _, reason := range reasons {
		steps := c.Policy.stepsFor(p, reason)
		if !c.lacks(p, steps, reason) {
			if len(steps) > 0 {
				c.Seen["drains for "+string(reason)]++
			}
			return
		}
	}
	timedOut := !p.firstAsked.IsZero() && c.Now.Sub(p.firstAsked) >= c.Policy.ruleOf(p).Timeout
	switch {
	case len(reasons) == 0, c.Blind, p.Phase != Running, c.interrupted.After(p.firstAsked.Add(-slack)):
	// The other property tests judge the timeouts that the pods of a deletion share.
	case p.Garbage():
	case timedOut && (p.Health != Healthy || c.Policy.ruleOf(p).couples()), p.Health == Failing && !p.begun.IsZero():
		c.Seen["pods that could not be drained"]++
	default:
		c.fault(Steps, "%s goes for %v with only %v done", p, reasons, p.done)
	}
}

// checkHolds bounds each drain, and each wait of a StatefulSet's controller.
func (c *Cluster) checkHolds() {
	for _, p := range c.Pods {
		if p.Terminating() || p.Garbage() {
			continue
		}
		if !p.held.IsZero() && p.begun.IsZero() && c.wants(p) == "" {
			p.held = time.Time{}
			c.Seen["pods that were spared"]++
		}
		if p.leavesFor(Eviction) && !c.BudgetAllows(p) {
			p.budgetRefused = true
		}
		since := p.begun
		if since.IsZero() && !c.Blind && p.Set != nil && p.Set.Kind == StatefulSet {
			since = p.held
		}
		if limit := c.limit(p); !since.IsZero() && !p.budgetRefused && c.Now.Sub(since) > limit+slack {
			c.fault(HoldsEnd, "%s has been held for %v, and its limit is %v", p, c.Now.Sub(since), limit)
		}
	}
}

// checkRest judges the namespace once nothing more will happen in it.
func (c *Cluster) checkRest() {
	stuck := func(p *Pod) bool { return p.budgetRefused }
	for _, p := range c.Pods {
		switch {
		case !p.begun.IsZero() && !p.budgetRefused:
			c.fault(Reversal, "%s has been drained, and stays", p)
		// A drained pod that the budget keeps may be unready, and its controller waits for that.
		case p.Phase != Failed && c.wants(p) != "" && len(c.podsOf(p.Set, stuck)) == 0:
			c.fault(HoldsEnd, "%s is never let go for %s", p, c.wants(p))
		}
	}
}
