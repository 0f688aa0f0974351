package doctor

import (
	"context"
	"errors"
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"teardown/config"
	"teardown/internal/webhook"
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
	d.checkAdmission(ctx, config.GateName, config.GateName+"-strict")
	d.checkAdmission(ctx, "teardown-pods-first", "teardown-pods-first")
	if leftover := config.GateName + "-enforce"; d.get(ctx, admissionBindings, "", leftover) != nil {
		d.add(Doubtful, "After upgrading the install: kubectl delete validatingadmissionpolicybinding "+leftover, "the ValidatingAdmissionPolicyBinding %s is left from an earlier version", leftover)
	}
	// A function without pods, as when it has scaled to zero, has no GATE to read.
	if configuration, err := webhook.GetConfiguration(ctx, d.Dynamic.Resource(webhook.Validating)); err == nil && len(configuration.Webhooks)+len(d.function.Pods) == 0 {
		d.gate = config.GateNone
	}
	if d.gate != config.GateWebhook {
		d.checkWithoutWebhook()
		return nil
	}
	if err := errors.Join(d.checkConfiguration(ctx, webhook.Validating, "ValidatingWebhookConfiguration"),
		d.checkConfiguration(ctx, webhook.Mutating, "MutatingWebhookConfiguration")); err != nil {
		return err
	}
	d.conclude("its webhook is registered, and its admission policies are installed and bound")
	return nil
}

func (d *doctor) checkWithoutWebhook() {
	for _, namespace := range d.namespaces {
		if modeOf(namespace) == config.Enforce {
			d.add(Failed, label(namespace.Name, config.Strict), "%s is in enforce, where nothing is held without the webhook", namespace.Name)
		}
	}
	d.conclude("its admission policies are installed and bound; without the webhook, only deletions are drained")
}

func (d *doctor) checkConfiguration(ctx context.Context, resource schema.GroupVersionResource, kind string) error {
	configuration, err := webhook.GetConfiguration(ctx, d.Dynamic.Resource(resource))
	if apierrors.IsNotFound(err) || (err == nil && len(configuration.Webhooks) == 0) {
		d.add(Failed, reinstall, "the %s %s is missing or empty", kind, config.GateName)
		return nil
	} else if err != nil {
		return err
	}
	for _, hook := range configuration.Webhooks {
		if client := hook.ClientConfig; len(client.CABundle) == 0 || client.Service == nil || client.Service.Path == nil {
			d.add(Failed, "The function's log says why. If a GitOps tool keeps removing them, have it ignore those fields.",
				"the function has not given the webhook %s of the %s its caBundle and path", hook.Name, kind)
		}
	}
	return nil
}

func (d *doctor) checkFunctionPolicy(ctx context.Context) error {
	d.checkAdmission(ctx, "teardown-fence", "teardown-fence")
	d.conclude("its admission policy is installed and bound")
	return nil
}

// checkReinstallPolicy cannot tell a policy that was lost from one that the chart was told to leave out.
func (d *doctor) checkReinstallPolicy(ctx context.Context) error {
	const name = "teardown-reinstall"
	if d.get(ctx, admissionPolicies, "", name) == nil {
		d.add(Unknown, "Unless you emptied the chart's value installers: "+reinstall,
			"there is no ValidatingAdmissionPolicy %s, so an install over a held object is accepted, and then vanishes with it", name)
		return nil
	}
	d.checkAdmission(ctx, name, name)
	d.conclude("its admission policy is installed and bound")
	return nil
}

func (d *doctor) checkAdmission(ctx context.Context, policy, binding string) {
	if d.get(ctx, admissionPolicies, "", policy) == nil {
		d.add(Failed, reinstall, "the ValidatingAdmissionPolicy %s is missing", policy)
	} else if o := d.get(ctx, admissionBindings, "", binding); o == nil {
		d.add(Failed, reinstall, "the ValidatingAdmissionPolicyBinding %s is missing", binding)
	} else if actions, _, _ := unstructured.NestedStringSlice(o.Object, "spec", "validationActions"); !slices.Contains(actions, string(admissionv1.Deny)) {
		d.add(Failed, reinstall, "the ValidatingAdmissionPolicyBinding %s denies nothing", binding)
	}
}
