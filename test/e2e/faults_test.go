//go:build e2e

package e2e

import (
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"teardown/config"
	"teardown/test/harness"
)

// Each subtest has a function of its own, as a process behind an apiProxy. No pod of the
// function is Ready meanwhile, so their namespaces are strict, but for the one that gets the webhook's calls.
func TestFaults(t *testing.T) {
	function := harness.Disrupt(t)
	function.Scale(0)
	for _, subtest := range []struct {
		name string
		run  func(*testing.T, *harness.Function)
	}{
		// The longest come first.
		{"FailingPasses", testFailingPasses},
		{"OneFailingNamespace", testOneFailingNamespace},
		{"NoEventAtAll", testNoEventAtAll},
		{"KilledInStages", testKilledInStages},
		{"KilledKnativeService", testKilledKnativeService},
		{"KilledStatefulSet", testKilledStatefulSet},
		{"KilledWithinTheTimeout", testKilledWithinTheTimeout},
		{"TwoReplicas", testTwoReplicas},
		{"DeletedPolicyAcrossARestart", testDeletedPolicyAcrossARestart},
		{"TooManyRequests", testTooManyRequests},
		{"InternalErrors", testInternalErrors},
		{"LostReplies", testLostReplies},
		{"ExpiredWatches", testExpiredWatches},
		{"StoreThatRefuses", testStoreThatRefuses},
		{"SlowNamespace", testSlowNamespace},
	} {
		t.Run(subtest.name, func(t *testing.T) {
			t.Parallel()
			subtest.run(t, function)
		})
	}
}

var routeKind = harness.KnativeService.GroupVersion().WithKind("Route")

// laterPolicy would show in any teardown that had not pinned its own.
var laterPolicy = harness.Policy{config.KeyStatefulSetOrder: "parallel", config.KeyStatefulSetGrace: "7s", config.KeyTimeout: "1h"}

func testNoEventAtAll(t *testing.T, function *harness.Function) {
	const foundWithin = 45 * time.Second
	harness.Need(t, harness.Serving)
	ns := harness.NewNamespace(t, config.Strict, harness.Policy{config.KeyTimeout: "10m"})
	// A namespace without any pod gives a resync nothing to start from but the Route.
	empty := harness.NewNamespace(t, config.Strict, harness.Policy{config.KeyTimeout: "10m"})
	// Without its account the Service never gets a pod, which is quicker than scaling to zero.
	idle := harness.Workload{Name: "idle"}.KnativeService()
	harness.Check(t, unstructured.SetNestedField(idle.Object, "none", "spec", "template", "spec", "serviceAccountName"))
	service, set := empty.Create(idle), ns.Create(slowDatabase("db", 2).StatefulSet())
	startBystander(t, ns)
	pods := harness.Reversed(ns.WaitPods("app=db", 2))
	harness.Eventually(t, "the Service's Route and ReplicaSet", func() bool {
		return len(empty.List(routeKind, "")) > 0 && len(empty.List(replicaSetKind, "")) > 0
	})
	startProxy(t, function, ns, empty).startFunction("serve")
	// The worst moment: the first resync has just been.
	waitPolicyStored(t, ns)
	waitPolicyStored(t, empty)
	time.Sleep(time.Second)

	deleted := ns.Delete(set)
	empty.Delete(service)

	ns.MustGoInOrder(harness.OneByOne(pods...)...)
	waitNothingLeft(t, empty, service)
	for _, deletes := range [][]harness.Request{{pods[0].Deletion()}, empty.Deletes("configurations")} {
		if len(deletes) == 0 || deletes[0].User != harness.FunctionUser || deletes[0].At.Sub(deleted) > foundWithin {
			t.Errorf("the function must find within %v what was deleted at %v, but the deletes were %v", foundWithin, deleted, deletes)
		}
	}
	mustHaveNoReplacement(t, empty, "", nil)
}

func testTwoReplicas(t *testing.T, function *harness.Function) {
	ns := harness.NewNamespace(t, config.Strict, harness.Policy{config.KeyRules: `
- name: db
  selector: app=db
  stages: [{name: all, order: reverse-ordinal, batch: 1, drain: {port: http, path: /drain}}]`})
	if !harness.Has(t, harness.Kubelet) {
		ns.SetPolicy(harness.Policy{})
	}
	startBystander(t, ns)
	db := createPausedDatabase(t, ns, 4)
	proxy := startProxy(t, function, ns)
	one := proxy.startFunction()
	proxy.startFunction()

	db.begin()
	ns.SetPolicy(laterPolicy)
	db.end(db.pods[:2]...)
	ns.WaitTerminating(db.pods[2])
	one.Kill()

	db.mustFinishInOrder()
	if harness.Has(t, harness.Kubelet) {
		mustNote(t, db.pods, "drain", "sigterm")
	}
	mustHaveCompleted(t, ns)
	mustHaveOneTimeout(t, ns)
}

func testDeletedPolicyAcrossARestart(t *testing.T, function *harness.Function) {
	ns := harness.NewNamespace(t, config.Strict, harness.Policy{config.KeyStatefulSetOrder: "ordinal", config.KeyStatefulSetGrace: "45s"})
	rules := ns.Create(rulesConfigMap("release", "- {name: cache, selector: app=cache, stages: [{name: all, grace: 17s}]}"))
	set, deployment := ns.Create(slowDatabase("db", 2).StatefulSet()), ns.Create(harness.Workload{Name: "cache"}.Deployment())
	startBystander(t, ns)
	db, cache := ns.WaitPods("app=db", 2), ns.WaitPods("app=cache", 1)
	proxy := startProxy(t, function, ns)
	process := proxy.startFunction()
	harness.Eventually(t, "both policies to be stored", func() bool { return len(ns.Stored("policy")) == 2 })

	// The first process sees one ConfigMap go, and no process sees the other.
	ns.Kubectl("delete", "configmap", config.PolicyName)
	harness.Eventually(t, "the deletion of the policy to be stored", func() bool {
		return slices.ContainsFunc(ns.Stored("policy"), func(stored corev1.ConfigMap) bool {
			return strings.Contains(stored.Data["state.json"], "missingSince")
		})
	})
	process.Kill()
	ns.Delete(rules)
	ns.Delete(set)
	ns.Delete(deployment)
	proxy.startFunction()

	ns.MustGoInOrder(harness.OneByOne(db...)...)
	ns.MustBeDeletedBy(harness.FunctionUser, 45, db...)
	ns.MustBeDeletedBy(harness.FunctionUser, 17, cache...)
	waitNoRecord(t, ns)
}

// mustHaveOneTimeout requires that all processes told of the same end of the timeout.
func mustHaveOneTimeout(t *testing.T, ns *harness.Namespace) {
	t.Helper()
	deadlines := map[string]bool{}
	for _, event := range ns.Events("") {
		if _, rest, found := strings.Cut(event.Message, "The timeout ends at "); found {
			deadline, _, _ := strings.Cut(rest, " ")
			deadlines[deadline] = true
		}
	}
	if len(deadlines) != 1 {
		t.Errorf("the teardown must have one timeout, but its Events name %v", deadlines)
	}
}
