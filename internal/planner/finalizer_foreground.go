package planner

import (
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"teardown/config"
	"teardown/internal/ownership"
)

// foreground makes an owner of a listed kind stay until its descendants are gone.
func (f *finalizers) foreground(o *ownership.Object) {
	want := slices.Contains(f.Foreground, o.GroupKind())
	if o.Terminating() && o.HasFinalizer(config.ForegroundFinalizer) {
		want = f.Mode.Acts() && !f.Graph.NamespaceTerminating() && f.awaitDescendants(o, want)
	} else if f.Graph.NamespaceTerminating() {
		want = false
	}
	f.setFinalizer(o, config.ForegroundFinalizer, want)
}

// awaitDescendants reports whether a deleted owner still has to stay.
func (f *finalizers) awaitDescendants(owner *ownership.Object, listed bool) bool {
	r, resumed := f.foregroundRecord(owner)
	if (!listed && !resumed) || owner.HasFinalizer(metav1.FinalizerOrphanDependents) {
		return false
	}
	if f.Release.covers(r.Key) {
		return f.stopWaiting(r)
	}
	left := f.descendants(owner, &r)
	if strays := f.Graph.Strays(owner); len(strays) > 0 {
		f.emit(r.summary(), LeftBehind, owner.Ref, fmt.Sprintf("These match the selector of %s but have no owner, so they are left behind: %s.", owner, nameSome(strays)))
	}
	if !f.Now.Before(r.Deadline()) {
		if len(left) > 0 {
			f.emit(r.summary(), TimedOut, owner.Ref, fmt.Sprintf("%s has waited %v for its descendants, and is left to Kubernetes. Nothing is forced. Still there: %s.", owner, r.Rule.Timeout.Duration, nameSome(left)))
		}
		f.givingWay[owner.UID] = f.sharedDependent(owner) != ""
		return f.stopWaiting(r)
	}
	if owner.WaitsOnlyForUs() {
		if obstacle := f.obstacle(owner, left); obstacle != "" {
			f.emit(r.summary(), NotHeld, owner.Ref, fmt.Sprintf("%s cannot wait for all its descendants, and is left to Kubernetes: %s.", owner, obstacle))
			f.givingWay[owner.UID] = true
			return f.stopWaiting(r)
		}
		f.deleteDependents(owner, r.Key)
	}
	if len(left) == 0 && (owner.WaitsOnlyForUs() || owner.DeletingDependents()) {
		return f.stopWaiting(r)
	}
	waitsFor := "its other finalizers"
	if len(left) > 0 {
		waitsFor = nameSome(left) + " to be gone"
		f.emit(r.summary(), WaitingForDescendants, owner.Ref, fmt.Sprintf("%s stays until these are gone: %s.", owner, nameSome(left)))
	}
	// Stored even without descendants, or each restart would begin the wait anew.
	r.Stored = true
	f.recheckAt(r.Deadline())
	f.Plan.Records = append(f.Plan.Records, r)
	f.Open = append(f.Open, Status{Summary: *r.summary(), Owners: []ownership.Ref{owner.Ref}, Keys: []config.Key{config.KeyForeground, config.KeyTimeout}, Stage: "descendants", WaitsFor: waitsFor})
	return true
}

// stopWaiting keeps a stored record until the finalizer is off: that write may fail, and
// the next reconcile must not begin the wait anew.
func (f *finalizers) stopWaiting(r Record) (stay bool) {
	if r.Stored {
		f.Plan.Records = append(f.Plan.Records, r)
	}
	return false
}

func (f *finalizers) foregroundRecord(owner *ownership.Object) (r Record, resumed bool) {
	key := foregroundKey(owner.UID)
	if i := slices.IndexFunc(f.Input.Records, func(r Record) bool { return r.Key == key }); i >= 0 {
		return f.Input.Records[i].clone(), true
	}
	return Record{Key: key, Reason: config.ReasonDelete, Subject: owner.Ref, Started: f.Now, Rule: config.Rule{Timeout: metav1.Duration{Duration: f.Policy.Timeout}}}, false
}

// descendants returns what goes with the owner, and notes in the record the way to it.
func (f *finalizers) descendants(owner *ownership.Object, r *Record) []*ownership.Object {
	found := f.cascade.Below(append([]types.UID{owner.UID}, r.Via...), func(_ types.UID, o *ownership.Object) bool { return f.overdue(o) })
	for _, o := range found {
		if len(f.Graph.Dependents(o.UID)) > 0 {
			r.Via = union(r.Via, o.UID)
		}
	}
	slices.SortFunc(found, ownership.ByName)
	return found
}
