package handlers

import (
	"context"
	"fmt"
	"io"
	"maps"
	"net/http"
	"path"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
	"knative.dev/pkg/logging"

	"teardown/config"
	"teardown/internal/kube"
	"teardown/internal/ownership"
	"teardown/internal/policy"
	"teardown/internal/reconciler"
	"teardown/internal/report"
)

const systemNamespace = "teardown-system"

// cluster is a running Dispatcher between an API server in memory and scripted controllers.
type cluster struct {
	*Dispatcher
	labelled []string
	denied   atomic.Bool

	mu             sync.Mutex
	namespaceWatch io.Writer
	controllers    map[string]*fakeController
}

// run calls test on synctest's clock, once every labelled namespace has had its first reconcile.
// A namespace is strict if its name begins so, and else in enforce mode.
func run(t *testing.T, labelled []string, test func(*testing.T, *cluster)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		c := &cluster{labelled: labelled, controllers: map[string]*fakeController{}}
		client, err := kube.NewClient(&rest.Config{Host: "http://localhost", Transport: c}, 100)
		if err != nil {
			t.Fatal(err)
		}
		c.Dispatcher = NewDispatcher(config.Settings{SystemNamespace: systemNamespace}, client, prometheus.NewRegistry(), func(report.Milestone) {})
		c.newController = func(_ context.Context, namespace *ownership.Object, memo *policy.Memo, changed func()) controller {
			c.mu.Lock()
			defer c.mu.Unlock()
			if c.controllers[namespace.Name] == nil {
				c.controllers[namespace.Name] = &fakeController{reconcile: returning(reconciler.Result{})}
			}
			handover.Load()
			f := c.controllers[namespace.Name]
			f.changed, f.closed = changed, false
			memo.Begin()(policy.InForce{})
			return f
		}
		ctx, stop := context.WithCancel(logging.WithLogger(t.Context(), zap.NewNop().Sugar()))
		var running sync.WaitGroup
		running.Go(func() { c.Run(ctx) })
		defer func() {
			stop()
			running.Wait()
			for name, controller := range c.controllers {
				if !controller.closed {
					t.Errorf("Run left the controller of %s open", name)
				}
			}
		}()
		elapse(time.Second)
		if err := c.Ready(); err != nil || c.Busy() {
			t.Fatalf("at the start, ready: %v; busy: %v", err, c.Busy())
		}
		c.takeCounts()
		test(t, c)
	})
}

func (c *cluster) RoundTrip(r *http.Request) (*http.Response, error) {
	response := &http.Response{StatusCode: http.StatusOK, Header: http.Header{"Content-Type": {"application/json"}}}
	body, name := "{}", path.Base(r.URL.Path)
	switch {
	case r.URL.Query().Has("watch"):
		response.Body = c.watch(r.Context(), name)
		return response, nil
	case name == "selfsubjectaccessreviews":
		body = fmt.Sprintf(`{"status": {"allowed": %v}}`, !c.denied.Load())
	case name == "configmaps" && strings.Contains(r.Header.Get("Accept"), "PartialObjectMetadataList"):
		body = `{"apiVersion": "meta.k8s.io/v1", "kind": "PartialObjectMetadataList"}`
	case path.Dir(r.URL.Path) == "/api/v1/namespaces":
		body = object(fmt.Sprintf(`"name": %q`, name))
	}
	response.Body = io.NopCloser(strings.NewReader(body))
	return response, nil
}

// watch sends what there is, as to an informer that asks for the initial events.
func (c *cluster) watch(ctx context.Context, resource string) io.ReadCloser {
	var initial strings.Builder
	reader, writer := io.Pipe()
	context.AfterFunc(ctx, func() { _ = writer.Close() })
	if resource == "namespaces" {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.namespaceWatch = writer
		for _, name := range c.labelled {
			mode := config.Enforce
			if strings.HasPrefix(name, string(config.Strict)) {
				mode = config.Strict
			}
			initial.WriteString(watchEvent("ADDED", fmt.Sprintf(`"name": %q, "labels": {%q: %q}`, name, config.ModeLabel, mode)))
		}
	}
	initial.WriteString(watchEvent("BOOKMARK", `"annotations": {"k8s.io/initial-events-end": "true"}`))
	return struct {
		io.Reader
		io.Closer
	}{io.MultiReader(strings.NewReader(initial.String()), reader), reader}
}

func object(metadata string) string {
	return `{"apiVersion": "meta.k8s.io/v1", "kind": "PartialObjectMetadata", "metadata": {"resourceVersion": "1", ` + metadata + `}}`
}

func watchEvent(verb, metadata string) string {
	return fmt.Sprintf(`{"type": %q, "object": %s}`, verb, object(metadata))
}

func (c *cluster) optOut(name string) {
	_, _ = io.WriteString(c.namespaceWatch, watchEvent("DELETED", fmt.Sprintf(`"name": %q`, name)))
}

func (c *cluster) controller(name string) *fakeController { return c.controllers[name] }

func (c *cluster) script(name string, reconcile reconcileFunc) {
	c.controllers[name].reconcile = reconcile
}

// takeCounts returns the reconciles that have begun since it was last called.
func (c *cluster) takeCounts() map[string]int {
	counts := map[string]int{}
	for name, controller := range c.controllers {
		if count := controller.count.Swap(0); count > 0 {
			counts[name] = int(count)
		}
	}
	return counts
}

func (c *cluster) mustHaveReconciled(t *testing.T, want map[string]int) {
	t.Helper()
	if got := c.takeCounts(); !maps.Equal(got, want) {
		t.Errorf("reconciles: %v, want %v", got, want)
	}
}

type reconcileFunc func(context.Context, reconciler.Trigger) (reconciler.Result, error)

func returning(result reconciler.Result) reconcileFunc {
	return func(context.Context, reconciler.Trigger) (reconciler.Result, error) { return result, nil }
}

type fakeController struct {
	reconcile        reconcileFunc
	changed          func()
	count            atomic.Int32
	watching, closed bool
}

func (f *fakeController) Reconcile(ctx context.Context, trigger reconciler.Trigger) (reconciler.Result, error) {
	handover.Load()
	f.count.Add(1)
	return f.reconcile(ctx, trigger)
}
func (f *fakeController) FinalizerKinds() []schema.GroupKind { return nil }
func (f *fakeController) Watch(context.Context)              { f.watching = true }
func (f *fakeController) Close()                             { f.watching, f.closed = false, true }
