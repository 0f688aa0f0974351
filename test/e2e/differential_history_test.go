//go:build e2e

package e2e

import (
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"teardown/config"
	"teardown/test/harness"
	"teardown/test/ownergraph"
)

// closedPort is one on which the workload does not listen.
const closedPort = 8081

// graphHooks is the pods' side of the hooks. Real pods answer for themselves, and a
// server on loopback for simulated ones.
type graphHooks struct {
	maxHold time.Duration
	// port is the server's, or zero for real pods.
	port int32

	mu      sync.Mutex
	failing map[string]bool
	calls   map[string]ownergraph.Life
}

func graphHookPath(rule string) string { return "/drain?pod=$(POD_NAME)&rule=" + rule }

// newGraphHooks must be the test's first call: only with real pods can it share the function with other tests.
func newGraphHooks(t *testing.T) *graphHooks {
	t.Helper()
	harness.Need(t, harness.Audit)
	if harness.Has(t, harness.Kubelet) {
		t.Parallel()
		return &graphHooks{maxHold: config.DefaultLimits().MaxHold}
	}
	h := &graphHooks{maxHold: graphMaxHold, failing: map[string]bool{}, calls: map[string]ownergraph.Life{}}
	harness.Disrupt(t).SetEnv(map[string]string{"ALLOW_HOST_NETWORK_HOOKS": "true", "MAX_HOLD": h.maxHold.String(), "KUBE_API_QPS": "2000"})
	server := httptest.NewServer(h)
	t.Cleanup(server.Close)
	address, _ := server.Listener.Addr().(*net.TCPAddr)
	h.port = int32(address.Port)
	return h
}

// connect points a pod's port at what answers its hook.
func (h *graphHooks) connect(pod *corev1.Pod, health ownergraph.Health) {
	port := &pod.Spec.Containers[0].Ports[0].ContainerPort
	switch {
	case h.port != 0:
		h.mu.Lock()
		defer h.mu.Unlock()
		pod.Spec.HostNetwork, *port, h.failing[pod.Name] = true, h.port, health == ownergraph.Failing
	case health == ownergraph.Failing:
		*port = closedPort
	}
}

func (h *graphHooks) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	h.mu.Lock()
	defer h.mu.Unlock()
	pod, rule := r.URL.Query().Get("pod"), r.URL.Query().Get("rule")
	life := h.calls[pod]
	if life.Called.IsZero() {
		life.Called = time.Now()
	}
	if !slices.Contains(life.Rules, rule) {
		life.Rules = append(life.Rules, rule)
	}
	if h.failing[pod] {
		w.WriteHeader(http.StatusInternalServerError)
	} else {
		life.Drained = life.Called
	}
	h.calls[pod] = life
}

// lifeOf starts a pod's life with the calls of its hook.
func (h *graphHooks) lifeOf(pod *harness.Pod, events []corev1.Event) ownergraph.Life {
	if h.port != 0 {
		h.mu.Lock()
		defer h.mu.Unlock()
		return h.calls[pod.Name]
	}
	life := ownergraph.Life{Called: pod.Noted("drain"), Drained: pod.Noted("drain")}
	// A closed port keeps no log, and an Event's time is rounded down.
	life.Tried = slices.ContainsFunc(events, func(e corev1.Event) bool { return e.Reason == "HookFailed" && e.InvolvedObject.UID == pod.UID })
	return life
}

// histories tells what happened to each graph, from the audit log, the hooks and the Events.
func (b *builtGraphs) histories() []*ownergraph.History {
	events, deletes, lives, reported := b.ns.Events(""), map[string][]harness.Request{}, map[string]ownergraph.Life{}, map[string]bool{}
	for _, request := range b.ns.Deletes("") {
		deletes[request.Name] = append(deletes[request.Name], request)
	}
	for _, pod := range b.pods {
		lives[pod.Name] = b.hooks.lifeOf(pod, events)
	}
	for _, event := range events {
		if slices.Contains([]string{"TimedOut", "HookFailed", "OrderNotKept"}, event.Reason) {
			graph, _, _ := strings.Cut(event.InvolvedObject.Name, "-")
			reported[graph] = true
		}
	}
	histories := make([]*ownergraph.History, len(b.graphs))
	for n, g := range b.graphs {
		histories[n] = &ownergraph.History{Steps: b.steps[n]}
		for i, node := range g.Nodes {
			life := lives[node.Name]
			life.Deleted, life.Gone = deletedAndGone(deletes[node.Name])
			life.Reported = reported[g.Name]
			histories[n].Lives[i] = life
		}
	}
	return histories
}

// deletedAndGone reads an object's accepted deletes. A pod is gone no sooner than its node says so.
func deletedAndGone(deletes []harness.Request) (deleted, gone time.Time) {
	if len(deletes) == 0 {
		return deleted, gone
	}
	first := deletes[0]
	// The collector's delete of a held pod may arrive first, and pass only because ours overtook it.
	if i := slices.IndexFunc(deletes, func(r harness.Request) bool { return r.User == harness.FunctionUser }); i >= 0 && first.Resource == "pods" {
		first = deletes[i]
	}
	i := slices.IndexFunc(deletes, func(r harness.Request) bool {
		return !slices.Contains([]string{harness.FunctionUser, harness.CollectorUser, harness.AdminUser}, r.User)
	})
	if i < 0 {
		return first.At, first.At
	}
	return first.At, first.At.Add(min(deletes[i].At.Sub(first.At), overdueAfter))
}
