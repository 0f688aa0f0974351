package disruption

import (
	"slices"
	"time"
)

// budgetLabel marks the pods that the budget selects.
const budgetLabel = "guarded"

// Budget is a PodDisruptionBudget.
type Budget struct {
	// MinAvailable counts unless MaxUnavailable is set.
	MinAvailable, MaxUnavailable int
	// CurrentHealthy, DesiredHealthy and Allowed are its status, which lags.
	CurrentHealthy, DesiredHealthy, Allowed int

	// counted are the pods that Allowed takes for healthy.
	counted []*Pod
	queued  bool
}

func (c *Cluster) guards(p *Pod) bool { return c.Budget != nil && p.Labels[budgetLabel] != "" }

func (c *Cluster) enqueueBudget() {
	if c.Budget != nil && !c.Budget.queued {
		c.Budget.queued = true
		c.After(c.UpTo(200*time.Millisecond, 200*time.Millisecond, 3*time.Second), c.syncBudget)
	}
}

// syncBudget is the disruption controller. For maxUnavailable it needs each pod's owner, and allows nothing without.
func (c *Cluster) syncBudget() {
	b := c.Budget
	b.queued = false
	var counted []*Pod
	var workloads []*Set
	expected := 0
	for _, p := range c.Pods {
		if !c.guards(p) {
			continue
		}
		if b.MaxUnavailable > 0 && p.garbage() {
			b.Allowed = 0
			return
		}
		if p.available() {
			counted = append(counted, p)
		}
		if p.Set != nil {
			if sets, replicas := p.Set.workload(); !slices.Contains(workloads, p.Set) {
				workloads, expected = append(workloads, sets...), expected+replicas
			}
		}
	}
	b.counted, b.CurrentHealthy, b.DesiredHealthy = counted, len(counted), b.MinAvailable
	if b.MaxUnavailable > 0 {
		b.DesiredHealthy = max(expected-b.MaxUnavailable, 0)
	}
	b.Allowed = max(b.CurrentHealthy-b.DesiredHealthy, 0)
}

// BudgetAllows is the API server's check of an eviction, which follows admission.
func (c *Cluster) BudgetAllows(p *Pod) bool {
	switch b := c.Budget; {
	case !c.guards(p) || p.Phase != Running || p.Terminating():
		return true
	case !p.Ready && b.CurrentHealthy >= b.DesiredHealthy && b.DesiredHealthy > 0:
		return true
	default:
		return b.Allowed > 0
	}
}

func (c *Cluster) evict(p *Pod) {
	if b := c.Budget; c.guards(p) && p.available() {
		b.Allowed--
		b.counted = slices.DeleteFunc(b.counted, func(other *Pod) bool { return other == p })
	}
	p.Evicted = p.Evicted || !p.Terminating()
	c.terminate(p)
}

// Evict is the function's eviction of a pod. It reports whether the budget allowed that.
func (c *Cluster) Evict(p *Pod) bool {
	allowed := c.BudgetAllows(p)
	c.Tell("the function evicts %s: allowed %v", p, allowed)
	if allowed {
		c.checkStop(p)
		c.evict(p)
	} else {
		c.Seen["drained pods that their budget refused"]++
	}
	return allowed
}

// drainNode evicts a few pods at once. Like kubectl drain it asks again by name, until it is told yes or gives up.
func (c *Cluster) drainNode() {
	dryRun, until := c.OneIn(8), c.Now.Add(c.UpTo(time.Second, 30*time.Second, 5*time.Minute))
	every := time.Second + c.UpTo(5*time.Second, 20*time.Second, 90*time.Second)
	var ask func(name string)
	ask = func(name string) {
		if p := c.Pod(name); p != nil && !c.admit(Request{Pod: p, By: Evictor, DryRun: dryRun}) && c.Now.Add(every).Before(until) {
			c.After(every, func() { ask(name) })
		}
	}
	for _, n := range c.Perm(len(c.Pods))[:min(len(c.Pods), 1+c.IntN(4))] {
		name := c.Pods[n].Name
		c.After(c.UpTo(5*time.Millisecond), func() { ask(name) })
	}
}

// deschedule wants one pod. It takes a refusal for no, and tries the next.
func (c *Cluster) deschedule() {
	for _, n := range c.Perm(len(c.Pods)) {
		if p := c.Pods[n]; !p.Terminating() && c.admit(Request{Pod: p, By: Evictor}) {
			return
		}
	}
}
