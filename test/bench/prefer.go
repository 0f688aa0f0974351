package main

import (
	"slices"
	"time"

	"teardown/config"
	"teardown/test/harness"
)

// idleWorkers scales 20 workers in to 10. Every second one is idle, and the others have a job that never ends.
func idleWorkers(t *trial) {
	const rule = "[{name: workers, selector: app=worker, prefer: {port: http, path: /status, jsonPath: .state, equals: idle}}]"
	sample := func(name string, mode config.Mode) {
		ns := harness.NewNamespace(t, mode, harness.Policy{config.KeyRules: rule})
		workers := harness.Workload{Name: "worker", Replicas: 20}
		owner := ns.Create(workers.Deployment())
		pods := ns.WaitPods(workers.Selector(), 20)
		var busy []*harness.Pod
		for pair := range slices.Chunk(pods, 2) {
			harness.Get(t, "http://"+pair[0].IP+":8080/drain")
			busy = append(busy, pair[1])
		}

		start := onceQuiet()
		ns.Patch(owner, `{"spec": {"replicas": 10}}`)
		var gone []*harness.Pod
		harness.Eventually(t, "ten workers to die", func() bool {
			gone = slices.DeleteFunc(slices.Clone(pods), (*harness.Pod).Alive)
			return len(gone) >= 10
		})
		t.recordTime(name, latest(gone, (*harness.Pod).Died).Sub(start))
		harness.Eventually(t, "their pods to go", func() bool { return !slices.ContainsFunc(gone, func(pod *harness.Pod) bool { return !pod.Gone() }) })
		t.recordTime(name+", until the pods are gone", time.Since(start))
		cut := len(slices.DeleteFunc(busy, (*harness.Pod).Alive))
		t.record(name+", jobs cut", plain, float64(cut))
		if mode.Acts() && cut > 0 {
			t.Errorf("%d jobs were cut beside idle workers", cut)
		}
		staying := slices.DeleteFunc(pods, func(pod *harness.Pod) bool { return slices.Contains(gone, pod) })
		ns.MustSurvive(staying...)
		ns.Delete(owner)
		ns.WaitDead(staying...)
	}
	t.inRotation(func() { sample(withFunction, config.Enforce) }, func() { sample(stock, config.Off) })
}
