package doctor

import (
	"context"
	"fmt"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"teardown/config"
	"teardown/internal/ownership"
	"teardown/internal/planner"
)

const (
	gatePolicy = "teardown-gate"
	// collector is the service account by which the gate knows the garbage collector.
	collector = "generic-garbage-collector"
)

var (
	admissionPolicies = admissionv1.SchemeGroupVersion.WithResource("validatingadmissionpolicies")
	admissionBindings = admissionv1.SchemeGroupVersion.WithResource("validatingadmissionpolicybindings")
)

func (d *doctor) checkGate(ctx context.Context) error {
	if _, err := d.RESTMapper.Exact(admissionv1.SchemeGroupVersion.WithKind("ValidatingAdmissionPolicy")); err != nil {
		d.add(Failed, "The gate needs Kubernetes 1.30 or later.", "%v", err)
		return nil
	}
	if err := d.checkAdmission(ctx, gatePolicy, gatePolicy+"-enforce", gatePolicy+"-strict"); err != nil {
		return err
	}
	if err := d.checkAdmission(ctx, "teardown-pods-first", "teardown-pods-first"); err != nil {
		return err
	}
	d.conclude("its admission policies are installed and bound")
	return nil
}

func (d *doctor) checkFunctionPolicy(ctx context.Context) error {
	if err := d.checkAdmission(ctx, "teardown-fence", "teardown-fence"); err != nil {
		return err
	}
	d.conclude("its admission policy is installed and bound")
	return nil
}

func (d *doctor) checkAdmission(ctx context.Context, policy string, bindings ...string) error {
	if o, err := d.get(ctx, admissionPolicies, "", policy); err != nil {
		return err
	} else if o == nil {
		d.add(Failed, reinstall, "the ValidatingAdmissionPolicy %s is missing", policy)
		return nil
	}
	for _, name := range bindings {
		binding, err := d.get(ctx, admissionBindings, "", name)
		if err != nil {
			return err
		}
		if binding == nil {
			d.add(Failed, reinstall, "the ValidatingAdmissionPolicyBinding %s is missing", name)
		} else if actions, _, _ := unstructured.NestedStringSlice(binding.Object, "spec", "validationActions"); !slices.Contains(actions, string(admissionv1.Deny)) {
			d.add(Failed, reinstall, "the ValidatingAdmissionPolicyBinding %s denies nothing", name)
		}
	}
	return nil
}

// checkCollector rests on the controller manager's making the account only if it uses it.
func (d *doctor) checkCollector(ctx context.Context) error {
	account, err := d.get(ctx, corev1.SchemeGroupVersion.WithResource("serviceaccounts"), metav1.NamespaceSystem, collector)
	if err != nil {
		return err
	}
	if account == nil {
		d.add(Failed, "Start kube-controller-manager with --use-service-account-credentials.",
			"there is no service account %s/%s, so the gate cannot tell the garbage collector from anyone else", metav1.NamespaceSystem, collector)
	}
	d.conclude("it has the service account that the gate knows it by")
	return nil
}

// checkHold asks, as the collector, for a dry run of a pod's delete, once for each binding.
func (d *doctor) checkHold(ctx context.Context) error {
	tried := map[config.Mode]bool{}
	for _, namespace := range d.namespaces {
		mode := modeOf(namespace)
		if !mode.Acts() || tried[mode] || namespace.Terminating() {
			continue
		}
		pod, err := d.holdablePod(ctx, namespace.Name)
		if err == nil && pod != nil {
			tried[mode], err = d.tryDelete(ctx, namespace, pod)
		}
		if err != nil {
			return err
		}
	}
	if !tried[config.Enforce] && !tried[config.Strict] {
		d.add(Unknown, "Run doctor again when an enforce or strict namespace has a running workload.", "there is no pod to try the gate on")
	}
	return nil
}

func (d *doctor) holdablePod(ctx context.Context, namespace string) (*ownership.Object, error) {
	const sample = 100
	pods, err := d.Core.Pods(namespace).List(ctx, metav1.ListOptions{FieldSelector: "status.phase=Running", Limit: sample})
	if err != nil {
		return nil, err
	}
	for i := range pods.Items {
		if pod := ownership.NewPod(&pods.Items[i]); planner.GateHolds(pod, d.Settings.Kinds) {
			return pod, nil
		}
	}
	return nil, nil
}

// tryDelete reports false if the pod changed meanwhile, so that the answer says nothing.
func (d *doctor) tryDelete(ctx context.Context, namespace, pod *ownership.Object) (bool, error) {
	client, err := d.as(metav1.NamespaceSystem, collector)
	if err != nil {
		return false, err
	}
	err = client.Core.Pods(namespace.Name).Delete(ctx, pod.Name, metav1.DeleteOptions{
		DryRun: []string{metav1.DryRunAll}, Preconditions: &metav1.Preconditions{UID: &pod.UID, ResourceVersion: &pod.ResourceVersion},
	})
	trial := fmt.Sprintf("a dry run of the collector's delete of %s/%s (%s)", namespace.Name, pod.Name, modeOf(namespace))
	switch {
	case apierrors.IsConflict(err) || apierrors.IsNotFound(err):
		return false, nil
	case err == nil && modeOf(namespace) == config.Enforce && d.function.Down():
		d.add(Failed, "Get a pod of the function Ready, or label the namespace strict.", "%s went through: the gate is open", trial)
	case err == nil:
		d.add(Failed, reinstall+" The API server must have the ValidatingAdmissionPolicy plugin on.", "%s went through", trial)
	case strings.Contains(err.Error(), "'"+gatePolicy+"'"):
		d.add(OK, "", "the gate refused %s", trial)
	case apierrors.IsForbidden(err) || apierrors.IsInvalid(err):
		d.add(Unknown, "Run doctor as a cluster administrator, on another namespace if need be.", "something else refused %s: %v", trial, err)
	default:
		return false, err
	}
	return true, nil
}
