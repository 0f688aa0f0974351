package deploy

import (
	"os"
	"strconv"
	"testing"

	"sigs.k8s.io/yaml"
)

func TestVariantFuncLeavesOnlyTheServiceToFunc(t *testing.T) {
	t.Parallel()
	knative := render(t, "{variant: knative, monitoring: {podMonitor: true}}")
	template := pod(t, knative, "Service/teardown")
	delete(knative, "Service/teardown")
	equal(t, "the rest", knative, render(t, "{variant: func, monitoring: {podMonitor: true}}"))

	var function struct {
		Deploy struct {
			ServiceAccountName string
			Labels             []struct{ Key, Value string }
			Options            struct{ Scale struct{ Min int } }
		}
	}
	text, err := os.ReadFile("../func.yaml")
	if err == nil {
		err = yaml.Unmarshal(text, &function)
	}
	if err != nil {
		t.Fatal(err)
	}
	set := map[string]string{}
	for _, label := range function.Deploy.Labels {
		set[label.Key] = label.Value
	}
	equal(t, "func.yaml's service account", template.Spec.ServiceAccountName, function.Deploy.ServiceAccountName)
	equal(t, "func.yaml's replicas", template.Annotations["autoscaling.knative.dev/min-scale"], strconv.Itoa(function.Deploy.Options.Scale.Min))
	for key, value := range field[map[string]string](t, knative, "Service/teardown-gate", "spec", "selector") {
		equal(t, "func.yaml's label "+key, value, set[key])
	}
}
