package planner_test

import (
	"fmt"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"teardown/config"
	"teardown/internal/ownership"
	"teardown/internal/planner"
)

func workloadKind(kind string) schema.GroupKind { return schema.GroupKind{Group: "apps", Kind: kind} }

// another adds a second workload of the rule, with one Ready pod.
func (s *scene) another(name string, labels keys) {
	owner := s.add(ownership.StatefulSet, name, nil)
	labels["app"] = "db"
	pod := s.add(ownership.Pod, name+"-0", labels, owner)
	pod.Ready, s.DryRunResults[pod.UID], s.Scales[owner.UID] = true, planner.DryRunResult{}, ownership.Scale{Replicas: 1}
}

func TestABatchHoldsAcrossReasonsAndWorkloads(t *testing.T) {
	s := running(t, ownership.StatefulSet, oneAtATime)
	s.scale(ownership.Scale{Replicas: 4, UpdateRevision: "new"})
	s.another("zone", keys{})
	s.ask(planner.ByEviction, "zone-0")
	s.reconcile("drain zone-0")
	s.ask(planner.ByController, "db-3")
	s.reconcile("drain zone-0")
	s.verdict("db-3", planner.Hold)
	s.finishStep("zone-0", nil)
	s.reconcile("zone-0")
	s.replace("zone-0", false)
	s.reconcile()
	s.change("zone-0", func(o *ownership.Object) { o.Ready = true })
	s.reconcile("drain db-3")
	if len(s.Records) != 1 {
		t.Errorf("the group has %d records", len(s.Records))
	}
}

func TestARolloutCountsThePodsThatAreBeingDrained(t *testing.T) {
	s := running(t, ownership.ReplicaSet, everyReason)
	s.ask(planner.ByEviction, "db-0")
	s.reconcile("drain db-0")
	s.scale(ownership.Scale{Replicas: 2, Superseded: true, Deployment: &ownership.DeploymentScale{Replicas: 4, MaxUnavailable: 1}})
	s.ask(planner.ByController, "db-1")
	s.reconcile("drain db-0")
	s.verdict("db-1", planner.Hold)
	s.add(ownership.Pod, "surge", nil, s.objects["db"]).Ready = true
	s.reconcile("drain db-0", "drain db-1")
}

func TestAnEvictedSurplusPodLeavesItsCluster(t *testing.T) {
	for _, kind := range []string{"StatefulSet", "ReplicaSet"} {
		s := running(t, workloadKind(kind), everyReason)
		s.scale(ownership.Scale{Replicas: 3})
		s.ask(planner.ByEviction, "db-3")
		s.reconcile("drain db-3")
		s.runs("db-3", "/scale-in")
		s.ask(planner.ByController, "db-2")
		s.reconcile("drain db-3")
	}
}

func TestAStrongerReasonWaitsForTheRunningStep(t *testing.T) {
	s := running(t, ownership.StatefulSet, `{name: all, drain: [
		{port: 80, path: /flush, when: "eviction, scale-in"}, {port: 80, path: /pause, when: eviction}, {port: 80, path: /leave, when: scale-in}]}`)
	s.ask(planner.ByEviction, "db-3")
	s.reconcile("drain db-3")
	s.finishStep("db-3", nil)
	s.reconcile("drain db-3")
	s.scale(ownership.Scale{Replicas: 3})
	s.reconcile("drain db-3")
	s.runs("db-3", "/pause")
	s.finishStep("db-3", nil)
	s.reconcile("drain db-3")
	s.runs("db-3", "/leave")
	s.finishStep("db-3", nil)
	s.reconcile("db-3")
}

func TestOnlyLoweredReplicasAreAScaleIn(t *testing.T) {
	deployment := func(replicas int) *ownership.DeploymentScale { return &ownership.DeploymentScale{Replicas: replicas} }
	for name, c := range map[string]struct {
		scale ownership.Scale
		want  config.Template
		says  bool
	}{
		"lowered":                     {ownership.Scale{Replicas: 3, Deployment: deployment(3)}, "/scale-in", false},
		"lowered with a new template": {ownership.Scale{Replicas: 3, Deployment: deployment(3), Superseded: true}, "/scale-in", false},
		"a rollout":                   {ownership.Scale{Replicas: 3, Deployment: deployment(4), Superseded: true}, "/rollout", false},
		"a rollout that was undone":   {ownership.Scale{Replicas: 3, Deployment: deployment(4)}, "/rollout", true},
		"an owner of another kind":    {ownership.Scale{Replicas: 3, ForeignOwner: true}, "/rollout", true},
	} {
		t.Run(name, func(t *testing.T) {
			s := running(t, ownership.ReplicaSet, everyReason)
			s.scale(c.scale)
			s.ask(planner.ByController, "db-3")
			s.reconcile("drain db-3")
			if s.runs("db-3", c.want); c.says {
				s.told(planner.StepsSkipped, "db")
			} else {
				s.told(planner.StepsSkipped)
			}
			if len(s.last.LowerCosts) != 1 {
				t.Errorf("the cost of %v is lowered, want that of the pod", s.last.LowerCosts)
			}
		})
	}
}

func TestAReversedScaleInIsNoRolloutWhileTheReplicaSetLags(t *testing.T) {
	scale := func(set, scaledFor, deployment int32) ownership.Scale {
		return ownership.ReplicaSetScale(&appsv1.ReplicaSet{
			ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{"deployment.kubernetes.io/desired-replicas": fmt.Sprint(scaledFor)}},
			Spec:       appsv1.ReplicaSetSpec{Replicas: &set},
		}, &appsv1.Deployment{Spec: appsv1.DeploymentSpec{Replicas: &deployment}})
	}
	for _, lowered := range []int32{0, 2} {
		s := running(t, ownership.ReplicaSet, "{name: all, batch: 1, drain: {port: 80, path: /leave, when: scale-in}}")
		s.scale(scale(lowered, lowered, lowered))
		s.ask(planner.ByController, "db-3", "db-2")
		s.reconcile("drain db-3")

		s.scale(scale(lowered, lowered, 4))
		s.ask(planner.ByController, "db-1")
		s.reconcile("drain db-3")
		s.verdict("db-1", planner.Refuse)

		s.scale(scale(4, 4, 4))
		s.finishStep("db-3", nil)
		s.reconcile("db-3")
		s.told(planner.PodSpared, "db-2")
		s.told(planner.StepsSkipped)
	}
}

func TestAPauseRunsNoStepOfAScaleIn(t *testing.T) {
	s := running(t, ownership.StatefulSet, everyReason)
	s.scale(ownership.Scale{})
	s.ask(planner.ByController, "db-3")
	s.reconcile()
	s.verdict("db-3", planner.Allow)
	s.mentions(s.told(planner.StepsSkipped, "db"), "scale-to-zero")

	s.setPolicy(dbRule("", `{name: all, drain: {port: 80, path: /pause, when: scale-to-zero}}`))
	s.ask(planner.ByController, "db-3")
	s.reconcile("drain db-3")
}

func TestAParallelSetDrainsAWholeBatchOnOneRequest(t *testing.T) {
	s := running(t, ownership.StatefulSet, `{name: all, batch: 2, drain: {port: 80, path: /x, when: scale-in}}`)
	s.scale(ownership.Scale{Replicas: 1, Parallel: true})
	s.ask(planner.ByController, "db-3")
	s.reconcile("drain db-3", "drain db-2")
	s.verdict("db-1", planner.Hold)
	s.verdict("db-0", "")
}

func TestAReversedScaleInKeepsThePodsVolumes(t *testing.T) {
	for replicas, want := range map[int]metav1.DeletionPropagation{3: "", 4: metav1.DeletePropagationOrphan} {
		s := running(t, ownership.StatefulSet, everyReason)
		s.scale(ownership.Scale{Replicas: 3, DeletesClaims: true})
		s.ask(planner.ByController, "db-3")
		s.reconcile("drain db-3")
		s.scale(ownership.Scale{Replicas: replicas, DeletesClaims: true})
		s.finishStep("db-3", nil)
		if s.reconcile("db-3"); s.last.Deletes[0].Propagation != want {
			t.Errorf("at %d replicas the propagation is %q, want %q", replicas, s.last.Deletes[0].Propagation, want)
		}
	}
}

func TestAPodThatNeverStartedRunsOnlyStepsForAPeer(t *testing.T) {
	for peer, want := range map[bool]planner.VerdictKind{false: planner.Allow, true: planner.Hold} {
		s := running(t, ownership.StatefulSet, fmt.Sprintf(`{name: all, drain: [{port: 80, path: /own, when: scale-in}, {port: 80, path: /x, when: scale-in, peer: %t}]}`, peer))
		s.change("db-3", func(o *ownership.Object) { o.NeverStarted, o.Ready = true, false })
		s.scale(ownership.Scale{Replicas: 3})
		s.ask(planner.ByController, "db-3")
		if peer {
			s.reconcile("drain db-3")
			s.runs("db-3", "/x")
		} else {
			s.reconcile()
		}
		s.verdict("db-3", want)
	}
}

func TestWithoutGroupByAPeerIsOfThePodsOwnWorkload(t *testing.T) {
	s := running(t, ownership.StatefulSet, `{name: all, drain: {port: 80, path: /x, when: scale-in, peer: true}}`)
	s.scale(ownership.Scale{Replicas: 3})
	s.another("other", keys{})
	s.ask(planner.ByController, "db-3")
	s.reconcile("drain db-3")
	if peers := s.drainOf("db-3").Peers; len(peers) != 3 {
		t.Errorf("the peers are %v, want db-0 to db-2", peers)
	}
}

func TestAnUninstallDuringAScaleInKeepsItsStages(t *testing.T) {
	s := running(t, ownership.StatefulSet, `{name: workers, selector: '!role', drain: {port: 80, path: /x, when: scale-in}}, {name: boss}`)
	s.scale(ownership.Scale{Replicas: 3})
	s.another("boss", keys{"role": "boss"})
	s.ask(planner.ByController, "db-3")
	s.reconcile("drain db-3")
	s.remove("db", "boss")
	s.reconcile("db-0", "db-1", "db-2", "drain db-3")
	s.remove("db-0", "db-1", "db-2")
	s.reconcile("drain db-3")
	s.finishStep("db-3", nil)
	s.reconcile("db-3")
	s.remove("db-3")
	s.reconcile("boss-0")
}

func TestAReleaseLeavesNothingToTheNextPod(t *testing.T) {
	s := running(t, ownership.StatefulSet, everyReason)
	s.ask(planner.ByEviction, "db-1")
	s.reconcile("drain db-1")
	s.Release.All = true
	s.reconcile("db-1")
	s.Release.All = false
	s.ask(planner.ByEviction, "db-2")
	s.reconcile("drain db-2")
	s.finishStep("db-2", nil)
	s.reconcile("db-2")
	s.remove("db-1", "db-2")
	s.reconcile()
	s.mentions(s.told(planner.TeardownFinished, "db", "db"), "(released)", "(completed)")
}

func TestALaterDeletionDoesNotWaitForAReleasedPod(t *testing.T) {
	s := running(t, ownership.StatefulSet, `{name: first, selector: '!role', batch: 1}, {name: last}`)
	s.another("later", keys{})
	s.another("manager", keys{"role": "boss"})
	s.remove("db")
	s.reconcile("db-0")
	s.Release.All = true
	s.reconcile("db-1", "db-2", "db-3")
	s.Release.All = false
	s.wait(time.Second)
	s.remove("later", "manager")
	s.reconcile("later-0")
	s.remove("later-0")
	s.reconcile("manager-0")
}

func TestAHeldPodIsToldItsTrueDeadline(t *testing.T) {
	s := running(t, ownership.StatefulSet, `{name: all, drain: {port: 80, path: /x, when: eviction, onFailure: hold}}`)
	s.ask(planner.ByEviction, "db-1")
	s.reconcile("drain db-1")
	want := s.Now.Add(s.Policy.Limits.MaxHold)
	s.mentions(s.told(planner.Held, "db-1"), want.Format(time.RFC3339))
	if got := s.last.Open[0]; !got.Deadline.Equal(want) || !got.Remaining[0].Deadline.Equal(want) {
		t.Errorf("the status is %+v, want the deadline %v", got, want)
	}
}

func TestAStepRunsInOneReplicaUntilItsClaimRunsOut(t *testing.T) {
	s := running(t, ownership.StatefulSet, everyReason)
	s.Replica = "first"
	s.ask(planner.ByEviction, "db-1")
	s.reconcile("drain db-1")
	s.Replica = "second"
	s.ask(planner.ByEviction, "db-2")
	s.reconcile()
	s.verdict("db-2", planner.Accept)
	for range 10 {
		s.wait(5 * time.Second)
		s.Replica = "first"
		s.reconcile("drain db-1", "drain db-2")
		s.Replica = "second"
		s.reconcile()
	}
	s.wait(15 * time.Second)
	s.reconcile("drain db-1", "drain db-2")
	s.Replica = "first"
	s.reconcile()
}

// The Secret may be gone by the time that the other replica hears of the teardown.
func TestStepsThatNeedTheSecretStayWithTheReplicaThatBeganTheTeardown(t *testing.T) {
	for name, last := range map[string]string{
		"credentials": "drain: {port: 80, path: /drain, credentials: db}",
		"a CA":        "drain: {port: 80, path: /drain, scheme: https}",
	} {
		t.Run(name, func(t *testing.T) {
			s := deletedUnderRule(t, "{name: first, selector: tier=front}, {name: last, order: reverse-ordinal, "+last+"}")
			s.change("db-0", func(o *ownership.Object) { o.Labels = keys{"app": "db", "tier": "front"} })
			s.Replica = "first"
			s.reconcile("db-0")
			for range 5 {
				s.wait(s.last.Recheck.Sub(s.Now))
				s.reconcile()
			}
			s.remove("db-0")
			s.Replica = "second"
			s.reconcile()
			s.Replica = "first"
			s.reconcile("drain db-2")
			s.survive("db-1", "db-2", "web", "web-0")
		})
	}
}

func TestTheDefaultOrderGivesWayToPodsThatNeedTheirPeers(t *testing.T) {
	deleted := func(policy keys, change func(*ownership.Object)) *scene {
		s := newScene(t, policy)
		s.statefulSet("mq", nil, 0, 1, 2)
		s.statefulSet("web", nil, 0)
		s.change("mq-2", change)
		s.remove("mq")
		return s
	}
	quorum := func(o *ownership.Object) { o.WaitsForQuorum = true }
	s := deleted(nil, quorum)
	s.reconcile("mq-2", "mq-1", "mq-0")
	s.mentions(s.told(planner.OrderSkipped, "mq"), "preStop")

	deleted(keys{"statefulset-order": "reverse-ordinal"}, quorum).reconcile("mq-2")

	s = deleted(nil, func(*ownership.Object) {})
	s.reconcile("mq-2")
	s.wait(time.Minute)
	s.reconcile()
	s.wait(time.Second)
	s.reconcile("mq-1", "mq-0")
	s.mentions(s.told(planner.OrderSkipped, "mq"), "mq-2", "grace")
	s.survive("web", "web-0")
}
