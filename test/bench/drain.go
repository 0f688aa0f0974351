package main

import (
	"context"
	"slices"
	"time"

	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"teardown/config"
	"teardown/test/harness"
)

// nodeDrain moves the same 100 pods from node to node with kubectl drain. The batch has room for a
// whole workload, so that only the budgets refuse an eviction, as they do in stock Kubernetes.
func nodeDrain(t *trial) {
	steps := t.function.AnswerSteps(0)
	ns := harness.NewNamespace(t, config.Off, steps.Policy(2))
	node, budgets := ns.FillNode(100), ns.Client.PolicyV1().PodDisruptionBudgets(ns.Name)
	t.settle()
	sample := func(name string, mode config.Mode) {
		ns.SetMode(mode)
		harness.Eventually(t, "every budget to have room", func() bool {
			list, err := budgets.List(t.Context(), metav1.ListOptions{})
			harness.Check(t, err)
			return !slices.ContainsFunc(list.Items, func(b policyv1.PodDisruptionBudget) bool { return b.Status.DisruptionsAllowed == 0 })
		})
		t.awaitQuiet()
		pods, start := node.Pods, time.Now()
		took, evictions := node.Drain()
		t.recordTime(name, took)
		t.record(name+", kubectl's evictions", plain, float64(evictions))
		if mode.Acts() {
			t.record(name+", requests", perPod, float64(len(t.requestsSince(start)))/float64(len(pods)))
			steps.MustHaveHad(ns, 1, pods...)
		}
	}
	sample(stock, config.Off)
	sample(withFunction, config.Enforce)
	t.each(node.Apps, func(ctx context.Context, app string) error {
		_, err := budgets.Create(ctx, &policyv1.PodDisruptionBudget{ObjectMeta: metav1.ObjectMeta{Name: app}, Spec: policyv1.PodDisruptionBudgetSpec{
			MaxUnavailable: new(intstr.FromInt32(1)), Selector: &metav1.LabelSelector{MatchLabels: map[string]string{"app": app}},
		}}, metav1.CreateOptions{})
		return err
	})
	sample(withFunction+" with budgets", config.Enforce)
	sample(stock+" with budgets", config.Off)
}
