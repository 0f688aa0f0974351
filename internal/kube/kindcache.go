package kube

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"

	"teardown/internal/ownership"
)

// minWatchLife keeps a watch that fails at once from becoming a loop of lists.
const minWatchLife = time.Second

// kindCache is one kind of one namespace: a list, and then perhaps a watch. An informer
// would not do, as its first list may be stale and it takes no note of our own writes.
type kindCache struct {
	resource Resource
	version  string
	// stop is nil until the watch begins.
	stop context.CancelFunc

	mu      sync.Mutex
	objects map[types.UID]*ownership.Object
	// stale is set once the objects have to be listed again.
	stale bool
}

func newKindCache(resource Resource, objects []*ownership.Object, version string) *kindCache {
	f := &kindCache{resource: resource, version: version, objects: make(map[types.UID]*ownership.Object, len(objects))}
	for _, o := range objects {
		f.objects[o.UID] = o
	}
	return f
}

// follow applies a watch until it ends, for whatever reason, and then marks the feed stale.
func (f *kindCache) follow(ctx context.Context, c *Client, namespace string, changed func()) {
	ctx, f.stop = context.WithCancel(ctx)
	go func() {
		soonest := time.After(wait.Jitter(minWatchLife, 1))
		if events, err := c.watch(ctx, f.resource, namespace, f.version); err == nil {
			f.consume(events, changed)
		}
		f.invalidate()
		select {
		case <-ctx.Done():
		case <-soonest:
			if ctx.Err() == nil {
				changed()
			}
		}
	}()
}

func (f *kindCache) consume(events watch.Interface, changed func()) {
	defer events.Stop()
	for event := range events.ResultChan() {
		o := compact(f.resource, event.Object)
		if o == nil {
			return
		}
		if f.apply(event.Type, o) {
			changed()
		}
	}
}

// apply reports whether the change could matter to a plan. Most are only of status.
func (f *kindCache) apply(change watch.EventType, o *ownership.Object) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	old := f.objects[o.UID]
	if change == watch.Deleted {
		delete(f.objects, o.UID)
		return true
	}
	f.objects[o.UID] = o
	return old == nil || !old.Deletion.Equal(o.Deletion) || old.MayRun != o.MayRun || old.BlocksOwner != o.BlocksOwner ||
		!slices.Equal(old.Owners, o.Owners) || !slices.Equal(old.Finalizers, o.Finalizers) || !maps.Equal(old.Labels, o.Labels) ||
		old.GraceOverride != nil || o.GraceOverride != nil
}

// replace takes note of our own write, unless the watch has been quicker. A nil
// replacement means that the object has gone.
func (f *kindCache) replace(old, replacement *ownership.Object) {
	f.mu.Lock()
	defer f.mu.Unlock()
	switch current := f.objects[old.UID]; {
	case current == nil || current.ResourceVersion != old.ResourceVersion:
	case replacement == nil:
		delete(f.objects, old.UID)
	default:
		f.objects[old.UID] = replacement
	}
}

func (f *kindCache) copyInto(objects map[types.UID]*ownership.Object) {
	f.mu.Lock()
	defer f.mu.Unlock()
	maps.Copy(objects, f.objects)
}

func (f *kindCache) invalidate() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.stale = true
}

func (f *kindCache) isStale() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.stale
}

func (f *kindCache) close() {
	if f.stop != nil {
		f.stop()
	}
}
