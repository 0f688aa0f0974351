package disruption

import (
	"fmt"
	"slices"
)

// Deployment rolls within MaxSurge and MaxUnavailable, unless it recreates.
type Deployment struct {
	Name                     string
	Labels                   map[string]string
	Replicas, Template       int
	MaxSurge, MaxUnavailable int
	Recreate, Gone           bool

	// sets are its ReplicaSets, the oldest first.
	sets []*Set
	// scaledFor is Replicas as the controller last saw it.
	scaledFor int
}

func (d *Deployment) total() (replicas int) {
	for _, set := range d.sets {
		replicas += set.Replicas
	}
	return replicas
}

func (c *Cluster) scale(set *Set, replicas int) {
	if replicas != set.Replicas {
		c.edit(set, func() { set.Replicas = replicas })
	}
}

func (c *Cluster) availableIn(sets ...*Set) int {
	return count(c.Pods, func(p *Pod) bool { return p.available() && slices.Contains(sets, p.Set) })
}

func (c *Cluster) syncDeployment(d *Deployment) {
	if d == nil || d.Gone {
		return
	}
	if d.scaledFor != d.Replicas {
		c.scaleInProportion(d)
	}
	newest := c.newestSet(d)
	old := slices.DeleteFunc(slices.Clone(d.sets), func(set *Set) bool { return set == newest })
	if !d.Recreate {
		c.scale(newest, min(d.Replicas, newest.Replicas+max(d.Replicas+d.MaxSurge-d.total(), 0)))
		c.shrink(d, newest, old)
		return
	}
	for _, set := range old {
		c.scale(set, 0)
	}
	if count(c.Pods, func(p *Pod) bool { return p.Phase != Failed && slices.Contains(old, p.Set) }) == 0 {
		c.scale(newest, d.Replicas)
	}
}

// scaleInProportion shares a change of replicas among the sets that have any.
func (c *Cluster) scaleInProportion(d *Deployment) {
	active := slices.DeleteFunc(slices.Clone(d.sets), func(set *Set) bool { return set.Replicas == 0 })
	have, want := d.total(), d.Replicas
	if len(active) > 1 && want > 0 {
		want += d.MaxSurge
	}
	for _, set := range active {
		share := min(want*set.Replicas/have, d.Replicas)
		have, want = have-set.Replicas, want-share
		c.scale(set, share)
	}
	d.scaledFor = d.Replicas
}

// shrink takes from the old sets first their pods that are not available, and then as many as may be.
func (c *Cluster) shrink(d *Deployment, newest *Set, old []*Set) {
	minAvailable := d.Replicas - min(d.MaxUnavailable, d.Replicas)
	room := d.total() - minAvailable - (newest.Replicas - c.availableIn(newest))
	if room <= 0 {
		return
	}
	for _, set := range old {
		by := min(room, set.Replicas-c.availableIn(set))
		if set.Replicas == 0 {
			continue
		}
		// The controller gives up its turn on a set with more available pods than replicas.
		if by < 0 {
			return
		}
		c.scale(set, set.Replicas-by)
		room -= by
	}
	room = c.availableIn(d.sets...) - minAvailable
	for _, set := range old {
		by := max(min(room, set.Replicas), 0)
		c.scale(set, set.Replicas-by)
		room -= by
	}
}

// newestSet makes the ReplicaSet of the present template, or takes an old one up again.
func (c *Cluster) newestSet(d *Deployment) *Set {
	if i := slices.IndexFunc(d.sets, func(set *Set) bool { return set.Template == d.Template }); i >= 0 {
		return d.sets[i]
	}
	set := &Set{Kind: ReplicaSet, Name: fmt.Sprint(d.Name, "-v", d.Template), Labels: d.Labels, Template: d.Template, Deployment: d}
	c.Sets, d.sets = append(c.Sets, set), append(d.sets, set)
	c.edit(set, func() {})
	return set
}

// workload returns the sets that replace each other's pods, and how many they should have.
func (set *Set) workload() (sets []*Set, replicas int) {
	if d := set.Deployment; d != nil {
		return d.sets, d.Replicas
	}
	return []*Set{set}, set.Replicas
}
