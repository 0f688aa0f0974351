//go:build e2e

package e2e

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"teardown/config"
	"teardown/test/harness"
)

func etlWorkload(job, role string, replicas int32, linger time.Duration) harness.Workload {
	return harness.Workload{
		Name: job + "-" + role, Replicas: replicas, Linger: linger,
		Labels: labelled("app.kubernetes.io/part-of=etl,job-id=" + job + ",role=" + role),
	}
}

func rulesConfigMap(name, rules string) *corev1.ConfigMap {
	return &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: labelled(config.RulesLabel + "=true")},
		Data:       map[string]string{"rules": rules},
	}
}

func TestRuleOrdersWorkloadsThatAreDeletedSeparately(t *testing.T) {
	t.Parallel()
	ns := harness.NewNamespace(t, config.Enforce, nil)
	bossOwner := ns.Create(etlWorkload("a", "boss", 1, time.Second).Deployment())
	workersOwner := ns.Create(etlWorkload("a", "worker", 3, time.Second).StatefulSet())
	ns.Create(etlWorkload("b", "worker", 1, 0).StatefulSet())
	service := ns.Create(headlessService("a", labelled("job-id=a,role=boss")))
	otherService := ns.Create(headlessService("b", labelled("job-id=b,role=boss")))
	ns.Apply(documented(t, "rules.md", "name: etl"))
	boss, workers, otherJob := ns.WaitPods("app=a-boss", 1), ns.WaitPods("app=a-worker", 3), ns.WaitPods("job-id=b", 1)
	awaitFinalizer(t, ns, config.KeepFinalizer, service)

	// The wrong way round, as an uninstall may do it.
	ns.Delete(service)
	ns.Delete(bossOwner)
	ns.WaitEvent("Held", boss[0].Name, "coordinator")
	ns.MustSurvive(slices.Concat(boss, workers)...)
	ns.Delete(workersOwner)

	mustOutlive(t, ns, service, slices.Concat(boss, workers)...)
	ns.MustGoInOrder(workers[1:], workers[:1], boss)
	ns.MustBeDeletedBy(harness.FunctionUser, 20, workers...)
	ns.MustBeDeletedBy(harness.FunctionUser, 60, boss...)
	ns.MustSurvive(otherJob...)
	mustBeUntouched(t, ns, otherService)
	mustHaveNoReplacement(t, ns, "job-id=a", slices.Concat(boss, workers))

	ns.WaitEvent("TeardownFinished", "etl", "completed")
	var steps []string
	left := 5 * time.Minute
	for _, line := range regexp.MustCompile(`Stage (\S+) of .*? (starts|completed), with (\S+) of the timeout left`).FindAllStringSubmatch(ns.FunctionLog(), -1) {
		now, err := time.ParseDuration(line[3])
		if err != nil || now > left {
			t.Errorf("%q follows %v; the stages must share one timeout", line[0], left)
		}
		steps, left = append(steps, line[1]+" "+line[2]), now
	}
	if got, want := strings.Join(steps, ", "), "workers starts, workers completed, coordinator starts, coordinator completed"; got != want {
		t.Errorf("the log says %q; want %q", got, want)
	}
}

const workersThenBoss = `
- name: etl
  selector: app.kubernetes.io/part-of=etl
  groupBy: job-id
  keep: {services: role=boss}
  %s
  stages:
    - {name: workers, selector: role=worker}
    - {name: boss}
`

func TestLivePodsNeverBlockAStage(t *testing.T) {
	t.Parallel()
	ns := harness.NewNamespace(t, config.Enforce, nil)
	bossOwner := ns.Create(etlWorkload("a", "boss", 1, 0).StatefulSet())
	ns.Create(etlWorkload("a", "worker", 1, 0).StatefulSet())
	service := ns.Create(headlessService("a", labelled("job-id=a,role=boss")))
	ns.SetPolicy(harness.Policy{config.KeyRules: fmt.Sprintf(workersThenBoss, "settle: 2s")})
	boss, workers := ns.WaitPods("role=boss", 1), ns.WaitPods("role=worker", 1)
	awaitFinalizer(t, ns, config.KeepFinalizer, service)

	deleted := ns.Delete(bossOwner)
	ns.Delete(service)
	ns.WaitDead(boss...)
	ns.WaitGone(service)
	if waited := boss[0].Deletion().At.Sub(deleted); waited < 2*time.Second {
		t.Errorf("the boss went after %v, before the rule had settled", waited)
	}
	ns.MustSurvive(workers...)
}

func TestStuckStageSpendsOnlyItsOwnGroupsTimeout(t *testing.T) {
	t.Parallel()
	harness.Need(t, harness.Kubelet)
	ns := harness.NewNamespace(t, config.Enforce, harness.Policy{config.KeyRules: fmt.Sprintf(workersThenBoss, "timeout: 12s")})
	stuck := etlWorkload("a", "worker", 1, harness.Forever)
	stuck.Grace = 600
	owners := []*harness.Object{
		ns.Create(stuck.StatefulSet()),
		ns.Create(etlWorkload("a", "boss", 1, 0).StatefulSet()),
		ns.Create(etlWorkload("b", "boss", 1, 0).StatefulSet()),
	}
	worker, boss, otherBoss := ns.WaitPods("app=a-worker", 1)[0], ns.WaitPods("app=a-boss", 1)[0], ns.WaitPods("app=b-boss", 1)[0]

	start := time.Now()
	for _, owner := range owners {
		ns.Delete(owner)
	}
	ns.WaitEvent("TimedOut", "etl")
	ns.WaitDead(boss, otherBoss)
	if waited := boss.Deletion().At.Sub(start); waited < 12*time.Second {
		t.Errorf("the boss went after %v, with its worker still there and timeout left", waited)
	}
	if !otherBoss.Deletion().At.Before(boss.Deletion().At) {
		t.Error("job b waited for job a's worker")
	}
	if !worker.Alive() {
		t.Error("the stuck worker was forced")
	}
}

func TestLabelledConfigMapsAddUp(t *testing.T) {
	t.Parallel()
	ns := harness.NewNamespace(t, config.Enforce, nil)
	graces := map[string]int64{"one": 41, "two": 42, "unlabelled": 60}
	var owners []*harness.Object
	for name, grace := range graces {
		// Two releases of one chart name their rules alike.
		rules := rulesConfigMap(name, fmt.Sprintf("- {name: app, selector: app=%s, stages: [{name: all, grace: %d}]}", name, min(grace, 43)))
		if name == "unlabelled" {
			rules.Labels = nil
		}
		ns.Create(rules)
		owners = append(owners, ns.Create(harness.Workload{Name: name, Linger: harness.Forever}.StatefulSet()))
	}
	pods := ns.WaitPods("app", len(graces))

	for _, owner := range owners {
		ns.Delete(owner)
	}
	for _, pod := range pods {
		ns.MustBeDeletedBy(harness.FunctionUser, graces[pod.Object().Labels["app"]], pod)
	}
}

func TestRuleMistakesGetWarnings(t *testing.T) {
	t.Parallel()
	ns := harness.NewNamespace(t, config.Enforce, nil)
	ns.Create(harness.Workload{Name: "bare"}.Pod())
	bare := ns.WaitPods("app=bare", 1)

	ns.Create(rulesConfigMap("good", "- {name: loose, selector: app=bare}"))
	bad := rulesConfigMap("bad", "- name: db\n  selector: app=db\n  stages:\n    - name: all\n      order: reverse-ordnal\n")
	bad.Annotations = harness.Unchecked()
	ns.Create(bad)
	ns.WaitEvent("PolicyRefused", "ConfigMap/bad", "line 5", "stages[0].order", `did you mean "reverse-ordinal"?`)
	// The webhook holds whatever a rule selects, so that is no mistake.
	waitForGate(t, ns, bare[0], true)
	provokeReconcile(ns)
	if events := ns.Events("NotHeld"); len(events) > 0 {
		t.Errorf("the pod is held, yet there is a warning: %s", events[0].Message)
	}
	ns.MustSurvive(bare...)
}
