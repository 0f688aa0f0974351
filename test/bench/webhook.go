package main

import (
	"time"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"

	"teardown/config"
	"teardown/test/harness"
)

// recordWebhook times a controller's deletes of pods that no rule names, in these namespaces and in as many
// unlabelled ones, by turns. They are dry runs, which go through all of admission and can be repeated.
func (t *trial) recordWebhook(optedIn []string) {
	// The turns are short, so that a garbage collection in the API server falls on both kinds.
	const turns, answered = 20, `teardown_webhook_requests_total\{result="allowed",trusted="true"\}`
	unlabelled := numbered(unique("stock"), 0, len(optedIn))
	t.createNamespaces(unlabelled, config.Off)
	ours, theirs := t.startDatabases(optedIn, 1), t.startDatabases(unlabelled, 1)
	rest := harness.RESTConfig(t)
	rest.ContentType, rest.Impersonate.UserName = runtime.ContentTypeProtobuf, "system:serviceaccount:kube-system:statefulset-controller"
	client, err := kubernetes.NewForConfig(rest)
	harness.Check(t, err)

	ours.timeDryRuns(t, client) // It opens the connections.
	var with, without []float64
	before := harness.Sum(t, t.function.Metrics(), answered)
	for range turns {
		without = append(without, theirs.timeDryRuns(t, client)...)
		with = append(with, ours.timeDryRuns(t, client)...)
	}
	// A webhook that is not reached fails open, which is quick too.
	if calls := harness.Sum(t, t.function.Metrics(), answered) - before; calls < float64(len(with)) {
		t.Errorf("the webhook answered %v of %d requests", calls, len(with))
	}
	for _, p := range []struct {
		name string
		rank int
	}{{"median", 50}, {"99 in 100", 99}} {
		t.record("a request with the webhook, "+p.name, millis, percentile(with, p.rank))
		t.record("a request without, "+p.name, millis, percentile(without, p.rank))
		t.record("the webhook adds, "+p.name, millis, percentile(with, p.rank)-percentile(without, p.rank))
	}
	ours.mustAllBeThere(t)
}

// timeDryRuns sends 200 a second for half a second, each on time whether or not the last is answered.
func (d *databases) timeDryRuns(t *trial, client kubernetes.Interface) []float64 {
	const rate = 200
	var group errgroup.Group
	samples, start := make([]float64, rate/2), time.Now()
	for i := range samples {
		time.Sleep(time.Until(start.Add(time.Duration(i) * time.Second / rate)))
		group.Go(func() error {
			pods, sent := client.CoreV1().Pods(d.namespaces[i%len(d.namespaces)]), time.Now()
			err := pods.Delete(t.Context(), d.name+"-0", metav1.DeleteOptions{DryRun: []string{metav1.DryRunAll}})
			samples[i] = inMillis(time.Since(sent))
			return err
		})
	}
	harness.Check(t, group.Wait())
	return samples
}
