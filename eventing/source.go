package eventing

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/cloudevents/sdk-go/v2/event"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"knative.dev/pkg/logging"

	"teardown/internal/kube"
)

// rewatchAfter is the pause before a kind is tried again, whether its watch broke or it is not installed.
const rewatchAfter = 2 * time.Second

// Watch is the built-in source, for clusters without Eventing. It emits what an
// ApiServerSource in Resource mode would for the deletions of these kinds in all
// namespaces, with metadata alone as the body of all but Jobs, until ctx ends. Like that
// source it can miss some, and leaves those to the resync.
func Watch(ctx context.Context, client *kube.Client, kinds []schema.GroupKind, emit func(event.Event)) {
	var watches sync.WaitGroup
	for _, kind := range kinds {
		watches.Go(func() {
			wait.JitterUntilWithContext(ctx, func(ctx context.Context) {
				if err := watchKind(ctx, client, kind, emit); err != nil && ctx.Err() == nil && !errors.Is(err, kube.ErrNotServed) {
					logging.FromContext(ctx).Warnw("The built-in source will watch again", "kind", kind.String(), "error", err)
				}
			}, rewatchAfter, 1, true)
		})
	}
	watches.Wait()
}

func watchKind(ctx context.Context, client *kube.Client, kind schema.GroupKind, emit func(event.Event)) error {
	resource, err := client.RESTMapper.Preferred(kind)
	if err != nil {
		return err
	}
	// Its status shows that a Job has finished, and such Jobs are deleted all day.
	stream := kube.Stream{Resource: resource, Whole: kind == job.GroupKind()}
	return client.Stream(ctx, stream, func(change watch.EventType, object runtime.Object) {
		if o, err := meta.Accessor(object); err != nil || (change != watch.Deleted && o.GetDeletionTimestamp() == nil) {
			return
		}
		e, err := NewEvent(client.Host, change, object, time.Now())
		if err != nil {
			logging.FromContext(ctx).Warnw("The built-in source dropped an event", "kind", kind.String(), "error", err)
			return
		}
		emit(e)
	})
}

// NewEvent makes the event that an ApiServerSource in Resource mode sends for a change.
func NewEvent(source string, change watch.EventType, object runtime.Object, at time.Time) (event.Event, error) {
	o, err := meta.Accessor(object)
	if err != nil {
		return event.Event{}, fmt.Errorf("making an event: %w", err)
	}
	e := event.New()
	switch change {
	case watch.Added:
		e.SetType(resourceAdded)
	case watch.Deleted:
		e.SetType(resourceDeleted)
	default:
		e.SetType(resourceUpdated)
	}
	kind := object.GetObjectKind().GroupVersionKind()
	plural, _ := meta.UnsafeGuessKindToResource(kind)
	e.SetID(string(uuid.NewUUID()))
	e.SetTime(at)
	e.SetSource(source)
	e.SetSubject(strings.Join([]string{"/apis", kind.GroupVersion().String(), "namespaces", o.GetNamespace(), plural.Resource, o.GetName()}, "/"))
	e.SetExtension("apiversion", kind.GroupVersion().String())
	e.SetExtension("kind", kind.Kind)
	e.SetExtension("name", o.GetName())
	e.SetExtension("namespace", o.GetNamespace())
	if err := e.SetData(event.ApplicationJSON, object); err != nil {
		return event.Event{}, fmt.Errorf("making an event: %w", err)
	}
	return e, nil
}
