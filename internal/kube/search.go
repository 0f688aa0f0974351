package kube

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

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
		_, err := c.list(ctx, r, namespace, func(namespace string, o *ownership.Object) {
			mu.Lock()
			defer mu.Unlock()
			if (slices.ContainsFunc(finalizers, o.HasFinalizer) || planner.KeptEndpointSlice(o)) && !slices.Contains(found[namespace], o.GroupKind()) {
				found[namespace] = append(found[namespace], o.GroupKind())
			}
		})
		if err != nil && !apierrors.IsForbidden(err) && !apierrors.IsNotFound(err) {
			return fmt.Errorf("searching for finalizers: %w", err)
		}
		return nil
	})
	return found, err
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
