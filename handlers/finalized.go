package handlers

import (
	"context"
	"slices"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"knative.dev/pkg/logging"

	"teardown/config"
	"teardown/internal/kube"
	"teardown/internal/ownership"
)

// kindWatches has one watch, across the cluster, for each kind that needs our finalizers
// somewhere. They keep no object. Without them each such namespace would need watches of its own.
type kindWatches struct {
	mu     sync.Mutex
	byKind map[schema.GroupKind]*kindWatch
}

type kindWatch struct {
	stop context.CancelFunc
	// since is when it began to see every change. It is zero while it does not.
	since time.Time
}

// watchKinds reports whether every change of these kinds since then will bring a reconcile.
func (d *Dispatcher) watchKinds(ctx context.Context, kinds []schema.GroupKind, since time.Time) bool {
	d.finalized.mu.Lock()
	defer d.finalized.mu.Unlock()
	all := true
	for _, kind := range kinds {
		// A slice is held or let go only when its Service changes.
		if kind == ownership.EndpointSlice {
			continue
		}
		w := d.finalized.byKind[kind]
		if w == nil {
			ctx, stop := context.WithCancel(ctx)
			w = &kindWatch{stop: stop}
			d.finalized.byKind[kind] = w
			go d.watchKind(ctx, kind, w)
		}
		all = all && !w.since.IsZero() && !w.since.After(since)
	}
	return all
}

func (d *Dispatcher) watchKind(ctx context.Context, kind schema.GroupKind, w *kindWatch) {
	swapSince := func(since time.Time) (before time.Time) {
		d.finalized.mu.Lock()
		defer d.finalized.mu.Unlock()
		before, w.since = w.since, since
		return before
	}
	for pause := time.Duration(0); d.sleep(ctx, pause, nil); {
		resource, err := d.shared.Client.RESTMapper.Preferred(kind)
		if err == nil {
			stream := kube.Stream{Resource: resource, Began: func() { swapSince(d.clock.Now()) }}
			err = d.shared.Client.Stream(ctx, stream, func(how watch.EventType, object runtime.Object) { d.kindChanged(kind, how, object.(metav1.Object)) })
		}
		pause = resyncEvery
		if since := swapSince(time.Time{}); !since.IsZero() {
			d.rescan(func(s *namespaceState) bool { return s.finalizes(kind) })
			pause -= d.clock.Since(since)
		}
		logging.FromContext(ctx).Debugw("Until this kind can be watched across the cluster, each namespace watches its own", "kind", kind.String(), "error", err)
	}
}

// kindChanged passes over the commonest change: the status of a live owner that has its finalizer.
func (d *Dispatcher) kindChanged(kind schema.GroupKind, how watch.EventType, o metav1.Object) {
	settled := how == watch.Deleted || (o.GetDeletionTimestamp() == nil && slices.Contains(o.GetFinalizers(), config.ForegroundFinalizer))
	// A reconcile in progress may be about to find that it needs the kind.
	if s := d.state(o.GetNamespace()); s != nil && (!settled || kind == ownership.Service) && (s.finalizes(kind) || s.requests.Load() != nil) {
		d.overhear(s, changed)
	}
}

// keepOnly ends the watches that none of the namespaces needs.
func (k *kindWatches) keepOnly(states []*namespaceState) {
	k.mu.Lock()
	defer k.mu.Unlock()
	for kind, w := range k.byKind {
		if !slices.ContainsFunc(states, func(s *namespaceState) bool { return s.finalizes(kind) }) {
			w.stop()
			delete(k.byKind, kind)
		}
	}
}

func (s *namespaceState) finalizes(kind schema.GroupKind) bool {
	kinds := s.finalizerKinds.Load()
	return kinds != nil && slices.Contains(*kinds, kind)
}
