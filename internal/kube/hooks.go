package kube

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"teardown/config"
	"teardown/internal/ownership"
)

// Pod reads a pod for its drain hook. A drain cannot be taken back any more than a
// delete can, so the pod is returned only if uncached reads show it to be eligible.
func (c *Client) Pod(ctx context.Context, namespace, name string) (*corev1.Pod, error) {
	pod, err := c.AnyPod(ctx, namespace, name)
	if err != nil {
		return nil, err
	}
	if !ownership.Eligible(c.liveReader(ctx, namespace, nil), ownership.NewPod(pod)) {
		return nil, fmt.Errorf("pod %s is not known to be eligible for deletion", name)
	}
	return pod, nil
}

// AnyPod reads a pod whose owners need prove nothing: a peer, one to probe, or one that a held request names.
func (c *Client) AnyPod(ctx context.Context, namespace, name string) (*corev1.Pod, error) {
	return c.Core.Pods(namespace).Get(ctx, name, metav1.GetOptions{})
}

// LowPriority is the function of that name, for hooks.
func (*Client) LowPriority(ctx context.Context) context.Context { return LowPriority(ctx) }

// HookSecret reads the only Secret that the function may.
func (c *Client) HookSecret(ctx context.Context, namespace string) (*corev1.Secret, error) {
	return c.Core.Secrets(namespace).Get(ctx, config.HookSecret, metav1.GetOptions{})
}
