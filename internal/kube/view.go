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
	"teardown/internal/doom"
)

// retryUnreadableAfter is how long a kind that could not be read is left alone.
const retryUnreadableAfter = 10 * time.Second

// View is one namespace as the API shows it. It lists a kind when a snapshot first
// needs it, and stays current only after Follow. One goroutine may use it at a time.
type View struct {
	client    *Client
	namespace string
	workloads config.Kinds

	feeds map[schema.GroupKind]*feed
	// gone holds what the API server itself has proved, to a read or to our delete. It stays true, since no UID returns.
	gone      map[doom.Ref]bool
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

// NewView returns a view that has read nothing. A snapshot fails rather than go
// without one of the workload kinds, unless that is not served or not permitted.
func (c *Client) NewView(namespace string, workloads config.Kinds) *View {
	v := &View{client: c, namespace: namespace, workloads: workloads}
	v.Reset()
	return v
}

// Follow watches what has been listed, until ctx ends or Reset. It calls changed,
// which must not block, when a new snapshot would differ.
func (v *View) Follow(ctx context.Context, changed func()) {
	for _, f := range v.feeds {
		if f.stop == nil {
			f.follow(ctx, v.client, v.namespace, changed)
		}
	}
}

// Reset ends the watches and forgets everything.
func (v *View) Reset() {
	for _, f := range v.feeds {
		f.close()
	}
	v.feeds, v.listable = map[schema.GroupKind]*feed{}, nil
	v.gone, v.selectors = map[doom.Ref]bool{}, map[types.UID]labels.Selector{}
	v.notOrphaning = map[types.UID]bool{}
	v.unlistable, v.ungettable = map[schema.GroupKind]time.Time{}, map[schema.GroupKind]time.Time{}
}

// Missed reports whether the last snapshot lacks a kind that the cluster may have.
func (v *View) Missed(kind schema.GroupKind) bool {
	_, missed := v.unlistable[kind]
	return missed
}

// load lists the kinds that have no current feed.
func (v *View) load(ctx context.Context, kinds map[schema.GroupKind]bool) error {
	var due []schema.GroupKind
	for kind := range kinds {
		if f := v.feeds[kind]; f != nil && !f.isStale() {
			continue
		}
		v.drop(kind)
		if time.Since(v.unlistable[kind]) >= retryUnreadableAfter {
			due = append(due, kind)
		}
	}
	return each(due, func(kind schema.GroupKind) error { return v.loadKind(ctx, kind) })
}

func (v *View) loadKind(ctx context.Context, kind schema.GroupKind) error {
	resource, err := v.client.Catalog.Preferred(kind)
	if kind != doom.Pod && (errors.Is(err, ErrNotServed) || (err == nil && !resource.Namespaced)) {
		return nil
	}
	if err != nil {
		return err
	}
	objects, version, err := v.client.list(ctx, resource, v.namespace)
	if kind != doom.Pod && apierrors.IsNotFound(err) {
		// The kind has been uninstalled.
		return v.client.Catalog.renew()
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	switch {
	case err == nil:
		v.feeds[kind] = newFeed(resource, objects, version)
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
func (v *View) essential(kind schema.GroupKind, err error) bool {
	return kind == doom.Pod || (slices.Contains(v.workloads, kind) && !apierrors.IsForbidden(err) && !apierrors.IsNotFound(err))
}

func (v *View) drop(kind schema.GroupKind) {
	if f := v.feeds[kind]; f != nil {
		f.close()
		delete(v.feeds, kind)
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
