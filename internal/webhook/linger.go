package webhook

import (
	"context"
	"net"
	"slices"
	"time"

	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/utils/ptr"

	"teardown/config"
)

const (
	// quietFor is how long a proxy may take to learn that a pod has left the Service.
	quietFor = 5 * time.Second
	// lingerAtMost leaves time to shut down within a pod's grace period of 30 s.
	lingerAtMost = 20 * time.Second
	lingerPoll   = 250 * time.Millisecond
)

// linger returns once this replica has left the Service, and the API server has stopped calling it.
// A call that found nobody would fail open.
func (s *Server) linger(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, lingerAtMost)
	defer cancel()
	_ = wait.PollUntilContextCancel(ctx, lingerPoll, true, func(ctx context.Context) (bool, error) { return !s.inService(ctx), nil })
	for {
		select {
		case <-s.called:
		case <-time.After(quietFor):
			return
		case <-ctx.Done():
			return
		}
	}
}

// inService is false if that cannot be read, as after an uninstall.
func (s *Server) inService(ctx context.Context) bool {
	own, _ := net.InterfaceAddrs()
	list, err := s.endpoints.List(ctx, metav1.ListOptions{LabelSelector: discoveryv1.LabelServiceName + "=" + config.GateName})
	if err != nil {
		return false
	}
	for i := range list.Items {
		for _, endpoint := range list.Items[i].Endpoints {
			if ptr.Deref(endpoint.Conditions.Ready, true) && slices.ContainsFunc(own, func(address net.Addr) bool {
				network, ok := address.(*net.IPNet)
				return ok && slices.Contains(endpoint.Addresses, network.IP.String())
			}) {
				return true
			}
		}
	}
	return false
}
