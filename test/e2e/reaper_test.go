//go:build e2e

package e2e

import (
	"slices"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"teardown/config"
	"teardown/test/harness"
)

// testReaper needs an install with the reaper. Each pod ignores SIGTERM and has
// a grace that outlasts the test, so nothing but the reaper can end it.
func testReaper(t *testing.T) {
	harness.Need(t, harness.Serving)
	const grace = 600
	stubborn := func(name string) harness.Workload {
		return harness.Workload{Name: name, Grace: grace, Linger: harness.Forever}
	}
	deletePods := func(ns *harness.Namespace, grace int64, pods ...*harness.Pod) {
		for _, pod := range pods {
			harness.Check(t, ns.Client.CoreV1().Pods(ns.Name).Delete(t.Context(), pod.Name, *metav1.NewDeleteOptions(grace)))
		}
	}
	ns, observed := harness.NewNamespace(t, config.Enforce, nil), harness.NewNamespace(t, config.Observe, nil)
	runaway, skipped := stubborn("runaway"), stubborn("skipped")
	skipped.Labels = map[string]string{config.SkipLabel: "true"}
	service := ns.Create(runaway.KnativeService())
	for _, workload := range []harness.Workload{stubborn("live"), stubborn("in-grace"), skipped} {
		ns.Create(workload.Pod())
	}
	observed.Create(stubborn("overdue").Pod())
	first, live := ns.WaitPods(runaway.Selector(), 1), ns.WaitPods("app=live", 1)
	inGrace, optedOut, notOptedIn := ns.WaitPods("app=in-grace", 1), ns.WaitPods("app=skipped", 1), observed.WaitPods("app=overdue", 1)
	ns.WaitReady(service)
	spared := slices.Concat(inGrace, optedOut, notOptedIn)

	// The kubelet has to act on the long grace before the deadline moves.
	deletePods(ns, grace, slices.Concat(inGrace, optedOut)...)
	deletePods(observed, grace, notOptedIn...)
	for _, pod := range spared {
		harness.Eventually(t, pod.Name+" to get SIGTERM", func() bool { return !pod.Noted("sigterm").IsZero() })
	}
	deletePods(ns, 1, optedOut...)
	deletePods(observed, 1, notOptedIn...)

	first[0].HoldRequest()
	deletePods(ns, grace, first...)
	ns.WaitTerminating(first...)
	replacement := ns.WaitPods(runaway.Selector(), 1)
	replacement[0].HoldRequest()

	deleted := ns.Delete(service)
	ns.WaitDead(first[0], replacement[0])
	t.Logf("dead after the Service's deletion: terminating %v, running %v", first[0].Died().Sub(deleted), replacement[0].Died().Sub(deleted))

	ns.MustSurvive(live...)
	for _, pod := range spared {
		if !pod.Alive() {
			t.Errorf("%s was killed", pod.Name)
		}
	}
}
