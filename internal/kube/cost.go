package kube

import (
	"context"
	"encoding/json"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"teardown/internal/ownership"
)

// LowerDeletionCost has the pod's ReplicaSet pick it first. It is the only write to a pod, and its UID keeps it from a namesake.
func (c *Cache) LowerDeletionCost(ctx context.Context, pod *ownership.Object) error {
	body, err := json.Marshal(map[string]metav1.ObjectMeta{
		"metadata": {UID: pod.UID, Annotations: map[string]string{corev1.PodDeletionCost: ownership.LowestDeletionCost}},
	})
	if err != nil {
		return fmt.Errorf("patching %s: %w", pod, err)
	}
	after, err := c.client.Core.Pods(c.namespace).Patch(ctx, pod.Name, types.MergePatchType, body, metav1.PatchOptions{})
	if err == nil {
		c.noteWrite(pod, ownership.NewPod(after))
	}
	return writeError(err)
}
