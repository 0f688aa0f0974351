package doctor

import (
	"context"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"teardown/config"
	"teardown/internal/ownership"
	"teardown/internal/planner"
)

// podSample is how many of a namespace's pods are searched for one to try.
const podSample = 100

// checkHold asks, as the collector, for a dry run of a pod's delete, once for each mode.
func (d *doctor) checkHold(ctx context.Context) error {
	tried := map[config.Mode]bool{}
	for _, namespace := range d.namespaces {
		mode := modeOf(namespace)
		if !mode.Acts() || tried[mode] || namespace.Terminating() || (mode == config.Enforce && d.gate != config.GateWebhook) {
			continue
		}
		pod, err := d.holdablePod(ctx, namespace)
		if err == nil && pod != nil {
			tried[mode], err = d.tryDelete(ctx, namespace, pod)
		}
		if err != nil {
			return err
		}
	}
	if !tried[config.Enforce] && !tried[config.Strict] {
		d.add(Unknown, "Run doctor again when an enforce or strict namespace runs a StatefulSet or a Knative Service.",
			"there is no pod to try the gate on")
	}
	return nil
}

func (d *doctor) holdablePod(ctx context.Context, namespace *ownership.Object) (*ownership.Object, error) {
	pods, err := d.Core.Pods(namespace.Name).List(ctx, metav1.ListOptions{FieldSelector: "status.phase=Running", Limit: podSample})
	if err != nil {
		return nil, err
	}
	for i := range pods.Items {
		pod := ownership.NewPod(&pods.Items[i])
		if planner.GateHolds(pod, d.Settings.Kinds) && (modeOf(namespace) == config.Strict || heldByDefault(pod)) {
			return pod, nil
		}
	}
	return nil, nil
}

// heldByDefault reports whether the webhook holds a pod that no rule selects.
func heldByDefault(pod *ownership.Object) bool {
	_, knative := ownership.KnativeServiceOf(pod)
	return knative || pod.GraceOverride != nil ||
		slices.ContainsFunc(pod.Owners, func(owner ownership.Ref) bool { return owner.GroupKind() == ownership.StatefulSet })
}

// tryDelete reports false if the pod changed meanwhile, so that the answer says nothing.
func (d *doctor) tryDelete(ctx context.Context, namespace, pod *ownership.Object) (bool, error) {
	client, err := d.As(metav1.NamespaceSystem, collector)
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
	case err == nil && modeOf(namespace) == config.Enforce:
		d.add(Failed, "Look for GateOpened Events. If there are none, let the API server reach the function's pods on the webhook's port, or label the namespaces strict and install with gate=none.",
			"%s went through: the webhook was not reached, or has let go", trial)
	case err == nil:
		d.add(Failed, reinstall+" The API server must have the ValidatingAdmissionPolicy plugin on.", "%s went through", trial)
	case strings.Contains(err.Error(), "'"+config.GateName+"'"):
		d.add(OK, "", "the gate refused %s", trial)
	case apierrors.IsForbidden(err) || apierrors.IsInvalid(err):
		d.add(Unknown, "Run doctor as a cluster administrator, on another namespace if need be.", "something else refused %s: %v", trial, err)
	default:
		return false, err
	}
	return true, nil
}
