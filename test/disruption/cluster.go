// Package disruption models what stops the pods of live workloads: the StatefulSet,
// ReplicaSet and Deployment controllers, and evictions under a disruption budget. It makes
// random scenarios and policies, and judges what the function does in them. It shares
// no code with the function.
package disruption

import (
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"time"
)

// Phase is how far a pod's life has got.
type Phase string

// The phases. No container of a Pending pod has ever started.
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
	Scheduled, Ready  bool
	Created, Deleted  time.Time
	Health            Health
	// Leader is its answer to a probe.
	Leader bool
	// Cheap is set once it has the lowest deletion cost, and Evicted if the Eviction API stopped it.
	Cheap, Evicted bool
	// Version grows with every change.
	Version int

	// idle is its answer to prefer, and workChanged is since when it has given that.
	idle        bool
	workChanged time.Time

	gone bool
	rule *Rule
	history
}

func (p *Pod) String() string { return p.Name + "#" + p.UID }

// Terminating reports whether the pod has been deleted.
func (p *Pod) Terminating() bool { return !p.Deleted.IsZero() }

func (p *Pod) garbage() bool   { return p.Set != nil && p.Set.Gone }
func (p *Pod) active() bool    { return !p.Terminating() && p.Phase != Failed }
func (p *Pod) available() bool { return !p.Terminating() && p.Ready }

// Caller is who asks for a pod to stop.
type Caller string

// The callers.
const (
	Collector  Caller = "the collector"
	Controller Caller = "its controller"
	Evictor    Caller = "an evictor"

	NamespaceController Caller = "the namespace controller"
)

// Request is a delete or an eviction as admission sees it.
type Request struct {
	Pod *Pod
	By  Caller
	// Forged is set if it does not come from the API server.
	DryRun, Forged bool
}

func (r Request) real() bool { return !r.DryRun && !r.Forged }

// Answer is the gate's.
type Answer string

// The answers.
const (
	Allowed Answer = "allowed"
	Refused Answer = "refused"
	// Accepted turns an eviction into a dry run.
	Accepted Answer = "accepted"
)

// Cluster is one namespace, and a clock that jumps from each thing that happens to the next.
type Cluster struct {
	Now         time.Time
	Namespace   Namespace
	Pods        []*Pod
	Sets        []*Set
	Deployments []*Deployment
	// Budget is nil if there is none.
	Budget *Budget
	Policy *Policy

	// Gate is nil while the function is down.
	Gate func(Request) Answer
	// Changed is the function's watch on pods and owners' metadata.
	Changed func()
	// Story, if set, is told all that happens.
	Story io.Writer

	judge
	dice
	agenda  []appointment
	created []*Pod
	// unreadyWhenDrained makes pods fail their readiness probe once a step has been called.
	unreadyWhenDrained bool
}

type appointment struct {
	at time.Time
	do func()
}

// dice makes the choices of one seed.
type dice struct{ *rand.Rand }

// OneIn is true once in n times.
func (d dice) OneIn(n int) bool { return d.IntN(n) == 0 }

// UpTo returns a random delay, under one of the limits.
func (d dice) UpTo(limits ...time.Duration) time.Duration {
	return 1 + time.Duration(d.Int64N(int64(pick(d, limits...))))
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
		c.checkClocks()
		next.do()
		c.observe()
	}
	if len(c.Faults) == 0 {
		c.checkRest()
	}
}

// Tell adds a line to the story.
func (c *Cluster) Tell(format string, args ...any) {
	if c.Story != nil {
		_, _ = fmt.Fprintln(c.Story, c.Now.Format("15:04:05.000"), fmt.Sprintf(format, args...))
	}
}

// changed is what every watch makes of a write to a pod.
func (c *Cluster) changed(p *Pod) {
	p.Version++
	if p.Set != nil {
		c.enqueue(p.Set)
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

func count(pods []*Pod, is func(*Pod) bool) (n int) {
	for _, p := range pods {
		if is(p) {
			n++
		}
	}
	return n
}

// create adds a pod, and has the scheduler and a kubelet start it unless its template is broken.
func (c *Cluster) create(set *Set, ordinal, template int) {
	p := &Pod{
		UID: fmt.Sprint(len(c.created)), Name: fmt.Sprint(set.Name, "-", ordinal), Set: set, Labels: set.Labels,
		Created: c.Now, Ordinal: ordinal, Template: template, Phase: Pending, Scheduled: !c.OneIn(4), Leader: c.OneIn(3), rule: c.Policy.ruleOf(set.Labels),
	}
	if c.OneIn(10) {
		p.Health = pick(c.dice, Failing, Failing, Endless)
	}
	c.Pods, c.created = append(c.Pods, p), append(c.created, p)
	c.Tell("%s is created from template %d %s", p, template, p.Health)
	c.changed(p)
	c.After(c.UpTo(time.Second, time.Second, 10*time.Second), func() {
		switch {
		case !p.active() || template == missingImage:
		case template == neverReady:
			c.Tell("%s runs, and is not Ready", p)
			p.Phase, p.Scheduled = Running, true
			c.changed(p)
		default:
			c.Tell("%s is Ready", p)
			p.Phase, p.Scheduled, p.Ready = Running, true, true
			p.idle, p.workChanged = c.OneIn(2), c.Now
			c.noteReady(p)
			c.changed(p)
		}
	})
}

// The broken templates are the negative ones.
const missingImage, neverReady = -1, -2

// terminate is a delete that the API server has accepted.
func (c *Cluster) terminate(p *Pod) {
	if p.Terminating() {
		return
	}
	p.Deleted = c.Now
	if p.Set != nil {
		p.Set.refusedSince = time.Time{}
	}
	c.changed(p)
	c.After(c.UpTo(time.Second, 2*time.Second, 2*time.Second, 20*time.Second), func() {
		c.Pods, p.gone = slices.DeleteFunc(c.Pods, func(other *Pod) bool { return other == p }), true
		c.Tell("%s is gone", p)
		c.changed(p)
	})
}

// admit takes a request through the gate and then, for an eviction, past the budget. It reports whether the caller is told yes.
func (c *Cluster) admit(r Request) (yes bool) {
	if r.By == Evictor && !c.Namespace.Deleted.IsZero() {
		return false // An eviction is a create.
	}
	c.noteRequest(r)
	answer := Allowed
	if c.Gate != nil {
		answer = c.Gate(r)
	}
	yes = answer != Refused && (r.By != Evictor || c.BudgetAllows(r.Pod))
	c.Tell("%s is asked for by %s (real: %v): %s, yes: %v", r.Pod, r.By, r.real(), answer, yes)
	if !r.real() {
		return yes
	}
	c.checkAnswer(r, answer, yes)
	switch {
	case !yes || answer == Accepted:
	case r.By == Evictor:
		c.evict(r.Pod)
	default:
		c.terminate(r.Pod)
	}
	return yes
}

// Delete is the function's delete of a pod.
func (c *Cluster) Delete(p *Pod) {
	c.Tell("the function deletes %s", p)
	c.checkStop(p)
	c.terminate(p)
}

// LowerDeletionCost is the function's patch of a pod.
func (c *Cluster) LowerDeletionCost(p *Pod) {
	c.Tell("the function lowers the deletion cost of %s", p)
	c.Begin(p)
	p.Cheap = true
	c.changed(p)
}
