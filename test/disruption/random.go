package disruption

import (
	"math/rand/v2"
	"slices"
	"time"
)

// settled is when the workloads of a scenario have started, and its user begins.
const settled = time.Minute

// Random returns the scenario of a seed, with its agenda: two workloads, and a user
// who scales, rolls, evicts and deletes them, and often thinks again.
func Random(seed uint64) *Cluster {
	d := dice{rand.New(rand.NewPCG(seed, 3))}
	c := &Cluster{
		Now: time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC), Policy: randomPolicy(d), Changed: func() {}, Seen: map[string]int{},
		dice: d, unreadyWhenDrained: d.OneIn(2),
	}
	workloads := []workload{c.addWorkload("db"), c.addWorkload("web")}
	if d.OneIn(2) {
		c.After(settled-time.Second, func() {
			c.Budget = &Budget{}
			c.Budget.MinAvailable = max(c.healthy(anyPod)-pick(d, 0, 1, 1, 1, 2), 0)
			c.Tell("the budget needs %d pods", c.Budget.MinAvailable)
			c.changed(nil)
		})
	}
	for range 1 + d.IntN(4) {
		c.After(c.Sometime(), func() { c.act(pick(d, workloads...)) })
	}
	return c
}

// Sometime is a delay from the start to a moment when drains may be under way.
func (c *Cluster) Sometime() time.Duration { return settled + c.soon() }

func (c *Cluster) soon() time.Duration {
	return c.UpTo(pick(c.dice, 200*time.Millisecond, 3*time.Second, 20*time.Second, 2*time.Minute))
}

// workload is what a user edits: a Set, or else a Deployment.
type workload struct {
	set        *Set
	deployment *Deployment
}

func (c *Cluster) addWorkload(name string) workload {
	labels := map[string]string{"app": name}
	for _, label := range pick(c.dice, []string{Narrow, Broad}, []string{Narrow}, []string{Broad}, []string{Broad}, nil) {
		labels[label] = "true"
	}
	if !c.OneIn(4) {
		labels[BudgetLabel] = "true"
	}
	set := &Set{Kind: ReplicaSet, Name: name, Labels: labels, Replicas: 2 + c.IntN(4)}
	switch c.IntN(5) {
	case 0, 1:
		d := &Deployment{Name: name, Labels: labels, Replicas: set.Replicas, Recreate: c.OneIn(4)}
		c.Deployments = append(c.Deployments, d)
		c.syncDeployment(d)
		return workload{deployment: d}
	case 2, 3:
		set.Kind, set.Parallel, set.OnDelete = StatefulSet, c.OneIn(2), c.OneIn(8)
		set.Start, set.Partition = pick(c.dice, 0, 0, 8), pick(c.dice, 0, 0, 0, 2)
	}
	c.Sets = append(c.Sets, set)
	c.Tell("%+v", *set)
	c.edit(set, func() {})
	return workload{set: set}
}

func (c *Cluster) act(w workload) {
	switch n := c.IntN(21); {
	case n < 6:
		by := 1 + c.IntN(3)
		c.change(w, func(replicas, _ *int) { *replicas = max(*replicas-by, 0) })
	case n < 10:
		c.change(w, func(_, template *int) { *template++ })
	case n < 11 && w.set != nil && w.set.Kind == StatefulSet && !w.set.Gone:
		c.edit(w.set, func() { w.set.Start++ })
	case n < 17:
		c.drainNode()
	case n < 18:
		c.breakPod()
	case n < 19:
		c.forge()
	default:
		c.deleteWorkload(w, c.OneIn(3))
	}
}

// change edits a workload, and every other time undoes that.
func (c *Cluster) change(w workload, edit func(replicas, template *int)) {
	apply := func(edit func(replicas, template *int)) {
		switch d := w.deployment; {
		case d != nil && !d.Gone:
			edit(&d.Replicas, &d.Template)
			c.Tell("%s has %d replicas, template %d", d.Name, d.Replicas, d.Template)
			c.syncDeployment(d)
		case d == nil && !w.set.Gone:
			c.edit(w.set, func() { edit(&w.set.Replicas, &w.set.Template) })
		}
	}
	var before [2]int
	apply(func(replicas, template *int) {
		before = [2]int{*replicas, *template}
		edit(replicas, template)
	})
	if c.OneIn(2) {
		c.After(c.soon(), func() { apply(func(replicas, template *int) { *replicas, *template = before[0], before[1] }) })
	}
}

// drainNode evicts a few pods at once. No pod gets two clients, of which the second would meet its replacement.
func (c *Cluster) drainNode() {
	dryRun, until := c.OneIn(5), c.Now.Add(pick(c.dice, 0, patience, patience))
	every := pick(c.dice, retryEvery, retryEvery, 20*time.Second, time.Minute)
	for _, n := range c.Perm(len(c.Pods))[:min(len(c.Pods), 1+c.IntN(3))] {
		if p := c.Pods[n]; !p.hasClient {
			p.hasClient = true
			c.After(c.UpTo(5*time.Millisecond), func() { c.askToEvict(client{target: p, dryRun: dryRun, every: every, until: until}) })
		}
	}
}

// forge asks the gate about each pod in the name of someone who wants nothing.
func (c *Cluster) forge() {
	for _, p := range slices.Clone(c.Pods) {
		if p.Set != nil {
			c.admit(Request{Pod: p, Reason: pick(c.dice, Delete, ScaleIn, Eviction), Forged: true})
		}
	}
}

// breakPod ends a pod's process for good.
func (c *Cluster) breakPod() {
	if len(c.Pods) > 0 {
		p := pick(c.dice, c.Pods...)
		p.Phase, p.Ready = Failed, false
		c.Tell("%s fails", p)
		c.syncBudget()
		c.changed(p.Set)
	}
}

func (c *Cluster) deleteWorkload(w workload, orphan bool) {
	sets := []*Set{w.set}
	if w.deployment != nil {
		// Orphaning a Deployment would change nothing for its pods.
		sets, orphan, w.deployment.Gone = c.setsOf(w.deployment), false, true
	}
	for _, set := range slices.DeleteFunc(sets, func(set *Set) bool { return set.Gone }) {
		c.Tell("%s is deleted: orphan %v", set.Name, orphan)
		for _, p := range c.podsOf(set, func(*Pod) bool { return orphan }) {
			p.Set = nil
		}
		set.Gone = true
		c.changed(set)
	}
}
