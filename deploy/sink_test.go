package deploy

import (
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
)

func TestTheSinksCredentialsAreWhereASinkBindingPutsThem(t *testing.T) {
	t.Parallel()
	const values = `
sinkAudience: eventing.knative.dev/broker/shop/default
sinkCACerts: "-----BEGIN CERTIFICATE-----\nMIIB\n"`
	for name, variant := range map[string]string{"Deployment/teardown": "", "Service/teardown": "variant: knative"} {
		spec := pod(t, render(t, variant+values), name).Spec
		container, token := spec.Containers[0], spec.Volumes[0].Projected.Sources[0].ServiceAccountToken
		equal(t, name+"'s token", "/oidc/token", container.VolumeMounts[0].MountPath+"/"+token.Path)
		equal(t, name+"'s audience", "eventing.knative.dev/broker/shop/default", token.Audience)
		equal(t, name+" has K_CA_CERTS", true, slices.Contains(container.Env, corev1.EnvVar{Name: "K_CA_CERTS", Value: "-----BEGIN CERTIFICATE-----\nMIIB\n"}))
	}
}
