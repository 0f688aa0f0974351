//go:build e2e

package e2e

import (
	"regexp"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"teardown/config"
	"teardown/test/harness"
)

func TestAFailingHookCostsOnlyItsOwnDrain(t *testing.T) {
	t.Parallel()
	harness.Need(t, harness.Kubelet)
	ns := harness.NewNamespace(t, config.Enforce, harness.Policy{config.KeyRules: `
- name: db
  selector: app=db
  timeout: 60s
  stages:
    - {name: members, order: reverse-ordinal, drain: {port: http, path: "/drain?status=500&only=db-2"}}`})
	owner := ns.Create(harness.Workload{Name: "db", Replicas: 3}.StatefulSet())
	startBystander(t, ns)
	pods := ns.WaitPods("app=db", 3)

	ns.Delete(owner)
	ns.MustGoInOrder(harness.OneByOne(harness.Reversed(pods)...)...)
	mustNote(t, pods[:2], "drain", "sigterm")
	mustNeverNote(t, "drain", pods[2])
	ns.WaitEvent("TeardownFinished", "(incomplete)", "1 undrained")
}

func TestAnEarlierRuleKeepsItsPodsFromAnOpenTeardown(t *testing.T) {
	t.Parallel()
	harness.Need(t, harness.Kubelet)
	ns := harness.NewNamespace(t, config.Enforce, harness.Policy{config.KeyRules: `
- {name: db, selector: app=db, stages: [{name: members, order: reverse-ordinal, drain: {port: http, path: /drain}}]}
- {name: rest, selector: part-of=shop, stages: [{name: all, grace: 20s}]}`})
	web := ns.Create(harness.Workload{Name: "web", Labels: labelled("part-of=shop"), Linger: harness.Forever}.StatefulSet())
	db := ns.Create(harness.Workload{Name: "db", Labels: labelled("part-of=shop"), Replicas: 2}.StatefulSet())
	startBystander(t, ns)
	webPods, dbPods := ns.WaitPods("app=web", 1), ns.WaitPods("app=db", 2)

	ns.Delete(web)
	ns.WaitTerminating(webPods...)
	ns.Delete(db)
	ns.MustGoInOrder(dbPods[1:], dbPods[:1])
	mustNote(t, dbPods, "drain", "sigterm")
}

func TestContinueAndALateJoinerOutlastAnotherPodsTimeout(t *testing.T) {
	t.Parallel()
	harness.Need(t, harness.Kubelet)
	ns := harness.NewNamespace(t, config.Enforce, harness.Policy{config.KeyRules: `
- name: shop
  selector: app in (web, db)
  timeout: 6s
  settle: 0s
  stages:
    - {name: web, selector: app=web, drain: {port: http, path: /drain, until: {path: /status, jsonPath: .state, equals: idle}}}
    - {name: db, drain: {port: http, path: /drain, onFailure: hold}}`})
	web := ns.Create(harness.Workload{Name: "web", Env: map[string]string{"DRAIN_TAKES": "1h"}}.StatefulSet())
	db := ns.Create(harness.Workload{Name: "db"}.StatefulSet())
	startBystander(t, ns)
	webPods, dbPods := ns.WaitPods("app=web", 1), ns.WaitPods("app=db", 1)

	ns.Delete(web)
	awaitNote(t, "drain", webPods...)
	ns.Delete(db)
	ns.WaitDead(webPods...)
	mustNote(t, dbPods, "drain", "sigterm")
	ns.WaitEvent("TimedOut", "Pod/web-0")
}

func TestStagesThatRunBackwardsAreReported(t *testing.T) {
	t.Parallel()
	for _, propagation := range []metav1.DeletionPropagation{metav1.DeletePropagationBackground, metav1.DeletePropagationForeground} {
		t.Run(string(propagation), func(t *testing.T) {
			t.Parallel()
			ns := harness.NewNamespace(t, config.Enforce, harness.Policy{
				config.KeyRules: "[{name: llm, selector: role, stages: [{name: workers, selector: role=worker}, {name: leaders}]}]",
			})
			leader := ns.Create(harness.Workload{Name: "leader", Labels: labelled("role=leader"), Linger: time.Second}.StatefulSet())
			startBystander(t, ns)
			leaders := ns.WaitPods("app=leader", 1)
			worker := harness.Workload{Name: "worker", Labels: labelled("role=worker")}.StatefulSet()
			worker.OwnerReferences = []metav1.OwnerReference{{APIVersion: "v1", Kind: "Pod", Name: leaders[0].Name, UID: leaders[0].Object().UID}}
			ns.Create(worker)
			workers := ns.WaitPods("app=worker", 1)

			ns.DeleteWith(leader, propagation)
			ns.WaitEvent("OrderNotKept", "Pod/worker-0 descends from pod leader-0")
			ns.WaitDead(leaders[0], workers[0])
			ns.WaitEvent("TeardownFinished", "(incomplete): 2 pods gone")
		})
	}
}

func TestAHoldShowsItsTrueDeadline(t *testing.T) {
	t.Parallel()
	harness.Need(t, harness.Kubelet)
	ns := harness.NewNamespace(t, config.Enforce, harness.Policy{config.KeyRules: `
- name: db
  selector: app=db
  timeout: 3s
  stages: [{name: all, drain: {port: http, path: /note/delete, until: {path: /value/drained}, onFailure: hold}}]`})
	startBystander(t, ns)
	owner, pods := startMembers(t, ns, 1)
	ns.Kubectl("create", "rolebinding", "tenant", "--clusterrole=view", "--user=tenant")

	deleted := ns.Delete(owner)
	awaitNote(t, "delete", pods...)
	held := ns.WaitEvent("Held", "Pod/db-0").Message
	limit := config.DefaultLimits().MaxHold
	deadline, err := time.Parse(time.RFC3339, regexp.MustCompile(`\d{4}-\S+Z`).FindString(held))
	if err != nil || deadline.Before(deleted.Add(limit-time.Second)) || deadline.After(time.Now().Add(limit+time.Second)) {
		t.Errorf("the pod may be held for %v from %v, but its Event says: %s", limit, deleted, held)
	}

	harness.Consistently(t, 4*time.Second, "the pod outlasts its rule's timeout", func() bool { return !pods[0].Terminating() })
	for _, user := range []string{"", "tenant"} {
		if status := runCLI(t, ns, "status", "--as="+user); !strings.Contains(status, "in 23h") {
			t.Errorf("status --as=%s must give the limit on holds, but says:\n%s", user, status)
		}
	}
	finish(t, ns, config.Enforce, pods...)
}

// No member exits before the test has seen each one deleted, as none could without a quorum.
func TestPodsThatWaitForAQuorumGoTogether(t *testing.T) {
	t.Parallel()
	harness.Need(t, harness.Kubelet)
	besideStock(t, func(t *testing.T, mode config.Mode) {
		ns := harness.NewNamespace(t, mode, nil)
		startBystander(t, ns)
		members := memberWorkload(3)
		members.Grace, members.Linger = pausedGrace, harness.Forever
		set := members.StatefulSet()
		set.Spec.Template.Spec.Containers[0].Lifecycle = &corev1.Lifecycle{PreStop: &corev1.LifecycleHandler{Exec: &corev1.ExecAction{
			Command: []string{"/ko-app/standin", "memberctl", "rabbitmq-upgrade await_online_quorum_plus_one -t 604800"},
		}}}
		owner := ns.Create(set)
		pods := ns.WaitPods("app=db", 3)

		ns.Delete(owner)
		ns.MustGoTogether(pods...)
		if mode != config.Off {
			ns.WaitEvent("OrderSkipped", "preStop")
		}
	})
}

func TestTheRestGoTogetherOnceAPodHasUsedItsWholeGrace(t *testing.T) {
	t.Parallel()
	harness.Need(t, harness.Kubelet)
	ns := harness.NewNamespace(t, config.Enforce, nil)
	startBystander(t, ns)
	owner := ns.Create(harness.Workload{Name: "db", Replicas: 3, Grace: 5, Linger: harness.Forever}.StatefulSet())
	pods := ns.WaitPods("app=db", 3)

	ns.Delete(owner)
	ns.MustGoTogether(pods[:2]...)
	if waited := pods[1].Deletion().At.Sub(pods[2].Deletion().At); waited < 4*time.Second {
		t.Errorf("the rest went %v after the first pod, whose grace is 5s", waited)
	}
	ns.WaitEvent("OrderSkipped", "db-2", "grace")
}
