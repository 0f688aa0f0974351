package handlers

import (
	"context"
	"net/http"

	"teardown/config"
	"teardown/internal/planner"
	"teardown/internal/webhook"
)

const (
	collectorUser           = "system:serviceaccount:kube-system:generic-garbage-collector"
	namespaceControllerUser = "system:serviceaccount:kube-system:namespace-controller"
)

// Decide holds what the gate's admission policy would, while the function is Ready.
func (d *Dispatcher) Decide(_ context.Context, a webhook.Attempt) webhook.Answer {
	if a.Eviction || (a.User != collectorUser && a.User != namespaceControllerUser) {
		return webhook.Answer{}
	}
	namespace := d.cached(a.Namespace)
	held := planner.GateHolds(a.Object, d.shared.Settings.Kinds) || planner.KeptEndpointSlice(a.Object)
	if !held || namespace == nil || !config.ModeOf(namespace.Labels).Acts() || d.Ready() != nil {
		return webhook.Answer{}
	}
	if a.Trusted && !a.DryRun {
		d.Enqueue(a.Namespace)
	}
	return webhook.Answer{Code: http.StatusTooManyRequests, Message: "teardown has not reached this object yet"}
}
