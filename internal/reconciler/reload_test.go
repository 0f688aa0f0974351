package reconciler

import (
	"errors"
	"testing"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"teardown/config"
	"teardown/internal/kube/kubetest"
	"teardown/internal/ownership"
	"teardown/internal/state"
)

func TestPassAfterAConflictTakesInTheOtherWritersWork(t *testing.T) {
	namespace := &ownership.Object{Ref: ownership.Ref{Name: "shop", UID: "shop"}, Labels: map[string]string{config.ModeLabel: string(config.Enforce)}}
	configMaps := kubetest.NewCore().ConfigMaps(config.DefaultSystemNamespace)
	r, other := newRunner(t, emptyCluster(t, nil), namespace.Ref), state.NewStore(configMaps, "shop", "shop")
	r.store = state.NewStore(configMaps, "shop", "shop")
	woken := false
	r.changed = func() { woken = true }
	pass := func() {
		t.Helper()
		if d, err := r.decideAndStore(t.Context(), Request{Namespace: namespace}); errors.Join(err, d.storeErr) != nil {
			t.Fatal(err, d.storeErr)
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
	pass()
	if err := errors.Join(
		r.store.SaveFinalized(t.Context(), []schema.GroupKind{ownership.Pod}),
		other.SaveFinalized(t.Context(), []schema.GroupKind{ownership.Service}),
	); err != nil {
		t.Fatal(err)
	}

	pass()
	if kinds := stored(); len(kinds) != 2 || !woken {
		t.Errorf("stored %v, woken = %v; want both kinds kept until Services have been searched, and another pass", kinds, woken)
	}
	pass()
	if kinds := stored(); len(kinds) != 0 || r.store.Behind() {
		t.Errorf("stored %v, behind = %v; want nothing left, as no Service has a finalizer", kinds, r.store.Behind())
	}
}
