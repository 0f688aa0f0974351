package kube

import (
	"context"
	"errors"
	"fmt"
	"sync"

	appsv1 "k8s.io/api/apps/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"teardown/internal/ownership"
)

// ErrOwnerGone means that a StatefulSet or a ReplicaSet is no more.
var ErrOwnerGone = errors.New("the owner is gone")

// Scales reads several owners side by side. It leaves out those that are gone, or that could not be read.
func (c *Client) Scales(ctx context.Context, namespace string, owners []ownership.Ref) (map[types.UID]ownership.Scale, error) {
	var mu sync.Mutex
	scales := map[types.UID]ownership.Scale{}
	return scales, each(owners, func(owner ownership.Ref) error {
		scale, err := c.Scale(ctx, namespace, owner)
		if err == nil {
			mu.Lock()
			defer mu.Unlock()
			scales[owner.UID] = scale
		} else if errors.Is(err, ErrOwnerGone) {
			return nil
		}
		return err
	})
}

// Scale reads which pods a StatefulSet or a ReplicaSet wants. It is never cached: it tells whether a held request still stands.
func (c *Client) Scale(ctx context.Context, namespace string, owner ownership.Ref) (ownership.Scale, error) {
	if owner.GroupKind() == ownership.StatefulSet {
		var set appsv1.StatefulSet
		err := c.getWorkload(ctx, namespace, "statefulsets", owner, &set)
		return ownership.StatefulSetScale(&set), err
	}
	var set appsv1.ReplicaSet
	if err := c.getWorkload(ctx, namespace, "replicasets", owner, &set); err != nil {
		return ownership.Scale{}, err
	}
	for _, ref := range ownership.NewObject(owner.GroupVersionKind(), &set).Owners {
		if ref.GroupKind() == ownership.Deployment {
			var deployment appsv1.Deployment
			err := c.getWorkload(ctx, namespace, "deployments", ref, &deployment)
			return ownership.ReplicaSetScale(&set, &deployment), err
		}
	}
	return ownership.ReplicaSetScale(&set, nil), nil
}

func (c *Client) getWorkload(ctx context.Context, namespace, resource string, ref ownership.Ref, into metav1.Object) error {
	whole, err := c.Dynamic.Resource(appsv1.SchemeGroupVersion.WithResource(resource)).Namespace(namespace).Get(ctx, ref.Name, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err) || (err == nil && whole.GetUID() != ref.UID):
		err = ErrOwnerGone
	case err == nil:
		err = runtime.DefaultUnstructuredConverter.FromUnstructured(whole.Object, into)
	}
	if err != nil {
		return fmt.Errorf("reading %s: %w", ref, err)
	}
	return nil
}

// Budgets reads a namespace's PodDisruptionBudgets. Without an error the result is not nil.
func (c *Client) Budgets(ctx context.Context, namespace string) ([]ownership.Budget, error) {
	var list policyv1.PodDisruptionBudgetList
	whole, err := c.Dynamic.Resource(policyv1.SchemeGroupVersion.WithResource("poddisruptionbudgets")).Namespace(namespace).List(ctx, metav1.ListOptions{})
	if err == nil {
		err = runtime.DefaultUnstructuredConverter.FromUnstructured(whole.UnstructuredContent(), &list)
	}
	if err != nil {
		return nil, fmt.Errorf("listing disruption budgets: %w", err)
	}
	budgets := make([]ownership.Budget, len(list.Items))
	for i := range list.Items {
		budgets[i] = ownership.NewBudget(&list.Items[i])
	}
	return budgets, nil
}
