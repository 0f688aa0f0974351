package planner

import (
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"teardown/config"
	"teardown/internal/ownership"
)

// foreground makes an owner of a listed kind stay until its descendants are gone.
func (p *planning) foreground(o *ownership.Object) {
	want := slices.Contains(p.Foreground, o.GroupKind())
	if o.Terminating() && o.HasFinalizer(config.ForegroundFinalizer) {
		want = p.Mode.Acts() && !p.Graph.NamespaceTerminating() && p.awaitDescendants(o, want)
	} else if p.Graph.NamespaceTerminating() {
		want = false
	}
	p.setFinalizer(o, config.ForegroundFinalizer, want)
}

// awaitDescendants reports whether a deleted owner still has to stay.
func (p *planning) awaitDescendants(owner *ownership.Object, listed bool) bool {
	r, resumed := p.foregroundRecord(owner)
	if (!listed && !resumed) || owner.HasFinalizer(metav1.FinalizerOrphanDependents) {
		return false
	}
	if p.Release.covers(r.Key) {
		return p.stopWaiting(r)
	}
	left := p.descendants(owner, &r)
	if strays := p.strays(owner); len(strays) > 0 {
		p.emit(&r, LeftBehind, owner.Ref, fmt.Sprintf("These match the selector of %s but have no owner, so they are left behind: %s.", owner, nameSome(strays)))
	}
	if !p.Now.Before(r.Deadline()) {
		if len(left) > 0 {
			p.emit(&r, TimedOut, owner.Ref, fmt.Sprintf("%s has waited %v for its descendants, and is left to Kubernetes. Nothing is forced. Still there: %s.", owner, r.Rule.Timeout.Duration, nameSome(left)))
		}
		p.givingWay[owner.UID] = p.sharedDependent(owner) != ""
		return p.stopWaiting(r)
	}
	if owner.WaitsOnlyForUs() {
		if obstacle := p.obstacle(owner, left); obstacle != "" {
			p.emit(&r, NotHeld, owner.Ref, fmt.Sprintf("%s cannot wait for all its descendants, and is left to Kubernetes: %s.", owner, obstacle))
			p.givingWay[owner.UID] = true
			return p.stopWaiting(r)
		}
		p.deleteDependents(owner, r.Key)
	}
	if len(left) == 0 && (owner.WaitsOnlyForUs() || owner.DeletingDependents()) {
		return p.stopWaiting(r)
	}
	waitsFor := "its other finalizers"
	if len(left) > 0 {
		waitsFor = nameSome(left) + " to be gone"
		p.emit(&r, WaitingForDescendants, owner.Ref, fmt.Sprintf("%s stays until these are gone: %s.", owner, nameSome(left)))
	}
	// Stored even without descendants, or each restart would begin the wait anew.
	r.Revision = max(r.Revision, 1)
	p.recheckAt(r.Deadline())
	p.Plan.Records = append(p.Plan.Records, r)
	p.Open = append(p.Open, Status{Summary: *r.summary(), Owners: []ownership.Ref{owner.Ref}, Keys: []config.Key{config.KeyForeground, config.KeyTimeout}, Stage: "descendants", WaitsFor: waitsFor})
	return true
}

// stopWaiting keeps a stored record until the finalizer is off: that write may fail, and
// the next reconcile must not begin the wait anew.
func (p *planning) stopWaiting(r Record) (stay bool) {
	if r.Stored() {
		p.Plan.Records = append(p.Plan.Records, r)
	}
	return false
}

func (p *planning) foregroundRecord(owner *ownership.Object) (r Record, resumed bool) {
	key := foregroundKey(owner.UID)
	if i := slices.IndexFunc(p.Input.Records, func(r Record) bool { return r.Key == key }); i >= 0 {
		return p.Input.Records[i].clone(), true
	}
	return Record{Key: key, Subject: owner.Ref, Started: p.Now, Rule: config.Rule{Timeout: metav1.Duration{Duration: p.Policy.Timeout}}}, false
}

// descendants returns what goes with the owner, and notes in the record the way
// to it. An object that another owner keeps alive is no descendant.
func (p *planning) descendants(owner *ownership.Object, r *Record) []*ownership.Object {
	queue := append([]types.UID{owner.UID}, r.Via...)
	family := map[types.UID]bool{}
	for _, uid := range queue {
		family[uid] = true
	}
	keptAlive := func(ref ownership.Ref) bool { return !family[ref.UID] && !p.cascade.LetsGo(ref) }
	var found []*ownership.Object
	listed := map[types.UID]bool{owner.UID: true}
	known := len(r.Via)
	for ; len(queue) > 0; queue = queue[1:] {
		for _, o := range p.Graph.Dependents(queue[0]) {
			if listed[o.UID] || p.overdue(o) || slices.ContainsFunc(o.Owners, keptAlive) {
				continue
			}
			listed[o.UID] = true
			found = append(found, o)
			if !family[o.UID] && len(p.Graph.Dependents(o.UID)) > 0 {
				family[o.UID] = true
				r.Via = append(r.Via, o.UID)
				queue = append(queue, o.UID)
			}
		}
	}
	if len(r.Via) > known {
		r.Revision++
	}
	slices.SortFunc(found, ownership.ByName)
	return found
}

// strays finds the ownerless objects that match an owner's selector.
func (p *planning) strays(owner *ownership.Object) []*ownership.Object {
	if owner.Selector == nil || owner.Selector.Empty() {
		return nil
	}
	var found []*ownership.Object
	for _, o := range p.Graph.Objects() {
		if len(o.Owners) == 0 && !o.Terminating() && owner.Selector.Matches(labels.Set(o.Labels)) {
			found = append(found, o)
		}
	}
	return found
}
