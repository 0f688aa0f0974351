package handlers

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"knative.dev/pkg/logging"

	"teardown/config"
	"teardown/internal/ownership"
	"teardown/internal/planner"
	"teardown/internal/webhook"
)

// Decide is the gate's answer to a request that the API server asks the webhook about.
func (d *Dispatcher) Decide(ctx context.Context, attempt webhook.Attempt) webhook.Answer {
	return d.gate.Decide(ctx, attempt)
}

// gateHost is the dispatcher as the gate sees it.
type gateHost struct{ *Dispatcher }

func (h gateHost) Policy(namespace string) (config.Mode, *config.Policy) {
	cached, current := h.Cached(namespace)
	if !current {
		return cached.Mode, nil
	}
	return cached.Mode, &cached.Policy
}

// Wake interrupts no writes, as Enqueue would: refusals come all through a large teardown.
func (h gateHost) Wake(namespace string, awaited bool) {
	switch s := h.state(namespace); {
	case s == nil:
	case awaited:
		h.request(s, held|addressed)
	default:
		h.request(s, held)
	}
}

func (h gateHost) Pod(ctx context.Context, namespace, name string) (o *ownership.Object, err error) {
	pod, err := h.shared.Client.Core.Pods(namespace).Get(ctx, name, metav1.GetOptions{})
	if err == nil {
		o = ownership.NewPod(pod)
	} else if !apierrors.IsNotFound(err) {
		return nil, err
	}
	return o, nil
}

func (h gateHost) OwnersLetGo(ctx context.Context, namespace string, pod *ownership.Object) bool {
	return h.shared.Client.OwnersLetGo(ctx, namespace, pod)
}

func (h gateHost) Report(ctx context.Context, name string, event planner.Event) {
	if namespace := h.cached(name); namespace != nil {
		// The Event outlasts the request that caused it.
		ctx = logging.WithLogger(context.WithoutCancel(ctx), logging.FromContext(ctx).With("namespace", name))
		h.shared.Reporter.Report(ctx, namespace, []planner.Event{event})
	}
}
