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
	"teardown/test/kubetest"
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

func TestAnOwnerGivesWayBeforeAnyDeleteAndHoldsNoneUp(t *testing.T) {
	object := func(name string) *ownership.Object {
		return &ownership.Object{Ref: ownership.Ref{Name: name, UID: types.UID(name)}}
	}
	d := Decision{
		Input: planner.Input{Graph: ownership.NewGraph(object("shop"), nil, nil)},
		Plan: planner.Plan{
			Deletes:    []planner.Delete{{Object: object("second-owner")}},
			Finalizers: []planner.FinalizerChange{{Object: object("other")}, {Object: object("owner"), BeforeDeletes: true}},
		},
	}
	for _, err := range []error{nil, errors.New("the API server is busy")} {
		writer := &recordedWrites{err: err}
		r := Reconciler{Writer: writer, Observer: logged{report.New(kubetest.NewCore(), "", prometheus.NewRegistry(), nil)}, Clock: clocktesting.NewFakePassiveClock(time.Time{})}
		r.write(t.Context(), d)
		if want := []string{"owner", "second-owner", "other"}; !slices.Equal(writer.names, want) {
			t.Errorf("with the finalizers' result %v, wrote to %v, want %v", err, writer.names, want)
		}
	}
}
