package handlers

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
	"knative.dev/pkg/logging"

	"teardown/config"
	"teardown/internal/kube"
	"teardown/internal/ownership"
	"teardown/internal/planner"
	"teardown/internal/report"
	"teardown/test/apiserver"
)

// process is a Dispatcher with real controllers, and the requests that it has made.
type process struct {
	*Dispatcher
	stop func()
	api  *apiserver.Server

	mu       sync.Mutex
	requests []string
}

func (p *process) RoundTrip(r *http.Request) (*http.Response, error) {
	p.mu.Lock()
	p.requests = append(p.requests, r.Method+" "+r.URL.RequestURI())
	p.mu.Unlock()
	return p.api.RoundTrip(r)
}

func (p *process) asked(part string) bool { return p.count(part) > 0 }

func (p *process) count(part string) int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(slices.DeleteFunc(slices.Clone(p.requests), func(request string) bool { return !strings.Contains(request, part) }))
}

// start returns once every namespace has been reconciled.
func start(t *testing.T, api *apiserver.Server) *process {
	t.Helper()
	p := &process{api: api}
	client, err := kube.NewClient(&rest.Config{Host: api.Config().Host, Transport: p}, 1000)
	if err != nil {
		t.Fatal(err)
	}
	p.Dispatcher = NewDispatcher(config.DefaultSettings(), client, prometheus.NewRegistry(), func(report.Milestone) {})
	ctx, cancel := context.WithCancel(logging.WithLogger(t.Context(), zap.NewNop().Sugar()))
	var running sync.WaitGroup
	running.Go(func() { p.Run(ctx) })
	p.stop = func() {
		cancel()
		running.Wait()
	}
	t.Cleanup(p.stop)
	eventually(t, "the first resync", func() bool { return p.Ready() == nil && !p.Busy() })
	return p
}

// eventually gives up before a second resync could do what a watch should.
func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(resyncEvery - 5*time.Second); !done(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("waited in vain for %s", what)
		}
	}
}

func (p *process) mustComeToHave(t *testing.T, namespace string, batch int, timeout time.Duration) {
	t.Helper()
	eventually(t, fmt.Sprintf("%s to have a batch of %d and a timeout of %v", namespace, batch, timeout), func() bool {
		cached, ok := p.Cached(namespace)
		return ok && cached.Mode == config.Enforce && cached.Policy.StatefulSetBatch == batch && cached.Policy.Timeout == timeout
	})
}

func (p *process) setPolicy(namespace string, key config.Key, value string) {
	p.api.Apply(fmt.Sprintf("{apiVersion: v1, kind: ConfigMap, metadata: {namespace: %s, name: %s}, data: {%s: %q}}", namespace, config.PolicyName, key, value))
}

const tenants = `
{apiVersion: v1, kind: Namespace, metadata: {name: shop, labels: {teardown.dev/mode: enforce}}}
---
{apiVersion: v1, kind: Namespace, metadata: {name: blog, labels: {teardown.dev/mode: enforce}}}
---
{apiVersion: v1, kind: Namespace, metadata: {name: stranger}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {namespace: shop, name: config-teardown}, data: {statefulset-batch: "2", _example: never kept}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {namespace: stranger, name: config-teardown}, data: {statefulset-batch: "9"}}
---
{apiVersion: apps/v1, kind: Deployment, metadata: {namespace: blog, name: web}}
`

func TestThePolicyInMemoryFollowsItsConfigMaps(t *testing.T) {
	t.Parallel()
	api := apiserver.New(t, tenants)
	p := start(t, api)
	p.mustComeToHave(t, "shop", 2, 30*time.Minute)
	p.mustComeToHave(t, "blog", 1, 30*time.Minute)
	if _, ok := p.Cached("stranger"); ok || p.asked("/stranger/") {
		t.Error("a namespace that has not opted in was read")
	}

	p.setPolicy("shop", config.KeyStatefulSetBatch, "3")
	p.setPolicy(config.DefaultSystemNamespace, config.KeyTimeout, "7m")
	p.mustComeToHave(t, "shop", 3, 7*time.Minute)
	p.mustComeToHave(t, "blog", 1, 7*time.Minute)

	p.setPolicy("shop", config.KeyStatefulSetBatch, "many")
	eventually(t, "the refusal", func() bool { return p.asked("POST /api/v1/namespaces/shop/events") })
	p.mustComeToHave(t, "shop", 3, 7*time.Minute)
	for _, c := range api.History(0) {
		if c.Object.GetNamespace() == config.DefaultSystemNamespace && strings.Contains(fmt.Sprint(c.Object), "never kept") {
			t.Errorf("the example was stored: %v", c.Object)
		}
	}
}

func TestARestartReadsOnlyThePoliciesThatHaveChanged(t *testing.T) {
	t.Parallel()
	api := apiserver.New(t, tenants)
	first := start(t, api)
	first.stop()
	first.setPolicy("blog", config.KeyStatefulSetBatch, "5")

	second := start(t, api)

	second.mustComeToHave(t, "shop", 2, 30*time.Minute)
	second.mustComeToHave(t, "blog", 5, 30*time.Minute)
	if second.asked("/shop/configmaps") {
		t.Error("a policy was read although its stored copy was current")
	}
}

func TestAnotherWritersRecordCostsNoReadOfThePolicy(t *testing.T) {
	t.Parallel()
	p := start(t, apiserver.New(t, tenants))
	s := p.state("shop")
	eventually(t, "the namespace to be idle", func() bool { return s.pending.Load() == 0 && s.requests.Load() == nil })
	read, reads := s.read.Load(), p.count("/shop/configmaps")

	p.request(s, recorded)

	eventually(t, "another reconcile", func() bool { return s.read.Load() != read && s.requests.Load() == nil })
	if more := p.count("/shop/configmaps") - reads; more > 0 {
		t.Errorf("the policy was read with %d requests", more)
	}
}

func TestAnIdleNamespaceGetsItsFinalizersWithoutWatchesOfItsOwn(t *testing.T) {
	t.Parallel()
	api := apiserver.New(t, tenants+`---
{apiVersion: v1, kind: ConfigMap, metadata: {namespace: blog, name: config-teardown}, data: {foreground: deployments.apps}}
---
{apiVersion: apps/v1, kind: Deployment, metadata: {namespace: stranger, name: web}}`)
	first := start(t, api)
	finalized := func() bool { return len(api.Get("deployments/blog/web").GetFinalizers()) > 0 }
	eventually(t, "the finalizer", finalized)
	first.stop()
	p := start(t, api)
	eventually(t, "the namespace to be idle", func() bool {
		p.request(p.state("blog"), reload)
		return !p.state("blog").active.Load() && p.watchKinds(t.Context(), []schema.GroupKind{ownership.Deployment}, time.Now())
	})
	eventually(t, "its last reconcile to end", func() bool {
		s := p.state("blog")
		return s.pending.Load() == 0 && s.requests.Load() == nil && !s.active.Load()
	})

	api.DropFinalizers("deployments/blog/web", "deployments/stranger/web")

	eventually(t, "the finalizer to be put back", finalized)
	if p.asked("/stranger/") {
		t.Error("a namespace that has not opted in was read")
	}
}

func TestAFullStoreIsReportedAndCostsNoFinalizer(t *testing.T) {
	t.Parallel()
	api := apiserver.New(t, tenants+`---
{apiVersion: v1, kind: ConfigMap, metadata: {namespace: blog, name: config-teardown}, data: {foreground: deployments.apps}}`)
	api.Forbid("POST " + config.DefaultSystemNamespace + "/configmaps")

	start(t, api)

	eventually(t, "the finalizer", func() bool { return len(api.Get("deployments/blog/web").GetFinalizers()) > 0 })
	// One has finalizers to note, and the other only its policy.
	for _, namespace := range []string{"blog", "shop"} {
		eventually(t, "the Event in "+namespace, func() bool { return len(messages(api, namespace, planner.StateNotStored)) > 0 })
	}
}

func messages(api *apiserver.Server, namespace string, reason planner.Reason) (found []string) {
	for _, c := range api.History(0) {
		if c.Object.GetNamespace() == namespace && c.Object.Object["reason"] == string(reason) {
			found = append(found, fmt.Sprint(c.Object.Object["message"]))
		}
	}
	return found
}

func TestObserveReportsMistakesAndReadsAgainOnlyForAChange(t *testing.T) {
	t.Parallel()
	api := apiserver.New(t, tenants+`---
{apiVersion: v1, kind: Namespace, metadata: {name: trial, labels: {teardown.dev/mode: observe}}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {namespace: trial, name: config-teardown}, data: {rules: "[{name: db, selector: app=database}]"}}
---
{apiVersion: v1, kind: Pod, metadata: {namespace: trial, name: db, labels: {app: db}}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {namespace: blog, name: config-teardown}, data: {rules: "[{name: db, selector: app=database}]"}}
---
{apiVersion: v1, kind: Pod, metadata: {namespace: blog, name: db, labels: {app: db}}}`)
	p := start(t, api)
	mustWarn := func(part string) {
		t.Helper()
		eventually(t, "a warning with "+part, func() bool { return strings.Contains(fmt.Sprint(messages(api, "trial", planner.PolicyWarning)), part) })
	}
	mustWarn("none meets app=database")

	s := p.state("trial")
	read := s.read.Load()
	p.request(s, reload)
	eventually(t, "another reconcile", func() bool { return s.read.Load() != read && s.requests.Load() == nil })
	p.setPolicy("trial", config.KeyRules, "[{name: db, selector: app=cache}]")

	mustWarn("none meets app=cache")
	if own, other := p.count("/trial/deployments"), p.count("/blog/deployments"); own != 2 || other > 0 {
		t.Errorf("the namespace was checked %d times, and the one in enforce %d; want 2 and 0", own, other)
	}
}
