package planner

import (
	"fmt"
	"slices"
	"time"

	"teardown/config"
	"teardown/internal/ownership"
)

const (
	// EvictAfter is how long the client of a drained pod's eviction has to ask again.
	EvictAfter = 10 * time.Second
	// minCarryOut is the least time for which a refused delete or eviction is tried.
	minCarryOut = time.Minute
)

// serve takes a scale-in, a rollout or a group's evictions a step further. The caller
// has chosen the pods and their order, so a stage gives only its steps, grace and batch.
func (p *planning) serve(r *requestRoster, t *teardown) {
	if !p.Mode.Acts() {
		return
	}
	for _, pod := range t.pods {
		if owner, ok := ownership.ScaledOwner(pod.Pod); ok && t.Reason != config.ReasonEviction && len(t.Owners) == 0 {
			t.Owners = []ownership.Ref{owner}
		}
	}
	p.arrange(t, nil)
	if t.fresh {
		p.emit(&t.Record, TeardownStarted, t.Subject, fmt.Sprintf("Draining pods for the %s. Each has %v.", t.noun(), t.Rule.Timeout.Duration))
	}
	p.checkReleased(t)
	p.reportMissedPods(t)
	waitsFor := p.serveQueue(t)
	switch {
	case len(t.pods) > 0:
	case t.Aborted == "" && p.Now.Before(t.Deadline()) && p.expectsMore(r, t):
		waitsFor = "the controller to ask for the next pod"
		p.recheckAt(t.Deadline())
	default:
		p.finish(t)
		return
	}
	p.carryOn(t, waitsFor)
}

func (p *planning) serveQueue(t *teardown) (waitsFor string) {
	if waiting := t.undeleted(); len(waiting) > 0 && t.Aborted == "" && p.Release.covers(t.Key) {
		p.abort(t, ReleasedOutcome, Released, "an operator released it", waiting)
	}
	if t.Aborted != "" {
		return p.letGo(t)
	}
	defer func() { p.reportHeldPods(t, waitsFor) }()
	p.timeOutPods(t)
	awaited := p.probe(t)
	batch := slices.DeleteFunc(slices.Clone(t.pods), func(pod *pod) bool {
		member := t.member(pod)
		begun := member.Begun || !member.DueAt.IsZero() || pod.Pod.Terminating()
		return !t.inCurrentBatch(pod) || member.TimedOut || (!begun && (len(awaited) > 0 || !p.mayBegin(t, pod)))
	})
	if len(batch) > 0 {
		return p.runBatch(t, batch, queue{})
	}
	if len(awaited) > 0 {
		return "the probes of " + nameSome(awaited)
	}
	return nameSome(t.undeleted()) + " to be let go by Kubernetes"
}

// mayBegin makes sure, just before a pod's first step, that its request would still succeed.
func (p *planning) mayBegin(t *teardown, pod *pod) bool {
	if _, sure := p.scaleReason(pod.Pod); !sure && t.Reason != config.ReasonEviction {
		return false
	}
	result, known := p.dryRun(t.Key, pod.Pod, *t.member(pod).Request)
	why := result.Refusal
	if known && why == "" && t.Reason == config.ReasonEviction {
		why, known = p.budgetsRefuse(pod.Pod, nil)
	}
	if why != "" {
		p.drop(t, pod.Pod, why)
	}
	return known && why == ""
}

// carryOut finishes what was asked for a pod that has nothing left to wait for.
func (p *planning) carryOut(t *teardown, pod *pod) {
	if t.member(pod).DueAt.IsZero() {
		t.update(pod, func(m *Member) { m.DueAt = p.Now })
		t.changed()
	}
	member := t.member(pod)
	pod.State = PodDue
	giveUp := member.DueAt.Add(max(t.Rule.Timeout.Duration, minCarryOut))
	if !p.Now.Before(giveUp) {
		t.update(pod, func(m *Member) { m.Abandoned = true })
		t.changed()
		p.emit(&t.Record, LeftBehind, pod.Pod.Ref, fmt.Sprintf(
			"Pod %s could not be stopped for the %s, and is left to Kubernetes. Its drain may have taken it out of service; if so, delete it.", pod.Pod.Name, t.noun()))
		p.recheckAt(p.Now.Add(time.Millisecond))
		return
	}
	p.recheckAt(giveUp)
	_, sure := p.scaleReason(pod.Pod)
	switch evictAt := member.DueAt.Add(EvictAfter); {
	case t.Reason == config.ReasonEviction && t.Aborted == "" && p.Now.Before(evictAt):
		// If the client evicts the pod, it knows to stop asking. Otherwise it may meet a replacement of the same name.
		p.recheckAt(evictAt)
	case t.Reason == config.ReasonEviction || member.Begun || sure:
		p.add(member.Request.delete(t.Key, pod.Pod, pod.Grace))
	}
}

// queueUp puts in batch 0 the pods that are on their way or may begin, and the rest behind.
func (t *teardown) queueUp() {
	slices.SortFunc(t.pods, func(a, b *pod) int { return byRequest(a.Pod, t.member(a), b.Pod, t.member(b)) })
	behind := 0
	for i, pod := range t.pods {
		pod.Batch = 0
		full := behind > 0 || (pod.Stage.Batch > 0 && i >= pod.Stage.Batch)
		if full && !t.member(pod).Begun && !pod.Pod.Terminating() {
			behind++
			pod.Batch = behind
		}
	}
}

func (t *teardown) undeleted() (pods []*ownership.Object) {
	for _, pod := range t.pods {
		if !pod.Pod.Terminating() {
			pods = append(pods, pod.Pod)
		}
	}
	return pods
}
