package handlers

import (
	"context"
	"fmt"
	"io"
	"maps"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"knative.dev/pkg/logging"

	"teardown/config"
	"teardown/internal/kube"
	"teardown/internal/ownership"
	"teardown/internal/policy"
	"teardown/internal/reconciler"
	"teardown/internal/report"
	"teardown/test/apiserver"
)

const systemNamespace = "teardown-system"

// cluster is a running Dispatcher between an API server in memory and scripted controllers.
type cluster struct {
	*Dispatcher
	api    *apiserver.Server
	denied atomic.Bool

	mu          sync.Mutex
	controllers map[string]*fakeController
}

// run calls test on synctest's clock, once every labelled namespace has had its first reconcile.
// A namespace is strict if its name begins so, and else in enforce mode.
func run(t *testing.T, labelled []string, test func(*testing.T, *cluster)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		c := &cluster{api: apiserver.New(t, ""), controllers: map[string]*fakeController{}}
		c.api.Mux.HandleFunc("/apis/authorization.k8s.io/v1/", c.reviewAccess)
		for _, name := range labelled {
			mode := config.Enforce
			if strings.HasPrefix(name, string(config.Strict)) {
				mode = config.Strict
			}
			c.label(name, config.ModeLabel+": "+string(mode))
		}
		client, err := kube.NewClient(c.api.Config(), 100)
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

func (c *cluster) label(name, labels string) {
	c.api.Apply(fmt.Sprintf("{apiVersion: v1, kind: Namespace, metadata: {name: %q, labels: {%s}}}", name, labels))
}

func (c *cluster) optOut(name string) { c.label(name, "") }

// reviewAccess lists no rules while access is denied, and allows nothing.
func (c *cluster) reviewAccess(w http.ResponseWriter, r *http.Request) {
	if !c.denied.Load() {
		c.api.ServeHTTP(w, r)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	_, _ = io.WriteString(w, "{}")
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
