//go:build e2e && install

package e2e

import (
	"net/http"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"teardown/config"
	"teardown/test/harness"
)

const sleeperURL = "http://teardown." + harness.SystemNamespace + ".svc.cluster.local"

// The test stands in for the source and the Broker, which the test cluster lacks.
func TestInstallThatScalesToZero(t *testing.T) {
	harness.Need(t, harness.Serving)
	install, function := bareCluster(t)
	// With the shortest window, an idle function sleeps after about 12 s.
	rendered := install.run(nil, filepath.Join(harness.Root(), "deploy", "render.sh"), "knative",
		"--set", "scaleToZero=true", "--set", `podAnnotations.autoscaling\.knative\.dev/window=6s`)
	objects := withoutKinds(harness.Objects(t, harness.Manifest(t, rendered)), "Namespace", "ApiServerSource", "Broker", "PingSource", "Trigger")
	t.Cleanup(func() {
		install.remove(objects)
		harness.Kubectl(t, "--namespace", harness.SystemNamespace, "wait", "--for=delete", "service/teardown")
	})

	strict, enforce := harness.NewNamespace(t, config.Strict, nil), harness.NewNamespace(t, config.Enforce, nil)
	db, cache := harness.Workload{Name: "db", Replicas: 3, Linger: 10 * time.Second}, harness.Workload{Name: "cache"}
	dbSet, cacheSet := strict.Create(db.StatefulSet()), strict.Create(cache.StatefulSet())
	install.apply(objects)
	harness.Kubectl(t, "--namespace", harness.SystemNamespace, "wait", "--for=condition=Ready", "--timeout="+harness.Patience.String(), "ksvc/teardown")
	dbPods, cachePods := strict.WaitPods(db.Selector(), 3), strict.WaitPods(cache.Selector(), 1)
	enforce.WaitEvent("NeedsStrict")

	awake := func() bool {
		return strings.Contains(install.functionPods("{range .items[*]}<{.metadata.deletionTimestamp}>{end}"), "<>")
	}
	waitAsleep := func() {
		harness.Eventually(t, "the function to scale to zero", func() bool { return !awake() })
		// Knative lets a stopped pod run for another 30 s, in which it might do the work.
		function.Signal(syscall.SIGKILL)
		harness.Eventually(t, "its pod to go", func() bool { return install.functionPods("{.items}") == "[]" })
	}
	waitAsleep()

	strict.Delete(dbSet)
	strict.WaitRefused(harness.CollectorUser, dbPods...)
	strict.MustSurvive(dbPods...)
	postSourceEvent(t, sleeperURL, "delete", dbSet)
	woken := install.functionPods("{.items[*].metadata.name}")
	harness.Eventually(t, "the drain to end", func() bool {
		if dbPods[0].Alive() && (!awake() || install.functionPods("{.items[*].metadata.name}") != woken) {
			t.Fatal("the function went to sleep in mid-drain")
		}
		return !dbPods[0].Alive()
	})
	strict.MustGoInOrder(harness.OneByOne(harness.Reversed(dbPods)...)...)
	strict.MustSurvive(cachePods...)
	waitAsleep()

	// This deletion's event is lost.
	strict.Delete(cacheSet)
	strict.WaitRefused(harness.CollectorUser, cachePods...)
	postPing(t)
	strict.WaitDead(cachePods...)
	strict.MustBeDeletedBy(harness.FunctionUser, ownGrace, cachePods...)
	if events := strict.Events("NeedsStrict"); len(events) > 0 {
		t.Errorf("a strict namespace was warned: %s", events[0].Message)
	}
}

func postPing(t *testing.T) {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, sleeperURL, nil)
	harness.Check(t, err)
	request.Header = http.Header{"Ce-Specversion": {"1.0"}, "Ce-Id": {"1"}, "Ce-Source": {"test"}, "Ce-Type": {"dev.knative.sources.ping"}}
	response, err := http.DefaultClient.Do(request)
	harness.Check(t, err)
	harness.Check(t, response.Body.Close())
	if response.StatusCode != http.StatusAccepted {
		t.Fatalf("the sleeping function answered %s", response.Status)
	}
}
