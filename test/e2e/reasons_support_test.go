//go:build e2e

package e2e

import (
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"

	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"teardown/config"
	"teardown/test/harness"
)

// namespaceWithSteps gives the pods "app=db" a step for each reason, which notes that
// reason, and then waits until the test tells the pod that it is "drained".
func namespaceWithSteps(t *testing.T, mode config.Mode, reasons ...config.Reason) *harness.Namespace {
	t.Helper()
	harness.Need(t, harness.Kubelet)
	var steps []string
	for _, reason := range reasons {
		steps = append(steps, fmt.Sprintf("{when: %[1]s, port: http, path: /note/%[1]s, until: {path: /value/drained}}", reason))
	}
	rules := "[{name: db, selector: app=db, stages: [{name: all, order: reverse-ordinal, batch: 2, drain: [" + strings.Join(steps, ", ") + "]}]}]"
	return harness.NewNamespace(t, mode, harness.Policy{config.KeyRules: rules})
}

// mustDrainOnlyFor requires that the pods were drained before they were stopped, and for no other reason.
func mustDrainOnlyFor(t *testing.T, reason config.Reason, pods ...*harness.Pod) {
	t.Helper()
	mustNote(t, pods, string(reason), "sigterm")
	for _, other := range config.Reasons() {
		if other != reason {
			mustNeverNote(t, string(other), pods...)
		}
	}
}

func mustBeSpared(t *testing.T, ns *harness.Namespace, pods ...*harness.Pod) {
	t.Helper()
	ns.MustSurvive(pods...)
	for _, reason := range config.Reasons() {
		mustNeverNote(t, string(reason), pods...)
	}
}

// awaitDraining waits until so many of the pods have begun to drain, and returns those and the others.
func awaitDraining(t *testing.T, reason config.Reason, count int, pods []*harness.Pod) (draining, others []*harness.Pod) {
	t.Helper()
	harness.Eventually(t, fmt.Sprint(count, " pods to drain"), func() bool {
		draining = slices.DeleteFunc(slices.Clone(pods), func(pod *harness.Pod) bool { return pod.Noted(string(reason)).IsZero() })
		return len(draining) >= count
	})
	if len(draining) > count {
		t.Fatalf("%v are draining, want %d pods", harness.Names(draining), count)
	}
	return draining, slices.DeleteFunc(slices.Clone(pods), func(pod *harness.Pod) bool { return slices.Contains(draining, pod) })
}

// evictOnce makes one request, as a client that does not retry.
func evictOnce(t *testing.T, ns *harness.Namespace, name string, options metav1.DeleteOptions) error {
	t.Helper()
	eviction := &policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Namespace: ns.Name, Name: name}, DeleteOptions: &options}
	return ns.Client.CoreV1().RESTClient().Post().Namespace(ns.Name).Resource("pods").Name(name).SubResource("eviction").
		MaxRetries(0).Body(eviction).Do(t.Context()).Error()
}

// mustRefuseEviction returns the refusal's text.
func mustRefuseEviction(t *testing.T, ns *harness.Namespace, pod *harness.Pod) string {
	t.Helper()
	err := evictOnce(t, ns, pod.Name, metav1.DeleteOptions{})
	if !apierrors.IsTooManyRequests(err) {
		t.Errorf("the eviction of %s was answered with %v, want 429", pod.Name, err)
	}
	return fmt.Sprint(err)
}

func runCLI(t *testing.T, ns *harness.Namespace, args ...string) string {
	t.Helper()
	output, err := exec.CommandContext(t.Context(), harness.CLI(t), append(args, "--kubeconfig", harness.Kubeconfig(t), "-n", ns.Name)...).CombinedOutput()
	if err != nil {
		t.Fatalf("teardown %v: %v\n%s", args, err, output)
	}
	return string(output)
}
