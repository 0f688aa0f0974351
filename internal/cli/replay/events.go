package replay

import (
	"cmp"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"

	"teardown/config"
	"teardown/internal/cli/manifest"
	"teardown/internal/cli/workload"
	"teardown/internal/ownership"
	"teardown/internal/planner"
)

// Each kind has a watch of its own, so an effect can be recorded ahead of its cause,
// by about this much time and this many events.
const (
	maxSkew      = 2 * time.Second
	maxOvertaken = 1000
)

var eviction = schema.GroupKind{Group: "policy", Kind: "Eviction"}

// epoch starts a recording that has no times.
var epoch = time.Date(2000, time.January, 1, 0, 0, 0, 0, time.UTC)

// Change is one recorded event.
type Change struct {
	At time.Time
	// Namespace is empty for a ping.
	Namespace string
	// Wakes is set when the function would reconcile the namespace because of it.
	Wakes bool
	// Object is nil for an event that is about none.
	Object *ownership.Object
	// Gone tells a delete event from an add or an update.
	Gone bool
	// NameOnly is set for an event in Reference mode.
	NameOnly bool

	// desired is set for a workload, and spec for a pod.
	desired *workload.Desired
	spec    *corev1.PodSpec
}

// prepare returns the namespace's events in order, each with a time, and at least one.
func (c *cluster) prepare(all []Change) []Change {
	events := slices.DeleteFunc(slices.Clone(all), func(e Change) bool { return e.Object != nil && e.Namespace != c.namespace.Name })
	if other := len(all) - len(events); other > 0 {
		c.Notes.Addf("%d of the %d events are not about namespace %s, and are left out.", other, len(all), c.namespace.Name)
	}
	if len(events) == 0 {
		return []Change{{At: epoch}}
	}
	last := epoch
	if i := slices.IndexFunc(events, func(e Change) bool { return !e.At.IsZero() }); i >= 0 {
		last = events[i].At
	}
	for i := range events {
		events[i].At = cmp.Or(events[i].At, last)
		last = events[i].At
	}
	slices.SortStableFunc(events, func(a, b Change) int { return a.At.Compare(b.At) })
	for i := range events {
		for j := i; j > max(0, i-maxOvertaken) && events[j].At.Sub(events[j-1].At) < maxSkew && writtenBefore(events[j], events[j-1]); j-- {
			events[j], events[j-1] = events[j-1], events[j]
			events[j].At, events[j-1].At = events[j-1].At, events[j].At
		}
	}
	return events
}

func writtenBefore(a, b Change) bool {
	if a.Object == nil || b.Object == nil || a.Object.UID == b.Object.UID {
		return false
	}
	order, err := resourceversion.CompareResourceVersion(a.Object.ResourceVersion, b.Object.ResourceVersion)
	return err == nil && order < 0
}

// stopTimes finds the pods that exited of their own accord, and how long they took.
func stopTimes(events []Change) map[types.UID]time.Duration {
	told, took := map[types.UID]Change{}, map[types.UID]time.Duration{}
	for _, e := range events {
		if e.Object == nil || !e.Object.IsPod() || !e.Object.Terminating() {
			continue
		}
		first, seen := told[e.Object.UID]
		if !seen {
			told[e.Object.UID] = e
		} else if elapsed := e.At.Sub(first.At); e.Gone && elapsed < time.Duration(first.Object.Grace)*time.Second {
			took[e.Object.UID] = elapsed
		}
	}
	return took
}

// hear applies what someone outside did. A recording also holds what the collector
// and the function made of that, which the simulation works out for itself, perhaps
// under another policy. So an event about what will be deleted anyway changes nothing.
func (c *cluster) hear(e Change) (news bool) {
	woken := e.Wakes && !c.awake
	c.awake = c.awake || e.Wakes
	if e.Object == nil || c.isGone(e.Object.UID) {
		return woken
	}
	before := c.changes
	switch known := c.known(e.Object.Ref); {
	case e.Object.GroupKind() == ownership.Namespace:
		c.hearOfNamespace(e)
	case e.Object.GroupKind() == eviction:
		c.hearOfEviction(c.podNamed(e.Object.Name))
	case known == nil:
		c.hearOfStranger(e)
	case known.Terminating():
		c.hearOfFinalizers(known, e)
	case e.Object.Evicted && planner.Drains(&c.in.Policy, known, config.ReasonEviction):
		c.hearOfEviction(known)
	case c.willBeDeleted(known) || (known.IsPod() && c.wanted(known)):
	case e.Gone || e.Object.Terminating():
		c.hearOfDeletion(known, e)
	case !e.NameOnly:
		c.hearOfUpdate(known, e.Object)
		if e.desired != nil {
			c.hearOfWorkload(known, *e.desired)
		}
	default:
		c.Notes.Addf("An update in Reference mode does not say what changed, so a foreground or an orphaning delete replays as a background one.")
	}
	if c.changes != before && !c.awake && c.due.IsZero() {
		c.due = c.in.Now.Add(resyncEvery)
	}
	return woken || c.changes != before
}

// known finds the object that an event is about: by UID, or by name where either has none.
func (c *cluster) known(ref ownership.Ref) *ownership.Object {
	if o := c.objects[ref.UID]; o != nil {
		return o
	}
	for _, o := range c.named(ref.Name) {
		if o.SameName(ref) && (ref.UID == "" || manifest.MadeUp(o.UID)) {
			// Later events about it carry the same UID, and must not pass for a newcomer's.
			c.aliases[ref.UID] = o.UID
			return o
		}
	}
	return nil
}

func (c *cluster) podNamed(name string) *ownership.Object {
	return c.known(ownership.Ref{APIVersion: "v1", Kind: ownership.Pod.Kind, Name: name})
}

func (c *cluster) isGone(uid types.UID) bool {
	return uid != "" && (c.goneUIDs[uid] || c.goneUIDs[c.aliases[uid]])
}

func (c *cluster) hearOfNamespace(e Change) {
	after := *c.namespace
	// A state without a namespace stands for one in enforce, whatever it really was.
	if !manifest.MadeUp(after.UID) && !e.NameOnly {
		after.Labels, c.in.Mode, c.awake = e.Object.Labels, config.ModeOf(e.Object.Labels), true
	}
	if !after.Terminating() && (e.Gone || e.Object.Terminating()) {
		after.Deletion = c.in.Now
		c.log(Action{Action: Heard, Message: "deleted"}, after.Ref)
	}
	c.namespace = &after
	c.changed()
}

// hearOfStranger takes in a new object, or the end of an owner that the state lacks.
func (c *cluster) hearOfStranger(e Change) {
	o := *e.Object
	if !e.Gone && !o.Terminating() {
		// What has an owner that is gone here, or a namesake that was made up, belongs to the recorded run alone.
		elsewhere := func(ref ownership.Ref) bool {
			owner := c.known(ref)
			return c.isGone(ref.UID) || (owner != nil && owner.UID != ref.UID)
		}
		if !e.NameOnly && o.UID != "" && !slices.ContainsFunc(o.Owners, elsewhere) {
			o.Finalizers = slices.DeleteFunc(slices.Clone(o.Finalizers), ours)
			c.add(&o, e)
		}
		return
	}
	for _, ref := range c.ownersNamed[o.Name] {
		if !c.goneUIDs[ref.UID] && ref.SameName(o.Ref) && (o.UID == "" || o.UID == ref.UID || manifest.MadeUp(ref.UID)) {
			known := &ownership.Object{Ref: ref}
			c.put(known)
			c.hearOfDeletion(known, e)
			return
		}
	}
}

// add puts off a StatefulSet's pod until the one that it replaces has gone here too.
func (c *cluster) add(o *ownership.Object, e Change) {
	if e.desired != nil {
		c.callers.desired[o.UID] = *e.desired
	}
	for _, old := range c.named(o.Name) {
		if o.IsPod() && old.IsPod() && c.wanted(old) {
			c.callers.replacements[o.Name] = o
			return
		}
	}
	c.specs[o.UID] = e.spec
	c.put(o)
}

func (c *cluster) hearOfDeletion(known *ownership.Object, e Change) {
	after := *known
	after.Deletion = c.in.Now
	// Our finalizers are as the replayed policy has them, and the rest as recorded.
	after.Finalizers = slices.DeleteFunc(slices.Clone(known.Finalizers), func(name string) bool { return !ours(name) })
	for _, name := range e.Object.Finalizers {
		if !ours(name) && (!e.Gone || modelled(name)) {
			after.Finalizers = append(after.Finalizers, name)
		}
	}
	how := "deleted"
	switch {
	case after.HasFinalizer(metav1.FinalizerOrphanDependents):
		how = "deleted, orphaning its dependents"
	case after.HasFinalizer(metav1.FinalizerDeleteDependents):
		how = "deleted in the foreground"
	}
	c.log(Action{Action: Heard, Message: how}, known.Ref)
	if known.IsPod() {
		after.MayRun, after.Grace = known.MayRun && !e.Gone, e.Object.Grace
		after.Deletion = c.in.Now.Add(time.Duration(after.Grace) * time.Second)
		c.signal(&after)
	}
	c.put(&after)
	if after.HasFinalizer(metav1.FinalizerOrphanDependents) {
		c.orphan(&after)
	}
}

// hearOfFinalizers lets other parties' finalizers come off when they did in the recording.
func (c *cluster) hearOfFinalizers(known *ownership.Object, e Change) {
	for _, name := range known.Finalizers {
		if !modelled(name) && (e.Gone || (!e.NameOnly && !e.Object.HasFinalizer(name))) {
			c.log(Action{Action: Heard, Message: "lost the finalizer " + name}, known.Ref)
			c.dropFinalizer(c.objects[known.UID], name)
		}
	}
}

func (c *cluster) hearOfUpdate(known, recorded *ownership.Object) {
	after := *recorded
	after.Ref, after.LowestCost = known.Ref, known.LowestCost
	if manifest.MadeUp(known.UID) {
		after.Owners, after.Labels, after.MayRun, after.Ready = known.Owners, known.Labels, after.MayRun || known.MayRun && !after.Finished, known.Ready
	}
	after.Finalizers = slices.Concat(
		slices.DeleteFunc(slices.Clone(recorded.Finalizers), ours),
		slices.DeleteFunc(slices.Clone(known.Finalizers), func(name string) bool { return !ours(name) }))
	// Most updates are of status alone.
	if after.MayRun != known.MayRun || after.NeverStarted != known.NeverStarted || (after.Ready && !known.Ready) || after.GraceOverride != nil || known.GraceOverride != nil ||
		!maps.Equal(after.Labels, known.Labels) || !slices.Equal(after.Owners, known.Owners) || !slices.Equal(after.Finalizers, known.Finalizers) {
		c.put(&after)
	}
}
