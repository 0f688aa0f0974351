package hook

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"teardown/config"
)

var errHostNetwork = errors.New("the pod is on its host's network, which hooks may call only if the administrator sets ALLOW_HOST_NETWORK_HOOKS")

// endpoint says how a step may reach a pod that was just read. The peer is nil unless the step needs one.
func (p *Pool) endpoint(step config.Hook, pod, peer *corev1.Pod, secret Secret) (_ Endpoint, err error) {
	ip, _ := netip.ParseAddr(pod.Status.PodIP) // without one, only $(POD_IP) fails
	at := Endpoint{Namespace: pod.Namespace, Name: pod.Name, IP: ip.Unmap(), Restarts: restartsOf(pod), Secret: secret, Exec: p.executor(pod, step.Container)}
	if peer != nil {
		at.PeerName = peer.Name
		// The pod itself may be down by now, as a member is once it has been removed.
		if at.PeerIP, err = ipOf(peer, p.limits.AllowHostNetworkHooks); err == nil && step.Peer {
			at.Restarts = restartsOf(peer)
			at.Address, err = addressOf(peer, step.Port, p.limits.AllowHostNetworkHooks)
		}
		if err != nil {
			return Endpoint{}, peerError{peer.Name, err}
		}
	}
	if step.UsesHTTP() && !step.Peer {
		if at.Address, err = addressOf(pod, step.Port, p.limits.AllowHostNetworkHooks); err != nil {
			return Endpoint{}, err
		}
	}
	return at, secret.CheckLimits(pod.Namespace, step.Credentials, Calls{}.With(step, at.Address.Port()))
}

func addressOf(pod *corev1.Pod, port intstr.IntOrString, allowHostNetwork bool) (netip.AddrPort, error) {
	ip, err := ipOf(pod, allowHostNetwork)
	if err != nil {
		return netip.AddrPort{}, err
	}
	number, err := portNumber(pod, port)
	return netip.AddrPortFrom(ip, number), err
}

func ipOf(pod *corev1.Pod, allowHostNetwork bool) (netip.Addr, error) {
	ip, err := netip.ParseAddr(pod.Status.PodIP)
	ip = ip.Unmap()
	switch {
	case pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed:
		return netip.Addr{}, errors.New("the pod has ended, and its IP may be another's")
	case err != nil:
		return netip.Addr{}, errors.New("the pod has no IP")
	case !ip.IsGlobalUnicast() && !ip.IsLoopback():
		return netip.Addr{}, fmt.Errorf("%s cannot be a pod's own IP", ip)
	case !allowHostNetwork && (pod.Spec.HostNetwork || ip.IsLoopback() || pod.Status.PodIP == pod.Status.HostIP):
		return netip.Addr{}, errHostNetwork
	}
	return ip, nil
}

func restartsOf(pod *corev1.Pod) (restarts int32) {
	for _, status := range slices.Concat(pod.Status.ContainerStatuses, pod.Status.InitContainerStatuses) {
		restarts += status.RestartCount
	}
	return restarts
}

func portNumber(pod *corev1.Pod, port intstr.IntOrString) (uint16, error) {
	if port.Type == intstr.Int {
		return uint16(port.IntVal), nil //nolint:gosec // The parser has checked the range.
	}
	for _, container := range slices.Concat(pod.Spec.Containers, pod.Spec.InitContainers) {
		for _, declared := range container.Ports {
			if declared.Name == port.StrVal && (declared.Protocol == "" || declared.Protocol == corev1.ProtocolTCP) {
				return uint16(declared.ContainerPort), nil //nolint:gosec // The API server has checked the range.
			}
		}
	}
	return 0, fmt.Errorf("the pod has no TCP port named %q; name a container's port so, or give the number", port.StrVal)
}
