package reaper_test

import (
	gocmp "cmp"
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"

	"teardown/config"
	"teardown/internal/reaper"
	"teardown/test/apiserver"
)

// newWorld has a namespace named after each mode, and a clock that stands at now.
func newWorld(t *testing.T, now time.Time) *world {
	t.Helper()
	w := &world{api: apiserver.Start(t, "{apiVersion: v1, kind: Namespace, metadata: {name: default}}"), now: now.Truncate(time.Second), containers: map[string]string{}, reads: map[string]int{}}
	for _, mode := range []config.Mode{config.Enforce, config.Strict, config.Observe} {
		w.api.Apply(fmt.Sprintf("{apiVersion: v1, kind: Namespace, metadata: {name: %s, labels: {%s: %[1]s}}}", mode, config.ModeLabel))
	}
	w.restrict(t)
	return w
}

type pod struct {
	name, namespace, node, labels string
	// due is the deadline, counted from the API server's time. A pod with no grace is live.
	due   time.Duration
	grace int64
}

// add gives the pod one container, whose ID is the pod's name.
func (w *world) add(p pod) {
	metadata := fmt.Sprintf("name: %s, uid: uid-%[1]s, namespace: %s, labels: {%s}", p.name, p.namespace, p.labels)
	if p.grace > 0 {
		metadata += fmt.Sprintf(", deletionGracePeriodSeconds: %d, deletionTimestamp: %s", p.grace, w.now.Add(p.due).Format(time.RFC3339))
	}
	w.api.Apply(fmt.Sprintf("{apiVersion: v1, kind: Pod, metadata: {%s}, spec: {nodeName: %s}, status: {phase: Running}}", metadata, gocmp.Or(p.node, ownNode)))
	w.containers[p.name] = "uid-" + p.name
}

func (w *world) start(t *testing.T) {
	t.Helper()
	api, err := reaper.NewAPI(&rest.Config{Host: w.api.URL}, ownNode)
	if err != nil {
		t.Fatal(err)
	}
	socket, _ := w.serveRuntime(t)
	runtime, err := reaper.DialRuntime(t.Context(), socket)
	if err != nil {
		t.Fatal(err)
	}
	stopped := make(chan error)
	go func() {
		stopped <- reaper.Run(t.Context(), api, runtime, slog.New(slog.NewTextHandler(t.Output(), nil)))
	}()
	t.Cleanup(func() {
		if err := <-stopped; err != nil {
			t.Error(err)
		}
		runtime.Close()
	})
}

func (w *world) await(t *testing.T, what string, holds func() bool) {
	t.Helper()
	err := wait.PollUntilContextTimeout(t.Context(), 5*time.Millisecond, time.Minute, true, func(context.Context) (done bool, _ error) {
		w.with(func() { done = holds() })
		return done, nil
	})
	if err != nil {
		t.Fatalf("waiting for %s: %v", what, err)
	}
}

// mustHaveKilled lets the reaper read enforce three more times first, so a
// pod that is not among those wanted was spared, and not just yet to be killed.
func (w *world) mustHaveKilled(t *testing.T, want ...string) {
	t.Helper()
	var before int
	w.with(func() { before = w.reads["enforce"] })
	w.await(t, "three more reconciles", func() bool { return w.reads["enforce"] >= before+3 && len(w.killed) >= len(want) })
	w.with(func() {
		if diff := cmp.Diff(want, w.killed); diff != "" {
			t.Errorf("killed containers (-want +got):\n%s", diff)
		}
	})
}

func TestKillsOnlyOverduePodsOfItsNodeWhereOptedIn(t *testing.T) {
	t.Parallel()
	w := newWorld(t, time.Now())
	for _, p := range []pod{
		{name: "due-now", namespace: "enforce", grace: 1},
		{name: "long-overdue", namespace: "strict", due: -time.Hour, grace: 30},
		{name: "grace-spent", namespace: "enforce", due: -time.Second, grace: 30},

		{name: "live", namespace: "enforce"},
		{name: "a-second-left", namespace: "enforce", due: time.Second, grace: 1},
		{name: "deadline-rounded-down", namespace: "enforce", grace: 30},
		{name: "skipped", namespace: "enforce", due: -time.Hour, grace: 1, labels: config.SkipLabel + `: "true"`},
		{name: "other-node", namespace: "enforce", node: "there", due: -time.Hour, grace: 1},
		{name: "observed", namespace: "observe", due: -time.Hour, grace: 1},
		{name: "unlabelled", namespace: "default", due: -time.Hour, grace: 1},
	} {
		w.add(p)
	}
	w.containers["due-now-sidecar"] = "uid-due-now"
	w.containers["replacement-of-due-now"] = "another-uid"
	w.start(t)

	w.await(t, "the namespaces that did not opt in to be read", func() bool { return w.reads["observe"] > 0 && w.reads["default"] > 0 })
	w.mustHaveKilled(t, "due-now", "due-now-sidecar", "grace-spent", "long-overdue")
}

func TestGoesByTheAPIServersClock(t *testing.T) {
	t.Parallel()
	for name, skew := range map[string]time.Duration{"node ahead": -time.Hour, "node behind": time.Hour} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t, time.Now().Add(skew))
			w.add(pod{name: "first", namespace: "enforce", due: time.Second, grace: 1})
			w.add(pod{name: "second", namespace: "enforce", due: 2 * time.Second, grace: 1})
			w.start(t)
			w.mustHaveKilled(t)

			w.with(func() { w.now = w.now.Add(time.Second) })
			w.mustHaveKilled(t, "first")
		})
	}
}

func TestSparesUntilTheAPIServerAnswers(t *testing.T) {
	t.Parallel()
	for name, sabotage := range map[string]http.HandlerFunc{
		"connection lost": func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) },
		"forbidden":       func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusForbidden) },
		"unavailable":     func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusServiceUnavailable) },
		"no time told":    func(w http.ResponseWriter, _ *http.Request) { w.Header()["Date"] = nil },
		"not JSON":        func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write([]byte("<html>")) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t, time.Now())
			w.sabotage = sabotage
			w.add(pod{name: "overdue", namespace: "enforce", due: -time.Hour, grace: 1})
			w.start(t)
			w.mustHaveKilled(t)

			w.with(func() { w.sabotage = nil })
			w.await(t, "the kill", func() bool { return len(w.killed) == 1 })
		})
	}
}

func TestTriesAgainWhenTheRuntimeRefuses(t *testing.T) {
	t.Parallel()
	w := newWorld(t, time.Now())
	w.failedStops = 2
	w.add(pod{name: "overdue", namespace: "enforce", grace: 1})
	w.start(t)
	w.await(t, "the kill", func() bool { return len(w.killed) == 1 })
}

func TestNamesASocketWithNoRuntime(t *testing.T) {
	t.Parallel()
	socket := filepath.Join(t.TempDir(), "absent")
	_, err := reaper.DialRuntime(t.Context(), socket)
	if want := "no container runtime answers at " + socket; err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want an error with %q", err, want)
	}
}

func TestMonitorReportsALostRuntime(t *testing.T) {
	t.Parallel()
	socket, stop := newWorld(t, time.Now()).serveRuntime(t)
	runtime, err := reaper.DialRuntime(t.Context(), socket)
	if err != nil {
		t.Fatal(err)
	}
	defer runtime.Close()

	briefly, cancel := context.WithCancel(t.Context())
	time.AfterFunc(50*time.Millisecond, cancel)
	if err := runtime.Monitor(briefly, time.Millisecond); err != nil {
		t.Errorf("with the runtime up: %v", err)
	}
	stop()
	if err := runtime.Monitor(t.Context(), time.Millisecond); err == nil {
		t.Error("no error with the runtime down")
	}
}
