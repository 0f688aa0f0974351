// Package disruption models what stops the pods of live workloads: the StatefulSet,
// ReplicaSet and Deployment controllers, and evictions under a disruption budget. It makes
// random scenarios and policies, and judges what the function does in them. It shares
// no code with the function.
package disruption

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"
)

// Reason is why a pod is stopped, as a step's "when" has it.
type Reason string

// The reasons.
const (
	Delete   Reason = "delete"
	ScaleIn  Reason = "scale-in"
	Rollout  Reason = "rollout"
	Eviction Reason = "eviction"
)

// Phase is how far a pod's life has got.
type Phase string

// The phases. A Pending pod has no node.
const (
	Pending Phase = "Pending"
	Running Phase = "Running"
	Failed  Phase = "Failed"
)

// Health is how a pod answers its steps.
type Health string

// The states of health.
const (
	Healthy Health = ""
	Failing Health = "failing"
	// Endless is a pod that answers, and is never done.
	Endless Health = "endless"
)

// Pod is one pod. A StatefulSet's replacement has the same Name and another UID.
type Pod struct {
	UID, Name string
	// Set is nil for a pod that has been orphaned.
	Set               *Set
	Labels            map[string]string
	Ordinal, Template int
	Phase             Phase
	Ready             bool
	Deleted           time.Time
	Health            Health
	// Leader is its answer to a probe.
	Leader bool

	history
}

func (p *Pod) String() string { return p.Name + "#" + p.UID }

// Terminating reports whether the pod has been deleted.
func (p *Pod) Terminating() bool { return !p.Deleted.IsZero() }

// Garbage reports whether the collector deletes the pod.
func (p *Pod) Garbage() bool { return p.Set != nil && p.Set.Gone }

func (p *Pod) active() bool    { return !p.Terminating() && p.Phase != Failed }
func (p *Pod) available() bool { return !p.Terminating() && p.Ready }

// Request is a delete or an eviction as admission sees it.
type Request struct {
	Pod *Pod
	// Reason tells who asks: the collector, the pod's controller or an evicting client.
	Reason Reason
	// Forged is set if it does not come from the API server.
	DryRun, Forged bool
}

func (r Request) real() bool { return !r.DryRun && !r.Forged }

// Answer is the gate's.
type Answer int

// The answers. NotFound ends a client's retries.
const (
	Allowed Answer = iota
	Held
	NotFound
)

// Cluster is one namespace, and a clock that jumps from each thing that happens to the next.
type Cluster struct {
	Now         time.Time
	Pods        []*Pod
	Sets        []*Set
	Deployments []*Deployment
	// Budget is nil if there is none.
	Budget *Budget
	Policy *Policy
	// Version grows with every change.
	Version int

	// Gate is nil while the function is down.
	Gate func(Request) Answer
	// Changed is the function's watch.
	Changed func()
	// Blind is set once the function cannot read owners' specs and budgets.
	Blind bool

	// Faults start with the check that they fail.
	Faults []string
	// Seen counts what the checks have had to judge.
	Seen map[string]int

	dice
	agenda  []appointment
	story   []string
	created []*Pod
	// unreadyWhenDrained makes pods fail their readiness probe once a step has been called.
	unreadyWhenDrained bool
	// interrupted is when the function last had an excuse, and forgot when it last lost track.
	interrupted, forgot time.Time
}

type appointment struct {
	at time.Time
	do func()
}

// dice makes the choices of one seed.
type dice struct{ *rand.Rand }

// OneIn is true once in n times.
func (d dice) OneIn(n int) bool { return d.IntN(n) == 0 }

// UpTo returns a random delay.
func (d dice) UpTo(limit time.Duration) time.Duration {
	return 1 + time.Duration(d.Int64N(int64(limit)))
}

func pick[T any](d dice, items ...T) T { return items[d.IntN(len(items))] }

// After puts something on the agenda, behind whatever has the same time.
func (c *Cluster) After(delay time.Duration, do func()) {
	at := c.Now.Add(delay)
	i, _ := slices.BinarySearchFunc(c.agenda, at.Add(1), func(a appointment, at time.Time) int { return a.at.Compare(at) })
	c.agenda = slices.Insert(c.agenda, i, appointment{at, do})
}

// maxTurns is far more than a scenario takes if its holds end.
const maxTurns = 50000

// Run works off the agenda, up to the first fault, and then judges where things have come to rest.
func (c *Cluster) Run() {
	for turn := 0; len(c.agenda) > 0 && len(c.Faults) == 0; turn++ {
		if turn == maxTurns {
			c.fault(HoldsEnd, "no end after %d turns", turn)
		}
		next := c.agenda[0]
		c.agenda, c.Now = c.agenda[1:], next.at
		next.do()
		c.checkHolds()
	}
	if len(c.Faults) == 0 {
		c.checkRest()
	}
}

// Tell adds a line to the story of a failure.
func (c *Cluster) Tell(format string, args ...any) {
	c.story = append(c.story, c.Now.Format("15:04:05.000 ")+fmt.Sprintf(format, args...))
}

func (c *Cluster) String() string {
	return c.Policy.Data()["rules"] + strings.Join(c.story, "\n")
}

// changed is what every watch makes of a write.
func (c *Cluster) changed(set *Set) {
	c.Version++
	if set != nil {
		c.enqueue(set)
	}
	c.enqueueBudget()
	c.Changed()
}

// Pod returns the pod that has a name now, or nil.
func (c *Cluster) Pod(name string) *Pod {
	if i := slices.IndexFunc(c.Pods, func(p *Pod) bool { return p.Name == name }); i >= 0 {
		return c.Pods[i]
	}
	return nil
}

func (c *Cluster) podsOf(set *Set, is func(*Pod) bool) []*Pod {
	return slices.DeleteFunc(slices.Clone(c.Pods), func(p *Pod) bool { return p.Set != set || !is(p) })
}

func anyPod(*Pod) bool { return true }

// create adds a pod, and has the scheduler and a kubelet start it.
func (c *Cluster) create(set *Set, ordinal, template int) {
	p := &Pod{
		UID: fmt.Sprint(len(c.created)), Name: fmt.Sprint(set.Name, "-", ordinal), Set: set, Labels: set.Labels,
		Ordinal: ordinal, Template: template, Phase: Pending, Leader: c.OneIn(3), history: history{asked: map[Reason]time.Time{}},
	}
	if c.OneIn(8) {
		p.Health = pick(c.dice, Failing, Failing, Endless)
	}
	c.Pods, c.created = append(c.Pods, p), append(c.created, p)
	c.Tell("%s is created %s", p, p.Health)
	c.changed(set)
	c.After(c.UpTo(pick(c.dice, time.Second, time.Second, 10*time.Second)), func() {
		if p.active() {
			p.Phase, p.Ready = Running, true
			c.changed(p.Set)
		}
	})
}

// terminate is a delete that the API server has accepted.
func (c *Cluster) terminate(p *Pod) {
	if p.Terminating() {
		return
	}
	p.Deleted = c.Now
	c.changed(p.Set)
	c.After(c.UpTo(2*time.Second), func() {
		c.Pods = slices.DeleteFunc(c.Pods, func(other *Pod) bool { return other == p })
		c.Tell("%s is gone", p)
		c.changed(p.Set)
	})
}

func (c *Cluster) admit(r Request) (answer Answer) {
	c.noteAsked(r)
	if c.Gate != nil {
		answer = c.Gate(r)
	}
	c.Tell("%s of %s: real %v, %s", r.Reason, r.Pod, r.real(), []string{"allowed", "held", "not found"}[answer])
	c.noteAnswer(r, answer)
	return answer
}

// deleteFor is a delete by the collector or a controller. It reports whether that went through.
func (c *Cluster) deleteFor(reason Reason, p *Pod) bool {
	if c.admit(Request{Pod: p, Reason: reason}) != Allowed {
		return false
	}
	c.checkLetThrough(p, reason)
	c.terminate(p)
	return true
}
