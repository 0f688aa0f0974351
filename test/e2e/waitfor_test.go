//go:build e2e

package e2e

import (
	"context"
	"fmt"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"teardown/config"
	"teardown/test/harness"
)

const bucketFinalizer = "operator.example.com/empty"

// operatorNeeds are the objects that must last as long as the operator.
const operatorNeeds = `
{apiVersion: v1, kind: ServiceAccount, metadata: {name: operator}}
{apiVersion: v1, kind: Secret, metadata: {name: operator}}
{apiVersion: v1, kind: ConfigMap, metadata: {name: operator}, data: {paused: "true"}}
{apiVersion: v1, kind: Service, metadata: {name: operator}, spec: {selector: {app: operator}, ports: [{port: 443}]}}
{apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {name: operator}}
{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: operator}, rules: [{apiGroups: ["*"], resources: [secrets, configmaps, services, leases, buckets], verbs: [get, list, patch]}]}
{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: operator}, roleRef: {kind: Role, name: operator}, subjects: [{kind: ServiceAccount, name: operator}]}`

func operatorLast(finalizer, timeout string) harness.Policy {
	return harness.Policy{config.KeyRules: fmt.Sprintf("[{name: operator, selector: app=operator, timeout: %s, stages: [{name: last, waitFor: {finalizers: [%s]}}]}]", timeout, finalizer)}
}

// operated is a namespace with an operator that is paused, and two objects that have its finalizer.
type operated struct {
	*harness.Namespace
	operator       *harness.Pod
	needs, buckets []*harness.Object
}

func startOperator(t *testing.T, mode config.Mode, timeout string) operated {
	t.Helper()
	o := operated{Namespace: harness.NewNamespace(t, mode, operatorLast(bucketFinalizer, timeout))}
	installCRD(t, o.Namespace, "operator.example.com", "v1", "Bucket")
	for manifest := range strings.Lines(strings.TrimSpace(operatorNeeds)) {
		o.needs = append(o.needs, createCustom(t, o.Namespace, manifest))
	}
	for _, name := range []string{"a", "b"} {
		o.buckets = append(o.buckets, createCustom(t, o.Namespace, fmt.Sprintf("{apiVersion: operator.example.com/v1, kind: Bucket, metadata: {name: %s, finalizers: [%s]}}", name, bucketFinalizer)))
	}
	stripFinalizersAtLast(t, o.Namespace, "buckets", o.buckets...)
	o.Create(asOperator(harness.Workload{Image: standInImage, Args: []string{"operator"}}))
	o.operator = o.WaitPods("app=operator", 1)[0]
	return o
}

// asOperator runs a program as "operator", with the service account of that name.
func asOperator(program harness.Workload) *appsv1.Deployment {
	program.Name = "operator"
	deployment := program.Deployment()
	deployment.Spec.Template.Spec.ServiceAccountName, deployment.Spec.Template.Spec.AutomountServiceAccountToken = "operator", nil
	return deployment
}

// stripFinalizersAtLast lets a namespace that hangs go after the test.
func stripFinalizersAtLast(t *testing.T, ns *harness.Namespace, resource string, objects ...*harness.Object) {
	t.Cleanup(func() {
		for _, object := range objects {
			kind := object.GroupVersionKind()
			client := ns.Dynamic.Resource(schema.GroupVersionResource{Group: kind.Group, Version: kind.Version, Resource: resource}).Namespace(ns.Name)
			// It may be gone.
			_, _ = client.Patch(context.WithoutCancel(t.Context()), object.GetName(), types.MergePatchType, []byte(`{"metadata": {"finalizers": null}}`), metav1.PatchOptions{})
		}
	})
}

// awaitFinalizersLeft waits until the namespace controller has deleted the objects, and reports them.
func awaitFinalizersLeft(t *testing.T, ns *harness.Namespace, finalizer string) {
	t.Helper()
	harness.EventuallyWithin(t, 2*harness.Patience, "the namespace to name "+finalizer, func() bool {
		namespace, err := ns.Client.CoreV1().Namespaces().Get(t.Context(), ns.Name, metav1.GetOptions{})
		harness.Check(t, err)
		return strings.Contains(fmt.Sprint(namespace.Status.Conditions), finalizer+" in ")
	})
}

// unpause lets the operator work. A simulated pod does none, so there the test uses its account.
func (o operated) unpause(t *testing.T) {
	t.Helper()
	o.Kubectl("patch", "configmap", "operator", "--patch", `{"data": {"paused": "false"}}`)
	if !harness.Has(t, harness.Kubelet) {
		o.Kubectl("patch", "buckets", "a", "b", "--type=merge", "--patch", `{"metadata": {"finalizers": null}}`, "--as=system:serviceaccount:"+o.Name+":operator")
	}
}

func (o operated) mustKeepFinalizers(t *testing.T) {
	t.Helper()
	for _, bucket := range o.buckets {
		if !o.Exists(bucket) {
			t.Errorf("the finalizer of bucket %s has been taken off", bucket.GetName())
		}
	}
}

func TestWaitForStopsAnOperatorLast(t *testing.T) {
	t.Parallel()
	for _, mode := range []config.Mode{config.Enforce, config.Strict} {
		t.Run(string(mode), func(t *testing.T) {
			t.Parallel()
			o := startOperator(t, mode, "10m")
			o.Create(slowDatabase("db", 2).StatefulSet())
			db := o.WaitPods("app=db", 2)

			o.DeleteNamespace()

			o.MustGoInOrder(db[1:], db[:1])
			awaitFinalizersLeft(t, o.Namespace, bucketFinalizer)
			harness.Eventually(t, "status to name the finalizer", func() bool { return strings.Contains(runCLI(t, o.Namespace, "status"), bucketFinalizer+" (on 2)") })
			o.MustSurvive(o.operator)
			mustBeUntouched(t, o.Namespace, o.needs...)
			o.unpause(t)
			o.WaitGone(o.buckets...)
			o.WaitNamespaceGone()
			o.MustBeDeletedBy(harness.FunctionUser, ownGrace, o.operator)
			mustNeverNote(t, "failed", o.operator)
			o.WaitEvent("TeardownFinished", "rule operator", "(completed)")
		})
	}
}

func TestWithoutWaitForAnOperatorsNamespaceHangs(t *testing.T) {
	t.Parallel()
	o := startOperator(t, config.Off, "10m")

	o.DeleteNamespace()

	o.WaitDead(o.operator)
	awaitFinalizersLeft(t, o.Namespace, bucketFinalizer)
	o.WaitGone(o.needs...)
	o.mustKeepFinalizers(t)
}

func TestWaitForEndsAtItsTimeout(t *testing.T) {
	t.Parallel()
	o := startOperator(t, config.Enforce, "30s")

	o.DeleteNamespace()

	o.WaitEvent("TimedOut", bucketFinalizer)
	o.WaitDead(o.operator)
	o.WaitEvent("TeardownFinished", "rule operator", "(timed_out)")
	o.mustKeepFinalizers(t)
}

func TestWaitForEndsWhenTheOperatorStops(t *testing.T) {
	t.Parallel()
	o := startOperator(t, config.Enforce, "10m")
	o.DeleteNamespace()
	awaitFinalizersLeft(t, o.Namespace, bucketFinalizer)
	o.MustSurvive(o.operator)

	o.Kubectl("delete", "pod", o.operator.Name, "--wait=false")

	o.WaitEvent("LeftBehind", "nothing can replace them", bucketFinalizer)
	o.WaitEvent("TeardownFinished", "rule operator", "(incomplete)")
	o.mustKeepFinalizers(t)
}
