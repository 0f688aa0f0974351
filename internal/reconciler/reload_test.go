package reconciler

import (
	"errors"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"teardown/config"
	"teardown/internal/hook"
	"teardown/internal/ownership"
	"teardown/internal/planner"
	"teardown/internal/policy"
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

func TestAnotherReplicasRecordCostsNoReadOfThePolicy(t *testing.T) {
	namespace := &ownership.Object{Ref: ownership.Ref{Name: "shop", UID: "shop"}, Labels: map[string]string{config.ModeLabel: string(config.Enforce)}}
	env := newLoader(emptyCluster(t, map[string]string{"timeout": "1m"}), namespace).Environment
	shared := Shared{Environment: env, Hooks: hook.NewPool(env.Client, env.Settings), Reporter: report.New(apiserver.New(t, "").Core(), "", prometheus.NewRegistry(), func(report.Milestone) {})}
	c := NewController(t.Context(), shared, namespace, new(policy.Memo), func() {})
	t.Cleanup(c.Close)
	trigger := Trigger{Namespace: namespace, Recorded: true}
	_, err := c.Reconcile(t.Context(), trigger)
	_, unchanged := env.Client.Core.ConfigMaps("shop").Patch(t.Context(), config.PolicyName, types.MergePatchType, []byte(`{"data": {"timeout": "2m"}}`), metav1.PatchOptions{})
	if err = errors.Join(err, unchanged, env.storeOf(namespace.Ref).SaveTeardowns(t.Context(), []planner.Record{{Key: "foreground/theirs", Stored: true}})); err != nil {
		t.Fatal(err)
	}

	result, err := c.Reconcile(t.Context(), trigger)

	if in := result.Input; err != nil || len(in.Records) != 1 || in.Policy.Timeout != time.Minute {
		t.Errorf("%v, with %d records and the timeout %v; want their record, and the policy as it was read before", err, len(in.Records), in.Policy.Timeout)
	}
}
