package planner

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"teardown/config"
	"teardown/internal/ownership"
)

// maxFollowers bounds the followers that one record names. One is enough to keep it open.
const maxFollowers = 64

// checkOrder reports the pods that should go before a member, but descend from it.
// Kubernetes deletes those only after their ancestor, and so may we.
func (p *planning) checkOrder(t *teardown) {
	if t.Aborted != "" || p.Graph.NamespaceTerminating() {
		return
	}
	for _, ancestor := range t.pods {
		if ancestor.Pod.Terminating() || len(p.Graph.Dependents(ancestor.Pod.UID)) == 0 {
			continue
		}
		var late []*ownership.Object
		for _, o := range p.podsBelow(ancestor.Pod) {
			index := stageOf(t.Rule, o.Labels)
			place := &pod{PodStatus: PodStatus{Pod: o, Stage: t.stage(index)}, stage: index}
			if p.wouldJoin(t, o) && byStageAndOrder(place, ancestor) < 0 {
				late = append(late, o)
			}
		}
		if len(late) == 0 {
			continue
		}
		for _, o := range late {
			if len(t.Followers) < maxFollowers && !slices.Contains(t.Followers, o.UID) {
				t.Followers = append(t.Followers, o.UID)
				t.changed()
			}
		}
		p.disorder(t, fmt.Sprintf("stage %s cannot go first, since %s descends from pod %s of stage %s, and Kubernetes deletes a dependent only after its owner",
			t.stage(stageOf(t.Rule, late[0].Labels)).Name, nameSome(late), ancestor.Pod.Name, ancestor.Stage.Name))
	}
}

func (p *planning) disorder(t *teardown, why string) {
	if !t.Disordered {
		t.Disordered = true
		t.changed()
	}
	p.emit(&t.Record, OrderNotKept, t.Subject, fmt.Sprintf("The order of %s cannot be kept: %s.", t.orderOf(), why))
}

func (t *teardown) orderOf() string {
	if t.Reason != "" {
		return "the " + t.Title()
	}
	return t.Title()
}

func (p *planning) wouldJoin(t *teardown, o *ownership.Object) bool {
	return p.takes(t, o) || (!t.Key.isRule() && p.ruleFor(o) == nil && slices.Contains(o.Owners, t.Subject))
}

// podsBelow returns the live pods that will go once this one has.
func (p *planning) podsBelow(ancestor *ownership.Object) (pods []*ownership.Object) {
	going := map[types.UID]bool{ancestor.UID: true}
	kept := func(ref ownership.Ref) bool { return !going[ref.UID] && !p.cascade.LetsGo(ref) }
	for queue := []*ownership.Object{ancestor}; len(queue) > 0; queue = queue[1:] {
		if queue[0].HasFinalizer(metav1.FinalizerOrphanDependents) && p.Graph.Propagation(queue[0]) == metav1.DeletePropagationOrphan {
			continue
		}
		for _, o := range p.Graph.Dependents(queue[0].UID) {
			if going[o.UID] || slices.ContainsFunc(o.Owners, kept) {
				continue
			}
			going[o.UID], queue = true, append(queue, o)
			if o.IsPod() && !o.Terminating() && !config.Skipped(o.Labels) {
				pods = append(pods, o)
			}
		}
	}
	return pods
}

// followers returns those that have yet to join. Without them the teardown would end,
// and theirs would begin afresh and know nothing of the broken order.
func (p *planning) followers(t *teardown) (waiting []*ownership.Object) {
	if t.Aborted != "" || !p.Now.Before(t.Deadline()) {
		return nil
	}
	for _, uid := range t.Followers {
		_, joined := t.Pods[uid]
		if o := p.Graph.Object(uid); o != nil && !joined && !o.Terminating() {
			waiting = append(waiting, o)
		}
	}
	return waiting
}

// pause says what a teardown waits for that is not among its pods, or is empty. A
// member whose owner cannot be read counts as alive, but that may pass, and is no
// reason to lose the order at once. Nor may it cost the others all their time.
func (p *planning) pause(t *teardown) (waitsFor string) {
	if t.Aborted != "" || p.Release.covers(t.Key) {
		return ""
	}
	until, waitsFor := t.Deadline(), "its owners to be readable again"
	switch followers := p.followers(t); {
	case len(t.pods) > 0:
		head := t.pods[0]
		if !slices.ContainsFunc(t.unsure, func(m Member) bool { return cmp.Or(m.Stage-head.stage, m.Batch-head.Batch) < 0 }) {
			return ""
		}
		first := slices.MinFunc(t.pods, func(a, b *pod) int { return a.began.Compare(b.began) })
		if until = first.began.Add(t.Rule.Timeout.Duration / 2); !p.Now.Before(until) {
			p.disorder(t, "a pod that should go earlier has an owner that cannot be read, and so counts as alive")
		}
	case len(followers) > 0:
		waitsFor = "the owners of " + nameSome(followers) + " to be gone"
	case len(t.unsure) == 0:
		until = time.Time{}
	}
	if !p.Now.Before(until) {
		return ""
	}
	p.recheckAt(until)
	return waitsFor
}
