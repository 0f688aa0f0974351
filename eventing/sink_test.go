package eventing

import (
	"context"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cloudevents/sdk-go/v2/event"
	"github.com/google/go-cmp/cmp"

	"teardown/internal/ownership"
	"teardown/internal/planner"
	"teardown/internal/report"
)

func result(outcome planner.Outcome) report.Milestone {
	return report.Milestone{Namespace: "shop", At: time.Now(), Summary: planner.Summary{
		Key: "owner/1", Subject: ownership.Ref{Kind: "StatefulSet", Name: "db\r\nX-Injected: 1"}, Pods: 3, Outcome: outcome,
	}}
}

func TestResultsArriveInOrderAfterARetryAndCannotLoopBack(t *testing.T) {
	received := make(chan event.Event, 8)
	var requests atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		e, err := Decode(r)
		if requests.Add(1) == 1 || err != nil {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		received <- e
	}))
	defer server.Close()
	sink := NewSink(server.URL, "")
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() { sink.Run(ctx) })
	defer running.Wait()
	defer cancel()

	outcomes := []planner.Outcome{"", planner.CompletedOutcome, planner.ReleasedOutcome, planner.TimedOutOutcome, planner.IncompleteOutcome}
	for _, outcome := range outcomes {
		sink.Add(result(outcome))
	}
	var types []string
	for range outcomes {
		e := <-received
		types = append(types, e.Type())
		if namespace, err := NamespaceOf(e); namespace != "" || IsPing(e) || err != nil {
			t.Errorf("a %s event that came back would be a request, or an error: %v", e.Type(), err)
		}
		if e.Subject() != "StatefulSet/db%0D%0AX-Injected:%201" || !strings.Contains(string(e.Data()), `"pods":3`) {
			t.Errorf("unexpected event:\n%s", e)
		}
	}
	want := []string{"dev.teardown.started", "dev.teardown.completed", "dev.teardown.completed", "dev.teardown.failed", "dev.teardown.failed"}
	if diff := cmp.Diff(want, types); diff != "" {
		t.Errorf("types (-want +got):\n%s", diff)
	}
}

func TestASinkThatTakesNothingBlocksNobody(t *testing.T) {
	sink := NewSink("http://127.0.0.1/never-called", "")
	for i := range maxQueuedResults + 1 {
		if queued := sink.Add(result("")); queued != (i < maxQueuedResults) {
			t.Fatalf("result %d: queued = %v", i, queued)
		}
	}
}
