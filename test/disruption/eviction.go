package disruption

import "time"

// BudgetLabel marks the pods that the budget selects.
const BudgetLabel = "guarded"

const (
	// retryEvery is how often kubectl drain asks again, and patience how long a client goes on.
	retryEvery = 5 * time.Second
	patience   = 5 * time.Minute
)

// Budget is a PodDisruptionBudget with a whole number as minAvailable.
type Budget struct {
	MinAvailable int
	// CurrentHealthy and Allowed are its status, which lags.
	CurrentHealthy, Allowed int

	queued bool
}

func (c *Cluster) guards(p *Pod) bool { return c.Budget != nil && p.Labels[BudgetLabel] != "" }

func (c *Cluster) healthy(is func(*Pod) bool) (count int) {
	for _, p := range c.Pods {
		if c.guards(p) && p.available() && is(p) {
			count++
		}
	}
	return count
}

func (c *Cluster) enqueueBudget() {
	if c.Budget != nil && !c.Budget.queued {
		c.Budget.queued = true
		c.After(c.UpTo(200*time.Millisecond), c.syncBudget)
	}
}

func (c *Cluster) syncBudget() {
	if b := c.Budget; b != nil {
		b.queued, b.CurrentHealthy = false, c.healthy(anyPod)
		b.Allowed = max(b.CurrentHealthy-b.MinAvailable, 0)
	}
}

// BudgetAllows is the answer to a dry run of an eviction that admission lets through.
func (c *Cluster) BudgetAllows(p *Pod) bool {
	switch b := c.Budget; {
	case !c.guards(p) || p.Phase != Running || p.Terminating():
		return true
	case !p.Ready && b.CurrentHealthy >= b.MinAvailable && b.MinAvailable > 0:
		return true
	default:
		return b.Allowed > 0
	}
}

func (c *Cluster) evict(p *Pod) {
	if c.guards(p) && p.available() {
		c.Budget.Allowed--
	}
	c.terminate(p)
}

// client evicts one pod. Like kubectl drain it knows only the name, and sends no precondition.
type client struct {
	// target is the pod that it last met.
	target *Pod
	dryRun bool
	// every is its wait between two tries, and until when it gives up.
	every time.Duration
	until time.Time
	tries int
}

func (c *Cluster) askToEvict(who client) {
	p := c.Pod(who.target.Name)
	if p == nil {
		return
	}
	// Admission comes before the budget.
	answer := c.admit(Request{Pod: p, Reason: Eviction, DryRun: who.dryRun})
	if answer == NotFound {
		c.checkNotFound(who, p)
		return
	}
	c.checkNoReplacement(who, p)
	if answer == Allowed && c.BudgetAllows(p) {
		if !who.dryRun {
			c.checkLetThrough(p, Eviction)
			c.evict(p)
		}
		return
	}
	who.target, who.tries = p, who.tries+1
	if c.Now.Add(who.every).Before(who.until) {
		c.After(who.every, func() { c.askToEvict(who) })
	}
}
