package deploy

import (
	"strings"
	"testing"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	networkingv1 "k8s.io/api/networking/v1"
	rbacv1 "k8s.io/api/rbac/v1"

	"teardown/config"
)

func TestOneGateAtATime(t *testing.T) {
	t.Parallel()
	for values, want := range map[string]config.Gate{"": config.GateWebhook, "gate: policy": config.GatePolicy} {
		m, webhook := render(t, values), want == config.GateWebhook
		policy := field[admissionv1.ValidatingAdmissionPolicySpec](t, m, "ValidatingAdmissionPolicy/teardown-gate", "spec")
		binding := field[admissionv1.ValidatingAdmissionPolicyBindingSpec](t, m, "ValidatingAdmissionPolicyBinding/teardown-gate-enforce", "spec")
		equal(t, "GATE", string(want), env(t, m, "Deployment/teardown")["GATE"])
		for what, has := range map[string]bool{
			"no paramKind":              policy.ParamKind == nil,
			"no paramRef":               binding.ParamRef == nil,
			"a policy for strict alone": strings.Contains(policy.MatchConstraints.NamespaceSelector.String(), "[strict]"),
			"webhooks":                  len(field[[]admissionv1.ValidatingWebhook](t, m, "ValidatingWebhookConfiguration/teardown-gate", "webhooks")) > 0,
			"a right on webhooks":       len(grants(t, m, "ClusterRole/teardown", admissionv1.GroupName)) > 0,
		} {
			equal(t, "gate="+string(want)+" has "+what, webhook, has)
		}
	}
}

// `helm upgrade --reuse-values` renders with the earlier chart's values, which lack these.
func TestValuesThatAreMissingMeanTheirDefaults(t *testing.T) {
	t.Parallel()
	equal(t, "the install", render(t, ""), render(t, "{gate: null, certManager: null, exec: null, networkPolicy: {apiServer: null}}"))
}

func TestTheWebhooksServiceFindsEitherVariant(t *testing.T) {
	t.Parallel()
	for variant, function := range map[string]string{"standalone": "Deployment/teardown", "knative": "Service/teardown"} {
		m := render(t, "variant: "+variant)
		for key, value := range field[map[string]string](t, m, "Service/teardown-gate", "spec", "selector") {
			equal(t, variant+"'s label "+key, value, pod(t, m, function).Labels[key])
		}
		open := field[[]networkingv1.NetworkPolicyIngressRule](t, m, "NetworkPolicy/teardown", "spec", "ingress")[1]
		if len(open.Ports) != 1 || open.Ports[0].Port.IntValue() != int(config.DefaultSettings().WebhookPort) {
			t.Errorf("%s is open to anyone on %v", variant, open.Ports)
		}
	}
	narrowed := render(t, "networkPolicy: {apiServer: [{ipBlock: {cidr: 192.0.2.0/28}}]}")
	equal(t, "the API server", "192.0.2.0/28", field[[]networkingv1.NetworkPolicyIngressRule](t, narrowed, "NetworkPolicy/teardown", "spec", "ingress")[1].From[0].IPBlock.CIDR)
}

func TestCertManager(t *testing.T) {
	t.Parallel()
	for values, issuer := range map[string]string{
		"certManager: {enabled: true}": "teardown-gate",
		"certManager: {enabled: true, issuerRef: {name: ours, kind: ClusterIssuer}}": "ours",
	} {
		m := render(t, values)
		secret := field[string](t, m, "Certificate/teardown-gate", "spec", "secretName")
		equal(t, "WEBHOOK_TLS_SECRET", secret, env(t, m, "Deployment/teardown")["WEBHOOK_TLS_SECRET"])
		equal(t, "the right on it", []string{"get"}, grants(t, m, "Role/teardown", "")["secrets/"+secret])
		equal(t, "the issuer", issuer, field[string](t, m, "Certificate/teardown-gate", "spec", "issuerRef", "name"))
		equal(t, "an Issuer of its own", issuer == "teardown-gate", m["Issuer/teardown-gate"] != nil)
	}
}

func TestExecIsBoundNowhereAndCanBeTurnedOff(t *testing.T) {
	t.Parallel()
	on, off := render(t, everything), render(t, "exec: {enabled: false}")
	equal(t, "teardown-exec", map[string][]string{"pods/exec": {"create", "get"}}, grants(t, on, "ClusterRole/teardown-exec", ""))
	for name := range on {
		if strings.Contains(name, "RoleBinding/") && field[rbacv1.RoleRef](t, on, name, "roleRef").Name == "teardown-exec" {
			t.Errorf("%s binds teardown-exec", name)
		}
	}
	equal(t, "a role with exec off", false, off["ClusterRole/teardown-exec"] != nil)
	equal(t, "ALLOW_EXEC_HOOKS", "false", env(t, off, "Deployment/teardown")["ALLOW_EXEC_HOOKS"])
	equal(t, "ALLOW_EXEC_HOOKS by default", "", env(t, on, "Deployment/teardown")["ALLOW_EXEC_HOOKS"])
}
