package planner

import (
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"teardown/config"
	"teardown/internal/ownership"
)

// capacity knows which pods are in service. A pod that is being drained may still be Ready,
// so neither a budget nor a workload's controller knows that it is not.
type capacity struct {
	p *planning
	// taken holds the pods that we have begun, in any group.
	taken map[types.UID]*ownership.Object
	// pods is by the UID of their workload, and nil until it is needed.
	pods map[types.UID][]*ownership.Object
	// replacing holds the workloads that have yet to replace a pod that we stopped.
	replacing map[types.UID]bool
}

func newCapacity(p *planning) *capacity {
	return &capacity{p: p, taken: map[types.UID]*ownership.Object{}, replacing: map[types.UID]bool{}}
}

func (c *capacity) take(o *ownership.Object) { c.taken[o.UID] = o }

func (c *capacity) empty() bool { return len(c.taken) == 0 }

func (c *capacity) serves(o *ownership.Object) bool {
	return o.Ready && !o.Terminating() && c.taken[o.UID] == nil
}

func (c *capacity) starting(o *ownership.Object) bool {
	return !o.Ready && !o.Finished && !o.Terminating() && c.taken[o.UID] == nil
}

func (c *capacity) podsOf(workload ownership.Ref) []*ownership.Object {
	if c.pods == nil {
		c.pods = map[types.UID][]*ownership.Object{}
		for _, o := range c.p.Graph.Objects() {
			if o.IsPod() {
				uid := c.p.Graph.Workload(o).UID
				c.pods[uid] = append(c.pods[uid], o)
			}
		}
	}
	return c.pods[workload.UID]
}

func (c *capacity) serving(workload ownership.Ref) (n int) {
	for _, o := range c.podsOf(workload) {
		if c.serves(o) {
			n++
		}
	}
	return n
}

// standing is serving with the old pods that are down for other causes, so that it does not fall when one of them fails.
func (c *capacity) standing(place *Place) (n int) {
	for _, o := range c.podsOf(place.Workload) {
		if c.serves(o) || (c.starting(o) && o.Created <= place.OldUntil) {
			n++
		}
	}
	return n
}

// oldUntil is a second that is over, so that any replacement is newer. The newest pod bounds it, should our clock be fast.
func (c *capacity) oldUntil(workload ownership.Ref) (newest int64) {
	for _, o := range c.podsOf(workload) {
		newest = max(newest, o.Created)
	}
	return min(newest, c.p.Now.Unix()-1)
}

func (c *capacity) budgetsOf(o *ownership.Object) []ownership.Budget {
	return slices.DeleteFunc(slices.Clone(c.p.Budgets), func(b ownership.Budget) bool { return !b.Selector.Matches(labels.Set(o.Labels)) })
}

// fullBudget names a budget that has no room for the pod, and says whether pods that we began count against
// it. Its status lags, so the pods in service are counted too. An unready pod takes no room.
func (c *capacity) fullBudget(o *ownership.Object) (name string, ours bool) {
	for _, budget := range c.budgetsOf(o) {
		allowed, serving, ours := budget.DisruptionsAllowed, 0, false
		for _, other := range c.p.Graph.Objects() {
			switch {
			case !other.IsPod() || !budget.Selector.Matches(labels.Set(other.Labels)):
			case c.serves(other):
				serving++
			case c.taken[other.UID] != nil:
				if ours = true; other.Ready && !other.Terminating() {
					allowed--
				}
			}
		}
		if o.Ready && min(allowed, serving-budget.DesiredHealthy) < 1 {
			return budget.Name, ours
		}
	}
	return "", false
}

// disrupts reports whether a workload is short of pods that we began.
func (c *capacity) disrupts(workload ownership.Ref) bool {
	return c.replacing[workload.UID] || (!c.empty() && slices.ContainsFunc(c.podsOf(workload), func(o *ownership.Object) bool { return c.taken[o.UID] != nil }))
}

// rolloutHasRoom holds a pod back only for pods that we began. The controller has allowed for the others.
func (c *capacity) rolloutHasRoom(pod *pod) bool {
	workload := pod.Place.Workload
	return !c.disrupts(workload) || !pod.object.Ready || c.serving(workload) > c.p.Scales[pod.Place.Owner.UID].MinAvailable()
}

// awaitsReplacement reports whether a pod that we stopped has left a gap that its workload is going to fill.
func (c *capacity) awaitsReplacement(g *group, m Member) bool {
	if m.Place == nil || m.Stopped.IsZero() || m.Reason == config.ReasonDelete {
		return false
	}
	place := m.Place
	workload := c.p.Graph.Object(place.Workload.UID)
	gone := workload == nil && (place.Workload.GroupKind() == ownership.Pod || slices.Contains(c.p.Kinds, place.Workload.GroupKind()))
	// The API rounds a deletionTimestamp down to the second.
	until := m.Stopped.Add(g.Rule.Timeout.Duration + time.Second)
	if gone || c.p.Graph.NamespaceTerminating() || c.p.cascade.LetsGo(place.Workload) || c.replaced(m) || c.p.reached(until) {
		return false
	}
	c.replacing[place.Workload.UID] = true
	return true
}

// replaced is also true of a pod for which no replacement is going to come before the next one goes.
func (c *capacity) replaced(m Member) bool {
	place := m.Place
	scale, read := c.p.Scales[place.scaled().UID]
	switch {
	case place.Owner.GroupKind() == ownership.StatefulSet:
		if read && scale.Condemns(&ownership.Object{Ref: ownership.Ref{Name: place.Pod}}) {
			return true
		}
		return slices.ContainsFunc(c.podsOf(place.Workload), func(o *ownership.Object) bool { return o.Name == place.Pod && c.serves(o) })
	case m.Reason == config.ReasonScaleIn || scale.Recreating():
		return true
	case place.Workload.GroupKind() == ownership.Job:
		// It may fail or complete instead, and its other pods end when their work does.
		return true
	case scale.ForeignOwner && m.Reason == config.ReasonRollout && !slices.ContainsFunc(c.podsOf(place.Workload), c.starting):
		// Its owner may have started the new pods first, or want fewer.
		return true
	case place.OldUntil > 0 && c.standing(place) >= place.Standing:
		return true
	case read && !scale.ForeignOwner:
		return c.serving(place.Workload) >= min(place.Serving, scale.Desired())
	default:
		return c.serving(place.Workload) >= place.Serving
	}
}

// countOutOfService counts the members that take up room in a batch.
func (g *group) countOutOfService() {
	for _, pod := range g.pods {
		if pod.Phase != Waiting || pod.object.Terminating() {
			g.takeRoom(pod.labelStage(), pod.object.Name, pod.inherited())
			g.p.capacity.take(pod.object)
		}
	}
	g.gaps = g.unreplaced()
	for _, member := range g.gaps {
		g.takeRoom(member.Place.Stage, member.Place.Pod, member.Joined.Before(g.Started))
	}
}

// room is a stage's batch, as a deleted pod or a live one finds it.
type room struct {
	stage   int
	deleted bool
}

func (g *group) takeRoom(stage int, pod string, inherited bool) {
	live, deleted := room{stage, false}, room{stage, true}
	if g.outOfService[live] = append(g.outOfService[live], pod); !inherited {
		g.outOfService[deleted] = append(g.outOfService[deleted], pod)
	}
}

// unreplaced returns the members that are gone or overdue, and still count.
func (g *group) unreplaced() (members []Member) {
	for uid, member := range g.Pods {
		if member.Place == nil {
			continue
		}
		if o := g.p.Graph.Object(uid); o == nil || (g.p.overdue(o) && g.p.capacity.awaitsReplacement(g, member)) {
			members = append(members, member)
		}
	}
	slices.SortFunc(members, func(a, b Member) int { return strings.Compare(a.Place.Pod, b.Place.Pod) })
	return members
}

// replaces counts the members of its batch that are waiting for this very pod to be Ready. A broken replacement
// must not wait for itself, or nothing could roll it back or evict it. A ReplicaSet's pods are all alike.
func (pod *pod) replaces() int {
	if pod.object.Ready || pod.deleted() {
		return 0
	}
	return len(slices.DeleteFunc(slices.Clone(pod.g.gaps), func(m Member) bool {
		return m.Place.Stage != pod.labelStage() || m.Place.Workload != pod.Place.Workload ||
			(m.Place.Owner.GroupKind() != ownership.ReplicaSet && m.Place.Pod != pod.object.Name)
	}))
}

// awaitedReplacement keeps a record open for as long as a batch counts one of its pods.
func (g *group) awaitedReplacement() (waitsFor string) {
	for _, member := range g.unreplaced() {
		if g.Rule.BatchFor(member.Place.Stage) > 0 {
			return "the replacement of pod " + member.Place.Pod + " to be Ready"
		}
	}
	return ""
}
