package main

import (
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"teardown/config"
	"teardown/test/harness"
)

func manyServices(t *trial) {
	t.function.AddServingKinds()
	t.recordTime(byCollector, timeManyServices(t, config.Off))
	t.recordTime(withFunction, timeManyServices(t, config.Enforce))
}

func timeManyServices(t *trial, mode config.Mode) time.Duration {
	const namespaces, servicesEach = 20, 10
	services := map[*harness.Namespace][]*harness.Object{}
	for range namespaces {
		ns := harness.NewNamespace(t, mode, nil)
		for i := range servicesEach {
			services[ns] = append(services[ns], createServiceTree(ns, fmt.Sprint("shop", i)))
		}
	}
	var pods []*harness.Pod
	for ns := range services {
		pods = append(pods, ns.WaitPods("app", servicesEach)...)
	}
	t.settle()

	start := time.Now()
	var group errgroup.Group
	for ns, objects := range services {
		client := ns.Dynamic.Resource(harness.KnativeService.GroupVersion().WithResource("services")).Namespace(ns.Name)
		for _, service := range objects {
			group.Go(func() error { return client.Delete(t.Context(), service.GetName(), metav1.DeleteOptions{}) })
		}
	}
	harness.Check(t, group.Wait())
	took := lastDeleted(t, pods).Sub(start)

	for ns := range services {
		harness.EventuallyWithin(t, longest, "the Routes to go", func() bool {
			return len(ns.List(harness.KnativeService.GroupVersion().WithKind("Route"), "")) == 0
		})
		if seen := ns.PodsSeen("app"); len(seen) != servicesEach {
			t.Errorf("replacements were started in %s: %v", ns.Name, seen)
		}
	}
	if mode.Acts() && slices.ContainsFunc(pods, func(p *harness.Pod) bool { return *p.Deletion().Grace != 1 }) {
		t.Errorf("a pod was missed: it went with its own grace")
	}
	return took
}

// createServiceTree makes the owners that Knative Serving would, down to the Deployment.
// Kubernetes' own controllers make the rest.
func createServiceTree(ns *harness.Namespace, name string) *harness.Object {
	labels := map[string]string{"serving.knative.dev/service": name}
	adopt := func(child metav1.Object, owner *harness.Object) {
		reference := harness.OwnerRef(owner)
		reference.Controller = new(true)
		child.SetOwnerReferences([]metav1.OwnerReference{reference})
		child.SetLabels(labels)
	}
	create := func(kind string, owner *harness.Object) *harness.Object {
		child := &harness.Object{}
		child.SetGroupVersionKind(harness.KnativeService.GroupVersion().WithKind(kind))
		child.SetName(name)
		adopt(child, owner)
		return ns.Create(child)
	}

	service := ns.Create(harness.Workload{Name: name}.KnativeService())
	labels["serving.knative.dev/serviceUID"] = string(service.GetUID())
	create("Route", service)
	deployment := harness.Workload{Name: name, Labels: labels}.Deployment()
	adopt(deployment, create("Revision", create("Configuration", service)))
	ns.Create(deployment)
	return service
}
