package harness

import (
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// LoseEvents rolls the function out without its built-in source, so that it gets no CloudEvent.
func (f *Function) LoseEvents() {
	f.t.Helper()
	editFunction(f.t, func(spec *appsv1.DeploymentSpec) { spec.Template.Spec.Containers[0].Args = []string{"serve"} })
}

// awaitSources waits until Eventing has restarted the adapters that the tests' deletions come through.
func (ns *Namespace) awaitSources() {
	ns.t.Helper()
	listsNamespace := func(v corev1.EnvVar) bool { return strings.Contains(v.Value, strconv.Quote(ns.Name)) }
	Eventually(ns.t, "Eventing's sources to watch "+ns.Name, func() bool {
		adapters, err := ns.Client.CoreV1().Pods(SystemNamespace).List(ns.t.Context(), metav1.ListOptions{
			LabelSelector: "eventing.knative.dev/sourceName in (teardown-apps, teardown-serving-knative-dev)",
		})
		Check(ns.t, err)
		watching := map[string]bool{}
		for _, pod := range adapters.Items {
			if isReady(&pod) && slices.ContainsFunc(pod.Spec.Containers[0].Env, listsNamespace) {
				watching[pod.Labels["eventing.knative.dev/sourceName"]] = true
			}
		}
		return len(watching) == 2
	})
}
