package state

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"

	"teardown/config"
	"teardown/internal/ownership"
	"teardown/internal/planner"
	"teardown/test/apiserver"
)

func newConfigMaps(t *testing.T) typedcorev1.ConfigMapInterface {
	t.Helper()
	return apiserver.New(t, "").Core().ConfigMaps(config.DefaultSystemNamespace)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func load(t *testing.T, store *Store) State {
	t.Helper()
	state, err := store.Load(t.Context())
	must(t, err)
	return state
}

func stored(t *testing.T, configMaps typedcorev1.ConfigMapInterface) []corev1.ConfigMap {
	t.Helper()
	list, err := configMaps.List(t.Context(), metav1.ListOptions{})
	must(t, err)
	return list.Items
}

func record(pods int) planner.Record {
	r := planner.Record{Key: "owner/1", Started: time.Unix(1e9, 0).UTC(), Stored: true, Pods: map[types.UID]planner.Member{}}
	for i := range pods {
		r.Pods[types.UID(fmt.Sprintf("%036d", i))] = planner.Member{Reason: config.ReasonDelete, Phase: planner.Waiting, Batch: i}
	}
	return r
}

func TestAnotherProcessFindsTheStateAndANamesakeDoesNot(t *testing.T) {
	configMaps := newConfigMaps(t)
	want := State{
		Teardowns: []planner.Record{record(2)},
		Policies:  []KeptPolicy{{Source: config.Source{Namespace: "shop", Name: config.PolicyName, Data: map[string]string{"timeout": "5m"}}}},
		Finalized: []schema.GroupKind{ownership.Deployment, ownership.Service},
	}
	first := NewStore(configMaps, "shop", "uid")
	must(t, first.SaveTeardowns(t.Context(), []planner.Record{record(2), {Key: "owner/unstored"}}))
	must(t, first.SavePolicies(t.Context(), want.Policies))
	must(t, first.SaveFinalized(t.Context(), want.Finalized))

	second := NewStore(configMaps, "shop", "uid")
	later := record(5)
	later.Started = later.Started.Add(time.Millisecond)
	if err := second.SaveTeardowns(t.Context(), []planner.Record{later}); !errors.Is(err, ErrTaken) {
		t.Errorf("a second start of the same teardown: %v, want ErrTaken", err)
	}
	if diff := cmp.Diff(want, load(t, second), cmp.AllowUnexported(planner.Member{})); diff != "" {
		t.Errorf("state (-want +got):\n%s", diff)
	}
	must(t, NewStore(configMaps, "blog", "other").SaveFinalized(t.Context(), want.Finalized))
	namesake := NewStore(configMaps, "shop", "another uid")
	if diff := cmp.Diff(State{}, load(t, namesake)); diff != "" {
		t.Errorf("a new namespace of the same name inherits:\n%s", diff)
	}
	must(t, namesake.Clear(t.Context()))
	if left, err := Namespaces(t.Context(), configMaps); err != nil || !cmp.Equal(left, []string{"blog"}) {
		t.Errorf("left: %v, %v; want only blog", left, err)
	}
}

func TestARecordFitsAtAnySize(t *testing.T) {
	for pods, wantPods := range map[int]int{10000: 10000, 50000: 0} {
		configMaps := newConfigMaps(t)
		store := NewStore(configMaps, "shop", "uid")
		must(t, store.SaveTeardowns(t.Context(), []planner.Record{record(pods)}))
		got := load(t, store).Teardowns[0]
		if size := len(stored(t, configMaps)[0].Data[dataKey]); size > maxBytes || len(got.Pods) != wantPods || !got.Started.Equal(record(0).Started) {
			t.Errorf("%d pods: %d bytes, %d pods kept, started %v", pods, size, len(got.Pods), got.Started)
		}
	}
}

func TestALaterReleasesEntryIsKeptAndADamagedOneRemoved(t *testing.T) {
	configMaps := newConfigMaps(t)
	for name, data := range map[string]string{"later": `{"version":3,"teardown":[]}`, "damaged": `{"version":1,"teardown":{`} {
		_, err := configMaps.Create(t.Context(), &corev1.ConfigMap{
			ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{kindLabel: "teardown", NamespaceLabel: "shop"}},
			Data:       map[string]string{dataKey: data},
		}, metav1.CreateOptions{})
		must(t, err)
	}
	store := NewStore(configMaps, "shop", "")
	if state := load(t, store); len(state.Teardowns) > 0 {
		t.Errorf("loaded %+v", state)
	}
	must(t, store.Clear(t.Context()))
	if left := stored(t, configMaps); len(left) != 1 || left[0].Name != "later" {
		t.Errorf("left: %v", left)
	}
}
