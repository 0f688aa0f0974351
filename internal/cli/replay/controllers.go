package replay

import (
	"cmp"
	"context"
	"maps"
	"math"
	"slices"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"teardown/internal/cli/manifest"
	"teardown/internal/cli/workload"
	"teardown/internal/ownership"
	"teardown/internal/planner"
)

// callers stand in for the StatefulSet and ReplicaSet controllers, and for clients of the
// Eviction API, where a step names what they do. Elsewhere the recording's own deletes stand.
type callers struct {
	// desired is what each workload last asked for, if an event has said.
	desired map[types.UID]workload.Desired
	// rolled marks the StatefulSets that have had a new template. A lower partition takes that further.
	rolled map[types.UID]bool
	// targets are the owners that are scaled in or rolled out, and evictions the pods whose eviction is asked for.
	targets   map[types.UID]workload.Set
	evictions map[types.UID]bool
	// stopping has the pods that have been asked for and are not gone.
	stopping map[types.UID]*ownership.Object
	// replacements are recorded pods whose namesakes are still there.
	replacements map[string]*ownership.Object
	// deleteOrder ranks the pods by when the recording deleted them, from 1.
	deleteOrder map[types.UID]int
	// requests are those that have been sent, and are still meant.
	requests map[types.UID]request
}

func newCallers(events []Change) callers {
	s := callers{
		desired: map[types.UID]workload.Desired{}, rolled: map[types.UID]bool{}, targets: map[types.UID]workload.Set{}, evictions: map[types.UID]bool{},
		stopping: map[types.UID]*ownership.Object{}, replacements: map[string]*ownership.Object{}, deleteOrder: map[types.UID]int{}, requests: map[types.UID]request{},
	}
	for i, e := range slices.Backward(events) {
		if e.Object != nil && e.Object.IsPod() && (e.Gone || e.Object.Terminating()) {
			s.deleteOrder[e.Object.UID] = i + 1
		}
	}
	return s
}

func (s *callers) busy() bool { return len(s.targets)+len(s.evictions)+len(s.stopping) > 0 }

func (c *cluster) desiredOf(uid types.UID) workload.Desired {
	if desired, heard := c.callers.desired[uid]; heard {
		return desired
	}
	return c.state.Desired(uid)
}

// hearOfWorkload takes up a change of replicas or of the template.
func (c *cluster) hearOfWorkload(known *ownership.Object, desired workload.Desired) {
	earlier := c.desiredOf(known.UID)
	outdated := desired.Replaces(earlier)
	scaled := desired.Replicas != nil && (earlier.Replicas == nil || *earlier.Replicas != *desired.Replicas)
	desired = desired.After(earlier)
	c.callers.desired[known.UID] = desired
	moved := desired.Scale.FirstOrdinal != earlier.Scale.FirstOrdinal || desired.Scale.Partition != earlier.Scale.Partition
	underDeployment := slices.ContainsFunc(known.Owners, func(ref ownership.Ref) bool {
		return ref.GroupKind() == ownership.Deployment && c.objects[ref.UID] != nil
	})
	if (!outdated && !scaled && !moved) || underDeployment {
		return
	}
	graph := c.graph()
	for _, target := range workload.Sets(graph, known.Ref, desired, outdated || c.callers.rolled[known.UID]) {
		uid := target.Owner.UID
		before, running := c.callers.targets[uid]
		switch {
		case target.Superseded && desired.Revision != "" && c.desiredOf(uid).Revision == desired.Revision:
			delete(c.callers.targets, uid) // it is the new ReplicaSet
		case before.Superseded:
		case running || slices.ContainsFunc(target.Unwanted(graph, nil), func(pod *ownership.Object) bool { return planner.HoldsOnScale(&c.in.Policy, pod) }):
			c.callers.targets[uid] = target
			c.changes++
			message := "rolled out"
			if !outdated {
				message = "scaled to " + strconv.Itoa(ptr.Deref(desired.Replicas, 0))
			}
			c.log(Action{Action: Heard, Message: message}, known.Ref)
		default:
			delete(c.in.Scales, uid)
		}
	}
	c.callers.rolled[known.UID] = known.GroupKind() == ownership.StatefulSet && (outdated || c.callers.rolled[known.UID])
}

// scale is what a StatefulSet or a ReplicaSet wants: by its scale-in or rollout, or else by its spec.
func (c *cluster) scale(owner ownership.Ref) ownership.Scale {
	if scale, changed := c.in.Scales[owner.UID]; changed {
		return scale
	}
	if owner.GroupKind() == ownership.DaemonSet {
		return ownership.Scale{} // the model has no nodes, so no replacement is awaited
	}
	return workload.Sets(c.graph(), owner, c.desiredOf(owner.UID), false)[0].Scale
}

// hearOfEviction takes the request for a pod's eviction, unless it is on its way already.
func (c *cluster) hearOfEviction(pod *ownership.Object) {
	if pod != nil && !pod.Terminating() && !c.callers.evictions[pod.UID] {
		c.callers.evictions[pod.UID] = true
		c.changes++
		c.log(Action{Action: Heard, Message: "its eviction is asked for"}, pod.Ref)
	}
}

// wanted reports whether the model's callers will stop a pod, so that its recorded end is not needed.
func (c *cluster) wanted(pod *ownership.Object) bool {
	owner, _ := ownership.ScaledOwner(pod)
	target, running := c.callers.targets[owner.UID]
	return c.callers.evictions[pod.UID] || c.callers.stopping[pod.UID] != nil || (running && slices.Contains(c.unwanted(target), pod))
}

// unwanted keeps to the pods that have been asked for, and then to those that went in the recording.
func (c *cluster) unwanted(target workload.Set) []*ownership.Object {
	rank := func(pod *ownership.Object) int {
		if _, asked := c.callers.requests[pod.UID]; asked {
			return 0
		}
		return cmp.Or(c.callers.deleteOrder[pod.UID], math.MaxInt32)
	}
	return target.Unwanted(c.graph(), func(a, b *ownership.Object) int { return rank(a) - rank(b) })
}

// runCallers asks for the pods that are to go now, and stops those that the gate has let through.
func (c *cluster) runCallers(ctx context.Context) (changed bool) {
	if !c.callers.busy() {
		return false
	}
	changed = c.replacePods()
	asked := map[types.UID]planner.Caller{}
	for uid, target := range c.callers.targets {
		owner, pods := c.objects[uid], c.unwanted(target)
		underWay := slices.ContainsFunc(c.graph().Dependents(uid), func(pod *ownership.Object) bool { return pod.Terminating() || c.callers.evictions[pod.UID] })
		switch c.in.Scales[uid] = target.Scale; {
		case owner == nil || owner.Terminating() || c.willBeDeleted(owner) || (len(pods) == 0 && !underWay):
			delete(c.callers.targets, uid)
			continue
		case target.OneAtATime() && underWay:
			continue
		case target.OneAtATime():
			pods = pods[:1]
		}
		for _, pod := range pods {
			asked[pod.UID] = planner.ByController
		}
	}
	for uid := range c.callers.evictions {
		if pod := c.objects[uid]; pod == nil || pod.Terminating() {
			delete(c.callers.evictions, uid)
		} else {
			asked[uid] = planner.ByEviction
		}
	}
	return c.ask(ctx, asked) || changed
}

// replacePods starts a Ready pod for each that a rollout or an eviction has stopped, since a later step may need a peer.
func (c *cluster) replacePods() (changed bool) {
	for _, old := range slices.SortedFunc(maps.Values(c.callers.stopping), ownership.ByName) {
		if pod := c.objects[old.UID]; pod != nil {
			if _, asked := c.callers.requests[old.UID]; !asked && !pod.Terminating() && !c.members[old.UID] {
				delete(c.callers.stopping, old.UID) // it has been spared
			}
			continue
		}
		delete(c.callers.stopping, old.UID)
		if next := c.replacement(old); next != nil {
			c.specs[next.UID] = c.spec(old.UID)
			c.store(next)
			changed = true
		}
	}
	return changed
}

// replacement is nil for a pod that is not replaced, and for a ReplicaSet's whose replacement the recording brings.
func (c *cluster) replacement(old *ownership.Object) *ownership.Object {
	ref, _ := ownership.ScaledOwner(old)
	owner := c.objects[ref.UID]
	next := ownership.Object{
		Ref: old.Ref, Labels: old.Labels, Owners: old.Owners, NonControllers: old.NonControllers, BlocksOwner: old.BlocksOwner,
		Grace: old.Grace, GraceOverride: old.GraceOverride, WaitsForQuorum: old.WaitsForQuorum, MayRun: true, Ready: true,
	}
	next.UID = manifest.Successor(old.UID)
	if owner == nil || owner.Terminating() || c.willBeDeleted(owner) {
		return nil
	}
	switch scale := c.scale(ref); {
	case ref.GroupKind() == ownership.StatefulSet:
		if scale.Condemns(old) {
			return nil
		}
		if recorded := c.callers.replacements[old.Name]; recorded != nil {
			c.aliases[recorded.UID] = next.UID
			delete(c.callers.replacements, old.Name)
		}
		next.Labels = labels.Merge(old.Labels, labels.Set{appsv1.StatefulSetRevisionLabel: cmp.Or(scale.UpdateRevision, old.Labels[appsv1.StatefulSetRevisionLabel])})
	case !manifest.MadeUp(old.UID) || (!scale.Superseded && len(c.graph().Dependents(ref.UID)) >= scale.Replicas):
		return nil
	case scale.Superseded:
		set := *owner
		set.UID = manifest.Successor(owner.UID)
		c.store(&set)
		next.Name, next.Owners = old.Name+"-new", []ownership.Ref{set.Ref}
	default:
		next.Name += "-new"
	}
	return &next
}

// spec is nil for a pod of which nothing shows the containers.
func (c *cluster) spec(pod types.UID) *corev1.PodSpec { return cmp.Or(c.specs[pod], c.state.Spec(pod)) }
