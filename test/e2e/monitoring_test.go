//go:build e2e && monitoring

package e2e

import (
	"regexp"
	"testing"
	"time"

	"teardown/config"
	"teardown/test/harness"
)

const monitoredRules = `
- {name: db, selector: app=db, settle: 0s, stages: [{name: all, order: reverse-ordinal, batch: 1}]}
- {name: broken, selector: app=broken, settle: 0s, timeout: 3s, stages: [{name: all, drain: {port: 1, path: /drain}}]}`

// Each alert fires for its own fault, and each panel has data, on what the function and the API server really export.
func TestMonitoring(t *testing.T) {
	harness.Need(t, harness.Kubelet)
	function := harness.Disrupt(t)
	function.Scale(0)
	ns := harness.NewNamespace(t, config.Enforce, harness.Policy{config.KeyRules: monitoredRules})
	broken, unread := ns.Create(harness.Workload{Name: "broken"}.StatefulSet()), ns.Create(harness.Workload{Name: "unread"}.StatefulSet())
	db, raced := createPausedDatabase(t, ns, 2), createPausedSet(t, ns, harness.Workload{Name: "raced", Replicas: 2})
	startBystander(t, ns)
	ns.WaitPods("app in (broken, unread)", 2)
	proxy := startProxy(t, function, ns)
	process := function.StartWebhookProcess(t, proxy.kubeconfig)
	probe := ns.WaitPods("app=bystander", 1)[0]
	waitForGate(t, ns, probe, true)
	p := newPrometheus(t, "--set", "monitoring.heldTooLongSeconds=9")
	scrape := func(sample string) (page string) {
		harness.Eventually(t, "the sample "+sample, func() bool {
			page = harness.Get(t, process.URL+"/metrics")
			return regexp.MustCompile(`(?m)^` + sample).MatchString(page)
		})
		return page
	}

	p.record(scrape("teardown_held_pods 0"), time.Now())
	db.begin()
	p.record(scrape(`teardown_oldest_held_pod_seconds \d\d`), time.Now(), "TeardownPodHeldTooLong")
	p.mustShow("Held pods by namespace and rule", 1)
	db.mustFinishInOrder()
	p.record(scrape(`teardown_teardowns_total{outcome="completed"} 1`), time.Now())

	ns.Delete(broken)
	p.record(scrape(`teardown_teardowns_total{outcome="timed_out"} 1`), time.Now(), "TeardownHooksFailing", "TeardownUnfinished")
	p.mustShow("Finished teardowns", 2)

	raced.begin()
	ns.Kubectl("delete", "pod", raced.pods[1].Name, "--wait=false")
	raced.end(raced.pods...)
	p.record(scrape(`teardown_teardowns_total{outcome="incomplete"} 1`), time.Now(), "TeardownLosingRaces", "TeardownUnfinished")
	waitNoRecord(t, ns)

	ns.ForcePolicy(harness.Policy{config.KeyTimeout: "soon"})
	p.record(scrape("teardown_policies_refused_total 1"), time.Now(), "TeardownPolicyRefused")

	proxy.refuseRecords()
	ns.SetPolicy(harness.Policy{config.KeyTimeout: "1h"})
	scrape("teardown_state_errors_total [1-9]")
	proxy.failReconciles(ns)
	ns.Delete(unread)
	waitForGate(t, ns, probe, false)
	last := scrape("teardown_gate_opened_total [1-9]")
	p.record(last, time.Now(), "TeardownStateNotStored", "TeardownPassesFailing", "TeardownGateOpened")
	p.record(last, time.Now().Add(360*24*time.Hour), "TeardownCertificateEnding")

	process.Kill()
	harness.Check(t, dryDelete(t, harness.CollectorUser, ns.Name, probe.Name)())
	p.record("", time.Now(), "TeardownDown", "TeardownGateFailedOpen")
	p.check()
}
