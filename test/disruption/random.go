package disruption

import (
	"io"
	"math/rand/v2"
	"slices"
	"time"
)

// Settled is when the workloads of a scenario have started, and its user begins.
const Settled = time.Minute

// Random returns the scenario of a seed, with its agenda: some workloads, and a user
// who scales, rolls, evicts and deletes them, and often thinks again. The story may be nil.
func Random(seed uint64, story io.Writer) *Cluster {
	d := dice{rand.New(rand.NewPCG(seed, 3))}
	c := &Cluster{
		Now: time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC), Policy: randomPolicy(d), Changed: func() {}, Story: story,
		judge: judge{Seen: map[string]int{}}, dice: d, unreadyWhenDrained: d.OneIn(2),
	}
	var workloads []workload
	for _, name := range []string{"db", "web", "queue"}[:1+d.IntN(3)] {
		workloads = append(workloads, c.addWorkload(name))
	}
	if d.OneIn(2) {
		c.After(Settled-time.Second, func() {
			c.Budget = &Budget{MaxUnavailable: pick(d, 0, 0, 1, 2)}
			c.Budget.MinAvailable = max(count(c.Pods, c.guards)-pick(d, 0, 1, 1, 1, 2), 0)
			c.Tell("the budget is %+v", *c.Budget)
			c.syncBudget()
		})
	}
	for range 1 + d.IntN(5) {
		c.After(c.Sometime(), func() { c.act(workloads) })
	}
	for range c.IntN(3) {
		c.After(c.Sometime(), c.shiftWork)
	}
	return c
}

// Sometime is a delay from the start to a moment when drains may be under way.
func (c *Cluster) Sometime() time.Duration { return Settled + c.soon() }

func (c *Cluster) soon() time.Duration {
	return c.UpTo(200*time.Millisecond, 3*time.Second, 20*time.Second, 20*time.Second, 2*time.Minute)
}

// workload is what a user edits: a Set, or else a Deployment.
type workload struct {
	set        *Set
	deployment *Deployment
}

func (c *Cluster) addWorkload(name string) workload {
	labels := map[string]string{"app": name, groupLabel: pick(c.dice, "a", "a", "b")}
	for _, label := range pick(c.dice, []string{narrow, broad}, []string{broad}, []string{broad}, []string{broad}, []string{broad, lastLabel}, []string{broad, lastLabel}, nil) {
		labels[label] = "true"
	}
	if !c.OneIn(4) {
		labels[budgetLabel] = "true"
	}
	set := &Set{Kind: ReplicaSet, Name: name, Labels: labels, Replicas: 2 + c.IntN(4)}
	switch c.IntN(7) {
	case 0, 1, 2:
		d := &Deployment{Name: name, Labels: labels, Replicas: set.Replicas, MaxUnavailable: c.IntN(3), Recreate: c.OneIn(6)}
		if d.MaxUnavailable == 0 || c.OneIn(2) {
			d.MaxSurge = 1
		}
		c.Deployments = append(c.Deployments, d)
		c.Tell("%+v", *d)
		c.syncDeployment(d)
		return workload{deployment: d}
	case 3, 4, 5:
		set.Kind, set.Parallel, set.OnDelete = StatefulSet, c.OneIn(2), c.OneIn(8)
		set.Start, set.Partition = pick(c.dice, 0, 0, 8), pick(c.dice, 0, 0, 0, 2)
	}
	c.Sets = append(c.Sets, set)
	c.Tell("%+v", *set)
	c.edit(set, func() {})
	return workload{set: set}
}

func (c *Cluster) act(all []workload) {
	switch n, w := c.IntN(29), pick(c.dice, all...); {
	case n < 6:
		by := pick(c.dice, 1, 1, 2, 3, 5)
		c.change(w, func(replicas, _ *int) { *replicas = max(*replicas-by, 0) })
	case n < 11:
		next := pick(c.dice, 1, 1, 2, 3, missingImage, neverReady)
		c.change(w, func(_, template *int) { *template = next })
	case n < 12 && w.set != nil && w.set.Kind == StatefulSet && !w.set.Gone:
		c.edit(w.set, func() { w.set.Start++ })
	case n < 18:
		c.drainNode()
		// The budget may lose its room while the evicted pods drain.
		for range c.IntN(4) {
			c.After(c.UpTo(time.Second), c.breakPod)
		}
	case n < 21:
		c.deschedule()
	case n < 22:
		c.breakPod()
	case n < 23:
		c.forge()
	case n < 24:
		c.deleteWorkload(w, c.OneIn(2))
	case n < 27:
		c.deleteNamespace(all)
	default:
		// An uninstall.
		for _, w := range all {
			c.After(c.UpTo(time.Second), func() { c.deleteWorkload(w, false) })
		}
	}
}

// change edits a workload, and often undoes that.
func (c *Cluster) change(w workload, edit func(replicas, template *int)) {
	apply := func(edit func(replicas, template *int)) {
		switch d := w.deployment; {
		case d != nil && !d.Gone:
			edit(&d.Replicas, &d.Template)
			c.Tell("%s has %d replicas, template %d", d.Name, d.Replicas, d.Template)
			c.syncDeployment(d)
			c.enqueueBudget()
			c.Changed()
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

// forge asks the gate about each pod in the name of someone who wants nothing.
func (c *Cluster) forge() {
	for _, p := range slices.Clone(c.Pods) {
		if p.Set != nil {
			c.admit(Request{Pod: p, By: pick(c.dice, Collector, Controller, Evictor), Forged: true})
		}
	}
}

// breakPod ends a pod's process, or only its readiness, for good.
func (c *Cluster) breakPod() {
	if len(c.Pods) > 0 {
		p := pick(c.dice, c.Pods...)
		p.Phase, p.Ready = pick(c.dice, Failed, p.Phase), false
		c.Tell("%s fails, and is %s", p, p.Phase)
		c.changed(p)
	}
}

func (c *Cluster) deleteWorkload(w workload, orphan bool) {
	sets := []*Set{w.set}
	if w.deployment != nil {
		// Orphaning a Deployment would change nothing for its pods.
		sets, orphan, w.deployment.Gone = w.deployment.sets, false, true
	}
	for _, set := range sets {
		if set.Gone {
			continue
		}
		c.Tell("%s is deleted: orphan %v", set.Name, orphan)
		for _, p := range c.podsOf(set, func(*Pod) bool { return orphan }) {
			p.Set = nil
			c.changed(p)
		}
		set.Gone, set.deleted, c.stillSince = true, c.Now, time.Time{}
		c.enqueue(set)
		c.enqueueBudget()
		c.Changed()
	}
}
