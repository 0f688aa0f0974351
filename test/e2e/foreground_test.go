//go:build e2e

package e2e

import (
	"slices"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"teardown/config"
	"teardown/test/harness"
)

func TestForegroundMakesKubectlDeleteWait(t *testing.T) {
	t.Parallel()
	harness.Need(t, harness.Kubelet)
	ns := harness.NewNamespace(t, config.Enforce, nil)
	web := ns.Create(harness.Workload{Name: "web", Linger: 2 * time.Second}.Deployment())
	db := ns.Create(harness.Workload{Name: "db", Replicas: 2, Linger: time.Second}.StatefulSet())
	ns.Create(harness.Workload{Name: "stray", Labels: labelled("app=web,stray=true")}.Pod())
	ns.Apply(documented(t, "foreground.md", "foreground:"))
	webPods, dbPods, stray := ns.WaitPods("app=web,!stray", 1), ns.WaitPods("app=db", 2), ns.WaitPods("stray", 1)
	awaitFinalizer(t, ns, config.ForegroundFinalizer, web, db)

	ns.Kubectl("delete", "deployment/web", "statefulset/db", "--timeout="+patienceFor(3).String())
	mustBeGoneNow(t, ns, slices.Concat(webPods, dbPods)...)
	ns.MustGoInOrder(dbPods[1:], dbPods[:1])
	ns.WaitEvent("WaitingForDescendants", "Deployment/web", "Pod/"+webPods[0].Name)
	ns.WaitEvent("LeftBehind", "Deployment/web", "Pod/stray")
	ns.MustSurvive(stray...)
}

func TestForegroundStillOrphans(t *testing.T) {
	t.Parallel()
	ns := harness.NewNamespace(t, config.Enforce, harness.Policy{config.KeyForeground: "deploy"})
	web := ns.Create(harness.Workload{Name: "web"}.Deployment())
	pods := ns.WaitPods("app=web", 1)
	awaitFinalizer(t, ns, config.ForegroundFinalizer, web)

	ns.DeleteWith(web, metav1.DeletePropagationOrphan)
	ns.WaitGone(web)
	ns.MustSurvive(pods...)
}

func TestForegroundHoldsACustomResourceAfterItsOperator(t *testing.T) {
	t.Parallel()
	harness.Need(t, harness.Kubelet)
	ns := harness.NewNamespace(t, config.Enforce, nil)
	installCRD(t, ns, "example.com", "v1", "Widget")
	ns.Apply(documented(t, "foreground.md", "kind: ClusterRole"))
	t.Cleanup(func() { ns.Kubectl("delete", "clusterrole", "teardown-widgets") })
	widget := createCustom(t, ns, `{apiVersion: example.com/v1, kind: Widget, metadata: {name: w, finalizers: [example.com/operator]}, spec: {selector: {}}}`)
	deployment := harness.Workload{Name: "web", Linger: 2 * time.Second}.Deployment()
	// With a reference that does not block, Kubernetes' own foreground deletion would not wait.
	deployment.OwnerReferences = []metav1.OwnerReference{{APIVersion: "example.com/v1", Kind: "Widget", Name: "w", UID: widget.GetUID()}}
	ns.Create(deployment)
	ns.Create(harness.Workload{Name: "bare"}.Pod())
	pods, bare := ns.WaitPods("app=web", 1), ns.WaitPods("app=bare", 1)
	ns.SetPolicy(harness.Policy{config.KeyForeground: "widgets.example.com"})
	awaitFinalizer(t, ns, config.ForegroundFinalizer, widget)

	ns.Delete(widget)
	ns.WaitEvent("WaitingForDescendants", "Widget/w", "Deployment/web")
	ns.MustSurvive(pods...)

	ns.Kubectl("patch", "widget", "w", "--type=json", `--patch=[{"op":"test","path":"/metadata/finalizers/0","value":"example.com/operator"},{"op":"remove","path":"/metadata/finalizers/0"}]`)
	mustOutlive(t, ns, widget, pods...)
	ns.MustSurvive(bare...)
	for _, event := range ns.Events("LeftBehind") {
		if strings.Contains(event.Message, "bare") {
			t.Errorf("an empty selector matched: %s", event.Message)
		}
	}
}

func TestForegroundChangesTheFateOfNoDescendant(t *testing.T) {
	t.Parallel()
	const operator = "example.com/operator"
	ns := harness.NewNamespace(t, config.Enforce, harness.Policy{config.KeyForeground: "Deployment"})
	finalizers := map[string]string{"finalized": operator, "orphaned": metav1.FinalizerOrphanDependents}
	owners, sets, pods := map[string]*harness.Object{}, map[string]*harness.Object{}, map[string][]*harness.Pod{}
	for name := range finalizers {
		owners[name] = ns.Create(harness.Workload{Name: name}.Deployment())
	}
	for name, finalizer := range finalizers {
		pods[name] = ns.WaitPods("app="+name, 1)
		sets[name] = ns.List(appsv1.SchemeGroupVersion.WithKind("ReplicaSet"), "app="+name)[0]
		ns.Patch(sets[name], `{"metadata": {"finalizers": ["`+finalizer+`"]}}`)
		awaitFinalizer(t, ns, config.ForegroundFinalizer, owners[name])
	}
	awaitCollector(ns)

	ns.Delete(owners["finalized"])
	ns.Delete(owners["orphaned"])
	ns.WaitGone(owners["orphaned"], sets["orphaned"])
	harness.Eventually(t, "the ReplicaSet's delete", func() bool { return ns.Current(sets["finalized"]).GetDeletionTimestamp() != nil })
	provokeReconcile(ns)
	ns.MustSurvive(slices.Concat(pods["finalized"], pods["orphaned"])...)

	ns.Patch(sets["finalized"], `{"metadata": {"finalizers": null}}`)
	mustOutlive(t, ns, owners["finalized"], pods["finalized"]...)
	ns.MustSurvive(pods["orphaned"]...)
}

func TestForegroundGivesWayWhereItMayNotDelete(t *testing.T) {
	t.Parallel()
	ns := harness.NewNamespace(t, config.Enforce, harness.Policy{config.KeyForeground: "Deployment"})
	web := ns.Create(harness.Workload{Name: "web"}.Deployment())
	startBystander(t, ns)
	pods := ns.WaitPods("app=web", 1)
	awaitFinalizer(t, ns, config.ForegroundFinalizer, web)
	refuseDeletes(t, ns, "replicasets", pods[0].Object().OwnerReferences[0].Name, harness.FunctionUser)

	ns.Delete(web)
	ns.WaitEvent("NotHeld", "Deployment/web", "may not delete ReplicaSet/web-")
	ns.WaitGone(web)
	ns.WaitDead(pods...)
}
