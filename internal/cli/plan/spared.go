package plan

import (
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"teardown/internal/ownership"
	"teardown/internal/planner"
)

// spare explains the pods that a target owns or selects, or that one of its rules
// matches, and that are in no teardown.
func (p *builder) spare(aside []planner.Spared, open []planner.Status) {
	for _, spared := range aside {
		if p.owned[spared.Pod.UID] {
			p.Spared = append(p.Spared, Survivor{Name: spared.Pod.Name, Reason: spared.Reason})
		}
	}
	for _, o := range p.in.Graph.Objects() {
		if o.IsPod() && !p.cascade.WillBeDeleted(o) && (p.owned[o.UID] || p.looksRelated(o, open)) {
			p.Spared = append(p.Spared, Survivor{Name: o.Name, Reason: p.whyAlive(o)})
		}
	}
	slices.SortStableFunc(p.Spared, func(a, b Survivor) int { return strings.Compare(a.Name, b.Name) })
}

func (p *builder) looksRelated(pod *ownership.Object, open []planner.Status) bool {
	selects := func(target *ownership.Object) bool {
		return target.Selector != nil && !target.Selector.Empty() && target.Selector.Matches(labels.Set(pod.Labels))
	}
	sameGroup := func(s planner.Status) bool {
		return s.Rule.Selector.Matches(pod.Labels) && len(s.Remaining) > 0 && s.Remaining[0].Pod.Labels[s.Rule.GroupBy] == pod.Labels[s.Rule.GroupBy]
	}
	return slices.ContainsFunc(p.targets, selects) || slices.ContainsFunc(open, sameGroup)
}

// whyAlive climbs from a pod to the owner that keeps it.
func (p *builder) whyAlive(pod *ownership.Object) string {
	if len(pod.Owners) == 0 {
		return "it has no owner, and labels prove none"
	}
	seen := map[*ownership.Object]bool{}
	for o := pod; !seen[o]; {
		seen[o] = true
		i := slices.IndexFunc(o.Owners, func(ref ownership.Ref) bool { return !p.cascade.LetsGo(ref) })
		if i < 0 {
			break
		}
		ref := o.Owners[i]
		switch owner, _ := p.in.Graph.Owner(ref); {
		case owner == nil:
			return fmt.Sprintf("its owner %s cannot be read, and so counts as alive", ref)
		case !p.cascade.WillBeDeleted(owner) && p.owned[owner.UID]:
			o = owner
		case !p.cascade.WillBeDeleted(owner):
			return fmt.Sprintf("its owner %s is not being deleted", ref)
		case owner.HasFinalizer(metav1.FinalizerOrphanDependents):
			return fmt.Sprintf("its owner %s has the orphan finalizer", ref)
		case len(owner.Finalizers) > 0:
			return fmt.Sprintf("it stays until its owner %s has lost the finalizers %s", ref, strings.Join(owner.Finalizers, ", "))
		default:
			return fmt.Sprintf("it stays until its owner %s is gone", ref)
		}
	}
	return "its owners keep each other alive"
}
