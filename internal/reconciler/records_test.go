package reconciler

import (
	"testing"

	"k8s.io/apimachinery/pkg/types"

	"teardown/internal/ownership"
	"teardown/internal/planner"
)

func TestAMemberThatHasLeftItsRecordMayBeGoneUnlessNoneIs(t *testing.T) {
	graph := ownership.NewGraph(&ownership.Object{}, []*ownership.Object{{Ref: ownership.Ref{UID: "pod"}}}, nil)
	known := []planner.Record{{Key: "db", Pods: map[types.UID]planner.Member{"pod": {Phase: planner.Waiting}}}}
	for name, c := range map[string]struct {
		stored []planner.Record
		want   bool
	}{
		"it is spared":         {[]planner.Record{{Key: "db"}}, false},
		"a pod is gone":        {[]planner.Record{{Key: "db", Tally: planner.Tally{Gone: 1}}}, true},
		"the teardown is over": {nil, true},
	} {
		if got := lags(graph, known, c.stored); got != c.want {
			t.Errorf("%s: the graph lags: %v, want %v", name, got, c.want)
		}
	}
}
