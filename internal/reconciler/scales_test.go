package reconciler

import (
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"
	clocktesting "k8s.io/utils/clock/testing"

	"teardown/config"
	"teardown/internal/kube"
	"teardown/internal/ownership"
	"teardown/internal/planner"
	"teardown/test/apiserver"
)

func TestTheOwnerOfAPodThatAwaitsItsReplacementIsReadOnceASecond(t *testing.T) {
	for reason, want := range map[config.Reason]int32{config.ReasonEviction: 2, config.ReasonScaleIn: 20} {
		var reads atomic.Int32
		api := apiserver.New(t, "")
		api.Mux.HandleFunc("GET /apis/apps/v1/namespaces/shop/statefulsets/db", func(w http.ResponseWriter, r *http.Request) {
			reads.Add(1)
			http.NotFound(w, r)
		})
		client, err := kube.NewClient(api.Config(), 100)
		if err != nil {
			t.Fatal(err)
		}
		namespace, clock := &ownership.Object{Ref: ownership.Ref{Name: "shop"}}, clocktesting.NewFakePassiveClock(time.Now())
		l := newLoader(client, namespace)
		l.Clock, l.stored.Teardowns = clock, []planner.Record{{
			Rule: config.Rule{Stages: []config.Stage{{Batch: 1}}},
			Pods: map[types.UID]planner.Member{"db-0": {Phase: planner.Gone, Reason: reason, Place: &planner.Place{
				Owner: ownership.Ref{APIVersion: "apps/v1", Kind: "StatefulSet", Name: "db", UID: "db"},
			}}},
		}}

		for range 20 {
			l.input(t.Context(), planner.Input{Graph: ownership.NewGraph(namespace, nil, nil)})
			clock.SetTime(clock.Now().Add(100 * time.Millisecond))
		}

		if got := reads.Load(); got != want {
			t.Errorf("after a %s, 20 reconciles in 2s read the owner %d times, want %d", reason, got, want)
		}
	}
}
