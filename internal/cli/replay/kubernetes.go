package replay

import (
	"context"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"teardown/config"
	"teardown/internal/ownership"
)

// namespaceControllerDelay is how long that controller leaves a deleted namespace alone.
const namespaceControllerDelay = 5 * time.Second

// modelled reports whether the simulation itself decides when a finalizer comes off.
func modelled(finalizer string) bool {
	return ours(finalizer) || finalizer == metav1.FinalizerDeleteDependents || finalizer == metav1.FinalizerOrphanDependents
}

func ours(finalizer string) bool {
	return finalizer == config.KeepFinalizer || finalizer == config.ForegroundFinalizer
}

// delete is the API server's part in a delete of the function's or the collector's.
// Other parties are taken to remove their finalizers at once.
func (c *cluster) delete(by Verb, o *ownership.Object, grace config.Grace, propagation metav1.DeletionPropagation) {
	action := Action{Action: by, Propagation: propagation}
	prompt := *o
	prompt.Finalizers = slices.DeleteFunc(slices.Clone(o.Finalizers), func(name string) bool { return !modelled(name) })
	after := prompt.AfterDelete(c.in.Now, grace, propagation)
	if after != nil && o.IsPod() {
		action.GraceSeconds = after.Grace
	}
	c.log(action, o.Ref)
	if after == nil {
		c.remove(o)
		return
	}
	c.put(after)
	c.signal(after)
}

// signal is the kubelet's part. Only a pod's first delete counts.
func (c *cluster) signal(pod *ownership.Object) {
	if _, told := c.exits[pod.UID]; told || !pod.MayRun {
		return
	}
	takes := time.Duration(pod.Grace) * time.Second
	if c.options.StopTime != nil {
		takes = min(takes, *c.options.StopTime)
	} else if recorded, ok := c.stopTimes[pod.UID]; ok {
		takes = min(takes, recorded)
	}
	c.exits[pod.UID] = c.in.Now.Add(takes)
}

// runNodes ends the processes whose time has come.
func (c *cluster) runNodes() bool {
	var ended []*ownership.Object
	for uid, when := range c.exits {
		if !when.After(c.in.Now) {
			ended = append(ended, c.objects[uid])
			delete(c.exits, uid)
		}
	}
	slices.SortFunc(ended, ownership.ByName)
	for _, pod := range ended {
		after := *pod
		after.MayRun = false
		c.put(&after)
	}
	return len(ended) > 0
}

// namespaceControllerStarts is zero while the namespace lives.
func (c *cluster) namespaceControllerStarts() time.Time {
	if !c.namespace.Terminating() {
		return time.Time{}
	}
	return c.namespace.Deletion.Add(namespaceControllerDelay)
}

// collect is the garbage collector's and the namespace controller's deletes, of the
// objects that pick chooses. The latter touches nothing else while a pod is held.
func (c *cluster) collect(ctx context.Context, pick func(*ownership.Object) bool) (changed bool) {
	graph := c.graph()
	emptying := c.namespace.Terminating() && !c.in.Now.Before(c.namespaceControllerStarts())
	podsFirst := emptying && slices.ContainsFunc(graph.Objects(), func(o *ownership.Object) bool { return o.IsPod() && c.held(ctx, o) })
	for _, o := range graph.Objects() {
		switch {
		case o.Terminating() || !pick(o):
		case ownership.Collectable(graph, o) && !c.held(ctx, o):
			changed = true
			c.delete(Collect, o, config.Grace{}, graph.Propagation(o))
		case emptying && !podsFirst:
			changed = true
			c.delete(Collect, o, config.Grace{}, metav1.DeletePropagationBackground)
		}
	}
	return changed
}

// finishDeletions takes foregroundDeletion off the owners that no dependent blocks.
func (c *cluster) finishDeletions(ctx context.Context) (changed bool) {
	graph := c.graph()
	for _, o := range graph.Objects() {
		blocks := func(dependent *ownership.Object) bool {
			// One that does not block is still deleted first, unless the gate refuses.
			return ownership.Collectable(graph, dependent) && (dependent.BlocksOwner || (!dependent.Terminating() && !c.held(ctx, dependent)))
		}
		switch {
		case o.Terminating() && o.HasFinalizer(metav1.FinalizerOrphanDependents):
			c.orphan(o)
			return true
		case o.DeletingDependents() && !slices.ContainsFunc(graph.Dependents(o.UID), blocks):
			changed = true
			c.dropFinalizer(o, metav1.FinalizerDeleteDependents)
		}
	}
	return changed
}

// orphan strips the references to an owner from its dependents, and then lets it go.
func (c *cluster) orphan(owner *ownership.Object) {
	for _, o := range c.graph().Dependents(owner.UID) {
		after := *o
		after.Owners = slices.DeleteFunc(slices.Clone(o.Owners), func(ref ownership.Ref) bool { return ref.UID == owner.UID })
		c.log(Action{Action: Orphan}, o.Ref)
		c.put(&after)
	}
	c.dropFinalizer(c.objects[owner.UID], metav1.FinalizerOrphanDependents)
}

func (c *cluster) dropFinalizer(o *ownership.Object, finalizer string) {
	after := *o
	after.Finalizers = slices.DeleteFunc(slices.Clone(o.Finalizers), func(name string) bool { return name == finalizer })
	c.put(&after)
}
