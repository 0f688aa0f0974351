package deploy

import "testing"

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
