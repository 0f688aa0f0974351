package state

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"teardown/internal/planner"
)

func sample(t *testing.T, file string) string {
	t.Helper()
	data, err := os.ReadFile(file)
	must(t, err)
	var compact bytes.Buffer
	must(t, json.Compact(&compact, data))
	return compact.String()
}

// What a release stored has to open whole in every later one: never edit the files of
// testdata/v*. Each reads as itself, or as its namesake in testdata/migrated.
func TestStoredFormatsOpenWhole(t *testing.T) {
	files, err := filepath.Glob("testdata/v*/*.json")
	if err != nil || len(files) < 3 {
		t.Fatalf("samples: %v, %v", files, err)
	}
	for _, file := range files {
		want := sample(t, file)
		e, err := decode(&corev1.ConfigMap{Data: map[string]string{dataKey: want}})
		must(t, err)
		if e.Teardown != nil && e.Version < formatVersion {
			e.Version, want = formatVersion, sample(t, filepath.Join("testdata/migrated", filepath.Base(file)))
		}
		got, err := json.Marshal(e)
		must(t, err)
		if diff := cmp.Diff(want, string(got)); diff != "" {
			t.Errorf("%s (-want +read):\n%s", file, diff)
		}
	}
}

func TestTheRecordsOfOneGroupMigrateToOne(t *testing.T) {
	configMaps := newConfigMaps(t)
	for _, name := range []string{"scale-in", "eviction"} {
		_, err := configMaps.Create(t.Context(), &corev1.ConfigMap{
			ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{kindLabel: "teardown", NamespaceLabel: "shop"}},
			Data:       map[string]string{dataKey: sample(t, "testdata/v1/"+name+".json")},
		}, metav1.CreateOptions{})
		must(t, err)
	}
	store := NewStore(configMaps, "shop", "namespace")
	records := load(t, store).Teardowns
	must(t, store.SaveTeardowns(t.Context(), records))
	if left := stored(t, configMaps); len(left) != 1 || !strings.HasPrefix(left[0].Data[dataKey], `{"version":2`) {
		t.Fatalf("stored: %+v; want one record of version 2", left)
	}
	phases := map[string]planner.Phase{}
	for uid, member := range load(t, store).Teardowns[0].Pods {
		phases[string(uid)+" for "+string(member.Reason)] = member.Phase
	}
	want := map[string]planner.Phase{
		"begun for scale-in": planner.Draining, "queued for scale-in": planner.Waiting, "drained for eviction": planner.Stopping, "refused for eviction": planner.Waiting,
	}
	if diff := cmp.Diff(want, phases); diff != "" {
		t.Errorf("members (-want +got):\n%s", diff)
	}
}
