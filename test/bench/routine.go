package main

import (
	"context"
	"slices"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"teardown/config"
	"teardown/test/harness"
)

// The rows of this file are what a cluster does all day, and no policy asks to have changed.

func finishedJobs(t *trial) {
	const count = 10
	ns := harness.NewNamespace(t, config.Enforce, nil)
	var jobs []*harness.Object
	for _, name := range numbered("backup", 0, count) {
		job := &batchv1.Job{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: batchv1.JobSpec{Template: harness.Workload{Name: "backup"}.Template()}}
		job.Spec.Template.Spec.RestartPolicy = corev1.RestartPolicyNever
		jobs = append(jobs, ns.Create(job))
	}
	pods := ns.WaitPods("app=backup", count)
	t.each(harness.Names(pods), func(ctx context.Context, name string) error {
		_, err := ns.Client.CoreV1().Pods(ns.Name).Patch(ctx, name, types.MergePatchType, []byte(`{"status": {"phase": "Succeeded"}}`), metav1.PatchOptions{}, "status")
		return err
	})
	ns.Kubectl("wait", "--for=condition=Complete", "jobs", "--all")
	// A resync reads the namespace whatever happens in it. Right after one, the next is far off.
	restarted := time.Now()
	t.function.Restart()
	aboutNamespace := func(r harness.Request) bool { return r.Namespace == ns.Name }
	harness.Eventually(t, "the first resync", func() bool { return slices.ContainsFunc(t.requestsSince(restarted), aboutNamespace) })
	t.awaitQuiet()

	start := time.Now()
	for i, job := range jobs {
		// A CronJob deletes in the background, and a time to live in the foreground.
		ns.DeleteWith(job, []metav1.DeletionPropagation{metav1.DeletePropagationBackground, metav1.DeletePropagationForeground}[i%2])
	}
	waitAll(t, "the pods to go", pods, (*harness.Pod).Gone)
	ns.WaitGone(jobs...)
	time.Sleep(time.Second)
	t.record("requests for ten", plain, float64(len(slices.DeleteFunc(t.requestsSince(start), func(r harness.Request) bool { return !aboutNamespace(r) }))))
	t.record("Events for ten", plain, float64(len(ns.Events(""))))
}

// unnamedRollout is on simulated nodes, where no wait for a container hides the webhook's part.
func unnamedRollout(t *trial) {
	const replicas = 30
	rules := harness.Policy{config.KeyRules: "[{name: db, selector: app=db, stages: [{name: all, drain: {when: rollout, port: http, path: /drain}}]}]"}
	rollout := func(name string, mode config.Mode) func() {
		ns := harness.NewNamespace(t, mode, rules)
		set := ns.Create(harness.Workload{Name: "web", Replicas: replicas}.StatefulSet())
		old := ns.WaitPods("app=web", replicas)
		return func() {
			time.Sleep(2 * time.Second) // The controller's burst of requests fills up again.
			start := time.Now()
			ns.Patch(set, `{"spec": {"template": {"metadata": {"labels": {"release": "second"}}}}}`)
			t.recordTime(name, lastDeleted(t, old).Sub(start))
			ns.WaitPods("release=second", replicas)
		}
	}
	ours, theirs := rollout(withFunction, config.Enforce), rollout(stock, config.Off)
	t.settle()
	t.inRotation(ours, theirs)
}
