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
	// unlistable and ungettable say when a kind was last found to be so.
	unlistable, ungettable map[schema.GroupKind]time.Time
	// size is the last snapshot's, so that the next need not grow into it.
	size int

	// mu guards the maps while the requests of one call run side by side.
	mu sync.Mutex
}

// NewCache returns a view that has read nothing. A snapshot fails rather than go
// without one of the workload kinds, unless that is not served or not permitted.
func (c *Client) NewCache(namespace string, workloads config.Kinds) *Cache {
	v := &Cache{client: c, namespace: namespace, workloads: workloads}
	v.Reset()
	return v
}

// Follow watches what has been listed, until ctx ends or Reset. It calls changed,
// which must not block, when a new snapshot would differ.
func (v *Cache) Follow(ctx context.Context, changed func()) {
	for _, f := range v.byKind {
		if f.stop == nil {
			f.follow(ctx, v.client, v.namespace, changed)
		}
	}
}

// Reset ends the watches and forgets everything.
func (v *Cache) Reset() {
	for _, f := range v.byKind {
		f.close()
	}
	v.byKind, v.listable = map[schema.GroupKind]*kindCache{}, nil
	v.gone, v.selectors = map[ownership.Ref]bool{}, map[types.UID]labels.Selector{}
	v.notOrphaning = map[types.UID]bool{}
	v.unlistable, v.ungettable = map[schema.GroupKind]time.Time{}, map[schema.GroupKind]time.Time{}
}

// Missed reports whether the last snapshot lacks a kind that the cluster may have.
func (v *Cache) Missed(kind schema.GroupKind) bool {
	_, missed := v.unlistable[kind]
	return missed
}

// load lists the kinds that have no current feed.
func (v *Cache) load(ctx context.Context, kinds map[schema.GroupKind]bool) error {
	var due []schema.GroupKind
	for kind := range kinds {
		if f := v.byKind[kind]; f != nil && !f.isStale() {
			continue
		}
		v.drop(kind)
		if time.Since(v.unlistable[kind]) >= retryUnreadableAfter {
			due = append(due, kind)
		}
	}
	return each(due, func(kind schema.GroupKind) error { return v.loadKind(ctx, kind) })
}

func (v *Cache) loadKind(ctx context.Context, kind schema.GroupKind) error {
	resource, err := v.client.RESTMapper.Preferred(kind)
	if kind != ownership.Pod && (errors.Is(err, ErrNotServed) || (err == nil && !resource.Namespaced)) {
		return nil
	}
	if err != nil {
		return err
	}
	objects, version, err := v.client.list(ctx, resource, v.namespace)
	if kind != ownership.Pod && apierrors.IsNotFound(err) {
		// The kind has been uninstalled.
		return v.client.RESTMapper.renew()
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	switch {
	case err == nil:
		v.byKind[kind] = newKindCache(resource, objects, version)
		delete(v.unlistable, kind)
	case v.essential(kind, err):
		return err
	default:
		v.unlistable[kind] = time.Now()
	}
	return nil
}

// essential reports whether a failed read must fail the snapshot. Going on without a
// workload would make its pods look alive, and end their teardown. Any other kind
// may stay broken for good, and must not stop the namespace's teardowns.
func (v *Cache) essential(kind schema.GroupKind, err error) bool {
	return kind == ownership.Pod || (slices.Contains(v.workloads, kind) && !apierrors.IsForbidden(err) && !apierrors.IsNotFound(err))
}

func (v *Cache) drop(kind schema.GroupKind) {
	if f := v.byKind[kind]; f != nil {
		f.close()
		delete(v.byKind, kind)
	}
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
