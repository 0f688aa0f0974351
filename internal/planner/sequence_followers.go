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
func (g *group) checkOrder() {
	if g.p.Graph.NamespaceTerminating() {
		return
	}
	for _, ancestor := range g.pods {
		if !ancestor.deleted() || ancestor.Ending.cutShort() || ancestor.object.Terminating() || len(g.p.Graph.Dependents(ancestor.object.UID)) == 0 {
			continue
		}
		var late []*ownership.Object
		for _, o := range g.podsBelow(ancestor.object) {
			place := &pod{g: g, object: o, Member: Member{Stage: stageOf(g.Rule, o.Labels)}}
			if g.wouldJoin(o) && byStageAndOrder(place, ancestor) < 0 {
				late = append(late, o)
			}
		}
		if len(late) == 0 {
			continue
		}
		for _, o := range late {
			if len(g.Followers) < maxFollowers && !slices.Contains(g.Followers, o.UID) {
				g.Followers = append(g.Followers, o.UID)
			}
		}
		g.disorder(fmt.Sprintf("stage %s cannot go first, since %s descends from pod %s of stage %s, and Kubernetes deletes a dependent only after its owner",
			g.stage(stageOf(g.Rule, late[0].Labels)).Name, nameSome(late), ancestor.object.Name, ancestor.stage().Name))
	}
}

func (g *group) wouldJoin(o *ownership.Object) bool {
	return g.takes(o) || (!g.Key.isRule() && ruleFor(&g.p.Policy, o) == nil && slices.Contains(o.Owners, g.Subject))
}

// podsBelow returns the live pods that will go once this one has.
func (g *group) podsBelow(ancestor *ownership.Object) (pods []*ownership.Object) {
	going := map[types.UID]bool{ancestor.UID: true}
	kept := func(ref ownership.Ref) bool { return !going[ref.UID] && !g.p.cascade.LetsGo(ref) }
	for queue := []*ownership.Object{ancestor}; len(queue) > 0; queue = queue[1:] {
		if queue[0].HasFinalizer(metav1.FinalizerOrphanDependents) && g.p.Graph.Propagation(queue[0]) == metav1.DeletePropagationOrphan {
			continue
		}
		for _, o := range g.p.Graph.Dependents(queue[0].UID) {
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
func (g *group) followers() (waiting []*ownership.Object) {
	if g.Outcome.cutShort() || !g.p.Now.Before(g.Deadline()) {
		return nil
	}
	for _, uid := range g.Followers {
		_, joined := g.Pods[uid]
		if o := g.p.Graph.Object(uid); o != nil && !joined && !o.Terminating() {
			waiting = append(waiting, o)
		}
	}
	return waiting
}

// pause says what a teardown waits for that is not among its pods, or is empty. A
// member whose owner cannot be read counts as alive, but that may pass, and is no
// reason to lose the order at once. Nor may it cost the others all their time.
func (g *group) pause() (waitsFor string) {
	if (len(g.unsure) == 0 && len(g.Followers) == 0) || g.p.Release.covers(g.Key) {
		return ""
	}
	until, waitsFor := g.Deadline(), "its owners to be readable again"
	switch followers := g.followers(); {
	case g.turn.head != nil:
		head := g.turn.head
		if !slices.ContainsFunc(g.unsure, func(m Member) bool { return cmp.Or(m.Stage-head.Stage, m.Batch-head.Batch) < 0 }) {
			return ""
		}
		first := slices.MinFunc(g.pods, func(a, b *pod) int { return a.began().Compare(b.began()) })
		if until = first.began().Add(g.Rule.Timeout.Duration / 2); !g.p.Now.Before(until) {
			g.disorder("a pod that should go earlier has an owner that cannot be read, and so counts as alive")
		}
	case len(followers) > 0:
		waitsFor = "the owners of " + nameSome(followers) + " to be gone"
	case len(g.unsure) == 0:
		until = time.Time{}
	}
	if g.p.reached(until) {
		return ""
	}
	return waitsFor
}
