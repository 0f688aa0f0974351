package deploy

import (
	"testing"

	policyv1 "k8s.io/api/policy/v1"
)

// OpenShift refuses any user outside the range that it gives the namespace.
func TestNoPodButTheReapersNamesAUser(t *testing.T) {
	t.Parallel()
	for name, values := range map[string]string{"Deployment/teardown": "", "Job/teardown-release": "", "Service/teardown": "variant: knative"} {
		security := pod(t, render(t, values), name).Spec.Containers[0].SecurityContext
		equal(t, name+"'s user", nil, security.RunAsUser)
		equal(t, name+" refuses root", true, *security.RunAsNonRoot)
		chosen := pod(t, render(t, values+"\nrunAsUser: 1000850000"), name).Spec.Containers[0].SecurityContext
		equal(t, name+"'s chosen user", 1000850000, *chosen.RunAsUser)
	}
}

func TestTheFunctionIsKeptRunning(t *testing.T) {
	t.Parallel()
	type placement struct {
		Priority, Spread string
		Class, Budget    bool
	}
	const node = "kubernetes.io/hostname"
	for values, want := range map[string]placement{
		`replicas: 1`: {Priority: "teardown", Class: true},
		``:            {Priority: "teardown", Class: true, Spread: node, Budget: true},
		`{scheduling: {priorityClassName: high, topologySpreadConstraints: [{topologyKey: rack}]}}`: {Priority: "high", Spread: "rack", Budget: true},
		`{scheduling: {priorityClassName: "", topologySpreadConstraints: []}}`:                      {Budget: true},
		`variant: knative`:                      {Budget: true},
		`{variant: knative, scaleToZero: true}`: {},
	} {
		m, function := render(t, values), "Deployment/teardown"
		if m[function] == nil {
			function = "Service/teardown"
		}
		template := pod(t, m, function)
		got := placement{Priority: template.Spec.PriorityClassName, Class: m["PriorityClass/teardown"] != nil, Budget: m["PodDisruptionBudget/teardown"] != nil}
		for _, constraint := range template.Spec.TopologySpreadConstraints {
			got.Spread += constraint.TopologyKey
		}
		equal(t, "with "+values, want, got)
		if got.Budget {
			budget := field[policyv1.PodDisruptionBudgetSpec](t, m, "PodDisruptionBudget/teardown", "spec")
			equal(t, "the budget's pods", map[string]string{"app.kubernetes.io/name": template.Labels["app.kubernetes.io/name"]}, budget.Selector.MatchLabels)
			equal(t, "unhealthy pods", policyv1.AlwaysAllow, *budget.UnhealthyPodEvictionPolicy)
		}
	}
	// It runs when the class has been deleted.
	equal(t, "the uninstall Job's class", "", pod(t, render(t, ""), "Job/teardown-release").Spec.PriorityClassName)
}

func TestTheUninstallWaitsWithinHelmsTimeout(t *testing.T) {
	t.Parallel()
	m := render(t, "")
	equal(t, "the hook", "pre-delete", m["Job/teardown-wait"].GetAnnotations()["helm.sh/hook"])
	equal(t, "the arguments", []string{"pre-uninstall", "--timeout=240s"}, pod(t, m, "Job/teardown-wait").Spec.Containers[0].Args)
	for values, release := range map[string]bool{"uninstallWaitSeconds: 0": true, "releaseOnUninstall: false": false} {
		m := render(t, values)
		equal(t, "the two Jobs with "+values, [2]bool{false, release}, [2]bool{m["Job/teardown-wait"] != nil, m["Job/teardown-release"] != nil})
	}
}
