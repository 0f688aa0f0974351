// Package storetest checks how writers share the store. The unit tests run it on a
// fake API server, and the end-to-end tests on a real one.
package storetest

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	corev1 "k8s.io/client-go/kubernetes/typed/core/v1"

	"teardown/config"
	"teardown/internal/ownership"
	"teardown/internal/planner"
	"teardown/internal/state"
)

// TwoWriters runs every case, each on the state of a namespace of its own.
func TwoWriters(t *testing.T, configMaps corev1.ConfigMapInterface) {
	t.Helper()
	for name, run := range map[string]func(a, b *writer){
		"a-stale-write-is-refused":  staleWriteIsRefused,
		"a-stale-end-is-refused":    staleEndIsRefused,
		"finished-stays-finished":   finishedStaysFinished,
		"a-second-start-is-refused": secondStartIsRefused,
		"a-voided-write-is-undone":  voidedWriteIsUndone,
		"kinds-are-a-union":         kindsAreAUnion,
		"policies-agree":            policiesAgree,
		"clear-follows-changes":     clearFollowsChanges,
	} {
		t.Run(name, func(t *testing.T) {
			a, b := newWriter(t, configMaps, name), newWriter(t, configMaps, name)
			a.State = state.State{Teardowns: []planner.Record{record(0)}, Policies: []state.KeptPolicy{policy("1m")}, Finalized: []schema.GroupKind{ownership.Service}}
			a.save()
			b.reload()
			run(a, b)
		})
	}
}

func staleWriteIsRefused(a, b *writer) {
	a.drain("0").save()
	b.drain("1").mustBeTaken()
	b.reload()
	b.equal("drained in memory", []types.UID{"0"}, drained(b.Teardowns[0]))
	b.drain("1").save()
	a.mustHaveStored("0", "1")
	mustSettle(a, b)
}

func staleEndIsRefused(a, b *writer) {
	b.drain("joiner").save()
	a.Teardowns = nil
	a.mustBeTaken()
	a.mustHaveStored("joiner")
}

func finishedStaysFinished(a, b *writer) {
	a.Teardowns = nil
	a.save()
	b.drain("0").mustBeTaken()
	b.reload()
	b.equal("records in memory", 0, len(b.Teardowns))
	b.Teardowns = []planner.Record{record(1)}
	b.save()
	b.equal("the key's next teardown", b.Teardowns, b.stored().Teardowns)
}

func secondStartIsRefused(a, b *writer) {
	a.Teardowns, b.Teardowns = append(a.Teardowns, record(1)), append(b.Teardowns, record(2))
	a.Teardowns[1].Key, b.Teardowns[1].Key = "rule/web", "rule/web"
	a.save()
	b.Teardowns = append(b.Teardowns, planner.Record{Key: "rule/next", Stored: true})
	b.mustBeTaken()
	b.equal("records, one of them written beside the conflict", 3, len(b.stored().Teardowns))
	b.Teardowns = b.Teardowns[:2]
	b.mustBeTaken()
	mustSettle(a, b)
	b.equal("adopted", a.Teardowns, b.Teardowns)
}

// Each begins a pod of another group, and the two may share a disruption budget.
func voidedWriteIsUndone(a, b *writer) {
	before := b.Teardowns
	for w, key := range map[*writer]planner.TeardownKey{a: "rule/a", b: "rule/b"} {
		begun := planner.Member{Phase: planner.Draining, Began: start(0), Request: &planner.Request{By: planner.ByEviction}}
		w.Teardowns = append(slices.Clip(w.Teardowns), planner.Record{Key: key, Stored: true, Pods: map[types.UID]planner.Member{types.UID(key): begun}})
		w.save()
	}
	b.equal("confirmed", false, b.store.Confirm(b.t.Context()) == nil)
	b.Teardowns = before
	b.reload()
	b.save()
	a.must(a.store.Confirm(a.t.Context()))
	a.equal("records", 2, len(a.stored().Teardowns))
}

func kindsAreAUnion(a, b *writer) {
	c := newWriter(a.t, a.configMaps, a.namespace)
	c.reload()
	a.Finalized, b.Finalized, c.Finalized = append(a.Finalized, ownership.Deployment), append(b.Finalized, ownership.StatefulSet), nil
	a.save()
	b.save()
	c.save()
	a.equal("kinds", []schema.GroupKind{ownership.Deployment, ownership.Service, ownership.StatefulSet}, a.stored().Finalized)
	mustSettle(a, b)
}

// Only a sees the policy's last content, and each events its deletion at another time.
func policiesAgree(a, b *writer) {
	a.Policies[0] = policy("2m")
	a.save()
	a.Policies[0].MissingSince, b.Policies[0].MissingSince = start(1), start(2)
	a.save()
	b.save()
	want := slices.Clone(a.Policies)
	mustSettle(a, b)
	b.equal("in memory", want, b.Policies)
	b.equal("stored", want, b.stored().Policies)
}

func clearFollowsChanges(a, b *writer) {
	b.Policies[0] = policy("2m")
	b.drain("joiner").save()
	a.must(a.store.Clear(a.t.Context()))
	a.equal("state", state.State{}, a.stored())
}

// mustSettle requires that writers with nothing new to say write nothing.
func mustSettle(a, b *writer) {
	a.t.Helper()
	before := a.versions()
	for _, w := range []*writer{a, b, a, b} {
		w.reload()
		w.save()
	}
	a.equal("versions", before, a.versions())
}

func start(minute int) time.Time { return time.Date(2026, 1, 1, 0, minute, 0, 0, time.UTC) }

func record(minute int) planner.Record {
	return planner.Record{Key: "rule/db", Started: start(minute), Stored: true, Pods: map[types.UID]planner.Member{"0": {}, "1": {}, "2": {}, "3": {}}}
}

func policy(timeout string) state.KeptPolicy {
	return state.KeptPolicy{Source: config.Source{Name: config.PolicyName, Data: map[string]string{"timeout": timeout}}}
}

func drained(record planner.Record) []types.UID {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(record.Pods)), func(uid types.UID) bool { return record.Pods[uid].Ending != planner.DrainedEnding })
}

// writer is a replica, or a command, with what it has in memory.
type writer struct {
	state.State
	t          *testing.T
	configMaps corev1.ConfigMapInterface
	namespace  string
	store      *state.Store
}

func newWriter(t *testing.T, configMaps corev1.ConfigMapInterface, namespace string) *writer {
	return &writer{t: t, configMaps: configMaps, namespace: namespace, store: state.NewStore(configMaps, namespace, "uid")}
}

func (w *writer) must(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

func (w *writer) equal(what string, want, got any) {
	w.t.Helper()
	if diff := cmp.Diff(want, got, cmp.AllowUnexported(planner.Member{})); diff != "" {
		w.t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func (w *writer) save() {
	w.t.Helper()
	ctx := w.t.Context()
	w.must(errors.Join(w.store.SaveTeardowns(ctx, w.Teardowns), w.store.SavePolicies(ctx, w.Policies), w.store.SaveFinalized(ctx, w.Finalized)))
}

func (w *writer) reload() {
	w.t.Helper()
	state, err := w.store.Reload(w.t.Context(), w.State)
	w.must(err)
	w.State = state
}

func (w *writer) drain(pod types.UID) *writer {
	record := &w.Teardowns[0]
	record.Pods = maps.Clone(record.Pods)
	record.Pods[pod] = planner.Member{Ending: planner.DrainedEnding}
	return w
}

func (w *writer) mustBeTaken() {
	w.t.Helper()
	if err := w.store.SaveTeardowns(w.t.Context(), w.Teardowns); !errors.Is(err, state.ErrTaken) {
		w.t.Fatalf("a write over another writer's: %v, want ErrTaken", err)
	}
}

// stored is what a process that starts now would find.
func (w *writer) stored() state.State {
	w.t.Helper()
	fresh := newWriter(w.t, w.configMaps, w.namespace)
	fresh.reload()
	return fresh.State
}

func (w *writer) mustHaveStored(drainedPods ...types.UID) {
	w.t.Helper()
	records := w.stored().Teardowns
	if len(records) != 1 {
		w.t.Fatalf("stored: %+v; want one record", records)
	}
	w.equal("drained", drainedPods, drained(records[0]))
}

func (w *writer) versions() (versions []string) {
	w.t.Helper()
	list, err := w.configMaps.List(w.t.Context(), metav1.ListOptions{LabelSelector: "teardown.dev/stored"})
	w.must(err)
	for i := range list.Items {
		versions = append(versions, fmt.Sprint(list.Items[i].Name, "@", list.Items[i].ResourceVersion))
	}
	return slices.Sorted(slices.Values(versions))
}
