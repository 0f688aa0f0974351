package kube

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/tools/pager"

	"teardown/internal/ownership"
	"teardown/internal/planner"
)

// neverFinalized are kinds that are numerous or sensitive, and own no pods.
var neverFinalized = []string{"Pod", "Event", "Secret"}

// FindFinalizers returns, by namespace, the kinds in which an object carries one of
// the finalizers, or is a kept Service's EndpointSlice. It searches every kind that the
// caller may list, in one namespace or, given "", in all. What it found is good even
// when it also returns an error.
func (c *Client) FindFinalizers(ctx context.Context, namespace string, finalizers []string) (map[string][]schema.GroupKind, error) {
	resources, err := c.RESTMapper.listable()
	if err != nil {
		return nil, err
	}
	var mu sync.Mutex
	found := map[string][]schema.GroupKind{}
	err = each(resources, func(r Resource) error {
		if slices.Contains(neverFinalized, r.Kind.Kind) {
			return nil
		}
		err := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			return c.metadataOf(r, namespace).List(ctx, options)
		}).EachListItem(ctx, metav1.ListOptions{}, func(item runtime.Object) error {
			o, ok := item.(*metav1.PartialObjectMetadata)
			if !ok {
				return nil
			}
			finalized := slices.ContainsFunc(o.Finalizers, func(name string) bool { return slices.Contains(finalizers, name) })
			if !finalized && !planner.KeptEndpointSlice(ownership.NewObject(r.Kind, o)) {
				return nil
			}
			mu.Lock()
			defer mu.Unlock()
			if !slices.Contains(found[o.Namespace], r.Kind.GroupKind()) {
				found[o.Namespace] = append(found[o.Namespace], r.Kind.GroupKind())
			}
			return nil
		})
		if err != nil && !apierrors.IsForbidden(err) && !apierrors.IsNotFound(err) {
			return fmt.Errorf("searching %s for finalizers: %w", r.Path.GroupResource(), err)
		}
		return nil
	})
	return found, err
}

// Find reads the object that a user has named, uncached. It returns nil if there is none.
func (c *Client) Find(ctx context.Context, namespace string, ref ownership.Ref) (*ownership.Object, error) {
	resource, err := c.RESTMapper.Exact(ref.GroupVersionKind())
	if err != nil {
		return nil, err
	}
	return c.get(ctx, resource, namespace, ref.Name)
}

// Served keeps the kinds that the cluster has and that live in a namespace.
func (c *RESTMapper) Served(kinds []schema.GroupKind) ([]Resource, error) {
	var served []Resource
	for _, kind := range kinds {
		r, err := c.Preferred(kind)
		switch {
		case errors.Is(err, ErrNotServed):
		case err != nil:
			return nil, err
		case r.Namespaced && !slices.ContainsFunc(served, func(other Resource) bool { return other.Kind == r.Kind }):
			served = append(served, r)
		}
	}
	return served, nil
}
