package disruption

import (
	"slices"
	"time"
)

// Call is one run of a step, with its retries and polls.
type Call struct {
	pod  *Pod
	path string
	// reasons are those that explain it.
	reasons []Reason
	// lost is set if its process ended, which may not have stored the result.
	running, done, failed, lost bool
}

// Call starts a step. Unless the pod is Endless, it answers after a while. A Failing pod's step goes on.
func (c *Cluster) Call(p *Pod, path string, answer func(done bool)) *Call {
	c.Tell("the function calls %s of %s", path, p)
	// A step that runs once for a deleted stage may borrow any of its pods.
	borrowed := p.garbage() && slices.ContainsFunc(p.steps(), func(step Step) bool { return step.Path == path && step.Once })
	if !borrowed {
		c.Begin(p)
	}
	call := &Call{pod: p, path: path, reasons: c.checkCall(p, path), running: true}
	p.calls = append(p.calls, call)
	c.After(c.UpTo(100*time.Millisecond, 6*time.Second), func() {
		if c.unreadyWhenDrained && !borrowed && p.Ready && !p.gone {
			c.Tell("%s is no longer Ready", p)
			p.Ready = false
			c.changed(p)
		}
		if call.running && p.Health != Endless {
			call.done = p.Health == Healthy && p.Phase == Running
			call.running, call.failed = !call.done, !call.done
			c.Tell("%s of %s is done: %v", path, p, call.done)
			answer(call.done)
		}
	})
	return call
}

// Cancel is the function's end of a call.
func (c *Cluster) Cancel(call *Call) {
	if p := call.pod; call.running && !call.failed && p.active() && !c.over(p) {
		c.fault(Undisturbed, "%s of %s is cancelled", call.path, p)
	}
	call.running = false
}

// Lose is the end of the process that made a call.
func (call *Call) Lose() { call.running, call.lost = false, true }

// Probe asks a pod whether it leads. One that has never started leads nothing.
func (p *Pod) Probe() (leader, answered bool) {
	p.Leader = p.Leader && p.Phase == Running
	return p.Leader, p.Phase == Running && p.Health != Failing
}

func (p *Pod) had(is func(*Call) bool) bool { return slices.ContainsFunc(p.calls, is) }

// checkCall returns the reasons that explain a step.
func (c *Cluster) checkCall(p *Pod, path string) []Reason {
	steps := p.steps()
	n := slices.IndexFunc(steps, func(step Step) bool { return step.Path == path })
	if n < 0 || p.Phase == Pending || p.Terminating() {
		c.fault(Steps, "%s gets %s, which is not of its stage, or it does not run", p, path)
		return nil
	}
	picks := c.picks(p)
	explains := slices.DeleteFunc(slices.Clone(picks), func(reason Reason) bool { return !slices.Contains(steps[n].When, reason) })
	resumes := slices.IndexFunc(p.calls, func(call *Call) bool { return call.path == path && call.lost })
	switch {
	case p.had(func(call *Call) bool { return call.running }):
		c.fault(Undisturbed, "%s gets %s while a step is running", p, path)
	case p.had(func(call *Call) bool { return call.path == path && call.done && !call.lost }):
		c.fault(Undisturbed, "%s gets %s again", p, path)
	case resumes >= 0:
		explains = p.calls[resumes].reasons
	case len(explains) == 0:
		c.fault(Steps, "%s gets %s, which is for %v, but it goes for %v", p, path, steps[n].When, picks)
	case !slices.ContainsFunc(explains, func(reason Reason) bool { return !c.lacks(p, steps[:n], reason) }) && !c.over(p):
		c.fault(Steps, "%s gets %s before an earlier step is done", p, path)
	}
	p.scaledIn = p.scaledIn || slices.Equal(explains, []Reason{ScaleIn})
	same := func(call *Call) bool {
		return call.path == path && call.running && !call.failed && len(explains) == 1 && slices.Equal(call.reasons, explains)
	}
	for _, other := range c.Pods {
		if steps[n].Once && other.sameGroup(p) && other.active() && other.had(same) {
			c.fault(Undisturbed, "%s gets %s, which is running in %s for the same reason", p, path, other)
		}
	}
	return explains
}

// lacks reports whether a pod has yet to get one of the steps. Any pod's call of a once step
// will do, and a step that fails takes the later ones with it.
func (c *Cluster) lacks(p *Pod, steps []Step, reason Reason) bool {
	return !p.had(func(call *Call) bool { return call.failed }) && slices.ContainsFunc(steps, func(step Step) bool {
		return slices.Contains(step.When, reason) && !slices.ContainsFunc(c.created, func(other *Pod) bool {
			return other.had(func(call *Call) bool {
				return call.path == step.Path && ((other == p && call.done) || (other != p && step.Once && other.sameGroup(p)))
			})
		})
	})
}

// checkDrained requires of a pod that goes all the steps of its reason.
func (c *Cluster) checkDrained(p *Pod) {
	if p.Phase != Running {
		return
	}
	picks := c.picks(p)
	i := slices.IndexFunc(picks, func(reason Reason) bool { return !c.lacks(p, p.steps(), reason) })
	switch {
	case c.over(p):
		c.Seen["holds that a timeout or a release ended"]++
	case p.had(func(call *Call) bool { return call.running && !call.failed }):
		c.fault(Undisturbed, "%s goes in the middle of a step", p)
	case i < 0 && len(picks) > 0:
		c.fault(Steps, "%s goes without the steps for %v", p, picks)
	case len(p.calls) > 0:
		c.Seen["drains for "+string(picks[i])]++
	}
}
