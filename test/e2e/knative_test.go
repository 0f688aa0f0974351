//go:build e2e

package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"teardown/config"
	"teardown/test/harness"
)

// knativeGrace is longer than a test waits, so a pod that dies was not left to it.
const knativeGrace = 300

func stubbornService(name string, replicas int32) harness.Workload {
	return harness.Workload{Name: name, Replicas: replicas, Grace: knativeGrace, Linger: harness.Forever}
}

func knativeNamespace(t *testing.T, policy harness.Policy) *harness.Namespace {
	t.Helper()
	harness.Need(t, harness.Serving)
	return harness.NewNamespace(t, config.Enforce, policy)
}

// serve waits until the Service is Ready and each of its pods has a request in flight.
func serve(ns *harness.Namespace, service *harness.Object, count int) []*harness.Pod {
	pods := ns.WaitPods("app="+service.GetName(), count)
	ns.WaitReady(service)
	for _, pod := range pods {
		pod.HoldRequest()
	}
	return pods
}

// addRevision gives the Service a second revision, and each of the two half its traffic.
func addRevision(ns *harness.Namespace, service *harness.Object) {
	ns.WaitReady(service)
	ns.Patch(service, fmt.Sprintf(`{"spec": {
		"template": {"metadata": {"labels": {"release": "second"}}},
		"traffic": [{"revisionName": "%s-00001", "percent": 50}, {"latestRevision": true, "percent": 50}]}}`, service.GetName()))
}

// mustHaveStoppedNow requires all that is promised of a deleted Knative Service.
func mustHaveStoppedNow(t *testing.T, ns *harness.Namespace, service *harness.Object, pods []*harness.Pod) {
	t.Helper()
	ns.MustBeDeletedBy(harness.FunctionUser, 1, pods...)
	ns.WaitDead(pods...)
	waitNothingLeft(t, ns, service)
	mustHaveNoReplacement(t, ns, "app="+service.GetName(), pods)
}

func waitNothingLeft(t *testing.T, ns *harness.Namespace, service *harness.Object) {
	t.Helper()
	ns.WaitGone(service)
	knative := func(group, version, kind string) schema.GroupVersionKind {
		return schema.GroupVersionKind{Group: group + ".knative.dev", Version: version, Kind: kind}
	}
	for _, kind := range []schema.GroupVersionKind{
		knative("serving", "v1", "Route"),
		knative("serving", "v1", "Configuration"),
		knative("serving", "v1", "Revision"),
		knative("autoscaling.internal", "v1alpha1", "PodAutoscaler"),
		knative("networking.internal", "v1alpha1", "ServerlessService"),
		knative("networking.internal", "v1alpha1", "Ingress"),
		appsv1.SchemeGroupVersion.WithKind("Deployment"),
		appsv1.SchemeGroupVersion.WithKind("ReplicaSet"),
		corev1.SchemeGroupVersion.WithKind("Service"),
		corev1.SchemeGroupVersion.WithKind("Pod"),
	} {
		harness.Eventually(t, "every "+kind.Kind+" of "+service.GetName()+" to go", func() bool {
			return !slices.ContainsFunc(ns.List(kind, ""), func(o *harness.Object) bool { return strings.HasPrefix(o.GetName(), service.GetName()) })
		})
	}
}

func TestKnativeServiceStopsNow(t *testing.T) {
	t.Parallel()
	for _, way := range waysToDelete {
		t.Run(way.String(), func(t *testing.T) {
			t.Parallel()
			harness.Need(t, harness.Serving)
			ns := harness.NewNamespace(t, way.mode, nil)
			service := ns.Create(stubbornService("shop", 2).KnativeService())
			neighbour := ns.Create(stubbornService("blog", 1).KnativeService())
			addRevision(ns, service)
			pods, spared := serve(ns, service, 4), serve(ns, neighbour, 1)

			ns.DeleteWith(service, way.propagation)

			mustHaveStoppedNow(t, ns, service, pods)
			mustHaveHadACloudEvent(t, ns)
			ns.WaitEvent("TeardownFinished", "shop")
			ns.MustSurvive(spared...)
			ns.WaitReady(neighbour)
		})
	}
}

func TestKnativeServiceScaledToZeroLeavesNothing(t *testing.T) {
	t.Parallel()
	ns := knativeNamespace(t, nil)
	idle := harness.Workload{Name: "idle", Grace: 1, Annotations: map[string]string{
		"autoscaling.knative.dev/min-scale": "0",
		"autoscaling.knative.dev/window":    "6s",
	}}
	service := ns.Create(idle.KnativeService())
	pods := ns.WaitPods(idle.Selector(), 1)
	startBystander(t, ns)
	ns.WaitReady(service)
	harness.Eventually(t, "the Service to scale to zero", pods[0].Gone)

	ns.Delete(service)

	waitNothingLeft(t, ns, service)
	mustHaveNoReplacement(t, ns, idle.Selector(), pods)
}

func TestRetiredRevisionKeepsItsOwnGrace(t *testing.T) {
	t.Parallel()
	ns := knativeNamespace(t, nil)
	service := ns.Create(stubbornService("shop", 1).KnativeService())
	addRevision(ns, service)
	serve(ns, service, 2)
	retired, current := ns.WaitPods("app=shop,!release", 1), ns.WaitPods("release=second", 1)

	ns.Kubectl("delete", "revision", "shop-00001")

	ns.MustBeDeletedBy(harness.FunctionUser, knativeGrace, retired...)
	ns.MustSurvive(current...)
	if !retired[0].Alive() {
		t.Errorf("%s died with a request in flight, although its Service lives", retired[0].Name)
	}
}

func TestKnativeGraceAndItsOverrides(t *testing.T) {
	t.Parallel()
	ns := knativeNamespace(t, harness.Policy{config.KeyServiceGrace: "7s"})
	plain := stubbornService("plain", 1).KnativeService()
	annotated := stubbornService("annotated", 1).KnativeService()
	annotated.SetAnnotations(map[string]string{config.GraceAnnotation: "11s"})
	skipped := stubbornService("skipped", 1).KnativeService()
	labels := skipped.GetLabels()
	labels[config.SkipLabel] = "true"
	skipped.SetLabels(labels)
	graces := map[*harness.Object]int64{ns.Create(plain): 7, ns.Create(annotated): 11, ns.Create(skipped): knativeGrace}
	startBystander(t, ns)

	for service, want := range graces {
		pod := serve(ns, service, 1)[0]
		ns.Delete(service)
		if got := pod.Deletion(); *got.Grace != want {
			t.Errorf("want grace=%d, got: %v", want, got)
		}
	}
}

func TestAlreadyTerminatingPodIsReportedAsSuch(t *testing.T) {
	t.Parallel()
	ns := knativeNamespace(t, nil)
	service := ns.Create(stubbornService("shop", 1).KnativeService())
	runaway := serve(ns, service, 1)[0]
	startBystander(t, ns)
	ns.Kubectl("delete", "pod", runaway.Name, "--wait=false")
	ns.WaitTerminating(runaway)
	replacement := ns.WaitPods("app=shop", 1)

	ns.Delete(service)

	ns.WaitEvent("AlreadyTerminating", runaway.Name)
	ns.MustBeDeletedBy(harness.FunctionUser, 1, replacement...)
	ns.WaitDead(replacement...)
	// No API call shortens its grace, so nothing may pretend that it has stopped.
	if !runaway.Alive() || runaway.Gone() {
		t.Errorf("%s: alive is %t and gone from the API is %t, want it running in plain sight", runaway.Name, runaway.Alive(), runaway.Gone())
	}
}

func TestKnativeReplacementIsSpared(t *testing.T) {
	t.Parallel()
	ns := knativeNamespace(t, nil)
	workload := stubbornService("shop", 1)
	service := ns.Create(workload.KnativeService())
	old := serve(ns, service, 1)
	// A revision name of its own keeps Knative from replacing the replacement's pod: see the next test.
	replacement := workload.KnativeService()
	harness.Check(t, unstructured.SetNestedField(replacement.Object, "shop-again", "spec", "template", "metadata", "name"))

	ns.Delete(service)
	replacement = ns.Create(replacement)

	ns.WaitDead(old...)
	ns.MustBeDeletedBy(harness.FunctionUser, 1, old...)
	pods := serve(ns, replacement, 1)
	provokeReconcile(ns)
	ns.MustSurvive(pods...)
	mustHaveNoReplacement(t, ns, workload.Selector(), slices.Concat(old, pods))
}

// Here the replacement's Revision and Deployment take the old names too. If its PodAutoscaler
// meets the old ServerlessService, Knative itself may scale its first pod away, with or
// without the function. So what must survive is checked by who deleted what.
func TestKnativeReplacementWithTheSameRevisionNameIsSpared(t *testing.T) {
	t.Parallel()
	harness.Need(t, harness.Audit)
	ns := knativeNamespace(t, nil)
	workload := stubbornService("shop", 1)
	service := ns.Create(workload.KnativeService())
	old := serve(ns, service, 1)
	oldUIDs := strings.Fields(ns.Kubectl("get", "routes,configurations,revisions,deployments,replicasets,pods", "-o", "jsonpath={.items[*].metadata.uid}"))

	ns.Delete(service)
	replacement := ns.Create(workload.KnativeService())

	ns.WaitDead(old...)
	ns.MustBeDeletedBy(harness.FunctionUser, 1, old...)
	ns.WaitReady(replacement)
	provokeReconcile(ns)
	ns.WaitPods(workload.Selector(), 1)
	for _, r := range ns.Requests() {
		if r.User == harness.FunctionUser && r.Verb == "delete" && strings.HasPrefix(r.Name, "shop") && !slices.Contains(oldUIDs, string(r.IfUID)) {
			t.Errorf("a delete was not bound to an object of the old Service: %v", r)
		}
	}
}
