package hook_test

import (
	"net/http"
	"testing"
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
	runner.SyncSteps(drainOf(f.hook("path: /drain, timeout: 5m")))
	runner.SyncSteps()
	<-cancelled
	if results, requests := runner.Results(), f.received(); len(results) != 0 || len(requests) != 1 {
		t.Errorf("results = %v after the requests %q; want none after one", results, requests)
	}
}
