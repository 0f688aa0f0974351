package hook

import (
	"context"
	"errors"
	"fmt"
	"net/netip"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"teardown/config"
)

var errGone = errors.New("the pod is gone")

// podReader is one of Cluster's two ways to read a pod.
type podReader func(ctx context.Context, namespace, name string) (*corev1.Pod, error)

// locate reads last the pod that the request goes to, so that its IP and UID are as fresh as they can be.
func (r *Runner) locate(ctx context.Context, target target, hook config.Hook, read podReader, peer podID) (Endpoint, error) {
	if r.crowded() {
		ctx = r.pool.cluster.LowPriority(ctx)
	}
	endpoint := Endpoint{Namespace: r.namespace, Name: target.name}
	var err error
	if needsSecret(hook) {
		if endpoint.Secret, err = r.keyring.get(ctx, target.teardown); err != nil {
			return Endpoint{}, err
		}
	}
	if hook.NeedsPeer() && !hook.Peer {
		if err := r.locatePeer(ctx, peer, hook, &endpoint); err != nil {
			return Endpoint{}, err
		}
	}
	pod, err := r.read(ctx, read, target.podID)
	if err != nil {
		return Endpoint{}, err
	}
	ip, _ := netip.ParseAddr(pod.Status.PodIP) // without one, only $(POD_IP) fails
	endpoint.IP, endpoint.Exec = ip.Unmap(), r.pool.executor(pod, hook.Container)
	switch {
	case hook.Peer:
		// The pod itself may be down by now, as a member is once it has been removed.
		err = r.locatePeer(ctx, peer, hook, &endpoint)
	case hook.UsesHTTP():
		endpoint.Restarts = restartsOf(pod)
		endpoint.Address, err = addressOf(pod, hook.Port, r.pool.limits.AllowHostNetworkHooks)
	default:
		endpoint.Restarts = restartsOf(pod)
	}
	if err != nil {
		return Endpoint{}, err
	}
	return endpoint, endpoint.Secret.CheckLimits(r.namespace, hook.Credentials, Calls{}.With(hook, endpoint.Address.Port()))
}

// crowded namespaces leave room for a drain in order, each of whose reads is waited for.
func (r *Runner) crowded() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return len(r.jobs)+len(r.probes) > promptJobs
}

// peerError is a peer that cannot be used.
type peerError struct{ error }

func (e peerError) Unwrap() error { return e.error }

func (r *Runner) locatePeer(ctx context.Context, peer podID, hook config.Hook, endpoint *Endpoint) error {
	allowHostNetwork := r.pool.limits.AllowHostNetworkHooks
	pod, err := r.read(ctx, r.pool.cluster.AnyPod, peer)
	switch {
	case err != nil:
	case pod.DeletionTimestamp != nil || pod.Status.Phase != corev1.PodRunning:
		err = errors.New("the pod is terminating or not running")
	case hook.Peer:
		endpoint.Address, err = addressOf(pod, hook.Port, allowHostNetwork)
		endpoint.PeerIP, endpoint.Restarts = endpoint.Address.Addr(), restartsOf(pod)
	default:
		endpoint.PeerIP, err = ipOf(pod, allowHostNetwork)
	}
	if err != nil {
		return peerError{fmt.Errorf("peer %s: %w", peer.name, err)}
	}
	endpoint.PeerName = peer.name
	return nil
}

func (r *Runner) read(ctx context.Context, read podReader, id podID) (*corev1.Pod, error) {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	pod, err := read(ctx, r.namespace, id.name)
	if err != nil && !apierrors.IsNotFound(err) {
		return nil, readError{fmt.Errorf("reading the pod: %w", err)}
	}
	if err != nil || pod == nil || pod.UID != id.uid {
		return nil, errGone
	}
	return pod, nil
}
