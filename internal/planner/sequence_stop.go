package planner

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"teardown/config"
	"teardown/internal/ownership"
)

// minCarryOut is the least time for which a refused delete or eviction is tried.
const minCarryOut = time.Minute

// delete stops a pod that has nothing left to wait for, unless an earlier stage of its deletion has.
func (pod *pod) delete() {
	g, p := pod.g, pod.g.p
	if pod.deleted() && pod.Stage > g.turn.firstStage && !pod.Ending.cutShort() {
		pod.waitsFor = "stage " + g.Rule.Stage(g.turn.firstStage).Name + " to complete"
		return
	}
	switch {
	case pod.yielded() && g.turn.waitsFor != "":
		pod.waitsFor = g.turn.waitsFor
	case pod.deleted() && ownership.Eligible(p.Graph, pod.object):
		p.delete(g.Key, pod.object, pod.grace)
	case pod.Requested():
		pod.carryOut()
	case pod.Request != nil && ownership.Eligible(p.presumed, pod.object):
		p.add(pod.Request.delete(g.Key, pod.object, pod.grace))
	}
}

// leaveLastPods lets the namespace controller, if it has yet to ask, delete the pods that are left once they need nothing but
// that. A first round that finds no pod to wait for is refused every other kind by teardown-pods-first, and costs it a second.
func (p *planning) leaveLastPods(groups []*group) {
	// A command may have a grace of its own to give.
	if p.Replica == "" || p.Mode != config.Enforce || !p.Graph.NamespaceTerminating() || len(p.collected) > 0 {
		return
	}
	needsUs := func(pod *pod) bool {
		plain := p.deleting[pod.uid()] && pod.grace == config.Grace{} && !pod.Ending.cutShort()
		return !pod.object.Terminating() && (!plain || p.reached(pod.began().Add(pod.g.Rule.Timeout.Duration/2)))
	}
	if p.leaving = !slices.ContainsFunc(groups, func(g *group) bool { return slices.ContainsFunc(g.pods, needsUs) }); p.leaving {
		p.Deletes = slices.DeleteFunc(p.Deletes, func(d Delete) bool { return !d.Object.Terminating() })
	}
}

// carryOut finishes what a controller or an evictor asked for.
func (pod *pod) carryOut() {
	g, p := pod.g, pod.g.p
	if pod.Stopped = cmp.Or(pod.Stopped, p.Now); p.reached(pod.Stopped.Add(max(g.Rule.Timeout.Duration, minCarryOut))) {
		pod.Ending = LeftBehindEnding
		g.fallShort(IncompleteOutcome)
		p.recheckAt(p.Now.Add(time.Millisecond))
		return
	}
	if pod.unsure && !pod.begun() {
		return
	}
	// A second eviction would take the pod from its budget again.
	g.claim()
	d := pod.Request.delete(g.Key, pod.object, pod.grace)
	if pod.keepsClaims() {
		d.Propagation = metav1.DeletePropagationOrphan
	}
	p.add(d)
}

// keepsClaims reports whether a reversed scale-in would cost the pod its volumes. Under whenScaled: Delete the
// controller has made the pod their owner, and does not undo that while a drain keeps the pod unready.
func (pod *pod) keepsClaims() bool {
	if pod.Place == nil || (pod.Reason != config.ReasonScaleIn && pod.Reason != config.ReasonScaleToZero) {
		return false
	}
	scale := pod.g.p.Scales[pod.Place.Owner.UID]
	return scale.DeletesClaims && !scale.Condemns(pod.object) && !pod.object.OwnsClaims
}

// shortenGrace deletes a terminating pod again only if the reaper is there
// to enforce it: the kubelet would not, and the API would mislead.
func (pod *pod) shortenGrace() {
	p := pod.g.p
	p.recheckAt(pod.object.Deletion.Add(overdueAfter))
	inTurn := pod.Ending.cutShort() || (pod.inTurn() && pod.g.turn.waitsFor == "")
	if p.Reaper && inTurn && pod.graceTooLong() {
		p.delete(pod.g.Key, pod.object, pod.grace)
	}
}

func (pod *pod) graceTooLong() bool {
	seconds, set := pod.grace.Seconds()
	return set && pod.object.MayRun && seconds < pod.object.Grace
}

func (pod *pod) setGrace() {
	if pod.Ending == TimedOutEnding || pod.Ending == ReleasedEnding {
		pod.grace, pod.override = config.Grace{}, "the end of its wait"
		if pod.Ending == TimedOutEnding && pod.g.OnTimeout == config.TimeoutKill {
			pod.grace = config.GraceOf(0)
		}
		return
	}
	pod.grace, pod.override = pod.stage().Grace, ""
	if pod.g.NeverShorten && pod.graceTooLong() {
		pod.grace, pod.override = config.Grace{}, "a policy's being refused"
	}
	if pod.Grace != nil {
		pod.grace, pod.override = *pod.Grace, "its Knative Service's metadata"
	}
	if config.Skipped(pod.object.Labels) {
		pod.grace = config.Grace{}
	} else if grace := pod.g.p.graceOverride(pod.object, pod.object.Ref); grace != nil {
		pod.grace, pod.override = *grace, "its annotation"
	}
}

// graceOverride reads an object's annotation. A bad one must not shorten anything,
// so it counts as the pod's own grace.
func (p *planning) graceOverride(o *ownership.Object, about ownership.Ref) *config.Grace {
	if o.GraceOverride == nil {
		return nil
	}
	grace, err := config.ParseGrace(*o.GraceOverride, p.Policy.Limits)
	if err != nil {
		p.emit(nil, InvalidOverride, about, fmt.Sprintf("Annotation %s: %v. The pod's own grace applies.", config.GraceAnnotation, err))
	}
	return &grace
}

// descend deletes the eligible owners above the deleted pods. Each level that goes
// makes the next eligible for deletion, and stops its controller from starting replacements.
func (g *group) descend() {
	p := g.p
	if p.Graph.NamespaceTerminating() {
		return
	}
	var climb func(o *ownership.Object)
	climb = func(o *ownership.Object) {
		for _, ref := range o.Owners {
			owner, _ := p.Graph.Owner(ref)
			if owner != nil && !owner.IsPod() && !p.descended[owner.UID] && p.cascade.WillBeDeleted(owner) {
				g.deleteOwner(owner)
				climb(owner)
			}
		}
	}
	for _, pod := range g.pods {
		climb(pod.object)
	}
	if g.service != nil {
		g.takeDownService()
	}
}

func (g *group) deleteOwner(o *ownership.Object) {
	if !g.p.descended[o.UID] && !o.Terminating() && slices.Contains(g.p.Kinds, o.GroupKind()) {
		g.p.delete(g.Key, o, config.Grace{})
	}
	g.p.descended[o.UID] = true
}

// takeDownService deletes a Knative Service's tree, and its Route last: without the
// Route the autoscaler scales the revision down, and pods get their full grace.
func (g *group) takeDownService() {
	routeWaits := g.service.podsToDelete
	for _, o := range g.service.objects {
		if o.GroupKind() != ownership.Route {
			routeWaits = routeWaits || !g.p.Refused[o.UID]
			g.deleteOwner(o)
		}
	}
	for _, o := range g.service.objects {
		if o.GroupKind() == ownership.Route && (!routeWaits || g.Outcome.cutShort()) {
			g.deleteOwner(o)
		}
	}
}
