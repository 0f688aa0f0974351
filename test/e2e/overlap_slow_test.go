//go:build e2e && overlaps

package e2e

import (
	"slices"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"teardown/config"
	"teardown/test/harness"
)

// On a full node, the retries of kubectl drain come 20 s apart. They name a pod, and no UID.
func TestOverlapASlowEvictorNeverMeetsAReplacement(t *testing.T) {
	t.Parallel()
	besideStock(t, func(t *testing.T, mode config.Mode) {
		ns := namespaceWithBatch(t, mode, 1, config.ReasonEviction)
		_, pods := startMembers(t, ns, 3)
		createBudget(t, ns, "quorum")
		tell(t, "drained", "yes", pods...)

		for waiting := harness.Names(pods[:2]); len(waiting) > 0; {
			waiting = slices.DeleteFunc(waiting, func(name string) bool {
				return !apierrors.IsTooManyRequests(evictOnce(t, ns, name, metav1.DeleteOptions{}))
			})
			time.Sleep(20 * time.Second)
			if seen := ns.PodsSeen("app=db"); len(seen) > 5-len(waiting) {
				t.Fatalf("the evictor still waits for %v, but there have been the pods %v", waiting, seen)
			}
		}
		ns.WaitDead(pods[:2]...)
		mustBeSpared(t, ns, ns.WaitPods("app=db", 3)...)
		if seen := ns.PodsSeen("app=db"); len(seen) != 5 {
			t.Errorf("there have been the pods %v, want one replacement for each of two", seen)
		}
	})
}

// It cordons the only node, so it runs alone.
func TestOverlapKubectlDrainEndsOnlyWhenThePodIsDead(t *testing.T) {
	harness.Disrupt(t)
	node := harness.Kubectl(t, "get", "nodes", "-o", "jsonpath={.items[0].metadata.name}")
	t.Cleanup(func() { harness.Kubectl(t, "uncordon", node) })
	besideStock(t, func(t *testing.T, mode config.Mode) {
		ns := namespaceWithSteps(t, mode, config.ReasonEviction)
		members := slowMembers(mode, 2)
		members.Labels = map[string]string{"drained-by": ns.Name}
		set := members.StatefulSet()
		set.Spec.Template.Spec.Tolerations = []corev1.Toleration{{Key: corev1.TaintNodeUnschedulable, Operator: corev1.TolerationOpExists}}
		ns.Create(set)
		pods := ns.WaitPods("app=db", 2)
		drain := func(timeout string) error {
			_, err := ns.TryKubectl("drain", node, "--pod-selector=drained-by="+ns.Name+","+appsv1.StatefulSetPodNameLabel+"=db-0", "--timeout="+timeout)
			return err
		}
		interrupt := func(pod *harness.Pod) {
			t.Helper()
			if drain("3s") == nil {
				t.Fatalf("kubectl drain ended with 0, and db-0 is alive: %v", pod.Alive())
			}
		}

		interrupt(pods[0])
		time.Sleep(24 * time.Second)
		interrupt(pods[0])
		finish(t, ns, mode, pods[0])

		// The third drain is for the replacement.
		replacement := ns.WaitPods("app=db", 2)[0]
		interrupt(replacement)
		awaitGoing(t, mode, config.ReasonEviction, 1, []*harness.Pod{replacement})
		mustBeSpared(t, ns, pods[1])
	})
}

func TestOverlapExactlyTheSurplusGoesAcrossAnOutage(t *testing.T) {
	function := harness.Disrupt(t)
	ns := namespaceWithBatch(t, config.Enforce, 1, config.ReasonScaleIn)
	owner := ns.Create(memberWorkload(4).Deployment())
	pods := ns.WaitPods("app=db", 4)
	ns.Patch(owner, `{"spec": {"replicas": 1}}`)
	begun, others := awaitDraining(t, config.ReasonScaleIn, 1, pods)

	function.Scale(0)
	// This ends the controller's backoff, and but for the function's own mark has it choose the three others.
	for _, pod := range others {
		_, _ = ns.TryKubectl("annotate", "pod", pod.Name, corev1.PodDeletionCost+"=-1")
	}
	gone, staying := awaitNoted(t, "sigterm", 3, pods)
	if staying[0] == begun[0] {
		t.Errorf("the controller deleted %v, and kept the pod that is half drained", harness.Names(gone))
	}
	tell(t, "drained", "yes", staying...)

	function.Install()
	waitNoRecord(t, ns)
	mustBeSpared(t, ns, staying...)
	mustHaveNoReplacement(t, ns, "app=db", pods)
}

func TestOverlapAStepRunsInOneReplicaAtATime(t *testing.T) {
	const takeover = 15 * time.Second
	function := harness.Disrupt(t)
	function.Scale(2)
	ns := namespaceWithSteps(t, config.Strict, config.ReasonDelete)
	startBystander(t, ns)
	owner, pods := startMembers(t, ns, 1)
	caller := func() string { return harness.Get(t, "http://"+pods[0].IP+":8080/value/caller") }

	ns.Delete(owner)
	awaitNote(t, "delete", pods...)
	harness.Consistently(t, takeover, "the step has been called once", func() bool { return timesNoted("delete", pods...) == 1 })

	first := caller()
	lost := function.LoseReplica(first)
	harness.Eventually(t, "another replica to call the step", func() bool { return timesNoted("delete", pods...) > 1 })
	took := time.Since(lost)
	t.Logf("%s took over from %s after %v", caller(), first, took.Round(100*time.Millisecond))
	if took > takeover {
		t.Errorf("that is more than %v", takeover)
	}
	function.WaitReady()
	ns.MustSurvive(pods...)
	finish(t, ns, config.Strict, pods...)
	if times := timesNoted("delete", pods...); times != 2 {
		t.Errorf("the step was called %d times, want once by each of two replicas", times)
	}
}

func TestOverlapAPodThatBecomesLeaderGetsTheLeadersStep(t *testing.T) {
	t.Parallel()
	harness.Need(t, harness.Kubelet)
	ns := harness.NewNamespace(t, config.Enforce, harness.Policy{config.KeyRules: `
- name: shop
  selector: app in (front, db)
  settle: 0s
  stages:
    - {name: front, selector: app=front, drain: ` + stepsFor(config.ReasonDelete) + `}
    - name: followers
      drain: {port: http, path: /note/follower, until: {path: /value/drained}}
    - name: leader
      selector: app=db
      probe: {port: http, path: /value/role, equals: leader}
      drain: {port: http, path: /note/leader, deadline: 10s}`})
	startBystander(t, ns)
	web := memberWorkload(1)
	web.Name = "front"
	frontSet := ns.Create(web.StatefulSet())
	dbSet, db := startMembers(t, ns, 1)
	front := ns.WaitPods("app=front", 1)
	tell(t, "role", "follower", db...)
	ns.Delete(dbSet)
	awaitNote(t, "follower", db...)

	// An earlier stage joins, and takes longer than the leader's step may.
	tell(t, "role", "leader", db...)
	ns.Delete(frontSet)
	awaitNote(t, "delete", front...)
	harness.Consistently(t, 11*time.Second, "db-0 waits", func() bool { return !db[0].Terminating() })
	tell(t, "drained", "yes", db[0], front[0])

	ns.MustGoInOrder(front, db)
	mustNote(t, db, "leader", "sigterm")
}

func TestOverlapAReversedScaleInKeepsItsVolumes(t *testing.T) {
	t.Parallel()
	for _, management := range []appsv1.PodManagementPolicyType{appsv1.OrderedReadyPodManagement, appsv1.ParallelPodManagement} {
		t.Run(string(management), func(t *testing.T) {
			t.Parallel()
			besideStock(t, func(t *testing.T, mode config.Mode) { testReversedScaleIn(t, mode, management) })
		})
	}
}

func testReversedScaleIn(t *testing.T, mode config.Mode, management appsv1.PodManagementPolicyType) {
	ns := namespaceWithSteps(t, mode, config.ReasonScaleIn)
	set := slowMembers(mode, 2).StatefulSet()
	set.Spec.PodManagementPolicy = management
	set.Spec.PersistentVolumeClaimRetentionPolicy = &appsv1.StatefulSetPersistentVolumeClaimRetentionPolicy{WhenScaled: appsv1.DeletePersistentVolumeClaimRetentionPolicyType}
	addClaims(t, ns, set)
	pods := startGated(t, ns, set)
	claims := ns.List(corev1.SchemeGroupVersion.WithKind("PersistentVolumeClaim"), "app=db")

	ns.Kubectl("scale", "statefulset", "db", "--replicas=1")
	awaitGoing(t, mode, config.ReasonScaleIn, 1, pods[1:])
	if mode != config.Off {
		// An OrderedReady controller does not take back the claim of a pod that its drain has made unready.
		setReady(t, ns, "db-1", corev1.ConditionFalse)
	}
	ns.Kubectl("scale", "statefulset", "db", "--replicas=2")
	ns.Kubectl("wait", "statefulset/db", "--for=jsonpath={.status.observedGeneration}=3", "--timeout=1m")
	finish(t, ns, mode, pods[1])

	if mode == config.Off && management == appsv1.OrderedReadyPodManagement {
		// Nor that of a terminating pod, so here Kubernetes itself loses the volume.
		ns.WaitGone(claims[1])
		claims = claims[:1]
	} else {
		setReady(t, ns, "db-1", corev1.ConditionTrue)
	}
	mustBeSpared(t, ns, pods[0])
	mustBeUntouched(t, ns, claims...)
}
