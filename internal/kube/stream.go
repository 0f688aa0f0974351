package kube

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"
)

// Stream selects the changes of one kind.
type Stream struct {
	Resource Resource
	// Namespace is empty for all of them.
	Namespace string
	// Whole asks for entire objects. Metadata alone is much cheaper.
	Whole bool
	// From is the resourceVersion to begin after, or empty for now.
	From string
	// Began, if set, is called once no later change can be missed.
	Began func()
}

// Stream calls handle for each change, and keeps no object, so its memory does not
// grow with the cluster. It returns when ctx ends or changes may have been missed.
func (c *Client) Stream(ctx context.Context, s Stream, handle func(watch.EventType, runtime.Object)) error {
	if s.From == "" {
		list, err := c.metadataOf(s.Resource, s.Namespace).List(ctx, metav1.ListOptions{Limit: 1})
		if err != nil {
			return fmt.Errorf("listing %s: %w", s.Resource.Path.GroupResource(), err)
		}
		s.From = list.ResourceVersion
	}
	source := &cache.ListWatch{WatchFuncWithContext: c.Watches.metadataOf(s.Resource, s.Namespace).Watch}
	if s.Whole {
		source.WatchFuncWithContext = c.Watches.Dynamic.Resource(s.Resource.Path).Namespace(s.Namespace).Watch
	}
	changes, err := watchtools.NewRetryWatcherWithContext(ctx, s.From, source)
	if err != nil {
		return fmt.Errorf("watching %s: %w", s.Resource.Path.GroupResource(), err)
	}
	defer changes.Stop()
	if s.Began != nil {
		s.Began()
	}
	for change := range changes.ResultChan() {
		if change.Type == watch.Error {
			return fmt.Errorf("watching %s: %w", s.Resource.Path.GroupResource(), apierrors.FromObject(change.Object))
		}
		change.Object.GetObjectKind().SetGroupVersionKind(s.Resource.Kind)
		handle(change.Type, change.Object)
	}
	return ctx.Err()
}
