package planner

import (
	"cmp"
	"maps"
	"reflect"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"teardown/config"
	"teardown/internal/ownership"
)

// maxOwners bounds the owners that one record names.
const maxOwners = 64

// claims finds the pods that are going, and gives each a reason and a group.
type claims struct {
	*planning
	byKey map[TeardownKey]*group
	// rules are the open groups of rules, and pinned the groups of the pods that stored records name.
	rules  []*group
	pinned map[types.UID]*group
	// members are the pods that have been given a group in this reconcile.
	members map[types.UID]*pod
	// finished holds the pods that have stopped running since they joined.
	finished    map[types.UID]bool
	services    map[types.UID]*service
	surplus     map[types.UID]*surplus
	overduePods map[types.UID]bool
}

func newClaims(p *planning) *claims {
	c := &claims{
		planning: p, byKey: map[TeardownKey]*group{}, pinned: map[types.UID]*group{}, members: map[types.UID]*pod{},
		finished: map[types.UID]bool{}, services: map[types.UID]*service{}, surplus: map[types.UID]*surplus{}, overduePods: map[types.UID]bool{},
	}
	c.findServices()
	return c
}

// groups returns them with the smallest first, so that a large one starves none.
func (c *claims) groups() []*group {
	return slices.SortedFunc(maps.Values(c.byKey), func(a, b *group) int {
		return cmp.Or(cmp.Compare(len(a.pods), len(b.pods)), a.Started.Compare(b.Started),
			cmp.Compare(a.Subject.Name, b.Subject.Name), cmp.Compare(a.Key, b.Key))
	})
}

// resume takes up the records, and ends those that have nothing left. A rule's key comes
// round again, and a later teardown must not inherit anything of the last.
func (c *claims) resume() {
	var resumed []*group
	var requested []*pod
	for i := range c.Input.Records {
		if record := &c.Input.Records[i]; !record.Key.isForeground() {
			g := newGroup(c.planning, record.clone(), record)
			g.revise()
			resumed, requested = append(resumed, g), append(requested, c.recall(g)...)
		}
	}
	c.resumeRequests(requested)
	for _, g := range resumed {
		g.expectsMore = c.expectsMore(g)
		present, waiting := g.forgetGone()
		// A record that was too large to store its members has yet to meet them again.
		idle := present == 0 && g.Tally.Gone > 0 && len(g.followers()) == 0
		if idle && g.Key.isRule() && g.awaits() == "" && !g.claimedByOther() {
			g.conclude()
			continue
		}
		if c.byKey[g.Key] = g; g.Key.isRule() {
			c.rules = append(c.rules, g)
			if g.spent = g.Outcome.cutShort() && waiting == 0; g.spent || idle {
				c.repin(g)
			}
		}
	}
}

// recall finds a record's pods, and returns those that a controller or an evictor asked for.
func (c *claims) recall(g *group) (requested []*pod) {
	for uid, member := range g.Pods {
		switch o := c.Graph.Object(uid); {
		case o == nil:
		case member.Requested():
			requested = append(requested, &pod{Member: member, g: g, object: o})
		default:
			c.finished[uid] = o.Finished
			if g.Stored {
				c.pinned[uid] = g
				if _, absence := c.Graph.UnknownOwner(o); absence != 0 && !c.cascade.WillBeDeleted(o) && !member.Ending.cutShort() {
					g.unsure = append(g.unsure, member)
				}
			}
		}
	}
	return requested
}

// forgetGone drops the members that no longer count, and counts those that are there, and of these the ones not yet stopping.
func (g *group) forgetGone() (present, waiting int) {
	for uid, member := range g.Pods {
		if g.p.Graph.Object(uid) != nil {
			if present++; member.Phase == Waiting || member.Phase == Draining {
				waiting++
			}
			continue
		}
		if member.StepsLeft {
			member.StepsLeft, member.Ending = false, UndrainedEnding
			g.fallShort(IncompleteOutcome)
		}
		if member.begun() {
			member.Stopped = cmp.Or(member.Stopped, g.p.Now)
		}
		if member.Phase = Gone; g.p.capacity.awaitsReplacement(g, member) {
			g.Pods[uid] = member
		} else {
			g.Tally.add(member)
			delete(g.Pods, uid)
		}
	}
	return present, waiting
}

// repin gives a group in which nothing is under way today's rule, or a busy one would keep its first for good.
func (c *claims) repin(g *group) {
	if rule := g.p.Policy.Current(&g.Rule); rule != nil && !reflect.DeepEqual(*rule, g.Rule) && rule.GroupBy == g.Rule.GroupBy {
		g.Rule, g.Once = *rule, nil
	}
}

// claimDeletions gives a group to every pod that will be deleted, and to every deleted Knative Service.
func (c *claims) claimDeletions() {
	for _, o := range c.Graph.Objects() {
		if !o.IsPod() || !c.cascade.WillBeDeleted(o) || c.members[o.UID] != nil || c.spare(o) {
			continue
		}
		g := c.groupOf(o)
		if member, known := g.Pods[o.UID]; known {
			c.members[o.UID] = g.add(o, member)
		} else {
			c.makeDeleted(c.join(g, o, Member{Phase: Waiting, Stage: g.Rule.StageOf(o.Labels)}))
		}
		c.noteCollectorRequest(c.members[o.UID])
	}
	c.sumUpOverduePods()
	for _, s := range c.services {
		if g := c.byKey[serviceKey(s.ref.UID)]; g != nil || len(s.objects) > 0 {
			c.open(serviceKey(s.ref.UID), s.ref, c.serviceRule).service = s
		}
	}
}

// join makes a pod a member. After a timeout or a release it begins a teardown of its own, in the same record.
func (c *claims) join(g *group, o *ownership.Object, member Member) *pod {
	if g.spent {
		// Its pods still count against the batch until they are replaced.
		next := c.newRecord(g.Key, g.Subject, g.Rule)
		next.Group, next.Pods, next.Claim, next.OwnersGone, next.Stored = g.Group, maps.Clone(g.Pods), g.Claim, g.OwnersGone, true
		g.finish()
		for uid, carried := range next.Pods {
			carried.Joined = cmp.Or(carried.Joined, g.Started)
			next.Pods[uid] = carried
		}
		for _, carried := range g.pods {
			carried.Joined = carried.began()
		}
		g.Record, g.was, g.spent, g.joined = next, nil, false, true
	}
	pod := g.add(o, member)
	pod.fresh, g.Pods[o.UID], c.members[o.UID] = true, member, pod
	return pod
}

// makeDeleted gives a member the strongest reason. One that has not begun starts afresh, with a whole timeout.
func (c *claims) makeDeleted(pod *pod) {
	g, root := pod.g, c.cascade.DeletedAbove(pod.object)
	pod.Reason, pod.fresh = config.ReasonDelete, true
	if pod.Ending == TimedOutEnding && !pod.begun() && !pod.object.Terminating() {
		// Its wait has ended, but it was not stopped: its owner could not say whether it still had to go.
		pod.Phase, pod.Ending, pod.Stopped = Waiting, "", time.Time{}
	}
	if pod.Phase == Waiting {
		pod.Request, pod.Place, pod.Joined = nil, nil, g.joiningTime()
		g.LastJoined = cmp.Or(pod.Joined, g.LastJoined)
	}
	if s := c.serviceOf(pod.object); s != nil {
		pod.Grace = s.grace
	}
	g.raise(config.ReasonDelete, root, root)
}

// raise makes a member's reason the record's, if it is stronger, and notes the owner that gave it.
func (g *group) raise(reason config.Reason, subject, owner ownership.Ref) {
	if reason.StrongerThan(g.Reason) {
		g.Reason, g.Subject = reason, subject
	}
	if owner.Name != "" && len(g.Owners) < maxOwners {
		g.Owners = union(g.Owners, owner)
	}
}

// joiningTime is when the timeout of a newly deleted member begins, or zero if it shares the
// teardown's. The deletes of one uninstall share it. A later one must not inherit time that is spent.
func (g *group) joiningTime() time.Time {
	together := min(g.Rule.Settle.Duration, g.Rule.Timeout.Duration/10)
	// A record that was too large to store its members meets them anew after a restart.
	forgotten := g.was != nil && len(g.was.Pods) == 0 && g.was.Tally.Gone == 0
	if !g.Key.isRule() || forgotten || g.p.Now.Sub(g.Started) <= together {
		return time.Time{}
	}
	return g.p.Now
}

// noteCollectorRequest records the collector's request for a pod that has no other proof.
func (c *claims) noteCollectorRequest(pod *pod) {
	request, held := c.collected[pod.uid()]
	if held && len(request.Owners) > 0 && pod.Request == nil && !ownership.Eligible(c.Graph, pod.object) && slices.Equal(request.Owners, pod.object.Owners) {
		pod.Request, pod.g.OwnersGone = &request, union(pod.g.OwnersGone, request.Owners...)
	}
}

// groupOf applies the order of precedence: skip, a rule or recipe, the kind's keys.
func (c *claims) groupOf(o *ownership.Object) *group {
	if config.Skipped(o.Labels) {
		// Only in a terminating namespace, whose controller stops at the first held pod.
		return c.open(OwnerKey(c.Graph.Namespace.UID), c.Graph.Namespace.Ref, c.plainRule)
	}
	if g := c.pinned[o.UID]; g != nil {
		return g
	}
	s := c.serviceOf(o)
	if s != nil && s.skip {
		return c.open(serviceKey(s.ref.UID), s.ref, c.serviceRule)
	}
	if i := slices.IndexFunc(c.rules, func(g *group) bool { return g.takes(o) }); i >= 0 {
		return c.rules[i]
	}
	if rule := c.Policy.RuleFor(o.Labels); rule != nil {
		// Its first member gives it a subject.
		g := c.open(RuleKey(rule, o.Labels[rule.GroupBy]), ownership.Ref{}, func() config.Rule { return *rule })
		g.Group = o.Labels[rule.GroupBy]
		return g
	}
	if s != nil {
		return c.open(serviceKey(s.ref.UID), s.ref, c.serviceRule)
	}
	if len(o.Owners) == 0 {
		return c.open(OwnerKey(c.Graph.Namespace.UID), c.Graph.Namespace.Ref, c.plainRule)
	}
	if i := slices.IndexFunc(o.Owners, func(owner ownership.Ref) bool { return owner.GroupKind() == ownership.StatefulSet }); i >= 0 {
		return c.openStatefulSet(o.Owners[i])
	}
	return c.open(OwnerKey(o.Owners[0].UID), ownership.Ref{}, c.plainRule)
}

// takes reports whether a pod that is not yet a member belongs in a rule's open
// teardown. The pinned rule may since have left the policy, but it never beats one that is in it.
func (g *group) takes(o *ownership.Object) bool {
	if !g.covers(o.Labels) {
		return false
	}
	first := g.p.Policy.RuleFor(o.Labels)
	return first == nil || first == g.p.Policy.Current(&g.Rule)
}

// open returns the group of a key, and pins today's policy in it if it is new. Only a deletion has a subject in advance.
func (c *claims) open(key TeardownKey, subject ownership.Ref, rule func() config.Rule) *group {
	if c.byKey[key] == nil {
		c.byKey[key] = newGroup(c.planning, c.newRecord(key, subject, rule()), nil)
		if subject.Name != "" {
			c.byKey[key].Reason = config.ReasonDelete
		}
	}
	return c.byKey[key]
}

func (c *claims) newRecord(key TeardownKey, subject ownership.Ref, rule config.Rule) Record {
	return Record{
		Key: key, Subject: subject, Started: c.Now, Rule: rule, Pods: map[types.UID]Member{},
		OnTimeout: c.Policy.OnTimeout, OnRecreate: c.Policy.OnRecreate, NeverShorten: c.Policy.NeverShorten,
	}
}

func (c *claims) openStatefulSet(set ownership.Ref) *group {
	g := c.open(OwnerKey(set.UID), set, func() config.Rule {
		return c.oneStage(config.Stage{Order: c.Policy.StatefulSetOrder, Batch: c.Policy.StatefulSetBatch, Grace: c.Policy.StatefulSetGrace})
	})
	if g.was == nil {
		_, ordered := c.Policy.Origins[config.KeyStatefulSetOrder]
		_, batched := c.Policy.Origins[config.KeyStatefulSetBatch]
		g.DefaultOrder = !ordered && !batched
	}
	return g
}

func (c *claims) oneStage(stage config.Stage) config.Rule {
	stage.Name = "pods"
	return config.Rule{Timeout: metav1.Duration{Duration: c.Policy.Timeout}, Stages: []config.Stage{stage}}
}

func (c *claims) plainRule() config.Rule { return c.oneStage(config.Stage{Order: config.Parallel}) }

func (c *claims) serviceRule() config.Rule {
	return c.oneStage(config.Stage{Order: config.Parallel, Grace: c.Policy.ServiceGrace})
}
