package lint

import (
	"cmp"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"teardown/config"
	"teardown/internal/hook"
)

const (
	functionLabel, functionName = "app.kubernetes.io/name", "teardown"
	// FunctionSelector selects the function's pods.
	FunctionSelector = functionLabel + "=" + functionName
)

// FunctionPod is the function as a NetworkPolicy sees it. The labels that every install has stand in for those that are nil.
type FunctionPod struct {
	PodLabels, NamespaceLabels labels.Set
	// IP is zero if it is unknown. Any ipBlock is then taken to admit it.
	IP netip.Addr
}

// blockedBy names a NetworkPolicy that isolates a pod, unless one of those that do admits the function.
func (c *checker) blockedBy(pod labels.Set, spec *corev1.PodSpec, port uint16) (name string) {
	for i := range c.NetworkPolicies {
		policy := &c.NetworkPolicies[i]
		types := policy.Spec.PolicyTypes
		if spec.HostNetwork || !selects(&policy.Spec.PodSelector, pod) || (len(types) > 0 && !slices.Contains(types, networkingv1.PolicyTypeIngress)) {
			continue
		}
		for _, rule := range policy.Spec.Ingress {
			isPort := func(p networkingv1.NetworkPolicyPort) bool { return coversPort(p, spec, port) }
			if (len(rule.From) == 0 || slices.ContainsFunc(rule.From, c.isFunction)) && (len(rule.Ports) == 0 || slices.ContainsFunc(rule.Ports, isPort)) {
				return ""
			}
		}
		name = cmp.Or(name, policy.Name)
	}
	return name
}

func (c *checker) isFunction(peer networkingv1.NetworkPolicyPeer) bool {
	source := c.Function
	if block := peer.IPBlock; block != nil {
		has := func(cidr string) bool {
			prefix, err := netip.ParsePrefix(cidr)
			return err == nil && prefix.Contains(source.IP)
		}
		return !source.IP.IsValid() || (has(block.CIDR) && !slices.ContainsFunc(block.Except, has))
	}
	if source.PodLabels == nil {
		source.PodLabels = labels.Set{functionLabel: functionName, "app.kubernetes.io/part-of": functionName}
	}
	if source.NamespaceLabels == nil {
		source.NamespaceLabels = labels.Set{corev1.LabelMetadataName: c.SystemNamespace}
	}
	// Without a namespaceSelector, a peer is of the policy's own namespace.
	return selects(peer.NamespaceSelector, source.NamespaceLabels) && (peer.PodSelector == nil || selects(peer.PodSelector, source.PodLabels))
}

func coversPort(allowed networkingv1.NetworkPolicyPort, spec *corev1.PodSpec, port uint16) bool {
	switch {
	case ptr.Deref(allowed.Protocol, corev1.ProtocolTCP) != corev1.ProtocolTCP:
		return false
	case allowed.Port == nil:
		return true
	case allowed.Port.Type == intstr.String:
		named, err := hook.PortOf(config.Hook{Port: *allowed.Port}, spec, config.Limits{})
		return len(spec.Containers) == 0 || (err == nil && named == port)
	default:
		return allowed.Port.IntVal <= int32(port) && int32(port) <= ptr.Deref(allowed.EndPort, allowed.Port.IntVal)
	}
}

// selects is false for a nil selector.
func selects(selector *metav1.LabelSelector, set labels.Set) bool {
	parsed, err := metav1.LabelSelectorAsSelector(selector)
	return err == nil && parsed.Matches(set)
}
