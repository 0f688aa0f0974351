package main

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"teardown/config"
	"teardown/test/harness"
)

// The rows of this file are about the number of namespaces.

// namespacesAtOnce has one baseline for both kinds of owner, which the namespace controller does not tell apart.
func namespacesAtOnce(t *trial) {
	// ownOrder is how long a namespace's two pods take to stop, one after the other.
	const count, ownOrder = 200, 2 * time.Second
	sample := func(name string, mode config.Mode, kind string) (prefix string, took time.Duration) {
		prefix = unique("preview")
		names := numbered(prefix, 0, count)
		t.createNamespaces(names, mode)
		d := t.startWorkloads(names, 2, kind, harness.StopsInASecond())
		t.settle()

		start := t.deleteNamespaces(names)
		first, last := d.deletes(t)
		t.awaitNamespacesGone()
		took = time.Since(start)
		t.recordTime(name, took)
		var waits []float64
		for _, at := range first {
			waits = append(waits, at.Sub(start).Seconds())
		}
		t.record(name+", a namespace's first pod", secondsUnit, median(waits))
		t.recordTime(name+", the last pod", last.Sub(start))
		// A round that gets past the pods goes through every kind.
		rounds := harness.Requests(t, func(r harness.Request) bool {
			return r.User == harness.NamespaceControllerUser && r.Resource == "secrets" && strings.HasPrefix(r.Namespace, prefix)
		})
		t.record(name+", the namespace controller's full rounds", plain, float64(len(rounds))/count)
		return prefix, took
	}
	sample(stock, config.Off, "ReplicaSet")
	sample(withFunction+", nothing held", config.Enforce, "ReplicaSet")
	prefix, took := sample(withFunction+", ordered", config.Enforce, "StatefulSet")
	t.recordTime("ordered, less the pods' own order", took-ownOrder)
	t.awaitQuiet()
	t.record("starts reported", plain, t.namespacesReported(prefix, "TeardownStarted"))
	t.record("ends reported", plain, t.namespacesReported(prefix, "TeardownFinished"))
}

func (t *trial) namespacesReported(prefix, reason string) float64 {
	events, err := t.client().CoreV1().Events(harness.SystemNamespace).List(t.Context(), metav1.ListOptions{FieldSelector: "reason=" + reason})
	harness.Check(t, err)
	reported := map[string]bool{}
	for i := range events.Items {
		if namespace := events.Items[i].InvolvedObject.Namespace; strings.HasPrefix(namespace, prefix) {
			reported[namespace] = true
		}
	}
	return float64(len(reported))
}

// awaitQuiet waits until the function has worked off what it had queued, and returns when that was.
func (t *trial) awaitQuiet() (since time.Time) {
	const period, fewerThan = 2 * time.Second, 20 * harness.Replicas
	// Reading 10,000 namespaces takes nearly all of longest.
	harness.EventuallyWithin(t, 2*longest, "the function to be quiet", func() bool {
		since = time.Now()
		time.Sleep(period)
		return len(t.requestsSince(since)) < fewerThan
	})
	return since
}

const idlePrefix = "idle"

func (t *trial) countIdle() int {
	list, err := t.client().CoreV1().Namespaces().List(t.Context(), metav1.ListOptions{})
	harness.Check(t, err)
	return len(slices.DeleteFunc(list.Items, func(n corev1.Namespace) bool { return !strings.HasPrefix(n.Name, idlePrefix+"-") }))
}

// ensureIdle brings the idle namespaces up to a number, while the function is down. Every tenth has
// a rule and a pod. They are left for the later rows, since removing them would take hours.
func (t *trial) ensureIdle(count int) {
	have := t.countIdle()
	if have > count {
		t.Fatalf("this cluster has %d idle namespaces already; use a new one", have)
	}
	if have == count {
		return
	}
	t.function.Scale(0)
	names := numbered(idlePrefix, have, count)
	t.createNamespaces(names, config.Enforce)
	names = inUse(names)
	t.setPolicy(names, config.KeyRules, "[{name: cache, selector: role=cache, stages: [{name: all, drain: {port: http, path: /drain}}]}]")
	live := t.startDatabases(names, 1)
	t.Cleanup(func() { live.mustAllBeThere(t) })
	t.awaitNamespacesGone() // Clearing up after them would count as idle requests.
	t.function.Scale(harness.Replicas)
}

func inUse(names []string) []string {
	return slices.DeleteFunc(names, func(name string) bool { return !strings.HasSuffix(name, "0") })
}

func idleNamespaces(count int) func(*trial) {
	return func(t *trial) {
		if t.countIdle() == 0 {
			t.function.AddServingKinds()
			names := numbered(unique("alone"), 0, singleDeletions)
			t.createNamespaces(names, config.Enforce)
			alone := t.prepareDeletions(names)
			t.settle()
			alone.record(t, "one deletion alone")
			t.deleteNamespaces(names)
		}
		t.ensureIdle(count)
		start := time.Now()
		t.recordTime("reading them all after a start", t.awaitQuiet().Sub(start))

		// Any half minute has one resync of each replica.
		start = time.Now()
		time.Sleep(time.Minute / 2)
		t.record("requests", perMinute, float64(2*len(t.requestsSince(start))))
		t.recordMemory("memory", residentNow)
		t.recordMemory("peak memory", residentPeak)
		t.prepareDeletions(numbered(idlePrefix, count-singleDeletions, count)).record(t, "one deletion beside them")
		if count > 1000 {
			t.recordWebhook(inUse(numbered(idlePrefix, 1000, 2000)))
		}
	}
}

// singleDeletions are enough for a 95th percentile. Each is in a namespace that has been idle.
const singleDeletions = 20

type deletions struct{ *databases }

func (t *trial) prepareDeletions(namespaces []string) deletions {
	return deletions{t.startDatabases(namespaces, 1)}
}

func (d deletions) record(t *trial, name string) {
	started := map[string]time.Time{}
	for _, namespace := range d.namespaces {
		time.Sleep(400 * time.Millisecond)
		started[namespace] = d.deleteOwners(t, namespace)
	}
	first, _ := d.deletes(t)
	var samples []float64
	for namespace, at := range first {
		samples = append(samples, inMillis(at.Sub(started[namespace])))
	}
	t.record(name+", median", millis, median(samples))
	t.record(name+", 95 in 100", millis, percentile(samples, 95))
}

func restartBesideIdle(t *trial) {
	t.ensureIdle(1000)
	beside := t.prepareDeletions(numbered(idlePrefix, 900, 900+singleDeletions))
	// In strict, so that nobody else deletes the pod while the function is down.
	ns := harness.NewNamespace(t, config.Strict, nil)
	db := startDatabase(t, ns, "db", 2)
	ns.Kubectl("patch", "pod", "db-1", "--patch", `{"metadata": {"finalizers": ["example.com/slow"]}}`)
	ns.Delete(db.owner)
	ns.WaitTerminating(db.pods[1])
	t.function.Signal(syscall.SIGKILL)
	ns.Kubectl("patch", "pod", "db-1", "--patch", `{"metadata": {"finalizers": null}}`)

	start := time.Now()
	t.function.Kill()
	t.recordTime("both replicas are ready", time.Since(start))
	probing, stop := context.WithCancel(t.Context())
	defer stop()
	unready := t.countUnready(probing)
	t.recordTime("an open teardown's next delete", lastDeleted(t, db.pods).Sub(start))
	beside.record(t, "one deletion while it reads them all")
	t.awaitQuiet()
	stop()
	t.record("failed probes until it has", plain, <-unready)
}

// countUnready asks each replica as the kubelet does, but more often, until ctx ends.
func (t *trial) countUnready(ctx context.Context) <-chan float64 {
	urls, result := t.function.URLs(), make(chan float64, 1)
	go func() {
		failed := 0.0
		for ; ctx.Err() == nil; time.Sleep(250 * time.Millisecond) {
			for _, url := range urls {
				if !harness.Answers(t, url+"/health/readiness") {
					failed++
				}
			}
		}
		result <- failed
	}()
	return result
}

// lostEvents deletes just after a resync has read the strict namespaces, which is the worst time.
func lostEvents(t *trial) {
	t.ensureIdle(1000)
	strict, enforce := t.startDatabases(numbered(idlePrefix, 0, 100), 1), t.startDatabases(numbered(idlePrefix, 100, 200), 1)
	// In a rollout, the old replicas would go on for some seconds after that resync.
	t.function.Scale(0)
	t.setMode(strict.namespaces, config.Strict)
	t.function.LoseEvents()
	start := time.Now()
	t.function.Scale(harness.Replicas)
	harness.Eventually(t, "the first resync to read the strict namespaces", func() bool {
		read := map[string]bool{}
		for _, r := range t.requestsSince(start) {
			read[r.Namespace] = read[r.Namespace] || r.Resource == "pods"
		}
		return !slices.ContainsFunc(strict.namespaces, func(name string) bool { return !read[name] })
	})
	time.Sleep(2 * time.Second)

	start = strict.deleteOwners(t, strict.namespaces...)
	enforce.deleteOwners(t, enforce.namespaces...)
	_, last := enforce.deletes(t)
	t.recordTime("the last of 100 in enforce", last.Sub(start))
	_, last = strict.deletes(t)
	t.recordTime("the last of 100 in strict", last.Sub(start))
	t.setMode(strict.namespaces, config.Enforce)
}

func (t *trial) setMode(names []string, mode config.Mode) {
	namespaces, patch := t.client().CoreV1().Namespaces(), fmt.Appendf(nil, `{"metadata": {"labels": {%q: %q}}}`, config.ModeLabel, mode)
	t.each(names, func(ctx context.Context, name string) error {
		_, err := namespaces.Patch(ctx, name, types.MergePatchType, patch, metav1.PatchOptions{})
		return err
	})
}
