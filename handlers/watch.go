package handlers

import (
	"cmp"
	"context"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"

	"teardown/config"
	"teardown/internal/kube"
	"teardown/internal/ownership"
	"teardown/internal/state"
)

var (
	namespaces = corev1.SchemeGroupVersion.WithResource("namespaces")
	configMaps = corev1.SchemeGroupVersion.WithResource("configmaps")
	pods       = corev1.SchemeGroupVersion.WithResource("pods")
)

// change is one object before and after. Either may be nil.
type change struct {
	name     cache.ObjectName
	old, new *metav1.PartialObjectMetadata
	// initial is set for what was there when the function started.
	initial bool
}

// namespaceChanged reacts to a namespace that opts in or out, changes mode or is deleted.
func (d *Dispatcher) namespaceChanged(c change) {
	d.track(c.name.Name, func(s *namespaceState) {
		switch {
		case c.initial:
			// The first resync comes to it in its turn.
		case c.old == nil || c.new == nil || c.old.UID != c.new.UID || config.ModeOf(c.old.Labels) == config.Off:
			s.policy.Invalidate()
			s.policy.Forget()
			d.request(s, reload)
		case config.ModeOf(c.old.Labels) != config.ModeOf(c.new.Labels):
			d.request(s, reload)
		}
		if c.new != nil && c.new.DeletionTimestamp != nil {
			d.overhear(s, deletion)
		}
	})
}

// policyChanged has a policy read as soon as it is written. It has to be stored by
// the time that it is deleted, if it is to govern the uninstall that deletes it.
func (d *Dispatcher) policyChanged(c change) {
	switch s := d.state(c.name.Namespace); {
	case c.initial || (c.old != nil && c.new != nil && c.old.ResourceVersion == c.new.ResourceVersion):
	case c.name.Namespace == d.shared.Settings.SystemNamespace:
		d.shared.Defaults.Invalidate()
		signal(d.defaultsChanged)
	case s != nil:
		s.policy.Invalidate()
		d.request(s, reload)
	}
}

// recordChanged has a record read that we have not written: an earlier process's, another
// replica's, or one that `teardown release` has changed.
func (d *Dispatcher) recordChanged(c change) {
	record := cmp.Or(c.new, c.old)
	if record == nil {
		return
	}
	writer := record.Annotations[state.WriterAnnotation]
	if !c.initial && writer == d.shared.Replica {
		return
	}
	d.track(record.Labels[state.NamespaceLabel], func(s *namespaceState) {
		s.pending.Or(uint32(recorded))
		// A reconcile in progress may be about to claim a group.
		if c.initial || writer == "" || s.requests.Load() != nil || s.claims.Load() || s.usesSecret.Load() {
			d.queue.Add(s.name)
		} else {
			d.queue.AddAfter(s.name, standBy)
		}
	})
}

// cached returns a labelled namespace, or nil.
func (d *Dispatcher) cached(name string) *ownership.Object {
	item, _, _ := d.namespaces.objects.GetByKey(name)
	if meta, ok := item.(*metav1.PartialObjectMetadata); ok {
		return ownership.NewObject(ownership.Namespace.WithVersion("v1"), meta)
	}
	return nil
}

// policyVersions returns the resourceVersions of a namespace's policy ConfigMaps, by name.
func (d *Dispatcher) policyVersions(namespace string) map[string]string {
	versions := map[string]string{}
	for _, informer := range d.policies {
		// This fails only for an index that does not exist.
		items, _ := informer.objects.ByIndex(cache.NamespaceIndex, namespace)
		for _, item := range items {
			meta := item.(*metav1.PartialObjectMetadata)
			versions[meta.Name] = meta.ResourceVersion
		}
	}
	return versions
}

func (d *Dispatcher) informers() []informer {
	return append([]informer{d.namespaces, d.records, d.replicas}, d.policies...)
}

func (d *Dispatcher) synced() bool {
	return !slices.ContainsFunc(d.informers(), func(i informer) bool { return !i.HasSynced() })
}

// informer caches the least metadata of a selection. The metadatainformer
// package would link the informers and clients of every built-in kind into the binary.
type informer struct {
	cache.Controller
	objects cache.Indexer
}

func newInformer(client *kube.Client, resource schema.GroupVersionResource, namespace string, selection metav1.ListOptions, changed func(change)) informer {
	source := client.Watches.Metadata.Resource(resource).Namespace(namespace)
	selected := func(options metav1.ListOptions) metav1.ListOptions {
		options.LabelSelector, options.FieldSelector = selection.LabelSelector, selection.FieldSelector
		return options
	}
	handle := func(item, before, after any, initial bool) {
		c := change{initial: initial}
		c.name, _ = cache.DeletionHandlingObjectToName(item) // The informer has made its key the same way.
		c.old, _ = before.(*metav1.PartialObjectMetadata)
		c.new, _ = after.(*metav1.PartialObjectMetadata)
		changed(c)
	}
	objects, controller := cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: &cache.ListWatch{
			ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
				return source.List(ctx, selected(options))
			},
			WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
				return source.Watch(ctx, selected(options))
			},
		},
		ObjectType: &metav1.PartialObjectMetadata{},
		Indexers:   cache.Indexers{cache.NamespaceIndex: cache.MetaNamespaceIndexFunc},
		Transform:  leastMetadata,
		Handler: cache.ResourceEventHandlerDetailedFuncs{
			AddFunc:    func(item any, initial bool) { handle(item, nil, item, initial) },
			UpdateFunc: func(before, after any) { handle(after, before, after, false) },
			DeleteFunc: func(item any) { handle(item, item, nil, false) },
		},
	})
	return informer{Controller: controller, objects: objects.(cache.Indexer)}
}

// maxWriter is more than a host name and a process ID take.
const maxWriter = 300

// leastMetadata drops all that a tenant could fill: anyone may create a policy ConfigMap, opted in or not.
func leastMetadata(item any) (any, error) {
	if o, ok := item.(*metav1.PartialObjectMetadata); ok {
		maps.DeleteFunc(o.Labels, func(key, _ string) bool { return key != config.ModeLabel && key != state.NamespaceLabel })
		kept := metav1.ObjectMeta{Namespace: o.Namespace, Name: o.Name, UID: o.UID, ResourceVersion: o.ResourceVersion, DeletionTimestamp: o.DeletionTimestamp}
		if len(o.Labels) > 0 {
			kept.Labels = maps.Collect(maps.All(o.Labels))
		}
		if writer := o.Annotations[state.WriterAnnotation]; writer != "" && len(writer) <= maxWriter {
			kept.Annotations = map[string]string{state.WriterAnnotation: writer}
		}
		o.ObjectMeta = kept
	}
	return item, nil
}
