package hook

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// These addresses are only judged: nothing here dials.
func TestWhichAddressesAreAPodsOwn(t *testing.T) {
	tests := []struct {
		ip                         string
		hostNetwork, allowed, want bool
	}{
		{ip: "192.0.2.7", want: true},
		{ip: "2001:db8::7", want: true},
		{ip: "192.0.2.7", hostNetwork: true},
		{ip: "192.0.2.7", hostNetwork: true, allowed: true, want: true},
		{ip: "192.0.2.1"}, // the node's
		{ip: "::ffff:127.0.0.1"},
		{ip: "fe80::7", allowed: true},
		{ip: "0.0.0.0", allowed: true},
	}
	for _, tt := range tests {
		pod := &corev1.Pod{Spec: corev1.PodSpec{HostNetwork: tt.hostNetwork}, Status: corev1.PodStatus{PodIP: tt.ip, HostIP: "192.0.2.1"}}
		if _, err := addressOf(pod, intstr.FromInt32(80), tt.allowed); (err == nil) != tt.want {
			t.Errorf("%+v: error = %v", tt, err)
		}
	}
}
