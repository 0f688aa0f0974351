package main

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"teardown/config"
	"teardown/internal/cli/manifest"
	"teardown/internal/cli/replay"
)

// recording is a state and its events, as record would write them.
type recording struct{ state, events strings.Builder }

func setJSON(name, metadata string) string {
	return fmt.Sprintf(`{"apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": {"namespace": "shop", "name": %q, "uid": %[1]q%s}}`, name, metadata)
}

func podJSON(set string, ordinal int, metadata string) string {
	return fmt.Sprintf(`{"apiVersion": "v1", "kind": "Pod", "spec": {"nodeName": "n"}, "metadata": {"namespace": "shop", "name": "%s-%d", "uid": "%[1]s-%[2]d", "labels": {"app": %[1]q},
 "ownerReferences": [{"apiVersion": "apps/v1", "kind": "StatefulSet", "name": %[1]q, "uid": %[1]q, "controller": true, "blockOwnerDeletion": true}]%[3]s}}`, set, ordinal, metadata)
}

const deleted = `, "deletionTimestamp": "2030-01-01T12:00:00Z"`

func (r *recording) event(after time.Duration, what, object string) {
	fmt.Fprintf(&r.events, `{"specversion": "1.0", "id": "1", "source": "test", "time": %q, "type": "dev.knative.apiserver.resource.%s", "data": %s}`+"\n",
		noon.Add(after).Format(time.RFC3339Nano), what, object)
}

func (r *recording) policy(data map[string]string) {
	encoded, _ := json.Marshal(data)
	fmt.Fprintf(&r.state, `{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "config-teardown"}, "data": %s}`, encoded)
}

func (r *recording) addSet(name string, pods int) {
	r.state.WriteString(setJSON(name, ""))
	for i := range pods {
		r.state.WriteString(podJSON(name, i, ""))
	}
}

// stopPods records how long each pod of a set took to exit.
func (r *recording) stopPods(set string, pods int, at time.Duration, took func(ordinal int) time.Duration) {
	for i := range pods {
		r.event(at, "update", podJSON(set, i, deleted))
		r.event(at+took(i), "delete", podJSON(set, i, deleted))
	}
}

func (r *recording) read(t *testing.T) (*manifest.Snapshot, []replay.Change) {
	t.Helper()
	objects, err := manifest.Read([]string{"-"}, strings.NewReader(r.state.String()))
	if err != nil {
		t.Fatal(err)
	}
	state, err := manifest.NewSnapshot(objects, manifest.Selection{Namespace: "shop", Settings: config.DefaultSettings()})
	if err != nil {
		t.Fatal(err)
	}
	changes, err := replay.ReadChanges([]byte(r.events.String()))
	if err != nil {
		t.Fatal(err)
	}
	return state, changes
}

func randomRecording(random *rand.Rand) *recording {
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	stage := func(name string) string {
		return fmt.Sprintf("{name: %s, selector: app=%[1]s, %s, %s}", name,
			pick("order: ordinal", "order: reverse-ordinal, batch: 3", "order: parallel"), pick("grace: 5s", "drain: {port: 80, path: /a}", "drain: {port: 80, path: /a, onFailure: hold}",
				"drain: [{exec: [a]}, {port: 80, path: /a, until: {path: /b}}]", "drain: [{exec: [a], once: true}, {port: 80, path: /a, peer: true}]"))
	}
	r := &recording{}
	r.policy(map[string]string{
		"timeout": pick("40s", "2m", "1h"), "on-timeout": pick("kill", "release"), "on-recreate": pick("finish", "release"),
		"statefulset-order": pick("ordinal", "reverse-ordinal", "parallel"), "statefulset-batch": pick("1", "4"), "foreground": pick("", "", "", "StatefulSet"),
		"rules": pick("", fmt.Sprintf("- {name: both, selector: 'app in (a,b)', stages: [%s, %s]}", stage("a"), stage("b"))),
	})
	for _, set := range []string{"a", "b", "c"} {
		pods, at := random.IntN(25), time.Duration(random.IntN(3)*random.IntN(30))*time.Second
		r.addSet(set, pods)
		switch random.IntN(6) {
		case 0:
			r.event(at, "update", podJSON(set, 0, deleted))
			continue
		case 1:
			r.event(at, "update", setJSON(set, deleted+`, "finalizers": ["foregroundDeletion"]`))
		case 2:
			r.event(at, "update", `{"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "shop"`+deleted+`}}`)
		case 3:
			r.event(at+20*time.Second, "add", strings.Replace(setJSON(set, ""), `"uid": "`, `"uid": "new-`, 1))
			fallthrough
		default:
			r.event(at, "delete", setJSON(set, ""))
		}
		r.stopPods(set, pods, at+time.Second, func(int) time.Duration { return time.Duration(random.IntN(20)) * time.Second / 2 })
	}
	return r
}

func TestShortcutsLeaveTheTimelineAlone(t *testing.T) {
	t.Parallel()
	for seed := range uint64(40) {
		random := rand.New(rand.NewPCG(seed, 0))
		state, changes := randomRecording(random).read(t)
		timing := replay.Assumptions{DrainTime: time.Duration(random.IntN(3)*random.IntN(9)) * time.Second}
		var err error
		if timing.Answers, err = replay.ReadAnswers(fmt.Appendf(nil, "[{pod: '*-%d', request: /a, status: 500}, {request: /b, status: 503, times: 3}]", random.IntN(50))); err != nil {
			t.Fatal(err)
		}
		fast, fastErr := replay.Run(t.Context(), state, changes, timing)
		timing.NoShortcuts = true
		plain, plainErr := replay.Run(t.Context(), state, changes, timing)
		if diff := cmp.Diff(plain.Timeline.Text(), fast.Timeline.Text()); diff != "" || fastErr != nil || plainErr != nil {
			t.Fatalf("seed %d: %v, %v (-plain +with shortcuts):\n%s", seed, plainErr, fastErr, diff)
		}
	}
}

// TestAReplayOfMixedReasonsEnds also holds it to the batch, and to every yes that an evictor was given.
func TestAReplayOfMixedReasonsEnds(t *testing.T) {
	t.Parallel()
	for seed := range uint64(100) {
		random, r := rand.New(rand.NewPCG(seed, 0)), &recording{}
		batch := 1 + random.IntN(2)
		r.policy(map[string]string{"rules": fmt.Sprintf("- {name: both, selector: 'app in (a,b)', stages: [{name: all, batch: %d, drain: {when: [%s], exec: [a]}}]}",
			batch, "delete, scale-in, scale-to-zero, eviction")})
		r.addSet("a", 4)
		r.addSet("b", 4)
		for range 6 {
			set, at := string(rune('a'+random.IntN(2))), time.Duration(random.IntN(40))*time.Second
			switch random.IntN(7) {
			case 0:
				r.event(at, "delete", setJSON(set, ""))
			case 1, 2:
				r.event(at, "update", strings.TrimSuffix(setJSON(set, ""), "}")+fmt.Sprintf(`, "spec": {"replicas": %d}}`, random.IntN(5)))
			default:
				r.event(at, "add", fmt.Sprintf(`{"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"namespace": "shop", "name": "%s-%d"}}`, set, random.IntN(4)))
			}
		}
		state, changes := r.read(t)
		// Only a replay that never ends uses this up.
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		played, err := replay.Run(ctx, state, changes, replay.Assumptions{DrainTime: 7 * time.Second, StopTime: new(2 * time.Second)})
		cancel()
		begun := map[string]bool{}
		for _, action := range played.Timeline {
			switch {
			case action.Action == replay.Drain || strings.HasPrefix(action.Message, "yes"):
				begun[action.Name] = true
			case action.Action == replay.Gone:
				delete(begun, action.Name)
			}
			if len(begun) > batch {
				err = fmt.Errorf("%v are out of service at %vs", begun, action.At)
			}
		}
		// Nothing here waits for a timeout.
		if err != nil || len(begun) > 0 || slices.ContainsFunc(played.Timeline, func(a replay.Action) bool { return a.At > 600 }) {
			t.Fatalf("seed %d: %v, and %v stay:\n%s", seed, err, begun, strings.Join(played.Timeline.Text(), "\n"))
		}
	}
}

var largePolicies = map[string]map[string]string{
	"ordered":  {"timeout": "6h"},
	"parallel": {"statefulset-order": "parallel"},
	"drained":  {"timeout": "6h", "rules": "- {name: db, selector: app=db, stages: [{name: all, order: ordinal, drain: {port: 80, path: /drain}}]}"},
}

// largeRecording deletes a StatefulSet beside a live one of the same size. No two pods exit at the same moment.
func largeRecording(policy map[string]string, pods int) *recording {
	r := &recording{}
	r.policy(policy)
	r.addSet("db", pods)
	r.addSet("live", pods)
	r.event(0, "delete", setJSON("db", ""))
	r.stopPods("db", pods, time.Second, func(ordinal int) time.Duration { return time.Second + time.Duration(ordinal)*time.Microsecond })
	return r
}

func TestPodsThatStopTogetherReplayInLinearTime(t *testing.T) {
	t.Parallel()
	work := func(pods int) int {
		state, changes := largeRecording(largePolicies["parallel"], pods).read(t)
		played, err := replay.Run(t.Context(), state, changes, replay.Assumptions{})
		if err != nil {
			t.Fatal(err)
		}
		return played.Reconciled
	}
	if few, many := work(20), work(200); few == 0 || many > 12*few {
		t.Errorf("the reconciles look at %d objects for 20 pods, and at %d for 200", few, many)
	}
}

func BenchmarkReplayPods(b *testing.B) {
	for name, policy := range largePolicies {
		b.Run(name, func(b *testing.B) {
			bySize(b, map[string]int{"parallel": 1000, "ordered": 100, "drained": 100}[name], 0, func(n int) (string, map[string]string) {
				r := largeRecording(policy, n)
				return "replay events --state state", map[string]string{"events": r.events.String(), "state": r.state.String()}
			})
		})
	}
}
