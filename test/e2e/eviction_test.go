//go:build e2e

package e2e

import (
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"teardown/config"
	"teardown/test/harness"
)

func TestAnEvictionIsAcceptedAndCarriedOutAfterTheDrain(t *testing.T) {
	t.Parallel()
	ns := namespaceWithSteps(t, config.Enforce, config.Reasons()...)
	_, pods := startMembers(t, ns, 3)
	repeated, graced, bystander := pods[0], pods[1], pods[2]

	harness.Check(t, evictOnce(t, ns, bystander.Name, metav1.DeleteOptions{DryRun: []string{metav1.DryRunAll}}))
	harness.Check(t, ns.Client.CoreV1().RESTClient().Post().Namespace(ns.Name).Resource("pods").Name(bystander.Name).SubResource("eviction").Param("dryRun", metav1.DryRunAll).
		SetHeader("Content-Type", "application/json").Body([]byte(`{"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": "db-2"}}`)).Do(t.Context()).Error())

	mustAcceptEviction(t, ns, repeated)
	harness.Check(t, evictOnce(t, ns, graced.Name, metav1.DeleteOptions{GracePeriodSeconds: new(int64(17))}))
	awaitNote(t, "eviction", repeated, graced)
	mustAcceptEviction(t, ns, repeated)
	ns.MustSurvive(pods...)

	tell(t, "drained", "yes", repeated, graced)
	mustDrainOnlyFor(t, config.ReasonEviction, repeated, graced)
	if grace := graced.Object().DeletionGracePeriodSeconds; grace == nil || (*grace != 17 && *grace != 0) {
		t.Errorf("the function's eviction has the grace %v, want the caller's", grace)
	}
	if times := timesNoted("eviction", repeated); times != 1 {
		t.Errorf("the step of a pod that was evicted twice ran %d times", times)
	}
	ns.WaitEvent("TeardownFinished", "rule db", "(completed): 2 pods gone")
	mustNotHaveDeleted(t, ns, "pods")
	mustBeSpared(t, ns, bystander)
}

func TestTheFunctionsOwnEvictionIsSentOnce(t *testing.T) {
	t.Parallel()
	ns := namespaceWithSteps(t, config.Enforce, config.ReasonEviction)
	_, pods := startMembers(t, ns, 2)
	createBudget(t, ns, "quorum")
	mustAcceptEviction(t, ns, pods[0])
	awaitNote(t, "eviction", pods[0])

	// The dry runs lie before the drain.
	drained := time.Now()
	finish(t, ns, config.Enforce, pods[0])
	ns.WaitEvent("TeardownFinished", "(completed)")
	ns.WaitPods("app=db", 2)
	// A second eviction can leave the name among the budget's disrupted pods for two minutes.
	awaitDisruptionsAllowed(t, ns, "quorum", 1)
	sent := slices.DeleteFunc(ns.Requests(), func(r harness.Request) bool {
		return r.User != harness.FunctionUser || r.Subresource != "eviction" || r.At.Before(drained)
	})
	if len(sent) != 1 {
		t.Errorf("the function must send one eviction, but sent %v", sent)
	}
	mustBeSpared(t, ns, pods[1])
}

func TestAnEvictorThatTakesNoForAnAnswerLosesOnePod(t *testing.T) {
	t.Parallel()
	besideStock(t, func(t *testing.T, mode config.Mode) {
		ns := namespaceWithBatch(t, mode, 3, config.ReasonEviction)
		ns.Create(slowMembers(mode, 3).Deployment())
		pods := ns.WaitPods("app=db", 3)

		chosen := slices.IndexFunc(pods, func(pod *harness.Pod) bool { return evictOnce(t, ns, pod.Name, metav1.DeleteOptions{}) == nil })
		if chosen != 0 {
			t.Errorf("the first eviction must be accepted, but number %d was", chosen+1)
		}
		awaitGoing(t, mode, config.ReasonEviction, 1, pods[:1])
		finish(t, ns, mode, pods[0])
		ns.WaitPods("app=db", 3)
		mustBeSpared(t, ns, pods[1:]...)
	})
}

func TestARefusedEvictionIsForgotten(t *testing.T) {
	t.Parallel()
	ns := namespaceWithBatch(t, config.Enforce, 1, config.ReasonEviction)
	_, pods := startMembers(t, ns, 2)

	mustAcceptEviction(t, ns, pods[0])
	if refusal := mustRefuseEviction(t, ns, pods[1]); !strings.Contains(refusal, "db-0") {
		t.Errorf("the refusal does not name the pod that has the turn: %s", refusal)
	}
	finish(t, ns, config.Enforce, pods[0])
	ns.WaitPods("app=db", 2)
	mustBeSpared(t, ns, pods[1])
	waitNoRecord(t, ns)
	mustBeSpared(t, ns, pods[1])
}

// The eviction fails its Job, so no replacement comes.
func TestTheNextEvictionDoesNotWaitForAJobThatHasFailed(t *testing.T) {
	t.Parallel()
	ns := namespaceWithBatch(t, config.Enforce, 1, config.ReasonEviction)
	for _, name := range []string{"first", "second", "third"} {
		job := memberWorkload(1).Job()
		job.Name = name
		ns.Create(job)
	}
	pods := ns.WaitPods("app=db", 3)

	mustAcceptEviction(t, ns, pods[0])
	mustRefuseEviction(t, ns, pods[1])
	finish(t, ns, config.Enforce, pods[0])

	harness.Eventually(t, "the next eviction to be accepted", func() bool { return evictOnce(t, ns, pods[1].Name, metav1.DeleteOptions{}) == nil })
	finish(t, ns, config.Enforce, pods[1])
	mustDrainOnlyFor(t, config.ReasonEviction, pods[:2]...)
	mustBeSpared(t, ns, pods[2])
}

// Leaving a node out does to a DaemonSet's count what the node's removal would.
func TestTheNextEvictionDoesNotWaitForADaemonSetThatHasLostItsNode(t *testing.T) {
	t.Parallel()
	ns := namespaceWithBatch(t, config.Enforce, 1, config.ReasonEviction)
	nodes, err := ns.Client.CoreV1().Nodes().List(t.Context(), metav1.ListOptions{Limit: 1})
	harness.Check(t, err)
	var pods []*harness.Pod
	for _, name := range []string{"first", "second", "third"} {
		template := memberWorkload(1).Template()
		template.Labels["set"], template.Spec.NodeName = name, nodes.Items[0].Name
		ns.Create(&appsv1.DaemonSet{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: appsv1.DaemonSetSpec{
			Selector: metav1.SetAsLabelSelector(template.Labels), Template: template,
			UpdateStrategy: appsv1.DaemonSetUpdateStrategy{Type: appsv1.OnDeleteDaemonSetStrategyType},
		}})
		pods = append(pods, ns.WaitPods("set="+name, 1)...)
	}
	ns.Kubectl("patch", "daemonset/first", "--patch", `{"spec": {"template": {"spec": {"readinessGates": [{"conditionType": "`+servingCondition+`"}]}}}}`)

	mustAcceptEviction(t, ns, pods[0])
	finish(t, ns, config.Enforce, pods[0])
	awaitNewPods(t, ns, 1, pods...)
	mustRefuseEviction(t, ns, pods[1])

	ns.Kubectl("patch", "daemonset/first", "--patch", `{"spec": {"template": {"spec": {"nodeSelector": {"example.com/pool": "none"}}}}}`)
	harness.Eventually(t, "the next eviction to be accepted", func() bool { return evictOnce(t, ns, pods[1].Name, metav1.DeleteOptions{}) == nil })
	finish(t, ns, config.Enforce, pods[1])
	mustDrainOnlyFor(t, config.ReasonEviction, pods[:2]...)
	mustBeSpared(t, ns, pods[2])
}

func TestTheNextEvictionDoesNotWaitForASiblingThatHasFailed(t *testing.T) {
	t.Parallel()
	ns := namespaceWithBatch(t, config.Enforce, 1, config.ReasonEviction)
	deployment := memberWorkload(3).Deployment()
	deployment.Spec.Template.Spec.ReadinessGates = []corev1.PodReadinessGate{{ConditionType: servingCondition}}
	ns.Create(deployment)
	for _, name := range awaitNewPods(t, ns, 3) {
		setReady(t, ns, name, corev1.ConditionTrue)
	}
	pods := ns.WaitPods("app=db", 3)
	// Only a pod that is older by a whole second is known to be no replacement.
	time.Sleep(time.Second)

	mustAcceptEviction(t, ns, pods[0])
	setReady(t, ns, pods[2].Name, corev1.ConditionFalse)
	finish(t, ns, config.Enforce, pods[0])
	replacement := awaitNewPods(t, ns, 1, pods...)[0]
	mustRefuseEviction(t, ns, pods[1])
	setReady(t, ns, replacement, corev1.ConditionTrue)

	harness.Eventually(t, "the next eviction to be accepted", func() bool { return evictOnce(t, ns, pods[1].Name, metav1.DeleteOptions{}) == nil })
	finish(t, ns, config.Enforce, pods[1])
	mustDrainOnlyFor(t, config.ReasonEviction, pods[:2]...)
	mustBeSpared(t, ns, pods[2])
}

func TestOptingOutInMidDrainNamesThePodThatStays(t *testing.T) {
	t.Parallel()
	ns := namespaceWithSteps(t, config.Enforce, config.ReasonEviction)
	_, pods := startMembers(t, ns, 2)
	mustAcceptEviction(t, ns, pods[0])
	awaitNote(t, "eviction", pods[0])

	ns.SetMode(config.Off)

	ns.WaitEvent("LeftBehind", "db-0", "delete it")
	waitNoRecord(t, ns)
	ns.MustSurvive(pods...)
}

func TestTwoEvictionsShareTheRoomOfABudget(t *testing.T) {
	t.Parallel()
	besideStock(t, func(t *testing.T, mode config.Mode) {
		ns := namespaceWithSteps(t, mode, config.ReasonEviction)
		ns.Create(slowMembers(mode, 3).StatefulSet())
		pods := ns.WaitPods("app=db", 3)
		createBudget(t, ns, "quorum")

		var evictions sync.WaitGroup
		answers := make([]error, 2)
		for i := range answers {
			evictions.Go(func() { answers[i] = evictOnce(t, ns, pods[i].Name, metav1.DeleteOptions{}) })
		}
		evictions.Wait()
		yes := slices.Index(answers, nil)
		if yes < 0 || !apierrors.IsTooManyRequests(answers[1-yes]) {
			t.Fatalf("the answers were %v, want one yes and one 429", answers)
		}
		accepted, others := pods[yes:yes+1], []*harness.Pod{pods[1-yes], pods[2]}
		awaitGoing(t, mode, config.ReasonEviction, 1, accepted)
		if refusal := mustRefuseEviction(t, ns, others[0]); !strings.Contains(refusal, "budget") {
			t.Errorf("the refusal does not name its cause: %s", refusal)
		}

		finish(t, ns, mode, accepted...)
		ns.WaitPods("app=db", 3)
		mustBeSpared(t, ns, others...)
	})
}

func TestAPodUnderTwoBudgetsGetsTheAPIServersError(t *testing.T) {
	t.Parallel()
	besideStock(t, func(t *testing.T, mode config.Mode) {
		ns := namespaceWithSteps(t, mode, config.ReasonEviction)
		_, pods := startMembers(t, ns, 1)
		createBudget(t, ns, "first")
		createBudget(t, ns, "second")

		err := evictOnce(t, ns, pods[0].Name, metav1.DeleteOptions{})
		if !apierrors.IsInternalError(err) || !strings.Contains(err.Error(), "more than one PodDisruptionBudget") {
			t.Errorf("the eviction was answered with %v, want the API server's own error", err)
		}
		mustBeSpared(t, ns, pods...)
	})
}

func TestADrainedPodGoesThoughItsBudgetNowRefuses(t *testing.T) {
	t.Parallel()
	for name, change := range map[string]func(*testing.T, *harness.Namespace){
		"because it is unready": func(t *testing.T, ns *harness.Namespace) {
			setReady(t, ns, "db-0", corev1.ConditionFalse)
			awaitDisruptionsAllowed(t, ns, "quorum", 0)
		},
		"because its owner is gone": func(t *testing.T, ns *harness.Namespace) {
			ns.Kubectl("delete", "statefulset", "db", "--wait=false")
			awaitOwnerless(t, ns, "quorum")
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ns := namespaceWithSteps(t, config.Enforce, config.ReasonEviction)
			startBystander(t, ns)
			pods := startGated(t, ns, memberWorkload(1).StatefulSet())
			createBudget(t, ns, "quorum")
			mustAcceptEviction(t, ns, pods...)
			awaitNote(t, "eviction", pods...)

			change(t, ns)
			ns.MustSurvive(pods...)
			finish(t, ns, config.Enforce, pods...)
			ns.MustBeDeletedBy(harness.FunctionUser, ownGrace, pods...)
		})
	}
}

func TestAnEvictionAfterAReleaseIsDrained(t *testing.T) {
	t.Parallel()
	ns := namespaceWithSteps(t, config.Enforce, config.ReasonEviction)
	members := memberWorkload(3)
	members.Grace, members.Linger = pausedGrace, harness.Forever
	ns.Create(members.StatefulSet())
	pods := ns.WaitPods("app=db", 3)
	released, next, bystander := pods[0], pods[1], pods[2]

	mustAcceptEviction(t, ns, released)
	awaitNote(t, "eviction", released)
	runCLI(t, ns, "release", "--yes")
	ns.WaitTerminating(released)

	mustAcceptEviction(t, ns, next)
	ns.MustSurvive(next)
	tell(t, "drained", "yes", next)
	mustDrainOnlyFor(t, config.ReasonEviction, next)
	mustBeSpared(t, ns, bystander)
}

func TestABudgetDoesNotRefuseAPodWhoseOwnerIsGone(t *testing.T) {
	t.Parallel()
	harness.Need(t, harness.Kubelet)
	besideStock(t, func(t *testing.T, mode config.Mode) {
		ns := harness.NewNamespace(t, mode, nil)
		startBystander(t, ns)
		db := createPausedDatabase(t, ns, 3)
		createBudget(t, ns, "quorum")
		db.begin()
		if mode == config.Off {
			ns.WaitTerminating(db.pods...)
		}
		awaitOwnerless(t, ns, "quorum")

		mustAcceptEviction(t, ns, db.pods[2])
		awaitNote(t, "sigterm", db.pods[2])
		if mode != config.Off {
			ns.WaitEvent("OrderNotKept", "db-0 was evicted")
			ns.MustSurvive(db.pods[1])
			db.end(db.pods[2], db.pods[0], db.pods[1])
			ns.WaitEvent("TeardownFinished", "(incomplete)")
		}
	})
}

// No event comes, and the admission policy keeps the collector from the webhook, so the eviction is the first that a replica hears.
func TestABudgetDoesNotRefuseAPodOfAnUnannouncedDeletion(t *testing.T) {
	harness.Disrupt(t).LoseEvents()
	harness.Need(t, harness.Kubelet)
	ns := harness.NewNamespace(t, config.Strict, nil)
	startBystander(t, ns)
	db := createPausedDatabase(t, ns, 3)
	createBudget(t, ns, "quorum")
	ns.Delete(db.owner)
	awaitOwnerless(t, ns, "quorum")

	mustAcceptEviction(t, ns, db.pods[2])
	awaitNote(t, "sigterm", db.pods[2])
	ns.MustSurvive(db.pods[1])
	db.end(db.pods[2], db.pods[0], db.pods[1])
}

func TestAnEvictionWaitsItsTurnInADeletionThatHasSteps(t *testing.T) {
	t.Parallel()
	ns := namespaceWithSteps(t, config.Enforce, config.ReasonDelete)
	startBystander(t, ns)
	owner, pods := startMembers(t, ns, 3)
	ns.Delete(owner)
	awaitNote(t, "delete", pods[1:]...)

	mustRefuseEviction(t, ns, pods[0])
	mustAcceptEviction(t, ns, pods[2])
	mustBeSpared(t, ns, pods[0])
	ns.MustSurvive(pods...)
	tell(t, "drained", "yes", pods...)
	ns.MustGoInOrder(pods[1:], pods[:1])
	mustDrainOnlyFor(t, config.ReasonDelete, pods...)
}

// It cordons the only node, so it runs alone.
func TestKubectlDrainNeverEvictsAReplacement(t *testing.T) {
	harness.Disrupt(t)
	ns := namespaceWithSteps(t, config.Enforce, config.Reasons()...)
	workload := memberWorkload(2)
	workload.Labels = map[string]string{"drained-by": ns.Name}
	set := workload.StatefulSet()
	set.Spec.Template.Spec.Tolerations = []corev1.Toleration{{Key: corev1.TaintNodeUnschedulable, Operator: corev1.TolerationOpExists}}
	set.Spec.UpdateStrategy.RollingUpdate = &appsv1.RollingUpdateStatefulSetStrategy{Partition: new(int32(1))}
	ns.Create(set)
	pods := ns.WaitPods("app=db", 2)
	node := pods[0].Object().Spec.NodeName
	t.Cleanup(func() { harness.Kubectl(t, "uncordon", node) })

	// A rollout has begun with db-1, and takes it from under kubectl.
	ns.Kubectl("rollout", "restart", "statefulset/db")
	awaitNote(t, "rollout", pods[1])
	drained := make(chan error, 1)
	go func() {
		_, err := ns.TryKubectl("drain", node, "--pod-selector=drained-by="+ns.Name, "--timeout=2m")
		drained <- err
	}()
	awaitNote(t, "eviction", pods[0])
	tell(t, "drained", "yes", pods...)
	harness.Check(t, <-drained)

	mustDrainOnlyFor(t, config.ReasonEviction, pods[0])
	mustDrainOnlyFor(t, config.ReasonRollout, pods[1])
	mustBeSpared(t, ns, ns.WaitPods("app=db", 2)...)
	if seen := ns.PodsSeen("app=db"); len(seen) != 4 {
		t.Errorf("there have been the pods %v, want one replacement for each", seen)
	}
}
