//go:build e2e

package e2e

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"teardown/config"
	"teardown/test/harness"
)

// Each step of a drain gets a flood of its owner's true events, repeated and in any
// order, among forged ones about a live owner and the old one's replacement.
func TestFloodOfRepeatedReorderedAndForgedEvents(t *testing.T) {
	t.Parallel()
	const eventsPerStep = 300
	ns := harness.NewNamespace(t, config.Enforce, nil)
	live := ns.Create(harness.Workload{Name: "live"}.StatefulSet())
	db := createPausedDatabase(t, ns, 3)
	spared := ns.WaitPods("app=live", 1)
	url := harness.FunctionURL(t)
	db.begin()
	replacement := ns.Create(db.spec)

	var bodies []*harness.Object
	for _, owner := range []*harness.Object{db.owner, live, replacement} {
		terminating := owner.DeepCopy()
		terminating.SetDeletionTimestamp(new(metav1.Now()))
		terminating.SetFinalizers([]string{metav1.FinalizerDeleteDependents})
		bodies = append(bodies, owner, terminating)
	}
	random, verbs := rand.New(rand.NewPCG(1, 1)), []string{"add", "update", "delete"}
	for _, pod := range db.pods {
		ns.WaitTerminating(pod)
		began := time.Now()
		for range eventsPerStep {
			postSourceEvent(t, url, verbs[random.IntN(len(verbs))], bodies[random.IntN(len(bodies))])
		}
		caused := slices.DeleteFunc(ns.Requests(), func(r harness.Request) bool { return r.User != harness.FunctionUser || r.At.Before(began) })
		if len(caused) > eventsPerStep/10 {
			t.Errorf("%d events cost %d API requests: %v", eventsPerStep, len(caused), caused)
		}
		db.end(pod)
	}

	db.mustFinishInOrder()
	mustHaveCompleted(t, ns)
	replacements := ns.WaitPods("app=db", 3)
	postSourceEvent(t, url, "delete", db.owner)
	provokeReconcile(ns)
	ns.MustSurvive(slices.Concat(spared, replacements)...)
	if started := slices.DeleteFunc(ns.Events("TeardownStarted"), func(e corev1.Event) bool { return e.InvolvedObject.Name == "canary" }); len(started) != 1 {
		t.Errorf("one deletion must start one teardown, but there are %d: %v", len(started), started)
	}
}
