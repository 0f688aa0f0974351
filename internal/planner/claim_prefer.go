package planner

import (
	"cmp"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"teardown/config"
	"teardown/internal/ownership"
)

const (
	// PreferStage stands in ProbeID.Stage for a rule's prefer, which belongs to no stage.
	PreferStage = -1
	// maxChoices bounds the pods that one place passes over, before the controller's own choice goes.
	maxChoices = 3
	// choiceWithin is how long a choice is expected to take at most.
	choiceWithin = 2 * time.Second
	// awaitsAnswers is what a member waits for meanwhile.
	awaitsAnswers = "the pods to say which are idle"
)

// Choice is what prefer has made of a member of a scale-in. Its JSON is a stored format.
type Choice struct {
	// Asked is the controller's own choice.
	Asked ownership.Ref `json:"asked"`
	// Idle is set if the member said yes, and Final if the controller's choice goes whatever it says.
	Idle  bool `json:"idle,omitempty"`
	Final bool `json:"final,omitempty"`
	// PassedOver are the pods that said yes, and then took work or could not be deleted.
	PassedOver []types.UID `json:"passedOver,omitempty"`
}

func (c Choice) allows(o *ownership.Object) bool {
	return len(c.PassedOver) < maxChoices && !slices.Contains(c.PassedOver, o.UID)
}

// Prefers reports whether the policy may stop another pod in this one's place. An unready
// pod is not asked: its ReplicaSet rightly drops that first.
func Prefers(policy *config.Policy, pod *ownership.Object) bool {
	owner, _ := ownership.ScaledOwner(pod)
	rule := policy.RuleFor(pod.Labels)
	return rule != nil && rule.Prefer != nil && owner.GroupKind() == ownership.ReplicaSet && pod.Ready && !ownership.InKnativeRevision(pod)
}

// choosable reports whether another pod of its ReplicaSet could still go in the member's place.
func (pod *pod) choosable() bool {
	return pod.g.Rule.Prefer != nil && pod.Phase == Waiting && pod.Reason == config.ReasonScaleIn && !pod.Choice.Final &&
		pod.Place.Owner.GroupKind() == ownership.ReplicaSet && pod.object.Ready && !pod.object.Terminating()
}

// admitPlaces fills the rest of a member's surplus as its controller would. Each pod gets its dry run before it begins.
func (c *claims) admitPlaces(first *pod) {
	set := first.Place.Owner
	// The controller deletes the unready ones first, and perhaps has just been let through.
	unready := slices.DeleteFunc(slices.Clone(c.Graph.Dependents(set.UID)), func(o *ownership.Object) bool {
		return o.Ready || !o.MayRun || o.Terminating() || c.members[o.UID] != nil
	})
	surplus := *c.surplusOf(set)
	surplus.passed += len(unready)
	for others := c.candidatesOf(first.g, set); len(others) > 0 && surplus.reason(c.Scales[set.UID]) == config.ReasonScaleIn; surplus.held++ {
		next := slices.MinFunc(others, c.controllersOrder(set))
		c.enqueue(c.candidate(next, *first.Request, config.ReasonScaleIn))
		others = slices.DeleteFunc(others, func(o *ownership.Object) bool { return o == next })
	}
}

// preferIdlePods gives the places in a ReplicaSet's surplus to pods that say yes. Their number does not change.
func (c *claims) preferIdlePods() {
	for _, g := range c.groups() {
		if g.Rule.Prefer == nil || !c.Mode.Acts() || g.claimedByOther() {
			continue
		}
		places := slices.DeleteFunc(slices.Clone(g.pods), func(pod *pod) bool { return !pod.choosable() || pod.Choice.Idle })
		var sets []ownership.Ref
		for _, pod := range places {
			sets = union(sets, pod.Place.Owner)
		}
		var others []*ownership.Object
		heard := len(places) > 0
		for _, set := range sets {
			own, candidates := objectsOf(places, func(pod *pod) bool { return pod.Place.Owner == set }), c.candidatesOf(g, set)
			if others = append(others, candidates...); len(candidates) > 0 && !g.askPrefer(g.Round, len(own), slices.Concat(own, candidates)...) {
				heard = false
			}
		}
		if !heard {
			continue
		}
		others = slices.DeleteFunc(others, func(o *ownership.Object) bool { return !g.saidYes(g.Round, o) })
		for _, pod := range places {
			others = c.choose(pod, others)
		}
		g.Round++
	}
}

func (c *claims) candidatesOf(g *group, set ownership.Ref) []*ownership.Object {
	return slices.DeleteFunc(slices.Clone(c.Graph.Dependents(set.UID)), func(o *ownership.Object) bool {
		owner, _ := ownership.ScaledOwner(o)
		return owner != set || !Holdable(o) || !o.Ready || c.members[o.UID] != nil || c.Refused[o.UID] || !g.takes(o)
	})
}

// choose fills one place, and returns the idle pods that are left.
func (c *claims) choose(place *pod, idle []*ownership.Object) []*ownership.Object {
	place.Choice.Asked = cmp.Or(place.Choice.Asked, place.object.Ref)
	siblings := slices.DeleteFunc(slices.Clone(idle), func(o *ownership.Object) bool {
		return !slices.Contains(o.Owners, place.Place.Owner) || !place.Choice.allows(o)
	})
	switch {
	case place.g.saidYes(place.g.Round, place.object) && place.Choice.allows(place.object):
		place.Choice.Idle = true
	case len(siblings) > 0:
		chosen := slices.MinFunc(siblings, c.controllersOrder(place.Place.Owner))
		c.reseat(place, chosen)
		place.Choice.Idle = true
		return slices.DeleteFunc(idle, func(o *ownership.Object) bool { return o == chosen })
	default:
		if own := c.controllersChoice(place); own != place.object {
			c.reseat(place, own)
		}
		place.Choice.Asked, place.Choice.Final = place.object.Ref, true
	}
	return idle
}

// controllersChoice is the pod that the controller asked for, unless it would sooner lose
// one for which an idle pod has stood in.
func (c *claims) controllersChoice(place *pod) *ownership.Object {
	pods := append([]*ownership.Object{place.object}, c.candidatesOf(place.g, place.Place.Owner)...)
	if i := slices.IndexFunc(pods, func(o *ownership.Object) bool { return o.UID == place.Choice.Asked.UID }); i > 0 {
		pods[0], pods[i] = pods[i], pods[0]
	}
	return slices.MinFunc(pods, func(a, b *ownership.Object) int { return cmp.Compare(a.DeletionCost, b.DeletionCost) })
}

// controllersOrder is that of the ReplicaSet controller among Ready pods: the lowest
// deletion cost, then the node that has the most of those that stay, then the last to be Ready, then the newest.
func (c *claims) controllersOrder(set ownership.Ref) func(a, b *ownership.Object) int {
	staying := map[string]int{}
	for _, o := range c.Graph.Dependents(set.UID) {
		if Holdable(o) && c.members[o.UID] == nil {
			staying[o.Node]++
		}
	}
	return func(a, b *ownership.Object) int {
		return cmp.Or(cmp.Compare(a.DeletionCost, b.DeletionCost), staying[b.Node]-staying[a.Node], cmp.Compare(b.ReadySince, a.ReadySince), cmp.Compare(b.Created, a.Created))
	}
}

// reseat makes another pod the member. Nothing has been done to the one that it was.
func (c *claims) reseat(place *pod, o *ownership.Object) {
	g := place.g
	delete(g.Pods, place.uid())
	delete(c.members, place.uid())
	place.object, place.Place, place.fresh = o, c.placeOf(g, o), true
	place.Stage, place.StepBegan, place.Done = place.Place.Stage, time.Time{}, nil
	g.Pods[o.UID], c.members[o.UID] = place.Member, place
}

// chosen reports whether a member that may begin is the pod to stop. One that
// said yes is asked again, since it may have taken work meanwhile.
func (pod *pod) chosen() bool {
	if !pod.choosable() {
		return true
	}
	g, round := pod.g, -1-len(pod.Choice.PassedOver)
	if pod.waitsFor = awaitsAnswers; !pod.Choice.Idle || !g.askPrefer(round, 1, pod.object) {
		return false
	}
	if g.saidYes(round, pod.object) {
		pod.waitsFor = ""
		return true
	}
	pod.passOver()
	return false
}

// passOver has the next reconcile give the member's place to another pod. Were it spared
// instead, the controller's next request would have it chosen again, and so on for ever.
func (pod *pod) passOver() {
	pod.Choice.Idle, pod.Choice.PassedOver, pod.waitsFor = false, append(slices.Clip(pod.Choice.PassedOver), pod.uid()), awaitsAnswers
	pod.g.p.recheckAt(pod.g.p.Now.Add(time.Millisecond))
}

// deferAnswers keeps the controller waiting while the first pods of its scale-in are chosen. Refused, it would ask again at once.
func (c *claims) deferAnswers() {
	choosing := map[ownership.Ref]bool{}
	for _, pod := range c.members {
		if pod.g.Rule.Prefer != nil && pod.Reason == config.ReasonScaleIn {
			all, known := choosing[pod.Place.Owner]
			choosing[pod.Place.Owner] = (all || !known) && pod.choosable() && c.Now.Sub(pod.Joined) < choiceWithin
		}
	}
	for _, request := range c.controllersRequests(false) {
		owner, _ := ownership.ScaledOwner(c.Graph.Object(request.UID))
		if answer := c.Answers[request.ID()]; choosing[owner] && (answer.Action == Hold || answer.Action == Refuse) {
			answer.Provisional = true
			c.Answers[request.ID()] = answer
		}
	}
}

// askPrefer reports whether the pods have said enough to fill so many places. Only a few are asked at a time, and
// waiting out each silent one could take minutes. So after one has timed out, the rest are heard only if that may help.
func (g *group) askPrefer(round, places int, pods ...*ownership.Object) (heard bool) {
	var awaited, timedOut, answered bool
	for _, o := range pods {
		id := preferID(o.UID, round)
		g.p.Probes = append(g.p.Probes, ProbeCall{ID: id, Pod: o, Probe: *g.Rule.Prefer, Teardown: g.Key})
		result, known := g.p.ProbeResults[id]
		awaited, timedOut, answered = awaited || !known, timedOut || result.TimedOut, answered || (known && result.Failure == "")
		if result.Passed {
			places--
		}
	}
	g.claim()
	return !awaited || (timedOut && (!answered || places <= 0))
}

func (g *group) saidYes(round int, o *ownership.Object) bool {
	return g.p.ProbeResults[preferID(o.UID, round)].Passed
}

func preferID(pod types.UID, round int) ProbeID {
	return ProbeID{Pod: pod, Stage: PreferStage, Round: round}
}
