package main

import (
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"teardown/config"
	"teardown/test/harness"
)

// The rows of this file run on simulated nodes: they end when a pod has been deleted.

func oneOwner(size int) func(*trial) {
	return func(t *trial) {
		// The collector first: afterwards it has no refused deletes left to retry.
		t.recordTime(byCollector, startFleet(t, settled(t, config.Off), "web", size).timeDeletion(t))
		t.recordLargeTeardown(startFleet(t, harness.NewNamespace(t, config.Enforce, nil), "web", size), func() {})
	}
}

// recordLargeTeardown calls meanwhile once it is under way.
func (t *trial) recordLargeTeardown(f fleet, meanwhile func()) {
	t.function.Restart() // Its peak memory starts anew.
	start := f.getUnderWay(t)
	meanwhile()
	t.recordTime(withFunction, lastDeleted(t, f.pods).Sub(start))
	t.recordHalves(f.pods, start)

	waitAll(t, "every pod to be gone", f.pods, (*harness.Pod).Gone)
	f.ns.WaitEvent("TeardownFinished")
	requests := harness.Requests(t, func(r harness.Request) bool { return r.User == harness.FunctionUser && r.At.After(start) })
	t.record("API requests", perPod, float64(len(requests))/float64(len(f.pods)))
	t.recordMemory("peak memory", residentPeak)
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

func largestOwner(t *trial) {
	small := startSmallFleets(t, settled(t, config.Enforce), "beside")
	t.recordFirstDelete("first delete, idle cluster", startSmallFleets(t, small[0].ns, "idle"))
	t.recordRead("one read, idle cluster", small[0].ns)
	t.recordLargeTeardown(startFleet(t, harness.NewNamespace(t, config.Enforce, nil), "web", 10_000), func() {
		t.recordFirstDelete("first delete beside it", small)
		t.recordRead("one read beside it", small[0].ns)
	})
}

func largestOwnerByCollector(t *trial) {
	t.recordTime(byCollector, startFleet(t, settled(t, config.Off), "web", 10_000).timeDeletion(t))
}

// startSmallFleets starts enough owners of one pod for a median to mean something.
func startSmallFleets(t *trial, ns *harness.Namespace, name string) []fleet {
	fleets := make([]fleet, 7)
	for i := range fleets {
		fleets[i] = startFleet(t, ns, fmt.Sprint(name, i), 1)
	}
	return fleets
}

func (t *trial) recordFirstDelete(name string, fleets []fleet) {
	var samples []float64
	for _, f := range fleets {
		time.Sleep(time.Second)
		samples = append(samples, float64(f.timeDeletion(t))/float64(time.Millisecond))
	}
	t.record(name, millis, median(samples))
}

// recordRead times a request in which the function has no part, to show how busy the API server is.
func (t *trial) recordRead(name string, ns *harness.Namespace) {
	samples := make([]float64, 21)
	for i := range samples {
		time.Sleep(100 * time.Millisecond)
		start := time.Now()
		_, err := ns.Client.CoreV1().Namespaces().Get(t.Context(), ns.Name, metav1.GetOptions{})
		harness.Check(t, err)
		samples[i] = float64(time.Since(start)) / float64(time.Millisecond)
	}
	t.record(name, millis, median(samples))
}

func deletionInACrowd(t *trial) {
	t.function.Restart()
	idle := settled(t, config.Enforce)
	t.recordMemory("memory, idle", residentNow)
	t.recordFirstDelete("first delete, idle cluster", startSmallFleets(t, idle, "idle"))

	t.function.Restart()
	crowded := harness.NewNamespace(t, config.Off, nil)
	crowd := startFleet(t, crowded, "live", 5000)
	t.recordMemory("memory, 5,000 pods in an unlabelled namespace", residentNow)

	crowded.SetMode(config.Enforce)
	t.recordFirstDelete("first delete among 5,000 live pods", startSmallFleets(t, crowded, "among"))
	if slices.ContainsFunc(crowd.pods, (*harness.Pod).Terminating) {
		t.Errorf("a live pod was deleted")
	}
}

func cascadeBesideHeldPods(t *trial) {
	unrelated := settled(t, config.Off)
	t.recordTime("none held", timeOnePod(t, unrelated))

	ns := harness.NewNamespace(t, config.Enforce, nil)
	set := harness.Workload{Name: "db-owner"}.StatefulSet()
	set.Spec.Replicas = new(int32(0))
	db := populate(t, ns, ns.Create(set), "db", 501)
	// The first pod to go never does, so the other 500 stay held until it is overdue.
	ns.Kubectl("patch", "pod", "db-500", "--patch", `{"metadata": {"finalizers": ["example.com/slow"]}}`)
	start := ns.Delete(db.owner)
	for _, after := range []time.Duration{time.Second, 75 * time.Second} {
		time.Sleep(time.Until(start.Add(after)))
		took := timeOnePod(t, unrelated)
		if slices.ContainsFunc(db.pods, func(p *harness.Pod) bool { return p.Name != "db-500" && p.Terminating() }) {
			t.Fatalf("not all 500 pods were still held")
		}
		t.recordTime(fmt.Sprintf("500 held for %.0f s", after.Seconds()), took)
	}
}
