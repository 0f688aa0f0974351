//go:build e2e && install

package e2e

import (
	"os"
	"path/filepath"
	"strconv"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/yaml"

	"teardown/config"
	"teardown/test/harness"
)

// serviceOfFuncYAML is the Knative Service that func.yaml asks for, but with the image of `teardown serve`.
func serviceOfFuncYAML(t *testing.T) *harness.Object {
	t.Helper()
	var f struct {
		Name, Namespace string
		Run             struct{ Envs []corev1.EnvVar }
		Deploy          struct {
			ServiceAccountName string
			Labels             []struct{ Key, Value string }
			Options            struct{ Scale struct{ Min, Max int } }
			HealthEndpoints    struct{ Liveness, Readiness string }
		}
	}
	text, err := os.ReadFile(filepath.Join(harness.Root(), "func.yaml"))
	harness.Check(t, err)
	harness.Check(t, yaml.Unmarshal(text, &f))
	probe := func(path string) *corev1.Probe {
		return &corev1.Probe{ProbeHandler: corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{Path: path}}}
	}
	template := corev1.PodTemplateSpec{Spec: corev1.PodSpec{ServiceAccountName: f.Deploy.ServiceAccountName, Containers: []corev1.Container{{
		Image: harness.Image(t, "./cmd/teardown"), Args: []string{"serve"}, Env: f.Run.Envs,
		LivenessProbe: probe(f.Deploy.HealthEndpoints.Liveness), ReadinessProbe: probe(f.Deploy.HealthEndpoints.Readiness),
	}}}}
	scale := f.Deploy.Options.Scale
	template.Annotations = map[string]string{"autoscaling.knative.dev/min-scale": strconv.Itoa(scale.Min), "autoscaling.knative.dev/max-scale": strconv.Itoa(scale.Max)}
	template.Labels = map[string]string{}
	for _, label := range f.Deploy.Labels {
		template.Labels[label.Key] = label.Value
	}
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(&template)
	harness.Check(t, err)

	service := &harness.Object{}
	service.SetGroupVersionKind(harness.KnativeService)
	service.SetNamespace(f.Namespace)
	service.SetName(f.Name)
	service.SetLabels(template.Labels)
	harness.Check(t, unstructured.SetNestedMap(service.Object, content, "spec", "template"))
	return service
}

// With no Eventing to tell it, the function learns of the deletion from the webhook's refusal.
func TestInstallForFuncDeploy(t *testing.T) {
	harness.Need(t, harness.Serving)
	install, _ := bareCluster(t)
	install.helmInstall(filepath.Join(harness.Root(), "deploy", "chart"), "--set", "variant=func,releaseOnUninstall=false,eventing.enabled=false")
	service := []*harness.Object{serviceOfFuncYAML(t)}
	t.Cleanup(func() {
		install.remove(service)
		harness.Kubectl(t, "--namespace", harness.SystemNamespace, "wait", "--for=delete", "service/teardown")
	})
	install.apply(service)
	ns := harness.NewNamespace(t, config.Enforce, nil)
	set := ns.Create(slowDatabase("db", 2).StatefulSet())
	startBystander(t, ns)
	pods := ns.WaitPods("app=db", 2)
	waitForDoctor(t, ns, "ok +function:", "ok +gate: its webhook", "ok +hold:", "ok +rbac:")
	inSystem(t, "wait", "--for=jsonpath={.status.disruptionsAllowed}=1", "--timeout="+harness.Patience.String(), "poddisruptionbudget/teardown")

	ns.Delete(set)

	ns.MustGoInOrder(pods[1:], pods[:1])
	ns.MustBeDeletedBy(harness.FunctionUser, ownGrace, pods...)
}
