package hook

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"teardown/config"
)

var errGone = errors.New("the pod is gone")

// podReader is one of Cluster's two ways to read a pod.
type podReader func(ctx context.Context, namespace, name string) (*corev1.Pod, error)

// locate reads last the pod that the request goes to, so that its IP and UID are as fresh as they can be.
func (r *Runner) locate(ctx context.Context, target target, hook config.Hook, read podReader, chosen podID) (Endpoint, error) {
	if r.crowded() {
		ctx = r.pool.cluster.LowPriority(ctx)
	}
	var (
		secret    Secret
		pod, peer *corev1.Pod
		err       error
	)
	if hook.UsesSecret() {
		secret, err = r.keyring.get(ctx, target.teardown)
	}
	if err == nil && hook.NeedsPeer() && !hook.Peer {
		peer, err = r.readPeer(ctx, chosen)
	}
	if err == nil {
		pod, err = r.read(ctx, read, target.podID)
	}
	if err == nil && hook.Peer {
		peer, err = r.readPeer(ctx, chosen)
	}
	if err != nil {
		return Endpoint{}, err
	}
	return r.pool.endpoint(hook, pod, peer, secret)
}

// crowded namespaces leave room for a drain in order, each of whose reads is waited for.
func (r *Runner) crowded() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return len(r.steps)+len(r.probes) > promptJobs
}

func (r *Runner) readPeer(ctx context.Context, id podID) (*corev1.Pod, error) {
	pod, err := r.read(ctx, r.pool.cluster.AnyPod, id)
	if err == nil && (pod.DeletionTimestamp != nil || pod.Status.Phase != corev1.PodRunning) {
		err = errors.New("the pod is terminating or not running")
	}
	if err != nil {
		return nil, peerError{id.name, err}
	}
	return pod, nil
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
