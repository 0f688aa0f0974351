//go:build e2e

package e2e

import (
	"errors"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"teardown/config"
	"teardown/internal/policy"
	"teardown/test/harness"
)

var errInjected = errors.New("injected by the test")

// drainBehindProxy is a StatefulSet that has yet to be deleted, and a function to drain it.
func drainBehindProxy(t *testing.T, function *harness.Function, replicas int32) (*harness.Namespace, *pausedSet, *apiProxy) {
	t.Helper()
	ns := harness.NewNamespace(t, config.Strict, nil)
	startBystander(t, ns)
	db, proxy := createPausedDatabase(t, ns, replicas), startProxy(t, function, ns)
	proxy.startFunction()
	return ns, db, proxy
}

func testTooManyRequests(t *testing.T, function *harness.Function) {
	mustRideOut(t, function, apierrors.NewTooManyRequests(errInjected.Error(), 1))
}

func testInternalErrors(t *testing.T, function *harness.Function) {
	mustRideOut(t, function, apierrors.NewInternalError(errInjected))
}

// mustRideOut fails the deletes in mid-drain, and then ends the watches and fails everything.
func mustRideOut(t *testing.T, function *harness.Function, failure *apierrors.StatusError) {
	t.Helper()
	ns, db, proxy := drainBehindProxy(t, function, 3)
	db.begin()
	var deletes, lists atomic.Int64
	proxy.inject(func(r *http.Request, api http.RoundTripper) (*http.Response, error) {
		if r.Method != http.MethodDelete {
			return api.RoundTrip(r)
		}
		deletes.Add(1)
		return failWith(r, failure)
	})
	db.end(db.pods[0])
	mustBackOff(t, "deletes", &deletes)

	proxy.inject(func(r *http.Request, _ http.RoundTripper) (*http.Response, error) {
		// A failing pass gets as far as the pods, or after a resync only as far as the policy.
		if concerns(r, ns) && !isWatch(r) && (strings.Contains(r.URL.Path, "/pods") || r.URL.Query().Get("fieldSelector") == policy.Selections[0].FieldSelector) {
			lists.Add(1)
		}
		return failWith(r, failure)
	})
	proxy.server.CloseClientConnections()
	mustBackOff(t, "passes", &lists)
	ns.MustSurvive(db.pods[1:]...)
	proxy.mend()

	db.mustFinishInOrder()
	mustHaveCompleted(t, ns)
}

// mustBackOff requires that a request is tried again, and after the first few tries no
// more than once a second. A slow machine can only lower the count.
func mustBackOff(t *testing.T, what string, tries *atomic.Int64) {
	t.Helper()
	const quickTries = 8
	began := time.Now()
	harness.Eventually(t, "the "+what+" to be tried again", func() bool { return tries.Load() > 1 })
	time.Sleep(2 * time.Second)
	if count, elapsed := tries.Load(), time.Since(began); count > quickTries+int64(elapsed.Seconds()) {
		t.Errorf("%d %s in %v is no backoff", count, what, elapsed)
	}
}

// Every write takes effect, and is reported as failed.
func testLostReplies(t *testing.T, function *harness.Function) {
	ns, db, proxy := drainBehindProxy(t, function, 2)
	var lost atomic.Int64
	proxy.inject(func(r *http.Request, api http.RoundTripper) (*http.Response, error) {
		response, err := api.RoundTrip(r)
		if !isStep(r) || !succeeded(response, err) {
			return response, err
		}
		_ = response.Body.Close()
		lost.Add(1)
		return failWith(r, apierrors.NewInternalError(errInjected))
	})

	db.begin()

	db.mustFinishInOrder()
	mustHaveCompleted(t, ns)
	if lost.Load() < int64(len(db.pods)) {
		t.Errorf("only %d replies were lost", lost.Load())
	}
}

// The watches first deliver nothing, and from then on ask for a version that the API server has dropped.
func testExpiredWatches(t *testing.T, function *harness.Function) {
	ns, db, proxy := drainBehindProxy(t, function, 3)
	expire := make(chan struct{})
	proxy.inject(func(r *http.Request, api http.RoundTripper) (*http.Response, error) {
		if concerns(r, ns) && isWatch(r) {
			stall(r, expire)
			query := r.URL.Query()
			query.Set("resourceVersion", "1")
			r.URL.RawQuery = query.Encode()
		}
		return api.RoundTrip(r)
	})
	db.begin()
	db.end(db.pods[0])
	harness.Eventually(t, "db-2 to go unseen", db.pods[0].Gone)

	close(expire)

	db.mustFinishInOrder()
	mustHaveCompleted(t, ns)
}

func testStoreThatRefuses(t *testing.T, function *harness.Function) {
	ns, db, proxy := drainBehindProxy(t, function, 2)
	proxy.refuseRecords()

	db.begin()

	if records := ns.Records(); len(records) > 0 {
		t.Errorf("the store was to refuse, but has %v", records)
	}
	db.mustFinishInOrder()
	mustHaveCompleted(t, ns)
	if log := ns.FunctionLog(); !strings.Contains(log, errInjected.Error()) {
		t.Errorf("the log must say that the record could not be stored:\n%s", log)
	}
}

func testSlowNamespace(t *testing.T, function *harness.Function) {
	slow, healthy := harness.NewNamespace(t, config.Strict, nil), harness.NewNamespace(t, config.Strict, nil)
	stuck, owner := slow.Create(slowDatabase("db", 1).StatefulSet()), healthy.Create(slowDatabase("db", 2).StatefulSet())
	startBystander(t, healthy)
	held, pods := slow.WaitPods("app=db", 1), healthy.WaitPods("app=db", 2)
	proxy := startProxy(t, function, slow, healthy)
	process := proxy.startFunction()
	resume := make(chan struct{})
	var began, ended atomic.Int64
	proxy.inject(func(r *http.Request, api http.RoundTripper) (*http.Response, error) {
		if concerns(r, slow) {
			began.Add(1)
			stall(r, resume)
			ended.Add(1)
		}
		return api.RoundTrip(r)
	})
	slow.Delete(stuck)
	harness.Eventually(t, "a request to hang", func() bool { return began.Load() > 0 })

	healthy.Delete(owner)

	healthy.WaitTerminating(pods[1])
	if ended.Load() > 0 {
		t.Error("the healthy namespace was served only once a request about the slow one had timed out")
	}
	healthy.MustGoInOrder(pods[1:], pods[:1])
	mustHaveCompleted(t, healthy)
	process.WaitReady(t)
	slow.MustSurvive(held...)
	close(resume)
	slow.MustBeDeletedBy(harness.FunctionUser, ownGrace, held...)
}

// The function has its rights and answers its probes, but gets nothing done. Being
// unready is what opens the gate; TestEnforceOpens shows that half.
func testFailingPasses(t *testing.T, function *harness.Function) {
	ns := harness.NewNamespace(t, config.Strict, nil)
	proxy := startProxy(t, function, ns)
	proxy.inject(func(r *http.Request, api http.RoundTripper) (*http.Response, error) {
		if concerns(r, ns) {
			return failWith(r, apierrors.NewInternalError(errInjected))
		}
		return api.RoundTrip(r)
	})
	process := proxy.startFunction()

	harness.Eventually(t, "the function to say that its reconciles are failing", func() bool {
		request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, process.URL+"/health/readiness", http.NoBody)
		harness.Check(t, err)
		response, err := http.DefaultClient.Do(request)
		harness.Check(t, err)
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		harness.Check(t, err)
		return response.StatusCode == http.StatusServiceUnavailable && strings.Contains(string(body), "reconciles are failing")
	})
	proxy.mend()
	process.WaitReady(t)
}

func testOneFailingNamespace(t *testing.T, function *harness.Function) {
	broken, healthy := harness.NewNamespace(t, config.Enforce, nil), harness.NewNamespace(t, config.Enforce, nil)
	set := broken.Create(harness.Workload{Name: "db", Replicas: 2}.StatefulSet())
	startBystander(t, broken)
	db, pods := createPausedDatabase(t, healthy, 3), broken.WaitPods("app=db", 2)
	proxy := startProxy(t, function, broken, healthy)
	process := function.StartWebhookProcess(t, proxy.kubeconfig)
	waitForGate(t, broken, pods[0], true)
	proxy.failReconciles(broken)
	db.begin()

	broken.Delete(set)

	broken.WaitRefused(harness.CollectorUser, pods...)
	broken.WaitEvent("GateOpened")
	broken.MustBeDeletedBy(harness.CollectorUser, ownGrace, pods...)
	process.WaitReady(t)
	healthy.MustSurvive(db.pods[1:]...)
	db.mustFinishInOrder()
	mustHaveCompleted(t, healthy)
	if opened := healthy.Events("GateOpened"); len(opened) > 0 {
		t.Errorf("the gate opened in the healthy namespace too: %s", opened[0].Message)
	}
}
