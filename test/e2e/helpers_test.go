//go:build e2e

package e2e

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"teardown/test/harness"
)

// ownGrace is the grace of a workload that names none.
const ownGrace = 60

// startBystander starts a pod whose owner lives on, and requires that it outlasts the test.
func startBystander(t *testing.T, ns *harness.Namespace) {
	t.Helper()
	bystander := harness.Workload{Name: "bystander"}
	ns.Create(bystander.StatefulSet())
	pods := ns.WaitPods(bystander.Selector(), 1)
	t.Cleanup(func() { ns.MustSurvive(pods...) })
}

// provokeReconcile has the function carry out a teardown of no importance. Afterwards it has
// certainly looked at the namespace, so what it has left alone it has spared.
func provokeReconcile(ns *harness.Namespace) {
	canary := harness.Workload{Name: "canary"}
	owner := ns.Create(canary.StatefulSet())
	pods := ns.WaitPods(canary.Selector(), 1)
	ns.Delete(owner)
	ns.WaitDead(pods...)
	ns.MustBeDeletedBy(harness.FunctionUser, ownGrace, pods...)
}

// refuseDeletes installs another party's admission policy, which keeps the users from
// deleting objects like this one in the namespace until lift is called.
func refuseDeletes(t *testing.T, ns *harness.Namespace, resource, example string, users ...string) (lift func()) {
	t.Helper()
	return refuseDeletesIf(t, ns, resource, example, users[0], "request.userInfo.username in ['"+strings.Join(users, "', '")+"']")
}

// refuseDeletesIf takes a condition in CEL, which has to hold for this user's delete of the example.
func refuseDeletesIf(t *testing.T, ns *harness.Namespace, resource, example, user, condition string) (lift func()) {
	t.Helper()
	ns.Apply(fmt.Sprintf(`
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: %[1]s}
spec:
  matchConstraints:
    namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: %[1]s}}
    resourceRules: [{apiGroups: ["*"], apiVersions: ["*"], operations: [DELETE], resources: [%[2]s]}]
  validations:
    - expression: "!(%[3]s)"
      message: protected by the test
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: %[1]s}
spec: {policyName: %[1]s, validationActions: [Deny]}
`, ns.Name, resource, condition))
	lift = sync.OnceFunc(func() {
		ns.Kubectl("delete", "validatingadmissionpolicybinding,validatingadmissionpolicy", ns.Name)
	})
	t.Cleanup(lift)
	harness.Eventually(t, "the test's policy to take effect", func() bool {
		_, err := ns.TryKubectl("delete", resource, example, "--dry-run=server", "--as", user)
		return err != nil && strings.Contains(err.Error(), "protected by the test")
	})
	return lift
}

// mustHaveNoReplacement requires that the selector has never matched other pods than these.
func mustHaveNoReplacement(t *testing.T, ns *harness.Namespace, selector string, pods []*harness.Pod) {
	t.Helper()
	seen := ns.PodsSeen(selector)
	counted := slices.DeleteFunc(slices.Clone(seen), func(name string) bool {
		return !slices.Contains(harness.Names(pods), name) && harness.Has(t, harness.Audit) && deletedFromTheTop(ns, name)
	})
	if len(counted) != len(pods) {
		t.Errorf("there have been the pods %v, want only %v", seen, harness.Names(pods))
	}
}

// deletedFromTheTop reports whether a pod's Deployment, then its ReplicaSet and then the first of its pods were deleted,
// each after the last delete was answered. A replacement then comes only from a controller whose cache lags.
func deletedFromTheTop(ns *harness.Namespace, pod string) bool {
	replicaSet := pod[:max(0, strings.LastIndex(pod, "-"))]
	var answered time.Time
	for _, resource := range []string{"deployments", "replicasets", "pods"} {
		deletes := ns.Deletes(resource)
		first := slices.IndexFunc(deletes, func(r harness.Request) bool {
			return strings.HasPrefix(pod, r.Name+"-") || strings.HasPrefix(r.Name, replicaSet+"-")
		})
		if first < 0 || deletes[first].At.Before(answered) {
			return false
		}
		answered = deletes[first].Answered
	}
	return true
}

// mustNotHaveDeleted requires that the function has not even tried to delete a resource,
// or anything if it is empty.
func mustNotHaveDeleted(t *testing.T, ns *harness.Namespace, resource string) {
	t.Helper()
	if !harness.Has(t, harness.Audit) {
		return
	}
	requests := ns.Requests()
	i := slices.IndexFunc(requests, func(r harness.Request) bool {
		return r.User == harness.FunctionUser && r.Verb == "delete" && (resource == "" || r.Resource == resource)
	})
	if i >= 0 {
		t.Errorf("the function must not have sent: %v", requests[i])
	}
}
