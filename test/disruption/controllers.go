package disruption

import (
	"cmp"
	"fmt"
	"slices"
	"time"
)

// Kind is a Set's kind.
type Kind string

// The kinds.
const (
	StatefulSet Kind = "StatefulSet"
	ReplicaSet  Kind = "ReplicaSet"
)

// Set is a StatefulSet or a ReplicaSet.
type Set struct {
	Kind               Kind
	Name               string
	Labels             map[string]string
	Replicas, Template int
	Generation         int
	Gone               bool
	// Status is what its controller last wrote.
	Status SetStatus

	// These are a StatefulSet's.
	Start, Partition   int
	Parallel, OnDelete bool

	// Deployment is nil for a ReplicaSet on its own, and Revision numbers those of a Deployment.
	Deployment *Deployment
	Revision   int

	queued   bool
	failures int
}

// SetStatus lags behind its Set.
type SetStatus struct{ Generation, Template, CurrentTemplate int }

// Deployment rolls with a maxSurge of one and a maxUnavailable of one, unless it recreates.
type Deployment struct {
	Name               string
	Labels             map[string]string
	Replicas, Template int
	Recreate, Gone     bool
	// Revision is that of its newest ReplicaSet.
	Revision int
}

// edit changes a set's spec.
func (c *Cluster) edit(set *Set, change func()) {
	change()
	set.Generation++
	c.Tell("%s has %d replicas from %d, template %d, partition %d", set.Name, set.Replicas, set.Start, set.Template, set.Partition)
	c.changed(set)
}

func (c *Cluster) enqueue(set *Set) {
	if set.queued {
		return
	}
	set.queued = true
	c.After(c.UpTo(100*time.Millisecond), func() {
		set.queued = false
		if c.sync(set) {
			set.failures = 0
			return
		}
		// As in a work queue, a change does not wait for the backoff, and only the last retry is kept.
		set.failures++
		failures := set.failures
		c.After(min(5*time.Millisecond<<min(failures, 20), 1000*time.Second), func() {
			if set.failures == failures {
				c.enqueue(set)
			}
		})
	})
}

// sync is one turn of the set's controller, or of the collector. It fails if a delete is refused.
func (c *Cluster) sync(set *Set) bool {
	if set.Gone {
		return c.deleteAll(Delete, c.podsOf(set, func(p *Pod) bool { return !p.Terminating() }))
	}
	if set.Deployment != nil {
		c.syncDeployment(set.Deployment)
	}
	status := SetStatus{Generation: set.Generation, Template: set.Template, CurrentTemplate: set.Status.CurrentTemplate}
	if len(c.podsOf(set, func(p *Pod) bool { return p.Template != set.Template })) == 0 {
		status.CurrentTemplate = set.Template
	}
	// The controllers write the status last, even after a refusal.
	if status != set.Status {
		defer c.After(c.UpTo(20*time.Millisecond), func() {
			if status.Generation >= set.Status.Generation {
				set.Status = status
				c.changed(nil)
			}
		})
	}
	if set.Kind == StatefulSet {
		return c.syncStatefulSet(set)
	}
	return c.syncReplicaSet(set)
}

func (c *Cluster) deleteAll(reason Reason, pods []*Pod) bool {
	all := true
	for _, p := range pods {
		all = c.deleteFor(reason, p) && all
	}
	return all
}

// wants is why the pod's controller, or the collector, would have it gone, whatever it first waits for.
func (c *Cluster) wants(p *Pod) Reason {
	switch set := p.Set; {
	case set == nil:
	case set.Gone:
		return Delete
	case set.Kind == ReplicaSet:
		if len(c.podsOf(set, (*Pod).active)) > set.Replicas {
			return set.shrinksFor()
		}
	case p.Ordinal < set.Start || p.Ordinal >= set.Start+set.Replicas:
		return ScaleIn
	case !set.OnDelete && p.Ordinal-set.Start >= set.Partition && p.Template != set.Template:
		return Rollout
	}
	return ""
}

// shrinksFor goes by what the user did: a Deployment that is rolled back has not scaled in.
func (set *Set) shrinksFor() Reason {
	if d := set.Deployment; d != nil && (set.Revision < d.Revision || set.Replicas < d.Replicas) {
		return Rollout
	}
	return ScaleIn
}

// syncStatefulSet fills the range, then removes what is outside it, and only then updates.
func (c *Cluster) syncStatefulSet(set *Set) bool {
	var replicas []*Pod
	for ordinal := set.Start; ordinal < set.Start+set.Replicas; ordinal++ {
		p := c.Pod(fmt.Sprint(set.Name, "-", ordinal))
		switch {
		case p == nil && ordinal-set.Start < set.Partition:
			c.create(set, ordinal, set.Status.CurrentTemplate)
		case p == nil:
			c.create(set, ordinal, set.Template)
		case p.Phase == Failed && !p.Terminating():
			// To admission this looks like any other delete of the controller's.
			if !c.deleteFor(Rollout, p) {
				return false
			}
		}
		if p = c.Pod(fmt.Sprint(set.Name, "-", ordinal)); !p.available() && !set.Parallel {
			return true
		}
		replicas = append(replicas, p)
	}
	if done, ok := c.removeCondemned(set); !done {
		return ok
	}
	for _, p := range slices.Backward(replicas[min(set.Partition, len(replicas)):]) {
		if c.wants(p) == Rollout && !p.Terminating() {
			return c.deleteFor(Rollout, p)
		}
		if !p.available() {
			break
		}
	}
	return true
}

// removeCondemned asks for the highest ordinal first, and for no other once it is refused.
func (c *Cluster) removeCondemned(set *Set) (done, ok bool) {
	condemned := c.podsOf(set, func(p *Pod) bool { return c.wants(p) == ScaleIn })
	slices.SortFunc(condemned, func(a, b *Pod) int { return b.Ordinal - a.Ordinal })
	for i, p := range condemned {
		waits := !p.available() && slices.ContainsFunc(condemned[i+1:], func(lower *Pod) bool { return !lower.available() })
		switch {
		case !set.Parallel && (p.Terminating() || waits):
			return false, true
		case p.Terminating():
		case !c.deleteFor(ScaleIn, p):
			return false, false
		case !set.Parallel:
			return false, true
		}
	}
	return true, true
}

// syncReplicaSet asks for its whole surplus at once: pods without a node, then unready ones, then any.
func (c *Cluster) syncReplicaSet(set *Set) bool {
	pods := c.podsOf(set, (*Pod).active)
	for range set.Replicas - len(pods) {
		c.create(set, len(c.created), set.Template)
	}
	rank := func(p *Pod) int { return slices.Index([]bool{p.Phase == Pending, !p.Ready, true}, true) }
	c.Shuffle(len(pods), func(i, j int) { pods[i], pods[j] = pods[j], pods[i] })
	slices.SortStableFunc(pods, func(a, b *Pod) int { return cmp.Compare(rank(a), rank(b)) })
	return c.deleteAll(set.shrinksFor(), pods[:max(len(pods)-set.Replicas, 0)])
}

func (c *Cluster) setsOf(d *Deployment) []*Set {
	return slices.DeleteFunc(slices.Clone(c.Sets), func(set *Set) bool { return set.Deployment != d })
}

func (c *Cluster) syncDeployment(d *Deployment) {
	if d.Gone {
		return
	}
	newest := c.newestSet(d)
	old := slices.DeleteFunc(c.setsOf(d), func(set *Set) bool { return set == newest })
	scale := func(set *Set, replicas int) {
		if replicas != set.Replicas {
			c.edit(set, func() { set.Replicas = replicas })
		}
	}
	oldReplicas, oldPods, overfull := 0, 0, false
	for _, set := range old {
		oldReplicas += set.Replicas
		oldPods += len(c.podsOf(set, func(p *Pod) bool { return p.Phase != Failed }))
		overfull = overfull || len(c.podsOf(set, (*Pod).available)) > set.Replicas
	}
	room := oldReplicas
	switch {
	case !d.Recreate:
		scale(newest, min(d.Replicas, max(newest.Replicas, d.Replicas+1-oldReplicas)))
		room = oldReplicas + min(newest.Replicas, len(c.podsOf(newest, (*Pod).available))) - (d.Replicas - 1)
	case oldPods == 0:
		scale(newest, d.Replicas)
	}
	// The controller gives up its turn on an old set with more available pods than replicas.
	if overfull && !d.Recreate {
		return
	}
	for _, set := range old {
		by := max(min(room, set.Replicas), 0)
		scale(set, set.Replicas-by)
		room -= by
	}
}

// newestSet makes the ReplicaSet of the present template, or takes an old one up again.
func (c *Cluster) newestSet(d *Deployment) *Set {
	name := fmt.Sprint(d.Name, "-v", d.Template)
	i := slices.IndexFunc(c.Sets, func(set *Set) bool { return set.Name == name })
	if i < 0 {
		i, c.Sets = len(c.Sets), append(c.Sets, &Set{Kind: ReplicaSet, Name: name, Labels: d.Labels, Template: d.Template, Deployment: d, Revision: -1})
	}
	if set := c.Sets[i]; set.Revision != d.Revision {
		d.Revision++
		set.Revision = d.Revision
		c.Tell("%s is revision %d", set.Name, set.Revision)
		c.changed(set)
	}
	return c.Sets[i]
}
