package lint

import (
	"net/netip"
	"testing"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"sigs.k8s.io/yaml"
)

func TestNetworkPolicies(t *testing.T) {
	const system = `namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: teardown-system}}`
	pod := &corev1.PodSpec{Containers: []corev1.Container{{Ports: []corev1.ContainerPort{{Name: "http", ContainerPort: 8080}, {Name: "sql", ContainerPort: 5432}}}}}
	for specs, blocked := range map[string]bool{
		`[]`:   false,
		`[{}]`: true,
		`[{podSelector: {matchLabels: {app: other}}}]`: false,
		`[{policyTypes: [Egress]}]`:                    false,
		`[{}, {ingress: [{}]}]`:                        false,
		`[{ingress: [{from: [{` + system + `}]}]}]`:    false,
		`[{ingress: [{from: [{` + system + `, podSelector: {matchLabels: {app.kubernetes.io/name: teardown}}}]}]}]`: false,
		`[{ingress: [{from: [{` + system + `, podSelector: {matchLabels: {app: teardown}}}]}]}]`:                    true,
		`[{ingress: [{from: [{podSelector: {matchLabels: {app.kubernetes.io/name: teardown}}}]}]}]`:                 true,
		`[{ingress: [{from: [{ipBlock: {cidr: 10.0.0.0/8}}]}]}]`:                                                    false,
		`[{ingress: [{from: [{ipBlock: {cidr: 10.0.0.0/8, except: [10.1.0.0/16]}}]}]}]`:                             true,
		`[{ingress: [{ports: [{port: http}]}]}]`:                                                                    false,
		`[{ingress: [{ports: [{port: sql}]}]}]`:                                                                     true,
		`[{ingress: [{ports: [{port: 8000, endPort: 9000}]}]}]`:                                                     false,
		`[{ingress: [{ports: [{port: 8000}, {port: 8080, protocol: UDP}]}]}]`:                                       true,
	} {
		var parsed []networkingv1.NetworkPolicySpec
		if err := yaml.UnmarshalStrict([]byte(specs), &parsed); err != nil {
			t.Fatal(err)
		}
		c := checker{Inventory: Inventory{SystemNamespace: "teardown-system", Function: FunctionPod{IP: netip.MustParseAddr("10.1.2.3")}}}
		for _, spec := range parsed {
			policy := networkingv1.NetworkPolicy{Spec: spec}
			policy.Name = "policy"
			c.NetworkPolicies = append(c.NetworkPolicies, policy)
		}
		if got := c.blockedBy(map[string]string{"app": "db"}, pod, 8080) != ""; got != blocked {
			t.Errorf("%s: blocked is %t", specs, got)
		}
	}
}
