package kube

import (
	"context"
	"errors"

	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"teardown/internal/planner"
)

// DryRun asks the API server whether it would carry out each held request. One that gets no
// answer has no result, and the error says why.
func (c *Cache) DryRun(ctx context.Context, deletes []planner.Delete) (map[types.UID]planner.DryRunResult, error) {
	results := map[types.UID]planner.DryRunResult{}
	err := each(deletes, func(d planner.Delete) error {
		var result planner.DryRunResult
		switch _, err := c.client.send(ctx, c.namespace, d, []string{metav1.DryRunAll}); {
		case apierrors.HasStatusCause(err, policyv1.DisruptionBudgetCause):
			result = planner.DryRunResult{Refusal: err.Error(), ByBudget: true}
		case IsRefusal(err):
			result.Refusal = err.Error()
		case errors.Is(err, ErrStale):
			return nil // the watch brings the change
		case err != nil:
			return err
		}
		c.mu.Lock()
		defer c.mu.Unlock()
		results[d.Object.UID] = result
		return nil
	})
	return results, err
}
