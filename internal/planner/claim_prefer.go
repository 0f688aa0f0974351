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
	// maxChoices bounds how often a pod is chosen and then found busy, before the controller's own choice goes.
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
	// Tries counts the pods that said yes, and then no.
	Tries int `json:"tries,omitempty"`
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
		var others, asked []*ownership.Object
		for _, pod := range places {
			if !slices.ContainsFunc(asked, func(o *ownership.Object) bool { return slices.Contains(o.Owners, pod.Place.Owner) }) {
				others = append(others, c.candidatesOf(g, pod.Place.Owner)...)
			}
			asked = append(asked, pod.object)
		}
		if len(places) == 0 || (len(others) > 0 && !g.askPrefer(g.Round, slices.Concat(asked, others)...)) {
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
		return owner != set || !Holdable(o) || !o.Ready || c.members[o.UID] != nil || !g.takes(o)
	})
}

// choose fills one place, and returns the idle pods that are left.
func (c *claims) choose(place *pod, idle []*ownership.Object) []*ownership.Object {
	place.Choice.Asked = cmp.Or(place.Choice.Asked, place.object.Ref)
	siblings := slices.DeleteFunc(slices.Clone(idle), func(o *ownership.Object) bool { return !slices.Contains(o.Owners, place.Place.Owner) })
	switch {
	case place.g.saidYes(place.g.Round, place.object):
		place.Choice.Idle = true
	case len(siblings) > 0 && place.Choice.Tries < maxChoices:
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
	g, round := pod.g, -1-pod.Choice.Tries
	if pod.waitsFor = awaitsAnswers; !pod.Choice.Idle || !g.askPrefer(round, pod.object) {
		return false
	}
	if g.saidYes(round, pod.object) {
		pod.waitsFor = ""
		return true
	}
	pod.Choice.Idle, pod.Choice.Tries = false, pod.Choice.Tries+1
	g.p.recheckAt(g.p.Now.Add(time.Millisecond))
	return false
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

// askPrefer reports whether all the pods have answered, or failed to.
func (g *group) askPrefer(round int, pods ...*ownership.Object) (answered bool) {
	answered = true
	for _, o := range pods {
		id := preferID(o.UID, round)
		_, known := g.p.ProbeResults[id]
		answered, g.p.Probes = answered && known, append(g.p.Probes, ProbeCall{ID: id, Pod: o, Probe: *g.Rule.Prefer, Teardown: g.Key})
	}
	g.claim()
	return answered
}

func (g *group) saidYes(round int, o *ownership.Object) bool {
	return g.p.ProbeResults[preferID(o.UID, round)].Passed
}

func preferID(pod types.UID, round int) ProbeID {
	return ProbeID{Pod: pod, Stage: PreferStage, Round: round}
}
