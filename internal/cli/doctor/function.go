package doctor

import (
	"context"
	"fmt"

	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"teardown/config"
	"teardown/internal/cli/live"
	"teardown/internal/cli/term"
	"teardown/internal/ownership"
)

var knativeServices = schema.GroupVersionResource{Group: "serving.knative.dev", Version: "v1", Resource: "services"}

func (d *doctor) checkFunction(ctx context.Context) (err error) {
	if d.function, err = d.Function(ctx); err != nil {
		return err
	}
	system := d.Settings.SystemNamespace
	// A Service that cannot be read is taken not to scale to zero.
	if service, err := d.Dynamic.Resource(knativeServices).Namespace(system).Get(ctx, live.FunctionName, metav1.GetOptions{}); err == nil {
		least, _, _ := unstructured.NestedString(service.Object, "spec", "template", "metadata", "annotations", "autoscaling.knative.dev/min-scale")
		d.scalesToZero = least == "0"
	}
	switch ready := d.function.Ready; {
	case !d.function.Visible:
		d.add(Unknown, "Run doctor as a cluster administrator.", "you may not list the pods of %s", system)
	case len(ready) > 0:
		d.conclude("%s Ready in %s", term.Count(len(ready), "pod"), system)
	case len(d.function.Pods) > 0:
		d.add(Failed, fmt.Sprintf("See why: kubectl -n %s describe pod %s, and its log.", system, d.function.Pods[0].Name), "no pod is Ready, so enforce namespaces are not drained and strict ones are held")
	case d.scalesToZero:
		d.conclude("scaled to zero; a deletion or a ping wakes it")
	default:
		d.add(Failed, "Install teardown or scale it up; if it is installed elsewhere, pass --system-namespace.", "it has no pod in %s", system)
	}
	return nil
}

func (d *doctor) checkRights(ctx context.Context) error {
	system := d.Settings.SystemNamespace
	function, err := d.As(system, live.FunctionName)
	if err != nil {
		return err
	}
	for _, need := range []authorizationv1.ResourceAttributes{
		{Verb: "create", Resource: "events"},
		{Verb: "patch", Resource: "services"},
		{Verb: "patch", Resource: "pods"},
		{Verb: "list", Group: ownership.EndpointSlice.Group, Resource: "endpointslices"},
		{Verb: "delete", Group: ownership.EndpointSlice.Group, Resource: "endpointslices"},
		{Verb: "get", Resource: "secrets", Name: config.HookSecret},
		{Verb: "create", Resource: "configmaps", Namespace: system},
		{Verb: "update", Resource: "configmaps", Namespace: system},
		{Verb: "delete", Resource: "configmaps", Namespace: system},
	} {
		if allowed, err := function.Allowed(ctx, need); err != nil {
			return err
		} else if !allowed {
			d.add(Failed, reinstall, "the function is not allowed to %s %s", need.Verb, need.Resource)
			break
		}
	}
	// The function's own test of readiness.
	if err := function.CheckAccess(ctx, d.Settings.Kinds); err != nil {
		d.add(Failed, reinstall, "the function is %v", err)
	}
	d.conclude("the function's service account has the rights that it needs")
	return nil
}
