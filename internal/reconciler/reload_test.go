package reconciler

import (
	"errors"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"teardown/config"
	"teardown/internal/ownership"
	"teardown/internal/report"
	"teardown/internal/state"
	"teardown/test/apiserver"
)

func TestTheReconcileAfterAConflictTakesInTheOtherWritersWork(t *testing.T) {
	namespace := &ownership.Object{Ref: ownership.Ref{Name: "shop", UID: "shop"}, Labels: map[string]string{config.ModeLabel: string(config.Enforce)}}
	configMaps := apiserver.New(t, "").Core().ConfigMaps(config.DefaultSystemNamespace)
	r, other := newLoader(emptyCluster(t, nil), namespace), state.NewStore(configMaps, "shop", "shop")
	r.Store = state.NewStore(configMaps, "shop", "shop")
	reconciler := Reconciler{Source: r, Writer: r.Cache, Observer: logged{report.New(apiserver.New(t, "").Core(), "", prometheus.NewRegistry(), nil)}, Clock: r.Clock}
	reconcile := func() {
		t.Helper()
		if result, err := reconciler.Reconcile(t.Context()); errors.Join(err, result.SaveErr) != nil {
			t.Fatal(err, result.SaveErr)
		}
	}
	stored := func() []schema.GroupKind {
		t.Helper()
		state, err := other.Load(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		return state.Finalized
	}
	reconcile()
	if err := errors.Join(
		r.Store.SaveFinalized(t.Context(), []schema.GroupKind{ownership.Pod}),
		other.SaveFinalized(t.Context(), []schema.GroupKind{ownership.Service}),
	); err != nil {
		t.Fatal(err)
	}

	reconcile()
	if kinds := stored(); len(kinds) != 2 || !r.Store.Behind() {
		t.Errorf("stored %v, behind = %v; want both kinds kept until Services have been searched, and another reconcile", kinds, r.Store.Behind())
	}
	reconcile()
	if kinds := stored(); len(kinds) != 0 || r.Store.Behind() {
		t.Errorf("stored %v, behind = %v; want nothing left, as no Service has a finalizer", kinds, r.Store.Behind())
	}
}
