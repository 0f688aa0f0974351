//go:build e2e

package e2e

import (
	"encoding/json"
	"net"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"

	"teardown/config"
	"teardown/eventing"
	"teardown/test/harness"
)

// resultSink records the types of one namespace's results, by subject. It answers
// nothing until answer is closed.
type resultSink struct {
	namespace string
	answer    chan struct{}

	mu    sync.Mutex
	types map[string][]string
}

func (s *resultSink) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	e, err := eventing.Decode(r)
	var data struct{ Namespace string }
	if err != nil || json.Unmarshal(e.Data(), &data) != nil {
		w.WriteHeader(http.StatusBadRequest)
		return
	}
	select {
	case <-s.answer:
	case <-r.Context().Done():
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if data.Namespace == s.namespace && !slices.Contains(s.types[e.Subject()], e.Type()) {
		s.types[e.Subject()] = append(s.types[e.Subject()], e.Type())
	}
}

func (s *resultSink) received(subject string) []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.types[subject])
}

func TestResultsAndMetrics(t *testing.T) {
	function := harness.Disrupt(t)
	harness.Need(t, harness.Kubelet)
	ns := harness.NewNamespace(t, config.Strict, harness.Policy{config.KeyTimeout: "4s", config.KeyOnTimeout: "kill"})
	sink := &resultSink{namespace: ns.Name, answer: make(chan struct{}), types: map[string][]string{}}
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", net.JoinHostPort(harness.NodeIP, "0"))
	harness.Check(t, err)
	server := httptest.NewUnstartedServer(sink)
	harness.Check(t, server.Listener.Close())
	server.Listener = listener
	server.Start()
	defer server.Close()

	quick, stubborn := harness.Workload{Name: "quick"}, harness.Workload{Name: "stubborn", Replicas: 2, Grace: 6, Linger: harness.Forever}
	quickSet, stubbornSet := ns.Create(quick.StatefulSet()), ns.Create(stubborn.StatefulSet())
	function.SetEnv(map[string]string{"K_SINK": server.URL})
	startBystander(t, ns)
	pods := slices.Concat(ns.WaitPods(quick.Selector(), 1), ns.WaitPods(stubborn.Selector(), 2))

	// This whole teardown happens while the sink hangs.
	provokeReconcile(ns)
	close(sink.answer)

	ns.Delete(quickSet)
	ns.Delete(stubbornSet)
	ns.WaitDead(pods...)
	for subject, end := range map[string]string{"StatefulSet/quick": "dev.teardown.completed", "StatefulSet/stubborn": "dev.teardown.failed"} {
		harness.Eventually(t, "the results of "+subject, func() bool { return len(sink.received(subject)) >= 2 })
		if diff := cmp.Diff([]string{"dev.teardown.started", end}, sink.received(subject)); diff != "" {
			t.Errorf("%s (-want +got):\n%s", subject, diff)
		}
	}
	// An end is counted once its Event is written, which may be after its result has come.
	for _, series := range []string{`teardown_teardowns_total{outcome="completed"}`, `teardown_teardowns_total{outcome="timed_out"}`, "teardown_duration_seconds_count"} {
		harness.Eventually(t, series+" to count", func() bool { return harness.Sum(t, function.Metrics(), regexp.QuoteMeta(series)) > 0 })
	}
}
