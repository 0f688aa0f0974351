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

	// Deployment is nil for a ReplicaSet on its own.
	Deployment *Deployment

	deleted  time.Time
	queued   bool
	failures int
	// refusedSince is when its controller was first refused since one of its pods last went, and refusedPod what it last asked for.
	refusedSince time.Time
	refusedPod   *Pod
}

// SetStatus lags behind its Set.
type SetStatus struct{ Generation, Template, CurrentTemplate int }

// edit changes a set's spec.
func (c *Cluster) edit(set *Set, change func()) {
	change()
	set.Generation, c.stillSince = set.Generation+1, time.Time{}
	c.Tell("%s has %d replicas from %d, template %d", set.Name, set.Replicas, set.Start, set.Template)
	c.enqueue(set)
	c.enqueueBudget()
	c.Changed()
}

func (c *Cluster) enqueue(set *Set) {
	if set.queued {
		return
	}
	set.queued = true
	c.After(c.UpTo(100*time.Millisecond), func() {
		set.queued = false
		if c.sync(set) {
			set.failures, set.refusedSince = 0, time.Time{}
			return
		}
		// As in a work queue, a change does not wait for the backoff, and only the last retry is kept.
		// The first waits, of a few milliseconds, are left out.
		set.failures++
		failures := set.failures
		c.After(min(250*time.Millisecond<<min(failures, 20), 1000*time.Second), func() {
			if set.failures == failures {
				c.enqueue(set)
			}
		})
	})
}

// sync is one turn of the set's controller, or of the collector. It fails if a delete is refused.
func (c *Cluster) sync(set *Set) bool {
	if set.Gone {
		return c.deleteAll(Collector, c.podsOf(set, func(p *Pod) bool { return !p.Terminating() })...)
	}
	if set.Kind == ReplicaSet {
		c.syncDeployment(set.Deployment)
		return c.syncReplicaSet(set)
	}
	status := SetStatus{Generation: set.Generation, Template: set.Template, CurrentTemplate: set.Status.CurrentTemplate}
	if count(c.Pods, func(p *Pod) bool { return p.Set == set && (p.Template != set.Template || !p.Ready) }) == 0 {
		status.CurrentTemplate = set.Template
	}
	// The controller writes the status last, even after a refusal.
	if status != set.Status {
		defer c.After(c.UpTo(20*time.Millisecond), func() {
			if status.Generation >= set.Status.Generation {
				set.Status = status
				c.enqueue(set) // Its own write is a change like any other.
				c.Changed()
			}
		})
	}
	return c.syncStatefulSet(set)
}

func (c *Cluster) deleteAll(by Caller, pods ...*Pod) bool {
	all := true
	for _, p := range pods {
		all = c.admit(Request{Pod: p, By: by}) && all
	}
	return all
}

func (set *Set) condemns(p *Pod) bool {
	return p.Ordinal < set.Start || p.Ordinal >= set.Start+set.Replicas
}

func (set *Set) outdates(p *Pod) bool {
	return !set.OnDelete && p.Ordinal-set.Start >= set.Partition && p.Template != set.Template
}

// syncStatefulSet fills the range, then removes what is outside it, and only then updates.
func (c *Cluster) syncStatefulSet(set *Set) bool {
	var replicas []*Pod
	for ordinal := set.Start; ordinal < set.Start+set.Replicas; ordinal++ {
		name := fmt.Sprint(set.Name, "-", ordinal)
		switch p := c.Pod(name); {
		case p == nil && ordinal-set.Start < set.Partition:
			c.create(set, ordinal, set.Status.CurrentTemplate)
		case p == nil:
			c.create(set, ordinal, set.Template)
		case p.Phase == Failed && !p.Terminating() && !c.deleteAll(Controller, p):
			return false
		}
		if replicas = append(replicas, c.Pod(name)); !c.Pod(name).available() && !set.Parallel {
			return true
		}
	}
	if done, ok := c.removeCondemned(set); !done {
		return ok
	}
	for _, p := range slices.Backward(replicas[min(set.Partition, len(replicas)):]) {
		if set.outdates(p) && !p.Terminating() {
			return c.deleteAll(Controller, p)
		}
		if !p.available() {
			break
		}
	}
	return true
}

// removeCondemned asks for the highest ordinal first, and for no other once it is refused.
func (c *Cluster) removeCondemned(set *Set) (done, ok bool) {
	condemned := c.podsOf(set, set.condemns)
	slices.SortFunc(condemned, func(a, b *Pod) int { return b.Ordinal - a.Ordinal })
	for i, p := range condemned {
		waits := !p.available() && slices.ContainsFunc(condemned[i+1:], func(lower *Pod) bool { return !lower.available() })
		switch {
		case !set.Parallel && (p.Terminating() || waits):
			return false, true
		case p.Terminating():
		case !c.deleteAll(Controller, p):
			return false, false
		case !set.Parallel:
			return false, true
		}
	}
	return true, true
}

// syncReplicaSet asks for its whole surplus at once: pods without a node, then Pending, unready and cheap ones, then any.
func (c *Cluster) syncReplicaSet(set *Set) bool {
	pods := c.podsOf(set, (*Pod).active)
	for range set.Replicas - len(pods) {
		c.create(set, len(c.created), set.Template)
	}
	rank := func(p *Pod) int {
		return slices.Index([]bool{!p.Scheduled, p.Phase == Pending, !p.Ready && p.Cheap, !p.Ready, p.Cheap, true}, true)
	}
	c.Shuffle(len(pods), func(i, j int) { pods[i], pods[j] = pods[j], pods[i] })
	slices.SortStableFunc(pods, func(a, b *Pod) int { return cmp.Compare(rank(a), rank(b)) })
	return c.deleteAll(Controller, pods[:max(len(pods)-set.Replicas, 0)]...)
}
