package trial

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"teardown/config"
	"teardown/internal/cli/live"
	"teardown/internal/hook"
	"teardown/internal/lint"
)

// In tries a policy in those of a namespace's chosen pods that are running.
func In(ctx context.Context, n *live.Namespace, policy *config.Policy, chosen map[types.UID]bool) ([]Observation, error) {
	t := &Tester{Hooks: hook.NewPool(n.Client, n.Settings), Network: Forwarder{n.Connection}}
	list, err := n.Core.Pods(n.Name).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, fmt.Errorf("listing pods: %w", err)
	}
	var pods []*corev1.Pod
	for i := range list.Items {
		if pod := &list.Items[i]; pod.Status.Phase == corev1.PodRunning && pod.DeletionTimestamp == nil {
			if t.Pods = append(t.Pods, pod); chosen[pod.UID] {
				pods = append(pods, pod)
			}
		}
	}
	secret, err := n.HookSecret(ctx, n.Name)
	if t.SecretHidden = apierrors.IsForbidden(err); err == nil {
		t.Secret = secret.Data
	} else if !t.SecretHidden && !apierrors.IsNotFound(err) {
		return nil, fmt.Errorf("reading the Secret %s: %w", config.HookSecret, err)
	}
	allowed, err := lint.MayExec(ctx, n.Client, n.Name)
	if t.ExecDenied = !allowed; err != nil {
		return nil, err
	}
	return t.Run(ctx, policy, pods), nil
}
