//go:build e2e && many

package e2e

import (
	"fmt"
	"net/http"
	"path"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"teardown/config"
	"teardown/test/harness"
)

// Of 300 workers every second one is idle. Only 16 are asked at a time.
func TestManyWorkersAreScaledIn(t *testing.T) {
	const workers = 300
	var (
		idle   sync.Map
		silent atomic.Bool
		asked  atomic.Int64
	)
	port := harness.Disrupt(t).AnswerForPods(func(w http.ResponseWriter, r *http.Request) {
		asked.Add(1)
		if silent.Load() {
			<-r.Context().Done()
		} else if _, yes := idle.Load(path.Base(r.URL.Path)); !yes {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	})
	ns := harness.NewNamespace(t, config.Enforce, harness.Policy{
		config.KeyRules: fmt.Sprintf("[{name: db, selector: app=db, prefer: {port: %d, path: /$(POD_NAME)}}]", port),
	})
	deployment := harness.Workload{Name: "db", Replicas: workers}.Deployment()
	harness.OnHostNetwork(&deployment.Spec.Template.Spec)
	ns.Create(deployment)
	all := ns.WaitPods("app=db", workers)
	var busy []*harness.Pod
	for pair := range slices.Chunk(all, 2) {
		idle.Store(pair[0].Name, true)
		busy = append(busy, pair[1])
	}
	scaleTo := func(steps ...int) {
		began := time.Now()
		for _, replicas := range steps {
			scaleWorkers(ns, replicas)
		}
		left := ns.WaitPods("app=db", steps[len(steps)-1])
		t.Logf("scaled to %v in %v", steps, time.Since(began).Round(time.Second))
		waitNoRecord(t, ns)
		ns.MustSurvive(left...)
		mustHaveNoReplacement(t, ns, "app=db", all)
	}

	scaleTo(299)
	scaleTo(250, 200, 150)
	ns.MustSurvive(busy...)

	silent.Store(true)
	asked.Store(0)
	scaleTo(100)
	if n := asked.Load(); n >= 150 {
		t.Errorf("no worker answers, and yet %d questions were waited for", n)
	}
}
