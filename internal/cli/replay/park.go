package replay

// A reconcile takes as long as its namespace is large, and a teardown needs one for each
// pod that ends. Two shortcuts keep a replay linear, and neither changes its timeline: pods
// whose turn is far off are parked outside the model, and an exit for which nobody is
// waiting alone gets no reconcile, nor does its event.

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"teardown/config"
	"teardown/internal/ownership"
	"teardown/internal/planner"
)

// parking holds what the model does not show for now.
type parking struct {
	pods   map[types.UID]parkedPod
	queues []*queue
	// until is the first moment at which a timeout could end.
	until time.Time
}

type parkedPod struct {
	*ownership.Object
	going bool
}

// queue is the pods of one teardown, in the order in which they go.
type queue struct {
	key  planner.TeardownKey
	pods []planner.PodStatus
	// The pods before head are gone, and those from shown on may be parked.
	head, shown int
	parked      int
	// members are taken out of the record, being gone or parked.
	members map[types.UID]planner.Member
}

// quietPlan returns the last plan if it says only that pods wait their turn. Any other
// report may name parked pods, or be due again at a reconcile that is left out.
func (c *cluster) quietPlan() ([]planner.Status, bool) {
	return c.last.Open, !c.options.NoShortcuts && !c.callers.busy() && !slices.ContainsFunc(c.last.Events, func(e planner.Event) bool { return e.Reason != planner.Held })
}

// idle reports whether the function has seen all that there is, and found nothing to do or to wait for.
func (c *cluster) idle() bool {
	_, quiet := c.quietPlan()
	return quiet && !c.awake && c.due.IsZero() && c.loaded == c.changes
}

// tellsOfAnExit reports whether an event is about a pod that is on its way out already. It would wake an idle function for nothing.
func (c *cluster) tellsOfAnExit(e Change) bool {
	if e.Object == nil || !e.Object.IsPod() {
		return false
	}
	pod := c.known(e.Object.Ref)
	return c.isGone(e.Object.UID) || (pod != nil && pod.Terminating() && len(pod.Finalizers) == 0)
}

// park is called when the model has come to rest.
func (c *cluster) park() {
	open, quiet := c.quietPlan()
	if !quiet || c.parked.pods != nil || !c.in.Mode.Acts() || !c.wholeCascadeIsKnown() {
		return
	}
	graph := c.graph()
	c.parked.pods = map[types.UID]parkedPod{}
	for i := range open {
		if status := &open[i]; c.inPlainOrder(status) {
			c.parkQueue(graph, status)
		}
	}
	for _, o := range graph.Objects() {
		selects := func(rule config.Rule) bool { return rule.Selector.Matches(o.Labels) }
		// Only a rule makes a teardown look at a live pod.
		if isLeafPod(graph, o) && !o.Terminating() && !c.willBeDeleted(o) && !slices.ContainsFunc(c.in.Policy.Rules, selects) {
			c.parked.pods[o.UID] = parkedPod{Object: o}
		}
	}
	for uid := range c.parked.pods {
		delete(c.objects, uid)
	}
	c.changed()
	c.refill()
}

// wholeCascadeIsKnown reports whether no pod can join a teardown without a new event.
func (c *cluster) wholeCascadeIsKnown() bool {
	graph := c.graph()
	var going []types.UID
	for _, o := range graph.Objects() {
		if o.Terminating() || c.willBeDeleted(o) {
			going = append(going, o.UID)
		}
	}
	for uid := range graph.Descendants(going...) {
		if o := graph.Object(uid); o.IsPod() && !c.willBeDeleted(o) {
			return false
		}
	}
	return true
}

// inPlainOrder reports whether a teardown's next batch is all that decides what it does next.
func (c *cluster) inPlainOrder(status *planner.Status) bool {
	looksAround := func(stage config.Stage) bool {
		return stage.Probe != nil || slices.ContainsFunc(stage.Steps, func(step config.Hook) bool { return step.Once || step.NeedsPeer() })
	}
	return !slices.ContainsFunc(status.Rule.Stages, looksAround) && c.in.Now.Before(status.Started.Add(status.Rule.Timeout.Duration))
}

func (c *cluster) parkQueue(graph *ownership.Graph, status *planner.Status) {
	q, members := &queue{key: status.Key, pods: status.Remaining, members: map[types.UID]planner.Member{}}, c.membersOf(status.Key)
	// An owner in foreground deletion waits for its last pod, so that one stays.
	awaited := map[types.UID]bool{}
	for _, pod := range slices.Backward(q.pods) {
		o, owner := pod.Pod, presentOwner(graph, pod.Pod)
		if pod.State != planner.PodHeld || !isLeafPod(graph, o) || !c.held(o) || !ownership.Eligible(graph, o) {
			continue
		}
		if awaited[owner] {
			c.parked.pods[o.UID], q.members[o.UID] = parkedPod{Object: o, going: true}, members[o.UID]
			delete(members, o.UID)
			q.parked++
		}
		awaited[owner] = true
	}
	if end := status.Started.Add(status.Rule.Timeout.Duration); q.parked > 0 {
		c.parked.queues = append(c.parked.queues, q)
		c.parked.until = slices.MinFunc([]time.Time{end, cmp.Or(c.parked.until, end)}, time.Time.Compare)
	}
}

func isLeafPod(graph *ownership.Graph, o *ownership.Object) bool {
	return o.IsPod() && len(o.Owners) <= 1 && len(o.Finalizers) == 0 && len(graph.Dependents(o.UID)) == 0
}

// presentOwner is empty unless the pod's first owner still exists.
func presentOwner(graph *ownership.Graph, pod *ownership.Object) types.UID {
	if len(pod.Owners) == 0 || graph.Object(pod.Owners[0].UID) == nil {
		return ""
	}
	return pod.Owners[0].UID
}

func (c *cluster) membersOf(key planner.TeardownKey) map[types.UID]planner.Member {
	return c.in.Records[slices.IndexFunc(c.in.Records, func(r planner.Record) bool { return r.Key == key })].Pods
}

// refill is called before each step. It shows each teardown its present batch and the next.
func (c *cluster) refill() {
	if len(c.parked.queues) > 0 && !c.in.Now.Before(c.parked.until) {
		c.unpark()
	}
	c.parked.queues = slices.DeleteFunc(c.parked.queues, func(q *queue) bool {
		members := c.membersOf(q.key)
		for ; q.head < q.shown && c.goneUIDs[q.pods[q.head].Pod.UID]; q.head++ {
			uid := q.pods[q.head].Pod.UID
			q.members[uid] = members[uid]
			delete(members, uid)
		}
		for end := q.endOfBatch(q.endOfBatch(q.head)); q.shown < end; q.shown++ {
			if uid := q.pods[q.shown].Pod.UID; c.parked.pods[uid].going {
				c.objects[uid], members[uid] = c.parked.pods[uid].Object, q.members[uid]
				delete(c.parked.pods, uid)
				delete(q.members, uid)
				q.parked--
				c.changed()
			}
		}
		// The teardown's last report counts all its members.
		if q.shown == len(q.pods) {
			maps.Copy(members, q.members)
		}
		return q.shown == len(q.pods)
	})
}

func (q *queue) endOfBatch(start int) int {
	end := start
	for end < len(q.pods) && q.pods[end].Batch == q.pods[start].Batch && q.pods[end].Stage.Name == q.pods[start].Stage.Name {
		end++
	}
	return end
}

// plan is the planner's. That takes the smallest teardown first, and has not counted the parked pods.
func (c *cluster) plan(in planner.Input) planner.Plan {
	next := planner.Next(in)
	if len(c.parked.queues) == 0 {
		return next
	}
	parked := map[planner.TeardownKey]int{}
	for _, q := range c.parked.queues {
		parked[q.key] = q.parked
	}
	slices.SortFunc(next.Open, func(a, b planner.Status) int {
		return cmp.Or(cmp.Compare(len(a.Remaining)+parked[a.Key], len(b.Remaining)+parked[b.Key]), a.Started.Compare(b.Started),
			cmp.Compare(a.Subject.Name, b.Subject.Name), cmp.Compare(a.Key, b.Key))
	})
	rank := map[planner.TeardownKey]int{}
	for i := range next.Open {
		rank[next.Open[i].Key] = i + 1
	}
	slices.SortStableFunc(next.Deletes, func(a, b planner.Delete) int { return rank[a.Teardown] - rank[b.Teardown] })
	slices.SortStableFunc(next.Drains, func(a, b planner.Drain) int { return rank[a.Teardown] - rank[b.Teardown] })
	slices.SortStableFunc(next.Events, func(a, b planner.Event) int {
		return rank[cmp.Or(a.Teardown, &planner.Summary{}).Key] - rank[cmp.Or(b.Teardown, &planner.Summary{}).Key]
	})
	return next
}

// unpark shows everything again.
func (c *cluster) unpark() {
	for _, q := range c.parked.queues {
		maps.Copy(c.membersOf(q.key), q.members)
	}
	for uid, pod := range c.parked.pods {
		c.objects[uid] = pod.Object
		c.changed()
	}
	c.parked = parking{}
}

// quietExits returns, in order, the pods that end before anything else happens, and
// while another that has the same place in the same teardown is still running. It also
// returns when something else does happen, or zero.
func (c *cluster) quietExits() (quiet []*ownership.Object, next time.Time) {
	type place struct {
		key   planner.TeardownKey
		stage string
		batch int
		owner types.UID
	}
	places := map[types.UID]place{}
	open, skippable := c.quietPlan()
	for _, status := range open {
		waiting := slices.ContainsFunc(status.Remaining, func(pod planner.PodStatus) bool { return !pod.Pod.Terminating() })
		for _, pod := range status.Remaining {
			if !waiting {
				pod.Batch = 0
			}
			places[pod.Pod.UID] = place{key: status.Key, stage: pod.Stage.Name, batch: pod.Batch}
		}
	}
	graph, last := c.graph(), map[place]time.Time{}
	for uid, when := range c.exits {
		at := places[uid]
		at.owner = presentOwner(graph, c.objects[uid])
		if places[uid] = at; when.After(last[at]) {
			last[at] = when
		}
	}
	moments := []time.Time{c.callers.retry}
	for _, j := range c.jobs {
		moments = append(moments, j.next)
	}
	for uid, when := range c.exits {
		if o := c.objects[uid]; skippable && isLeafPod(graph, o) && when.Before(last[places[uid]]) {
			quiet = append(quiet, o)
		} else {
			moments = append(moments, when)
		}
	}
	for _, when := range append(moments, c.due, c.namespaceControllerStarts()) {
		if when.After(c.in.Now) && (next.IsZero() || when.Before(next)) {
			next = when
		}
	}
	quiet = slices.DeleteFunc(quiet, func(o *ownership.Object) bool { return !c.exits[o.UID].Before(next) })
	slices.SortFunc(quiet, func(a, b *ownership.Object) int {
		return cmp.Or(c.exits[a.UID].Compare(c.exits[b.UID]), ownership.ByName(a, b))
	})
	return quiet, next
}
