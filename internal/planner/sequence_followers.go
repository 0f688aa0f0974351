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
		for _, o := range g.p.cascade.Below([]types.UID{ancestor.uid()}, g.p.orphans) {
			place := &pod{g: g, object: o, Member: Member{Stage: g.Rule.StageOf(o.Labels)}}
			if o.IsPod() && !o.Terminating() && !config.Skipped(o.Labels) && g.wouldJoin(o) && byStageAndOrder(place, ancestor) < 0 {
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
			g.Rule.Stage(g.Rule.StageOf(late[0].Labels)).Name, nameSome(late), ancestor.object.Name, ancestor.stage().Name))
	}
}

// orphans reports whether an owner's delete is going to leave its dependents.
func (p *planning) orphans(owner types.UID, _ *ownership.Object) bool {
	return p.Graph.Propagation(p.Graph.Object(owner)) == metav1.DeletePropagationOrphan
}

func (g *group) wouldJoin(o *ownership.Object) bool {
	return g.takes(o) || (!g.Key.isRule() && g.p.Policy.RuleFor(o.Labels) == nil && slices.Contains(o.Owners, g.Subject))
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
