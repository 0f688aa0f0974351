//go:build e2e

package e2e

import (
	"context"
	"errors"
	"net/http"
	"path"
	"slices"
	"sync"
	"testing"
	"time"

	"teardown/config"
	"teardown/test/harness"
)

// idleLife ends a process that has nothing to write, so that waiting is a step too.
const idleLife = 2 * time.Second

// killAtEveryStep runs one process after another until done, which it asks while none
// runs. Each is allowed a single write, and gets SIGKILL before it has the reply.
func killAtEveryStep(t *testing.T, proxy *apiProxy, done func() bool) {
	t.Helper()
	var steps []string
	harness.EventuallyWithin(t, 2*harness.Patience, "the teardown to end in spite of the kills", func() bool {
		if done() {
			return true
		}
		written := make(chan string, 1)
		proxy.inject(allowOneStep(written))
		began := time.Now()
		process := proxy.startFunction()
		// A machine that is slow to start a process is as slow to make a reconcile.
		life := max(idleLife, 3*time.Since(began))
		select {
		case step := <-written:
			steps = append(steps, step)
		case <-time.After(life):
			steps = append(steps, "waiting")
		}
		process.Kill()
		return false
	})
	t.Logf("killed at %d steps: %q", len(steps), steps)
}

func allowOneStep(written chan<- string) fault {
	var one sync.Mutex
	spent := false
	return func(r *http.Request, api http.RoundTripper) (*http.Response, error) {
		if !isStep(r) {
			return api.RoundTrip(r)
		}
		one.Lock()
		defer one.Unlock()
		if !spent {
			// A write that a kill cut short could take effect, and yet be audited as failed.
			response, err := api.RoundTrip(r.WithContext(context.WithoutCancel(r.Context())))
			if !succeeded(response, err) {
				return response, err
			}
			_ = response.Body.Close()
			spent = true
			written <- r.Method + " " + path.Base(r.URL.Path)
		}
		stall(r, nil)
		return nil, errors.New("the function was killed")
	}
}

// changePolicyOncePinned returns a function that replaces the policy as soon as a teardown has a record.
func changePolicyOncePinned(t *testing.T, ns *harness.Namespace) func() {
	changed := false
	t.Cleanup(func() {
		if !changed {
			t.Error("the teardown never had a record")
		}
	})
	return func() {
		if !changed && len(ns.Records()) > 0 {
			ns.SetPolicy(laterPolicy)
			changed = true
		}
	}
}

func allGone(pods ...*harness.Pod) bool {
	return !slices.ContainsFunc(pods, func(p *harness.Pod) bool { return !p.Gone() })
}

func testKilledStatefulSet(t *testing.T, function *harness.Function) {
	ns := harness.NewNamespace(t, config.Strict, harness.Policy{config.KeyStatefulSetGrace: "45s"})
	owner := ns.Create(slowDatabase("db", 3).StatefulSet())
	startBystander(t, ns)
	pods := harness.Reversed(ns.WaitPods("app=db", 3))
	changePolicy := changePolicyOncePinned(t, ns)

	ns.Delete(owner)
	killAtEveryStep(t, startProxy(t, function, ns), func() bool {
		changePolicy()
		return allGone(pods...) && len(ns.Records()) == 0
	})

	ns.MustGoInOrder(harness.OneByOne(pods...)...)
	ns.MustBeDeletedBy(harness.FunctionUser, 45, pods...)
}

// No process lives as long as the timeout, so it can run out only if they share it.
func testKilledWithinTheTimeout(t *testing.T, function *harness.Function) {
	const timeout = 5 * idleLife
	ns := harness.NewNamespace(t, config.Strict, harness.Policy{config.KeyTimeout: timeout.String(), config.KeyOnTimeout: "kill"})
	startBystander(t, ns)
	db := createPausedDatabase(t, ns, 2)
	proxy, changePolicy := startProxy(t, function, ns), changePolicyOncePinned(t, ns)

	deleted := ns.Delete(db.owner)
	killAtEveryStep(t, proxy, func() bool {
		changePolicy()
		return db.pods[1].Terminating()
	})

	ns.MustBeDeletedBy(harness.FunctionUser, 1, db.pods[1])
	if waited := db.pods[1].Deletion().At.Sub(deleted); waited < timeout {
		t.Errorf("db-0 was let go after %v, within the timeout of %v", waited, timeout)
	}
	db.end(db.pods...)
	killAtEveryStep(t, proxy, func() bool { return len(ns.Records()) == 0 })
}

func testKilledKnativeService(t *testing.T, function *harness.Function) {
	harness.Need(t, harness.Serving)
	ns := harness.NewNamespace(t, config.Strict, nil)
	service := ns.Create(stubbornService("shop", 2).KnativeService())
	startBystander(t, ns)
	pods := serve(ns, service, 2)

	ns.Delete(service)
	killAtEveryStep(t, startProxy(t, function, ns), func() bool { return len(ns.List(routeKind, "")) == 0 })

	mustHaveStoppedNow(t, ns, service, pods)
}

func testKilledInStages(t *testing.T, function *harness.Function) {
	harness.Need(t, harness.Kubelet)
	ns := harness.NewNamespace(t, config.Strict, harness.Policy{config.KeyRules: `
- name: etl
  selector: job=etl
  keep: {services: role=boss}
  stages:
    - {name: workers, selector: role=worker, order: ordinal, batch: 1, grace: 20s, drain: {port: http, path: /drain}}
    - {name: boss, grace: 25s}`})
	worker, boss := slowDatabase("worker", 2), slowDatabase("boss", 1)
	worker.Labels, boss.Labels = labelled("job=etl,role=worker"), labelled("job=etl,role=boss")
	service := ns.Create(headlessService("boss", boss.Labels))
	release := []*harness.Object{service, ns.Create(boss.Deployment()), ns.Create(worker.StatefulSet())}
	startBystander(t, ns)
	workers, bosses := ns.WaitPods(worker.Selector(), 2), ns.WaitPods(boss.Selector(), 1)
	proxy, changePolicy := startProxy(t, function, ns), changePolicyOncePinned(t, ns)
	proxy.restarts = true
	killAtEveryStep(t, proxy, func() bool { return len(ns.Current(service).GetFinalizers()) > 0 })

	for _, object := range release {
		ns.Delete(object)
	}
	killAtEveryStep(t, proxy, func() bool {
		changePolicy()
		if ns.Exists(service) {
			return false
		}
		mustBeGoneNow(t, ns, bosses...)
		return len(ns.Records())+len(ns.Stored("finalizers")) == 0
	})

	ns.MustGoInOrder(workers[:1], workers[1:], bosses)
	mustNote(t, workers, "drain", "sigterm")
	ns.MustBeDeletedBy(harness.FunctionUser, 20, workers...)
	ns.MustBeDeletedBy(harness.FunctionUser, 25, bosses...)
	mustHaveNoReplacement(t, ns, boss.Selector(), bosses)
}
