package webhook

import (
	"context"
	"net/netip"
	"time"

	"golang.org/x/sync/singleflight"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/util/cache"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	"knative.dev/pkg/logging"
)

const (
	// A look-up has the API server go through all pods, so its answer is kept for a while.
	rememberCallerFor = time.Minute
	// lookUpWithin leaves time for the gate's own wait. A slower look-up serves the next request.
	lookUpWithin = 2 * time.Second
)

// callers tells tenants' pods from the API server by their address. The API server's own cannot be
// listed: it may be a control plane's, a node's, a tunnel's, or that of a proxy in kube-system.
type callers struct {
	pods    coreclient.PodInterface
	known   *cache.Expiring
	lookUps singleflight.Group
}

// mayBeAPIServer is false for a tenant's pod, and while that cannot be ruled out.
func (c *callers) mayBeAPIServer(ctx context.Context, remote string) bool {
	peer, err := netip.ParseAddrPort(remote)
	if err != nil {
		return false
	}
	address := peer.Addr().Unmap().WithZone("").String()
	if answer, known := c.known.Get(address); known {
		return answer == true
	}
	select {
	case found := <-c.lookUps.DoChan(address, func() (any, error) { return c.lookUp(context.WithoutCancel(ctx), address), nil }):
		return found.Val == true
	case <-time.After(lookUpWithin):
		return false
	}
}

func (c *callers) lookUp(ctx context.Context, address string) (mayBeAPIServer bool) {
	ctx, cancel := context.WithTimeout(ctx, reconcileTimeout)
	defer cancel()
	pods, err := c.pods.List(ctx, metav1.ListOptions{ResourceVersion: "0", FieldSelector: fields.OneTermEqualSelector("status.podIP", address).String()})
	if err != nil {
		logging.FromContext(ctx).Warnw("Cannot tell who calls the webhook, so the call starts nothing", "address", address, "error", err)
		return false
	}
	tenant := tenantAmong(pods.Items)
	if tenant != nil {
		logging.FromContext(ctx).Warnw("A pod knows the webhook's secret path; its calls start nothing", "namespace", tenant.Namespace, "name", tenant.Name)
	}
	c.known.Set(address, tenant == nil, rememberCallerFor)
	return tenant == nil
}

// tenantAmong returns the tenant's pod that has an address to itself, of the pods that show that address.
func tenantAmong(pods []corev1.Pod) (tenant *corev1.Pod) {
	for i := range pods {
		switch pod := &pods[i]; {
		case pod.Spec.HostNetwork || pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed:
		case pod.Namespace == metav1.NamespaceSystem:
			return nil
		default:
			tenant = pod
		}
	}
	return tenant
}
