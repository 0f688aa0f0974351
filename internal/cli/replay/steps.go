package replay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"path"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"

	"teardown/config"
	"teardown/internal/cli/plan"
	"teardown/internal/hook"
	"teardown/internal/ownership"
	"teardown/internal/planner"
)

// A replay has no addresses, so $(POD_IP) and $(PEER_IP) are from the range for documentation.
var podIP, peerIP = netip.MustParseAddr("192.0.2.1"), netip.MustParseAddr("192.0.2.2")

// job is the step that is running in one pod.
type job struct {
	planner.Drain
	rehearsal *hook.Rehearsal
	pause     wait.Backoff
	// next is the time of its next try. It is zero once that could only repeat the last.
	next time.Time
	// failedPeers are passed over while there is another.
	failedPeers []types.UID
	// said has the last reply to each call, so that the timeline shows only a change.
	said map[string]string
}

// Sync starts and cancels steps, and answers probes at once.
func (f function) Sync(ctx context.Context, next *planner.Plan) {
	wanted := map[types.UID]bool{}
	for _, drain := range next.Drains {
		uid := drain.Pod.UID
		wanted[uid] = true
		if j := f.jobs[uid]; j == nil || j.Step != drain.Step {
			f.startStep(drain)
		} else if !slices.Equal(j.Peers, drain.Peers) {
			j.Peers, j.next = drain.Peers, cmp.Or(j.next, f.in.Now)
			f.hookChanges++
		}
	}
	for uid := range f.jobs {
		if !wanted[uid] {
			delete(f.jobs, uid)
			delete(f.in.Hooks, uid)
			f.hookChanges++
		}
	}
	results := make(map[planner.ProbeID]planner.ProbeResult, len(next.Probes))
	for _, call := range next.Probes {
		result, known := f.in.ProbeResults[call.ID]
		if !known {
			result = f.probe(ctx, call)
			f.hookChanges++
		}
		results[call.ID] = result
	}
	f.in.ProbeResults = results
}

func (c *cluster) startStep(drain planner.Drain) {
	j := &job{Drain: drain, rehearsal: hook.Rehearse(drain.Hook, drain.Values), pause: hook.Pauses(), next: c.in.Now.Add(c.options.DrainTime), said: map[string]string{}}
	j.pause.Jitter = 0
	c.jobs[drain.Pod.UID] = j
	delete(c.in.Hooks, drain.Pod.UID)
	c.hookChanges++
	message := plan.DescribeHook(drain.Hook)
	if drain.Steps > 1 {
		message = fmt.Sprintf("step %d of %d: %s", drain.Position+1, drain.Steps, message)
	}
	c.log(Action{Action: Drain, Message: message}, drain.Pod.Ref)
}

// runSteps makes the tries whose time has come.
func (c *cluster) runSteps(ctx context.Context) (changed bool) {
	due := slices.DeleteFunc(slices.Collect(maps.Values(c.jobs)), func(j *job) bool { return j.next.IsZero() || j.next.After(c.in.Now) })
	slices.SortFunc(due, func(a, b *job) int { return ownership.ByName(a.Pod, b.Pod) })
	for _, j := range due {
		c.try(ctx, j)
	}
	return len(due) > 0
}

func (c *cluster) try(ctx context.Context, j *job) {
	spent := c.spent
	var result planner.HookResult
	peer, err := j.peer()
	switch {
	case j.Hook.AllPeers:
		result.Drained = true
		for i := 0; i < len(j.Peers) && result.Drained; i++ {
			result, err = c.tryWith(ctx, j, j.Peers[i])
		}
	case err == nil:
		result, err = c.tryWith(ctx, j, peer)
	}
	if result.Step = j.Step; err != nil {
		result.Failure, result.FailingSince = err.Error(), cmp.Or(c.in.Hooks[j.Pod.UID].FailingSince, c.in.Now)
	}
	c.in.Hooks[j.Pod.UID] = result
	otherPeer := false
	if err != nil && peer != nil {
		j.failedPeers = append(j.failedPeers, peer.UID)
		following, _ := j.peer()
		otherPeer = !slices.Contains(j.failedPeers, following.UID)
	}
	// A hold can last a day. Only the tries that may bring something new are made.
	news := c.nextAnswer()
	switch j.next = c.in.Now.Add(j.pause.Step()); {
	case result.Drained:
		j.next = time.Time{}
	case otherPeer || c.spent != spent:
	case news.IsZero():
		j.next = time.Time{}
	default:
		for j.next.Before(news) {
			j.next = j.next.Add(j.pause.Step())
		}
	}
}

// tryWith takes a nil peer for a step that needs none.
func (c *cluster) tryWith(ctx context.Context, j *job, peer *ownership.Object) (planner.HookResult, error) {
	callee, pod := j.Pod, c.endpoint(j.Pod)
	if peer != nil {
		if pod.PeerName, pod.PeerIP = peer.Name, peerIP; j.Hook.Peer {
			callee = peer
		}
	}
	if err := c.reach(j.Hook, j.Pod, callee); err != nil {
		return planner.HookResult{}, err
	}
	return j.rehearsal.Try(ctx, pod, c.script(j.Pod, callee, j.said))
}

// peer is nil for a step that needs none, or them all.
func (j *job) peer() (*ownership.Object, error) {
	switch {
	case !j.Hook.NeedsPeer() || j.Hook.AllPeers:
		return nil, nil //nolint:nilnil // See above.
	case len(j.Peers) == 0:
		return nil, hook.ErrNoPeer
	default:
		return j.Peers[max(slices.IndexFunc(j.Peers, func(peer *ownership.Object) bool { return !slices.Contains(j.failedPeers, peer.UID) }), 0)], nil
	}
}

func (c *cluster) endpoint(pod *ownership.Object) hook.Endpoint {
	return hook.Endpoint{Address: netip.AddrPortFrom(podIP, 1), Namespace: c.namespace.Name, Name: pod.Name, IP: podIP}
}

// reach fails as the function would on what the state shows of the pods' containers.
func (c *cluster) reach(step config.Hook, pod, callee *ownership.Object) error {
	limits, spec := c.in.Policy.Limits, c.spec(callee.UID)
	if err := hook.Check(step, pod.Name, c.spec(pod.UID), limits); err != nil || !step.UsesHTTP() || spec == nil || len(spec.Containers) == 0 {
		return err
	}
	port, err := hook.PortOf(step, spec, limits)
	answers := func(a ScriptedAnswer) bool {
		named, _ := path.Match(a.pod, callee.Name)
		return named && a.target != ""
	}
	if err == nil && hook.Undeclared(port, spec) && !slices.ContainsFunc(c.answers, answers) {
		c.Notes.Addf("A pod that declares other ports is taken not to listen on %d. If it does, declare that port, or give it an answer with --answers.", port)
		return fmt.Errorf("the pod declares no port %d", port)
	}
	return err
}

// script answers for a pod, and puts in the timeline each call whose reply is new.
func (c *cluster) script(pod, callee *ownership.Object, said map[string]string) hook.Script {
	return func(call hook.Call) (hook.Reply, bool) {
		asked, what := callee, strings.TrimSpace(call.Method+" "+call.Target+" "+call.Body)
		if call.Command != nil {
			asked, what = pod, plan.DescribeCommand(call.Command)
		} else if callee != pod {
			what += " at " + callee.Name
		}
		reply, ok := c.answer(asked.Name, call)
		outcome := "no answer is given"
		if ok && call.Command != nil {
			outcome = strings.TrimSpace(fmt.Sprintf("exit %d %.100s", reply.Code, reply.Body))
		} else if ok {
			outcome = strings.TrimSpace(fmt.Sprintf("%d %.100s", reply.Code, reply.Body))
		}
		if len(c.answers) > 0 && said[what] != outcome {
			said[what] = outcome
			c.log(Action{Action: Call, Message: what + ": " + outcome}, pod.Ref)
		}
		return reply, ok
	}
}

func (c *cluster) probe(ctx context.Context, call planner.ProbeCall) (result planner.ProbeResult) {
	pod := call.Pod
	if c.probed[pod.UID] == nil {
		c.probed[pod.UID] = map[string]string{}
	}
	err := c.reach(call.Probe.Hook(), pod, pod)
	if err == nil {
		result.Passed, err = hook.RehearseProbe(ctx, call.Probe, c.endpoint(pod), c.script(pod, pod, c.probed[pod.UID]))
	}
	switch {
	case errors.Is(err, hook.ErrUnscripted):
		c.Notes.Addf("A pod for which --answers has none is taken not to pass the probe: %s.", plan.DescribeProbe(call.Probe))
	case err != nil:
		result.Failure = err.Error()
	case !result.Passed && !c.couldPass(ctx, call):
		c.Notes.Addf("No answer of --answers lets any pod pass the probe, so it cannot tell them apart: %s.", plan.DescribeProbe(call.Probe))
	}
	return result
}

// couldPass tries each answer in the pod, whichever pods and times it is for.
func (c *cluster) couldPass(ctx context.Context, call planner.ProbeCall) bool {
	return slices.ContainsFunc(c.answers, func(a ScriptedAnswer) bool {
		a.pod = "*"
		passed, _ := hook.RehearseProbe(ctx, call.Probe, c.endpoint(call.Pod), func(asked hook.Call) (hook.Reply, bool) { return a.reply, a.fits(call.Pod.Name, asked) })
		return passed
	})
}
