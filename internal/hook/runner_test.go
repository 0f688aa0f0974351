package hook_test

import (
	"fmt"
	"net/http"
	"testing"

	"teardown/internal/hook"
)

func TestSyncStartsOnceAndCancels(t *testing.T) {
	cancelled := make(chan struct{})
	f := newFixture(t, func(w http.ResponseWriter, r *http.Request) {
		hang(w, r)
		close(cancelled)
	})
	f.server.Start()
	runner := f.start("path: /drain, timeout: 5m")
	eventually(t, "the pod is called", func() bool { return len(f.received()) > 0 })
	runner.Sync(map[hook.Target]hook.Step{target: {Hook: f.hook("path: /drain, timeout: 5m")}})
	runner.Sync(nil)
	<-cancelled
	if results, requests := runner.Results(), f.received(); len(results) != 0 || len(requests) != 1 {
		t.Errorf("results = %v after the requests %q; want none after one", results, requests)
	}
}

func TestHangingNamespacesStarveNoOther(t *testing.T) {
	f := newFixture(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/hang" {
			hang(w, r)
		}
	})
	f.server.Start()
	pool := hook.NewPool(f, f.limits, "teardown-system")
	flood := func(namespace int) {
		hooks := map[hook.Target]hook.Step{}
		for i := range 40 {
			hooks[hook.Target{Name: fmt.Sprint("db-", i), UID: target.UID}] = hook.Step{Hook: f.hook("path: /hang, timeout: 5m")}
		}
		runner := pool.For(t.Context(), fmt.Sprint("stuck-", namespace), func() {})
		t.Cleanup(runner.Close)
		runner.Sync(hooks)
	}
	const namespaces, shared = 12, 128
	for namespace := range namespaces {
		flood(namespace)
	}
	eventually(t, "the shared slots are taken", func() bool { return len(f.received()) >= shared })

	changed := make(chan struct{}, 1)
	runner := pool.For(t.Context(), "shop", func() { changed <- struct{}{} })
	t.Cleanup(runner.Close)
	runner.Sync(map[hook.Target]hook.Step{target: {Hook: f.hook("path: /drain")}})
	mustDrain(t, runner)
	<-changed
	if hanging := len(f.received()) - 1; hanging > shared+namespaces {
		t.Errorf("%d requests are in flight; want at most %d", hanging, shared+namespaces)
	}
}
