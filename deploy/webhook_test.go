package deploy

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	networkingv1 "k8s.io/api/networking/v1"
	rbacv1 "k8s.io/api/rbac/v1"

	"teardown/config"
)

func TestTheWebhookCanBeLeftOut(t *testing.T) {
	t.Parallel()
	for values, want := range map[string]config.Gate{"": config.DefaultSettings().Gate, "gate: none": config.GateNone} {
		m := render(t, values)
		equal(t, "GATE", string(want), env(t, m, "Deployment/teardown")["GATE"])
		for what, has := range map[string]bool{
			"validating webhooks": len(field[[]admissionv1.ValidatingWebhook](t, m, "ValidatingWebhookConfiguration/teardown-gate", "webhooks")) > 0,
			"mutating webhooks":   len(field[[]admissionv1.MutatingWebhook](t, m, "MutatingWebhookConfiguration/teardown-gate", "webhooks")) > 0,
			"a right on webhooks": len(grants(t, m, "ClusterRole/teardown", admissionv1.GroupName)) > 0,
		} {
			equal(t, "gate="+string(want)+" has "+what, want == config.GateWebhook, has)
		}
	}
}

// A validating webhook cannot accept an eviction without letting it through.
func TestOnlyTheMutatingWebhookSeesEvictions(t *testing.T) {
	t.Parallel()
	m := render(t, "")
	for kind, want := range map[string]bool{"Validating": false, "Mutating": true} {
		webhooks := field[[]admissionv1.MutatingWebhook](t, m, kind+"WebhookConfiguration/teardown-gate", "webhooks")
		equal(t, kind+" webhooks see evictions", want, strings.Contains(fmt.Sprint(webhooks), "pods/eviction"))
	}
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

func TestAKSIsToldToLeaveTheSelectorsAlone(t *testing.T) {
	t.Parallel()
	m := render(t, "")
	for _, kind := range []string{"Validating", "Mutating"} {
		equal(t, kind, "true", m[kind+"WebhookConfiguration/teardown-gate"].GetAnnotations()["admissions.enforcer/disabled"])
	}
}

func TestOtherPortsLeaveNoTraceOfTheUsualOnes(t *testing.T) {
	t.Parallel()
	for _, variant := range []string{"standalone", "knative"} {
		out, err := helmTemplate(t, everything+"ports: {http: 18081, webhook: 10260}", "--set=variant="+variant)
		if err != nil {
			t.Fatal(err)
		}
		equal(t, variant+" names 8080 or 10250", false, regexp.MustCompile(`\b(8080|10250)\b`).Match(out))
	}
	variables := env(t, render(t, "ports: {http: 18081, webhook: 10260}"), "Deployment/teardown")
	equal(t, "the function's ports", "18081 10260", variables["PORT"]+" "+variables["WEBHOOK_PORT"])
}

func TestTheDefaultsAreCheckedUnlessTheFunctionChangesWithThem(t *testing.T) {
	t.Parallel()
	checksum := func(values string) string {
		return render(t, values)["ConfigMap/config-teardown"].GetAnnotations()["checksum/teardown"]
	}
	usual := checksum("")
	for values, want := range map[string]bool{"policy: {timeout: 1h}": true, "image: newer": false, "ceilings: {MAX_GRACE: 9h}": false, "exec: {enabled: false}": false} {
		equal(t, "the same checksum with "+values, want, checksum(values) == usual)
	}
}
