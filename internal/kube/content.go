package kube

import (
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"teardown/internal/ownership"
)

// Content reads what the namespace controller has found in a deleted namespace.
func (c *Client) Content(ctx context.Context, name string) (ownership.Content, error) {
	namespace, err := c.Core.Namespaces().Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return ownership.Content{}, fmt.Errorf("reading the status of namespace %s: %w", name, err)
	}
	return ownership.NewContent(namespace.Status), nil
}
