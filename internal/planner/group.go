package planner

import (
	"cmp"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"teardown/config"
	"teardown/internal/ownership"
)

const (
	// claimFor is how long a dead replica keeps the others from its steps.
	claimFor = 12 * time.Second
	// renewWithin leaves a slow reconcile time to renew a claim.
	renewWithin = 8 * time.Second
)

// group is a record together with the objects that it has left to take down.
type group struct {
	Record
	p *planning
	// was is the record as the reconcile found it, or nil if the teardown begins now.
	was *Record
	// pods are the members that are there and are going: the requested ones, then the deleted ones in their order.
	pods []*pod
	// unsure are the members with an owner that cannot be read.
	unsure []Member
	// service is set for a Knative Service's own teardown.
	service *service

	// revised is set in the reconcile that takes up a corrected rule, and joined in one that has stored something for a caller.
	revised, joined bool
	// spent is set if the teardown was cut short and nothing waits any more, so that the next pod begins another.
	spent bool
	// expectsMore is set while a scale-in or a rollout is going to ask for further pods.
	expectsMore bool
	// turn is where its deletion stands.
	turn turn
	// outOfService names the members that take up room in a batch, and gaps are those of them that await a replacement.
	outOfService map[room][]string
	gaps         []Member
	steps        map[stepsKey][]step
	peers        []*ownership.Object
}

// pod is a member that is still there.
type pod struct {
	Member
	g      *group
	object *ownership.Object
	// fresh is set in the reconcile in which it joins, or first has the reason delete.
	fresh bool
	// moved is set in the reconcile in which a probe changes its stage.
	moved bool
	// unsure is set while its owner cannot say whether the pod still has to go, or for what reason.
	unsure bool
	// due is set for a deleted pod without steps whose turn has come, and undrained for one cut short before its steps were over.
	due, undrained bool
	// ahead is the last pod of the batch before its own.
	ahead *pod
	// running is set once one of the plan's drains is in this pod.
	running bool
	// grace is what it is deleted with, and override what replaced its stage's.
	grace    config.Grace
	override string
	// limit is when it is let go, whatever it waits for.
	limit time.Time
	// waitsFor is the cause of its wait, and cause that of its Ending, for people.
	waitsFor, cause string
}

func newGroup(p *planning, record Record, was *Record) *group {
	return &group{Record: record, p: p, was: was, outOfService: map[room][]string{}, steps: map[stepsKey][]step{}}
}

func (g *group) add(o *ownership.Object, member Member) *pod {
	added := &pod{Member: member, g: g, object: o}
	g.pods = append(g.pods, added)
	return added
}

// claimedByOther reports whether another replica runs the group. This one then only adds what its own callers ask for.
func (g *group) claimedByOther() bool {
	return g.Claim.bars(g.p.Replica, g.p.Now) && !g.p.reached(g.Claim.Until)
}

// claim is called for work that two replicas must not both do. The write that stores it comes before that work.
func (g *group) claim() {
	if g.p.Replica != "" && (g.Claim.Replica != g.p.Replica || g.p.reached(g.Claim.Until.Add(-renewWithin))) {
		g.Claim = Claim{Replica: g.p.Replica, Until: g.p.Now.Add(claimFor)}
		g.p.recheckAt(g.Claim.Until.Add(-renewWithin))
	}
}

// empty reports whether the group has nothing to take down at present.
func (g *group) empty() bool { return len(g.pods) == 0 && len(g.serviceObjects()) == 0 }

// conclude reports what has changed, and puts the record in the plan unless the teardown is over.
func (g *group) conclude() {
	if g.was == nil && !g.worthStarting() {
		g.tellGate()
		return
	}
	for _, pod := range g.pods {
		pod.StepsLeft = pod.needsDrain()
		g.Pods[pod.uid()] = pod.Member
	}
	over := g.empty() && (!g.p.Mode.Acts() || g.awaits() == "")
	switch {
	case !g.p.Mode.Acts():
		g.Stored = false
		report{g}.observed()
	case g.claimedByOther() && !g.joined:
		// What this replica sees may lag behind what the other has stored.
		g.Record, over = *g.was, false
	case over:
		g.finish()
	default:
		report{g}.changes()
		report{g}.holds()
	}
	if !over {
		g.tellGate()
		g.p.Plan.Records, g.p.Open = append(g.p.Plan.Records, g.Record), append(g.p.Open, g.status())
	}
}

// awaits says what keeps the teardown open when it has no pod, or is empty.
func (g *group) awaits() string {
	if waitsFor := cmp.Or(g.pause(), g.awaitedReplacement()); waitsFor != "" {
		return waitsFor
	}
	if g.expectsMore && !g.Outcome.cutShort() && !g.p.reached(g.Deadline()) {
		return "the controller to ask for the next pod"
	}
	return ""
}

// finish ends the teardown. A member that is still there, and that nothing is going to delete, makes it incomplete.
func (g *group) finish() {
	g.noteLostOperator()
	var left []*ownership.Object
	for uid, member := range g.Pods {
		switch o := g.p.Graph.Object(uid); {
		case o == nil:
			g.Tally.add(member)
			delete(g.Pods, uid)
		case g.p.overdue(o) || !g.p.cascade.WillBeDeleted(o) || g.spent:
			left = append(left, o)
		}
	}
	if len(left) > 0 || g.skippedOnce() {
		g.fallShort(IncompleteOutcome)
	}
	if !g.Outcome.cutShort() {
		g.Stage = 0
	}
	report{g}.changes()
	report{g}.finished(left)
}

func (pod *pod) uid() types.UID { return pod.object.UID }

func (pod *pod) deleted() bool { return pod.Reason == config.ReasonDelete }

func (pod *pod) stage() config.Stage { return pod.g.Rule.Stage(pod.Stage) }

// inherited is set for a pod of an earlier teardown, which was cut short. It takes room
// from live pods, but a later deletion must not spend its own timeout waiting for it.
func (pod *pod) inherited() bool {
	return pod.Phase == Stopping && !pod.Joined.IsZero() && pod.Joined.Before(pod.g.Started)
}

// began is when its timeout began.
func (pod *pod) began() time.Time { return cmp.Or(pod.Joined, pod.g.Started) }

func objectsOf(pods []*pod, matches func(*pod) bool) (objects []*ownership.Object) {
	for _, pod := range pods {
		if matches(pod) {
			objects = append(objects, pod.object)
		}
	}
	return objects
}
