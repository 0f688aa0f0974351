package handlers

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	"knative.dev/pkg/logging"

	"teardown/config"
	"teardown/internal/kube"
	"teardown/internal/ownership"
)

// watchNamespaces reacts to a namespace that opts in or out, changes mode or is deleted.
func (d *Dispatcher) watchNamespaces(ctx context.Context) {
	onChange(ctx, d.namespaces, func(name cache.ObjectName) {
		if o := d.cached(name.Name); o != nil && config.ModeOf(o.Labels) == config.Off {
			logging.FromContext(ctx).Warnw("The label "+config.ModeLabel+" must be exactly observe, enforce or strict; the namespace is left alone",
				"namespace", name.Name, "value", o.Labels[config.ModeLabel])
		}
		d.track(name.Name, reload)
	})
}

// watchPolicies has a policy read as soon as it is written. It has to be stored by
// the time that it is deleted, if it is to govern the uninstall that deletes it.
func (d *Dispatcher) watchPolicies(ctx context.Context, selection metav1.ListOptions) {
	onChange(ctx, informer(d.shared.Client, "configmaps", selection), func(name cache.ObjectName) {
		if name.Namespace == d.shared.Settings.SystemNamespace {
			d.shared.Defaults.Invalidate()
			d.ping()
		} else if d.cached(name.Namespace) != nil {
			d.track(name.Namespace, reload)
		}
	})
}

// cached returns a labelled namespace, or nil.
func (d *Dispatcher) cached(name string) *ownership.Object {
	item, _, _ := d.namespaces.GetStore().GetByKey(name)
	if meta, ok := item.(*metav1.PartialObjectMetadata); ok {
		return ownership.NewObject(ownership.Namespace.WithVersion("v1"), meta)
	}
	return nil
}

// informer caches the metadata of a selection. The metadatainformer package would
// link the informers and clients of every built-in kind into the binary.
func informer(client *kube.Client, resource string, selection metav1.ListOptions) cache.SharedIndexInformer {
	objects := client.Watches.Metadata.Resource(corev1.SchemeGroupVersion.WithResource(resource))
	selected := func(options metav1.ListOptions) metav1.ListOptions {
		options.LabelSelector, options.FieldSelector = selection.LabelSelector, selection.FieldSelector
		return options
	}
	informer := cache.NewSharedIndexInformer(&cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			return objects.List(ctx, selected(options))
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			return objects.Watch(ctx, selected(options))
		},
	}, &metav1.PartialObjectMetadata{}, 0, nil)
	// This fails only on an informer that has started.
	_ = informer.SetTransform(func(item any) (any, error) {
		if meta, ok := item.(*metav1.PartialObjectMetadata); ok {
			meta.Annotations, meta.ManagedFields = nil, nil
		}
		return item, nil
	})
	return informer
}

// onChange runs an informer until ctx ends, and calls changed for every change.
func onChange(ctx context.Context, informer cache.SharedIndexInformer, changed func(cache.ObjectName)) {
	handle := func(item any) {
		if name, err := cache.DeletionHandlingObjectToName(item); err == nil {
			changed(name)
		}
	}
	// This fails only on an informer that has stopped.
	_, _ = informer.AddEventHandler(cache.ResourceEventHandlerFuncs{AddFunc: handle, DeleteFunc: handle, UpdateFunc: func(_, item any) { handle(item) }})
	informer.RunWithContext(ctx)
}
