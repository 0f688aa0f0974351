package kube

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/flowcontrol"

	"teardown/config"
	"teardown/internal/ownership"
)

// retryUnreadableAfter is how long a kind that could not be read is left alone.
const retryUnreadableAfter = 10 * time.Second

// Cache is one namespace as the API shows it. It lists a kind when a snapshot first
// needs it, and stays current only after Follow. One goroutine may use it at a time.
type Cache struct {
	client    *Client
	namespace string
	workloads config.Kinds

	byKind map[schema.GroupKind]*kindCache
	// gone holds what the API server itself has proved, to a read or to our delete. It stays true, since no UID returns.
	gone      map[ownership.Ref]bool
	selectors map[types.UID]labels.Selector
	// notOrphaning marks the waiting owners whose dependents have been read again since.
	notOrphaning map[types.UID]bool
	// listable are the kinds in which descendants are sought, while an owner waits for them.
	listable []schema.GroupKind
	// unlistable and ungettable hold the kinds that were lately found to be so.
	unlistable, ungettable *flowcontrol.Backoff
	// size is the last snapshot's, so that the next need not grow into it.
	size int

	// mu guards the maps while the requests of one call run side by side.
	mu sync.Mutex
}

// NewCache returns a cache that has read nothing. A snapshot fails rather than go
// without one of the workload kinds, unless that is not served or not permitted.
func (c *Client) NewCache(namespace string, workloads config.Kinds) *Cache {
	cache := &Cache{client: c, namespace: namespace, workloads: workloads}
	cache.Reset()
	return cache
}

// Follow watches what has been listed, until ctx ends or Reset. It calls changed,
// which must not block, when a new snapshot would differ.
func (c *Cache) Follow(ctx context.Context, changed func()) {
	for _, k := range c.byKind {
		if k.stop == nil {
			k.follow(ctx, c.client, c.namespace, changed)
		}
	}
}

// Reset ends the watches and forgets everything.
func (c *Cache) Reset() {
	for kind := range c.byKind {
		c.drop(kind)
	}
	c.byKind, c.listable = map[schema.GroupKind]*kindCache{}, nil
	c.gone, c.selectors = map[ownership.Ref]bool{}, map[types.UID]labels.Selector{}
	c.notOrphaning = map[types.UID]bool{}
	c.unlistable = flowcontrol.NewBackOff(retryUnreadableAfter, retryUnreadableAfter)
	c.ungettable = flowcontrol.NewBackOff(retryUnreadableAfter, retryUnreadableAfter)
}

// Expire has the next snapshot list everything again, so that it is no older than this moment.
func (c *Cache) Expire() {
	for _, k := range c.byKind {
		k.stale.Store(true)
	}
}

// Missed reports whether the last snapshot lacks a kind that the cluster may have.
func (c *Cache) Missed(kind schema.GroupKind) bool {
	return c.unlistable.Get(kind.String()) > 0
}

// load lists the kinds that are not cached, or stale.
func (c *Cache) load(ctx context.Context, kinds map[schema.GroupKind]bool) error {
	var due []schema.GroupKind
	for kind := range kinds {
		if k := c.byKind[kind]; k != nil && !k.stale.Load() {
			continue
		}
		c.drop(kind)
		if !c.unlistable.IsInBackOffSinceUpdate(kind.String(), time.Now()) {
			due = append(due, kind)
		}
	}
	return each(due, func(kind schema.GroupKind) error { return c.loadKind(ctx, kind) })
}

func (c *Cache) loadKind(ctx context.Context, kind schema.GroupKind) error {
	resource, err := c.client.RESTMapper.Preferred(kind)
	if kind != ownership.Pod && (errors.Is(err, ErrNotServed) || (err == nil && !resource.Namespaced)) {
		return nil
	}
	if err != nil {
		return err
	}
	k := &kindCache{resource: resource, objects: map[types.UID]*ownership.Object{}}
	k.version, err = c.client.list(ctx, resource, c.namespace, func(_ string, o *ownership.Object) { k.objects[o.UID] = o })
	if kind != ownership.Pod && apierrors.IsNotFound(err) {
		// The kind has been uninstalled.
		return c.client.RESTMapper.renew()
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case err == nil:
		c.byKind[kind] = k
		c.unlistable.Reset(kind.String())
	case c.essential(kind, err):
		return err
	default:
		c.unlistable.Next(kind.String(), time.Now())
	}
	return nil
}

// essential reports whether a failed read must fail the snapshot. Going on without a
// workload would make its pods look alive, and end their teardown. Any other kind
// may stay broken for good, and must not stop the namespace's teardowns.
func (c *Cache) essential(kind schema.GroupKind, err error) bool {
	return kind == ownership.Pod || (slices.Contains(c.workloads, kind) && !apierrors.IsForbidden(err) && !apierrors.IsNotFound(err))
}

func (c *Cache) drop(kind schema.GroupKind) {
	if k := c.byKind[kind]; k != nil && k.stop != nil {
		k.stop()
	}
	delete(c.byKind, kind)
}

// each calls do for all items, side by side, and returns the first error.
func each[T any](items []T, do func(T) error) error {
	var group errgroup.Group
	group.SetLimit(parallelRequests)
	for _, item := range items {
		group.Go(func() error { return do(item) })
	}
	return group.Wait()
}
