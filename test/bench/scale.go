package main

import (
	"fmt"
	"slices"
	"time"

	"teardown/config"
	"teardown/test/harness"
)

// The rows of this file run on simulated nodes: they end when a pod has been deleted.

func oneOwner(size int) func(*trial) {
	return func(t *trial) {
		theirs := startFleet(t, harness.NewNamespace(t, config.Off, nil), "web", size)
		ours := startFleet(t, harness.NewNamespace(t, config.Enforce, nil), "web", size)
		t.settle()
		// The collector first: afterwards it has no refused deletes left to retry.
		t.recordTime(byCollector, theirs.timeDeletion(t))
		t.recordLargeTeardown(ours, func() {})
	}
}

// recordLargeTeardown calls meanwhile once it is under way.
func (t *trial) recordLargeTeardown(f fleet, meanwhile func()) {
	refusals := t.overloadRefusals()
	start := f.getUnderWay(t)
	meanwhile()
	t.recordTime(withFunction, lastDeleted(t, f.pods).Sub(start))
	t.recordHalves(f.pods, start)

	waitAll(t, "every pod to be gone", f.pods, (*harness.Pod).Gone)
	f.ns.WaitEvent("TeardownFinished")
	requests := t.requestsSince(start)
	t.record("API requests", perPod, float64(len(requests))/float64(len(f.pods)))
	t.record("answered with 429", plain, t.overloadRefusals()-refusals)
	t.recordMemory("peak memory", residentPeak)
}

// overloadRefusals is how many requests the API server's flow control has refused.
func (t *trial) overloadRefusals() float64 {
	return harness.Sum(t, harness.Kubectl(t, "get", "--raw", "/metrics"), `apiserver_flowcontrol_rejected_requests_total\{.*\}`)
}

// recordHalves shows whether a delete costs more while more pods are left.
func (t *trial) recordHalves(pods []*harness.Pod, start time.Time) {
	times := make([]time.Time, len(pods))
	for i, pod := range pods {
		times[i] = pod.TerminatingSince()
	}
	slices.SortFunc(times, time.Time.Compare)
	half := len(times) / 2
	t.record("deletes in the first half", perSecond, float64(half)/times[half-1].Sub(start).Seconds())
	t.record("deletes in the second half", perSecond, float64(half)/times[len(times)-1].Sub(times[half-1]).Seconds())
}

// largestOwner has no baseline of its own: at the collector's fixed rate it would be ten times that of oneOwner(1000).
// Half of its pods are first the crowd around some small deletions.
func largestOwner(t *trial) {
	ns := harness.NewNamespace(t, config.Enforce, nil)
	idle, small, bare := startSmallFleets(t, ns, "idle"), startSmallFleets(t, ns, "beside"), startBareClient(t, ns)
	t.settle()
	t.recordFirstDelete("first delete, idle cluster", idle)
	t.recordMemory("memory, idle", residentNow)

	crowded := harness.NewNamespace(t, config.Off, nil)
	crowd := startFleet(t, crowded, "web", 5000)
	t.recordMemory("memory, 5,000 pods in an unlabelled namespace", residentNow)
	crowded.SetMode(config.Enforce)
	t.recordFirstDelete("first delete among 5,000 live pods", startSmallFleets(t, crowded, "among"))
	if slices.ContainsFunc(crowd.pods, (*harness.Pod).Terminating) {
		t.Errorf("a live pod was deleted")
	}

	crowded.SetMode(config.Off)
	crowd.pods = append(crowd.pods, populate(t, crowded, crowd.owner, "more", 5000).pods...)
	crowded.SetMode(config.Enforce)
	t.function.SetEnv(map[string]string{"KUBE_API_QPS": "300"}) // Its peak memory starts anew too.
	t.awaitQuiet()
	t.recordLargeTeardown(crowd, func() {
		var ours, theirs []float64
		for i, f := range small {
			time.Sleep(time.Second)
			ours = append(ours, inMillis(f.timeDeletion(t)))
			time.Sleep(time.Second)
			theirs = append(theirs, inMillis(bare.timeDeletion(t, i)))
		}
		t.record("first delete beside it", millis, median(ours))
		t.record("the same requests by a bare client", millis, median(theirs))
	})
}

// startSmallFleets starts enough owners of one pod for a median to mean something.
func startSmallFleets(t *trial, ns *harness.Namespace, name string) []fleet {
	fleets := make([]fleet, 11)
	for i := range fleets {
		fleets[i] = startDatabase(t, ns, fmt.Sprint(name, i), 1)
	}
	return fleets
}

func (t *trial) recordFirstDelete(name string, fleets []fleet) {
	var samples []float64
	for _, f := range fleets {
		time.Sleep(500 * time.Millisecond)
		samples = append(samples, inMillis(f.timeDeletion(t)))
	}
	t.record(name, millis, median(samples))
}

// cascadeBesideHeldPods times the collector's deletion of one unrelated pod, again and again until it is prompt.
func cascadeBesideHeldPods(t *trial) {
	unrelated := harness.NewNamespace(t, config.Off, nil)
	recordBeside := func(name string, f fleet) {
		t.settle()
		start := f.ns.Delete(f.owner)
		time.Sleep(time.Second)
		took := timeOnePod(t, unrelated)
		t.recordTime(name+", one second later", took)
		for took > time.Second {
			took = timeOnePod(t, unrelated)
		}
		t.recordTime(name+", until it is prompt again", time.Since(start))
	}
	recordBeside("stock, 500 deleted", startDatabase(t, harness.NewNamespace(t, config.Off, nil), "db", 500))

	db := startDatabase(t, harness.NewNamespace(t, config.Enforce, nil), "db", 501)
	// The first pod to go never does, so the other 500 stay held.
	db.ns.Kubectl("patch", "pod", "db-500", "--patch", `{"metadata": {"finalizers": ["example.com/slow"]}}`)
	recordBeside(withFunction+", 500 held", db)
	if slices.ContainsFunc(db.pods, func(p *harness.Pod) bool { return p.Name != "db-500" && p.Terminating() }) {
		t.Errorf("not all 500 pods were still held")
	}
}
