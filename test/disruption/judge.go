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
	Asked          Check = "a pod is touched only for a request that stands, or after a yes"
	Surplus        Check = "exactly the surplus goes"
	Steps          Check = "the strongest reason picks the steps, and all of them run in order"
	Undisturbed    Check = "no step is cut short, repeated, or run in two replicas at once"
	Batch          Check = "no more pods are out of service than batch allows"
	Budgets        Check = "the budget counts the pods that are being drained"
	MaxUnavailable Check = "a rollout counts the pods that are being drained"
	Stages         Check = "a deleted pod stops after those of earlier stages"
	Idle           Check = "a busy pod is not scaled in beside enough idle ones"
	Operator       Check = "an operator stays until its objects are gone, and those until the other pods are"
	Needless       Check = "nothing waits without a cause"
	HoldsEnd       Check = "every hold ends in time"
)

const (
	// slack is how late the function may be, after failed writes or the loss of a replica.
	slack = 20 * time.Second
	// settle is every rule's, by default.
	settle = 5 * time.Second
)

// judge goes by what the cluster sees of the function, and by what the test does to it.
type judge struct {
	// Faults start with the check that they fail.
	Faults []string
	// Seen counts what the checks have had to judge.
	Seen map[string]int

	// evicting is the pod whose evictor waits for an answer, and needsYes is set if it was begun on no other ground.
	evicting *Pod
	needsYes bool
	blind    bool
	// down is when the function was last seen down, troubled when a fault was last injected, and opened when that last opened the gate.
	down, troubled, opened time.Time
	// stillSince is since when every pod has been in service, with nothing under way and no workload edited.
	stillSince time.Time
}

// history is what has happened to a pod.
type history struct {
	// since is the earliest time at which its timeout can have started, and wanted the latest at which it was to go.
	since, wanted time.Time
	// begun is when the function took it on, and roomSince since when it might have.
	begun, roomSince time.Time
	// cutShort is set if a timeout or a release stopped it.
	released, cutShort bool
	// reasons have been true since it was begun, and askedFor were those of its request. atLeast was true beyond doubt.
	reasons, askedFor []Reason
	atLeast           Reason
	// scaledIn is set once it has had a step that only a scale-in explains.
	scaledIn bool
	// served is set if it had started when it was begun, and unreplaced until a replacement is Ready or none is wanted.
	served, unreplaced bool
	// replacedEarly is set if its workload has had a new pod Ready for it.
	replacedEarly bool
	calls         []*Call
}

func (c *Cluster) fault(check Check, format string, args ...any) {
	c.Faults = append(c.Faults, string(check)+": "+fmt.Sprintf(format, args...))
}

// Trouble notes that the test has made the function fail, restart or be slow just now.
func (c *Cluster) Trouble() {
	c.troubled = c.Now
	for _, set := range c.Sets {
		set.refusedSince = time.Time{}
	}
}

// Outage notes that a replica has just been killed.
func (c *Cluster) Outage() {
	c.down = c.Now
	c.Trouble()
}

// Blind notes that the function cannot read owners' specs and budgets from now on, which opens the gate.
func (c *Cluster) Blind() { c.blind = true }

// GateOpens notes that the function gives up on the present request, as only trouble may make it.
func (c *Cluster) GateOpens() {
	if p := c.evicting; p != nil {
		// It may have stored the pod as begun.
		p.since = cmp.Or(p.since, c.Now)
	}
	if c.opened = c.Now; c.troubled.IsZero() && !c.blind {
		c.fault(Steps, "the gate opens, and nothing is wrong")
	}
}

// Release notes that an operator ends the waits that have begun.
func (c *Cluster) Release() {
	for _, p := range c.Pods {
		p.released = !p.since.IsZero()
	}
}

// over reports whether a pod's hold has come to its promised end.
func (c *Cluster) over(p *Pod) bool {
	return p.released || (!p.since.IsZero() && c.Now.Sub(p.since) >= p.rule.Timeout)
}

func (c *Cluster) noteRequest(r Request) {
	switch p := r.Pod; {
	case !r.real():
	case r.By == Evictor:
		c.evicting, c.needsYes = p, false
	case r.By == Controller:
		for _, other := range c.Pods {
			together := p.Set.Kind == ReplicaSet || (p.Set.Parallel && p.Set.condemns(p) && p.Set.condemns(other))
			if other == p || (other.Set == p.Set && together) {
				other.since, other.wanted = cmp.Or(other.since, c.Now), c.Now
				if reason := c.wants(other, notBegun); other.begun.IsZero() && len(other.stepsFor(reason)) > 0 {
					other.askedFor = include(other.askedFor, reason)
				}
			}
		}
	}
}

// Begin is the moment at which the function stores a pod as begun, or first acts on it.
func (c *Cluster) Begin(p *Pod) {
	if !p.begun.IsZero() || p.Terminating() {
		return
	}
	c.Tell("%s is begun", p)
	c.noteReasons(p)
	wanted := c.wants(p, notBegun)
	stands := p.garbage() || (wanted != "" && !p.since.IsZero())
	if stands {
		p.askedFor = append(p.askedFor, p.reasons...)
	}
	switch {
	case c.evicting == p:
		c.needsYes, p.reasons, p.askedFor = !stands, include(p.reasons, Eviction), include(p.askedFor, Eviction)
	case stands:
		if c.checkOperator(p); wanted == ScaleIn {
			c.checkChoice(p)
		}
	case c.wants(p, anyPod) != "" && !p.since.IsZero():
		c.fault(Surplus, "%s is begun, and the pods that are being drained make up the surplus", p)
	default:
		c.fault(Asked, "%s is begun, and nobody wants that", p)
	}
	p.since = cmp.Or(p.since, c.Now)
	// Kubernetes would have stopped a pod without steps at once, but for the order of a deletion.
	delayed := len(p.stepsFor(wanted)) > 0 || (c.evicting == p && len(p.stepsFor(Eviction)) > 0) || (c.evicting != p && p.garbage())
	if p.Phase == Running && !c.over(p) {
		if delayed {
			c.checkBatch(p)
		}
		if !stands {
			c.checkBudget(p)
		} else if c.evicting != p && !slices.ContainsFunc(p.reasons, func(r Reason) bool { return r != Rollout }) {
			c.checkMaxUnavailable(p)
		}
	}
	p.begun, p.served, p.unreplaced = c.Now, p.Phase == Running && delayed, p.Ready
}

// checkAnswer judges the gate's answer to a real request. yes is what the caller is told in the end.
func (c *Cluster) checkAnswer(r Request, answer Answer, yes bool) {
	switch p := r.Pod; {
	case r.By == Evictor && !yes && c.needsYes:
		c.fault(Asked, "%s is begun, and its evictor is told no", p)
	case p.Terminating():
	case answer == Refused:
		c.checkRefusal(r)
	case answer == Accepted && yes:
		c.Seen["evictors that were told yes"]++
		c.Begin(p)
		p.reasons = include(p.reasons, Eviction)
	case yes:
		c.checkLetThrough(r)
	}
	c.evicting = nil
}

// checkLetThrough judges a request that the gate leaves to Kubernetes.
func (c *Cluster) checkLetThrough(r Request) {
	p, open := r.Pod, c.Gate == nil || c.blind || c.opened.Equal(c.Now)
	// With the gate open only the deletion cost steers a ReplicaSet, and that counts among pods that are equally Ready.
	if r.By == Controller && p.Set.Kind == ReplicaSet && p.begun.IsZero() && p.Phase == Running {
		stays := func(other *Pod) bool {
			return notBegun(other) || (!p.Ready && (open || slices.Contains(other.askedFor, Eviction)))
		}
		if c.wants(p, stays) == "" {
			c.fault(Surplus, "%s is let through, and the pods that are being drained make up the surplus", p)
		}
	}
	if open {
		return
	}
	if p.begun.IsZero() {
		c.noteReasons(p)
		if p.askedFor = slices.Clone(p.reasons); r.By == Evictor {
			p.reasons, p.askedFor = include(p.reasons, Eviction), []Reason{Eviction}
			c.checkBudget(p)
		} else if slices.Equal(p.reasons, []Reason{Rollout}) && !c.over(p) {
			c.checkMaxUnavailable(p)
		}
	}
	c.checkDrained(p)
}

// checkStop judges the function's own delete or eviction.
func (c *Cluster) checkStop(p *Pod) {
	if p.Terminating() {
		return
	}
	c.Begin(p)
	c.checkDrained(p)
	p.cutShort = c.over(p)
	if !p.garbage() || !p.last() || p.Phase != Running || c.over(p) || (!p.served && len(p.calls) == 0) {
		return
	}
	c.Seen["deleted pods of a last stage"]++
	for _, other := range c.Pods {
		if other.garbage() && other.sameGroup(p) && !other.last() && other.Phase == Running && !c.startsAfresh(p, other) {
			c.fault(Stages, "%s is stopped before %s is gone", p, other)
		}
	}
}

// observe follows what each turn has made of the pods.
func (c *Cluster) observe() {
	for _, p := range c.Pods {
		switch {
		case p.Terminating():
		case !p.begun.IsZero():
			c.noteReasons(p)
		case p.garbage():
			// Workloads that are deleted as a teardown starts share its timeout.
			if shared := p.Set.deleted.Add(-min(settle, p.rule.Timeout/10)); p.since.IsZero() || shared.Before(p.since) {
				p.since = shared
			}
		case p.since.IsZero():
		case c.wants(p, anyPod) != "" || c.troubled.Equal(c.Now):
			p.wanted = c.Now
		case c.Now.Sub(p.wanted) > slack:
			c.Seen["pods that were spared"]++
			p.history = history{}
		}
	}
	c.noteReplacements()
}

// checkRest judges the namespace once nothing more will happen in it.
func (c *Cluster) checkRest() {
	for _, p := range c.Pods {
		if !p.begun.IsZero() || p.garbage() {
			c.fault(HoldsEnd, "%s is never stopped", p)
		}
	}
}
