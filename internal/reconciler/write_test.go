package reconciler

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/types"
	clocktesting "k8s.io/utils/clock/testing"

	"teardown/internal/ownership"
	"teardown/internal/planner"
	"teardown/internal/report"
	"teardown/test/apiserver"
)

// recordedWrites notes whom each write is for. Those to finalizers end in err.
type recordedWrites struct {
	Writer
	names []string
	err   error
}

func (w *recordedWrites) Delete(_ context.Context, _ *ownership.Graph, deletes []planner.Delete, _ func() bool) []error {
	for _, d := range deletes {
		w.names = append(w.names, d.Object.Name)
	}
	return make([]error, len(deletes))
}

func (w *recordedWrites) Finalize(_ context.Context, change planner.FinalizerChange) error {
	w.names = append(w.names, change.Object.Name)
	return w.err
}

func TestOwnersGiveWayBeforeAnyDeleteAndHoldNoneUp(t *testing.T) {
	object := func(name string) *ownership.Object {
		return &ownership.Object{Ref: ownership.Ref{Name: name, UID: types.UID(name)}}
	}
	d := Decision{
		Input: planner.Input{Graph: ownership.NewGraph(object("shop"), nil, nil)},
		Plan: planner.Plan{
			Deletes: []planner.Delete{{Object: object("second-owner")}},
			Finalizers: []planner.FinalizerChange{
				{Object: object("other")}, {Object: object("a"), BeforeDeletes: true}, {Object: object("b"), BeforeDeletes: true},
			},
		},
	}
	busy := errors.New("the API server is busy")
	for name, c := range map[string]struct {
		err         error
		interrupted bool
		want        []string
	}{
		"in time":              {nil, false, []string{"a", "b", "second-owner", "other"}},
		"failing":              {busy, false, []string{"a", "b", "second-owner", "other"}},
		"out of time":          {nil, true, []string{"a", "other"}},
		"failing, out of time": {busy, true, []string{"a", "second-owner", "other"}},
	} {
		t.Run(name, func(t *testing.T) {
			writer := &recordedWrites{err: c.err}
			r := Reconciler{
				Writer: writer, Observer: logged{report.New(apiserver.New(t, "").Core(), "", prometheus.NewRegistry(), nil)},
				Clock: clocktesting.NewFakePassiveClock(time.Time{}), Interrupted: func() bool { return c.interrupted },
			}
			if result := r.write(t.Context(), d); !slices.Equal(writer.names, c.want) || !result.Again {
				t.Errorf("wrote to %v, want %v and another reconcile (%v)", writer.names, c.want, result.Again)
			}
		})
	}
}
