package harness

import appsv1 "k8s.io/api/apps/v1"

// LoseEvents rolls the function out without its built-in source, so that it gets no CloudEvent.
func (f *Function) LoseEvents() {
	f.t.Helper()
	editFunction(f.t, func(spec *appsv1.DeploymentSpec) { spec.Template.Spec.Containers[0].Args = []string{"serve"} })
}
