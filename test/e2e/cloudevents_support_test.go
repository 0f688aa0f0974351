//go:build e2e

package e2e

import (
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"teardown/config"
	"teardown/test/harness"
)

type wayToDelete struct {
	mode        config.Mode
	propagation metav1.DeletionPropagation
}

func (w wayToDelete) String() string { return string(w.mode) + "-" + string(w.propagation) }

// waysToDelete has each propagation in strict, where no refusal by the webhook announces a deletion.
var waysToDelete = []wayToDelete{
	{config.Strict, metav1.DeletePropagationBackground},
	{config.Strict, metav1.DeletePropagationForeground},
	{config.Enforce, metav1.DeletePropagationBackground},
	{config.Enforce, metav1.DeletePropagationForeground},
}

// mustHaveHadACloudEvent fails a teardown that only a resync has found, which comes sooner than a test gives up.
func mustHaveHadACloudEvent(t *testing.T, ns *harness.Namespace) {
	t.Helper()
	harness.Eventually(t, "a reconcile that a CloudEvent has caused", func() bool {
		return strings.Contains(ns.FunctionLog(), "Reconciling for an event")
	})
}
