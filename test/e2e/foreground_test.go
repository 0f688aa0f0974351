//go:build e2e

package e2e

import (
	"slices"
	"strings"
	"testing"
	"time"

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
