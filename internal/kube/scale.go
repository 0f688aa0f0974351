package kube

import (
	"context"
	"fmt"
	"sync"

	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"teardown/internal/ownership"
)

// Scales reads which pods StatefulSets, ReplicaSets and DaemonSets want, side by side. It leaves out the owners that are
// gone, or that could not be read. It is never cached: it tells whether a held request still stands.
func (c *Client) Scales(ctx context.Context, namespace string, owners []ownership.Ref) (map[types.UID]ownership.Scale, error) {
	var mu sync.Mutex
	scales := map[types.UID]ownership.Scale{}
	return scales, each(owners, func(owner ownership.Ref) error {
		scale, err := c.scale(ctx, namespace, owner)
		if err != nil && !apierrors.IsNotFound(err) {
			return fmt.Errorf("reading the scale of %s: %w", owner, err)
		}
		mu.Lock()
		defer mu.Unlock()
		if scale != nil {
			scales[owner.UID] = *scale
		}
		return nil
	})
}

// scale is nil if a namesake has replaced the owner, or its Deployment.
func (c *Client) scale(ctx context.Context, namespace string, owner ownership.Ref) (*ownership.Scale, error) {
	if owner.GroupKind() == ownership.StatefulSet {
		set, err := c.apps.StatefulSets(namespace).Get(ctx, owner.Name, metav1.GetOptions{})
		if err != nil || set.UID != owner.UID {
			return nil, err
		}
		return new(ownership.StatefulSetScale(set)), nil
	}
	if owner.GroupKind() == ownership.DaemonSet {
		set, err := c.apps.DaemonSets(namespace).Get(ctx, owner.Name, metav1.GetOptions{})
		if err != nil || set.UID != owner.UID {
			return nil, err
		}
		return &ownership.Scale{Replicas: int(set.Status.DesiredNumberScheduled)}, nil
	}
	set, err := c.apps.ReplicaSets(namespace).Get(ctx, owner.Name, metav1.GetOptions{})
	if err != nil || set.UID != owner.UID {
		return nil, err
	}
	for _, ref := range ownership.NewObject(owner.GroupVersionKind(), set).Owners {
		if ref.GroupKind() == ownership.Deployment {
			deployment, err := c.apps.Deployments(namespace).Get(ctx, ref.Name, metav1.GetOptions{})
			if err != nil || deployment.UID != ref.UID {
				return nil, err
			}
			return new(ownership.ReplicaSetScale(set, deployment)), nil
		}
	}
	return new(ownership.ReplicaSetScale(set, nil)), nil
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
