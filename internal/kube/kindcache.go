package kube

import (
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"

	"teardown/internal/ownership"
)

// minWatchLife keeps a watch that fails at once from becoming a loop of lists.
const minWatchLife = time.Second

// kindCache is one kind of one namespace: a list, and then perhaps a watch. An informer
// would not do: its first list may be stale, it takes no note of our own writes, and it
// cannot list without watching, which is all that an idle namespace needs.
type kindCache struct {
	resource Resource
	version  string
	// stop is nil until the watch begins.
	stop context.CancelFunc
	// stale is set once the objects have to be listed again.
	stale atomic.Bool

	mu      sync.Mutex
	objects map[types.UID]*ownership.Object
}

// follow applies a watch until it ends, for whatever reason, and then marks the cache stale.
func (k *kindCache) follow(ctx context.Context, c *Client, namespace string, changed func()) {
	ctx, k.stop = context.WithCancel(ctx)
	go func() {
		soonest := time.After(wait.Jitter(minWatchLife, 1))
		if events, err := c.watch(ctx, k.resource, namespace, k.version); err == nil {
			k.consume(events, changed)
		}
		k.stale.Store(true)
		select {
		case <-ctx.Done():
		case <-soonest:
			if ctx.Err() == nil {
				changed()
			}
		}
	}()
}

func (k *kindCache) consume(events watch.Interface, changed func()) {
	defer events.Stop()
	for event := range events.ResultChan() {
		o := compact(k.resource, event.Object)
		if o == nil {
			return
		}
		if k.apply(event.Type, o) {
			changed()
		}
	}
}

// apply reports whether the change could matter to a plan. Most are only of status.
func (k *kindCache) apply(change watch.EventType, o *ownership.Object) bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	old := k.objects[o.UID]
	if change == watch.Deleted {
		delete(k.objects, o.UID)
		return true
	}
	if old != nil && old.Terminating() && !o.Terminating() {
		// It is from before our own delete, as the condition that an eviction sets first is.
		return false
	}
	k.objects[o.UID] = o
	return old == nil || old.NeverStarted != o.NeverStarted || !old.Deletion.Equal(o.Deletion) || old.MayRun != o.MayRun || old.Ready != o.Ready || old.Released != o.Released || old.BlocksOwner != o.BlocksOwner ||
		!slices.Equal(old.Owners, o.Owners) || !slices.Equal(old.NonControllers, o.NonControllers) || !slices.Equal(old.Finalizers, o.Finalizers) || !maps.Equal(old.Labels, o.Labels) ||
		old.GraceOverride != nil || o.GraceOverride != nil
}

// replace takes note of our own write, unless the watch has been quicker. A nil
// replacement means that the object has gone.
func (k *kindCache) replace(old, replacement *ownership.Object) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if current := k.objects[old.UID]; current != nil && current.ResourceVersion == old.ResourceVersion {
		k.set(old.UID, replacement)
	}
}

// noteDeleted takes note of our own delete, unless the watch has brought that already.
func (k *kindCache) noteDeleted(deleted *ownership.Object, predict func(*ownership.Object) *ownership.Object) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if current := k.objects[deleted.UID]; current != nil && (current.ResourceVersion == deleted.ResourceVersion || !current.Terminating()) {
		k.set(deleted.UID, predict(current))
	}
}

func (k *kindCache) set(uid types.UID, o *ownership.Object) {
	if k.objects[uid] = o; o == nil {
		delete(k.objects, uid)
	}
}

func (k *kindCache) copyInto(objects map[types.UID]*ownership.Object) {
	k.mu.Lock()
	defer k.mu.Unlock()
	maps.Copy(objects, k.objects)
}
