package hook

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// endpointOf says where a hook may call a pod that was just read.
func endpointOf(pod *corev1.Pod, port intstr.IntOrString, allowHostNetwork bool) (Endpoint, error) {
	ip, err := netip.ParseAddr(pod.Status.PodIP)
	ip = ip.Unmap()
	switch {
	case pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed:
		return Endpoint{}, errors.New("the pod has ended, and its IP may be another's")
	case err != nil:
		return Endpoint{}, errors.New("the pod has no IP")
	case !ip.IsGlobalUnicast() && !ip.IsLoopback():
		return Endpoint{}, fmt.Errorf("%s cannot be a pod's own IP", ip)
	case !allowHostNetwork && (pod.Spec.HostNetwork || ip.IsLoopback() || pod.Status.PodIP == pod.Status.HostIP):
		return Endpoint{}, errors.New("the pod is on its host's network, which hooks may call only if the administrator sets ALLOW_HOST_NETWORK_HOOKS")
	}
	number, err := portNumber(pod, port)
	if err != nil {
		return Endpoint{}, err
	}
	endpoint := Endpoint{Address: netip.AddrPortFrom(ip, number), Namespace: pod.Namespace, Name: pod.Name}
	for _, status := range slices.Concat(pod.Status.ContainerStatuses, pod.Status.InitContainerStatuses) {
		endpoint.Restarts += status.RestartCount
	}
	return endpoint, nil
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
