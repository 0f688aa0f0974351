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

func TestAMembersOwnerIsReadOnlyAsOftenAsItMatters(t *testing.T) {
	for _, c := range []struct {
		reason config.Reason
		claim  string
		want   int32
	}{{config.ReasonEviction, "this", 2}, {config.ReasonScaleIn, "this", 20}, {config.ReasonScaleIn, "other", 10}} {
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
		l.Clock, l.Replica, l.stored.Teardowns = clock, "this", []planner.Record{{
			Claim: planner.Claim{Replica: c.claim, Until: clock.Now().Add(time.Second)},
			Rule:  config.Rule{Stages: []config.Stage{{Batch: 1}}},
			Pods: map[types.UID]planner.Member{"db-0": {Phase: planner.Gone, Reason: c.reason, Place: &planner.Place{
				Owner: ownership.Ref{APIVersion: "apps/v1", Kind: "StatefulSet", Name: "db", UID: "db"},
			}}},
		}}

		for range 20 {
			l.input(t.Context(), planner.Input{Graph: ownership.NewGraph(namespace, nil, nil)})
			clock.SetTime(clock.Now().Add(100 * time.Millisecond))
		}

		if got := reads.Load(); got != c.want {
			t.Errorf("%+v: 20 reconciles in 2s read the owner %d times", c, got)
		}
	}
}
