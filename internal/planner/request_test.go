package planner_test

import (
	"cmp"
	"fmt"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"teardown/config"
	"teardown/internal/ownership"
	"teardown/internal/planner"
)

const everyReason = `{name: all, drain: [{port: 80, path: /delete},
	{port: 80, path: /scale-in, when: scale-in}, {port: 80, path: /rollout, when: rollout}, {port: 80, path: /eviction, when: eviction}]}`

// running has the Ready pods db-0 to db-3 of revision "old", under an owner of this kind.
func running(t *testing.T, kind schema.GroupKind, stages string) *scene {
	t.Helper()
	s := newScene(t, dbRule("", stages))
	s.Webhook, s.Budgets = true, []ownership.Budget{}
	s.DryRunResults = map[types.UID]planner.DryRunResult{}
	owner := s.add(kind, "db", nil)
	for i := range 4 {
		pod := s.add(ownership.Pod, fmt.Sprint("db-", i), keys{"app": "db", appsv1.StatefulSetRevisionLabel: "old"}, owner)
		pod.Ready, s.DryRunResults[pod.UID] = true, planner.DryRunResult{}
	}
	s.scale(ownership.Scale{Replicas: 4, UpdateRevision: "old"})
	return s
}

func (s *scene) scale(scale ownership.Scale) {
	s.Scales = map[types.UID]ownership.Scale{s.objects["db"].UID: scale}
}

// ask makes these the only requests that the gate holds.
func (s *scene) ask(by planner.Caller, names ...string) {
	s.Requests = nil
	for _, name := range names {
		s.wait(time.Millisecond)
		request := planner.Request{UID: s.objects[name].UID, By: by, At: s.Now}
		if by == planner.ByCollector {
			request.Owners, request.Propagation = s.objects[name].Owners, "Background"
		}
		s.Requests = append(s.Requests, request)
	}
}

func (s *scene) verdict(name string, want planner.VerdictKind) planner.Verdict {
	s.t.Helper()
	uid := s.objects[name].UID
	got := cmp.Or(s.last.Answers[planner.RequestID{UID: uid, By: planner.ByEviction}], s.last.Answers[planner.RequestID{UID: uid, By: planner.ByController}], s.last.Verdicts[uid])
	if got.Action != want {
		s.t.Fatalf("the verdict on %s is %+v, want %q", name, got, want)
	}
	return got
}

func TestAScaleInDrainsEachPodAsItsControllerAsks(t *testing.T) {
	s := running(t, ownership.StatefulSet, everyReason)
	s.scale(ownership.Scale{Replicas: 2, UpdateRevision: "new"})
	s.reconcile() // a pod that is surplus is not touched until it is asked for
	for _, name := range []string{"db-3", "db-2"} {
		s.ask(planner.ByController, name)
		s.reconcile("drain " + name)
		s.runs(name, "/scale-in")
		s.verdict(name, planner.Hold)
		s.restart()
		s.ask(planner.ByController)
		s.reconcile("drain " + name)
		s.finishStep(name, nil)
		s.reconcile(name)
		s.remove(name)
		s.reconcile()
	}
	s.mentions(s.told(planner.TeardownStarted, "db"), "scale-in of StatefulSet db")
	s.over(planner.CompletedOutcome, "db", "db-0", "db-1")
}

func TestARequestIsHeldOnlyForAReasonThatAStepNames(t *testing.T) {
	const scaleIn, rollout = `{name: all, drain: {port: 80, path: /x, when: scale-in}}`, `{name: all, drain: {port: 80, path: /x, when: rollout}}`
	for name, c := range map[string]struct {
		kind   schema.GroupKind
		stages string
		scale  ownership.Scale
		want   planner.VerdictKind
	}{
		"a rollout, with a scale-in step":        {ownership.StatefulSet, scaleIn, ownership.Scale{Replicas: 4, UpdateRevision: "new"}, planner.Allow},
		"an unobserved one":                      {ownership.StatefulSet, scaleIn, ownership.Scale{Replicas: 4, UpdateRevision: "old", Unobserved: true}, planner.Allow},
		"a scale-in, with a rollout step":        {ownership.StatefulSet, rollout, ownership.Scale{Replicas: 3, UpdateRevision: "new"}, planner.Allow},
		"a rollout":                              {ownership.StatefulSet, rollout, ownership.Scale{Replicas: 4, UpdateRevision: "new"}, planner.Hold},
		"a rollout that may be a reversal":       {ownership.StatefulSet, rollout, ownership.Scale{Replicas: 4, UpdateRevision: "new", Unobserved: true}, ""},
		"a pod below the partition":              {ownership.StatefulSet, rollout, ownership.Scale{Replicas: 4, UpdateRevision: "new", Partition: 4}, ""},
		"a scale-in that was reversed":           {ownership.StatefulSet, scaleIn, ownership.Scale{Replicas: 4, UpdateRevision: "old"}, ""},
		"a pod below the first ordinal":          {ownership.StatefulSet, scaleIn, ownership.Scale{Replicas: 4, FirstOrdinal: 4}, planner.Hold},
		"a superseded ReplicaSet, scale-in step": {ownership.ReplicaSet, scaleIn, ownership.Scale{Replicas: 3, Superseded: true, Deployment: &ownership.DeploymentScale{Replicas: 4}}, planner.Allow},
		"a superseded ReplicaSet":                {ownership.ReplicaSet, rollout, ownership.Scale{Replicas: 3, Superseded: true, Deployment: &ownership.DeploymentScale{Replicas: 4}}, planner.Hold},
		"a ReplicaSet without surplus":           {ownership.ReplicaSet, scaleIn, ownership.Scale{Replicas: 4}, ""},
	} {
		t.Run(name, func(t *testing.T) {
			s := running(t, c.kind, c.stages)
			s.scale(c.scale)
			s.ask(planner.ByController, "db-3")
			if c.want == planner.Hold {
				s.reconcile("drain db-3")
			} else {
				s.reconcile()
			}
			s.verdict("db-3", c.want)
		})
	}
}

func TestAReplicaSetLosesExactlyItsSurplus(t *testing.T) {
	s := running(t, ownership.ReplicaSet, everyReason)
	s.scale(ownership.Scale{Replicas: 2})
	s.ask(planner.ByController, "db-1")
	s.reconcile("drain db-1")
	s.verdict("db", planner.Hold)
	s.ask(planner.ByController, "db-0", "db-2", "db-3")
	s.reconcile("drain db-1", "drain db-0")
	s.verdict("db-2", planner.Refuse)
	s.finishStep("db-1", nil)
	s.reconcile("db-1", "drain db-0")
	s.finishStep("db-0", nil)
	s.reconcile("db-0")
	s.remove("db-0", "db-1")
	s.over(planner.CompletedOutcome, "db", "db-2", "db-3")
}

func TestAPodWithoutStepsCannotGoBesideTheSurplus(t *testing.T) {
	s := running(t, ownership.ReplicaSet, everyReason)
	s.change("db-0", func(o *ownership.Object) { o.Labels = nil })
	s.scale(ownership.Scale{Replicas: 3})
	s.ask(planner.ByController, "db-1", "db-0")
	s.reconcile("drain db-1")
	s.verdict("db-0", planner.Refuse)
}

func TestOnlyAPodsControllerCountsIt(t *testing.T) {
	s := running(t, ownership.ReplicaSet, everyReason)
	helper := s.add(ownership.Pod, "helper", nil, s.objects["db"])
	helper.NonControllers = []types.UID{s.objects["db"].UID}
	// To this set, every pod of another would look outdated.
	other := s.add(ownership.StatefulSet, "other", nil)
	s.change("db-2", func(o *ownership.Object) {
		o.Owners, o.NonControllers = append([]ownership.Ref{other.Ref}, o.Owners...), []types.UID{other.UID}
	})
	s.scale(ownership.Scale{Replicas: 3})
	s.Scales[other.UID] = ownership.Scale{Replicas: 9, UpdateRevision: "new"}
	s.ask(planner.ByController, "db-0", "db-1", "db-2")
	s.reconcile("drain db-0")
}

func TestAPendingPodIsPartOfTheSurplus(t *testing.T) {
	s := running(t, ownership.ReplicaSet, everyReason)
	s.change("db-0", func(o *ownership.Object) { o.MayRun = false })
	s.scale(ownership.Scale{Replicas: 2})
	s.ask(planner.ByController, "db-1", "db-2")
	s.reconcile("drain db-1")
}

func TestAReversalSparesOnlyPodsWhoseHookHasNotBegun(t *testing.T) {
	for _, kind := range []schema.GroupKind{ownership.StatefulSet, ownership.ReplicaSet} {
		t.Run(kind.Kind, func(t *testing.T) {
			s := running(t, kind, `{name: all, batch: 1, grace: 7s, drain: {port: 80, path: /x, when: "scale-in, rollout"}}`)
			s.scale(ownership.Scale{Replicas: 2})
			s.ask(planner.ByController, "db-3", "db-2")
			s.reconcile("drain db-3")
			s.verdict("db-2", planner.Hold)
			// db-2 is outdated by now, but that is another request, which its controller has yet to make.
			s.scale(ownership.Scale{Replicas: 4, UpdateRevision: "new"})
			s.reconcile("drain db-3")
			s.verdict("db-2", "")
			s.told(planner.PodSpared, "db-2")
			s.ask(planner.ByController)
			s.finishStep("db-3", nil)
			s.reconcile("db-3 7s")
			s.replace("db-3", true)
			s.over(planner.CompletedOutcome, "db", "db-0", "db-1", "db-2", "db-3")
		})
	}
}

func TestNoHookRunsUntilADryRunHasPassed(t *testing.T) {
	s := running(t, ownership.StatefulSet, everyReason)
	s.scale(ownership.Scale{Replicas: 3})
	s.ask(planner.ByController, "db-3")
	clear(s.DryRunResults)
	s.reconcile()
	if len(s.last.DryRuns) != 1 || len(s.Records) > 0 {
		t.Fatalf("dry runs %+v, records %+v", s.last.DryRuns, s.Records)
	}
	s.DryRunResults[s.objects["db-3"].UID] = planner.DryRunResult{Refusal: "protected by another webhook"}
	s.ask(planner.ByController, "db-3")
	s.reconcile()
	s.verdict("db-3", planner.Allow)
	s.mentions(s.told(planner.DeleteRefused, "db-3"), "protected by another webhook")
	s.told(planner.TeardownStarted)
}

func TestEachRequestedPodHasItsOwnTimeout(t *testing.T) {
	s := running(t, ownership.StatefulSet, everyReason)
	s.scale(ownership.Scale{Replicas: 1})
	s.ask(planner.ByController, "db-3")
	s.reconcile("drain db-3")
	s.wait(9 * time.Minute)
	s.ask(planner.ByController, "db-2")
	s.reconcile("drain db-3", "drain db-2")
	s.wait(time.Minute)
	s.reconcile("db-3", "drain db-2")
	s.failStep("db-2")
	s.wait(time.Minute)
	s.reconcile("db-2") // a crashed pod does not keep the controller waiting for a whole timeout
	s.remove("db-2", "db-3")
	s.reconcile()
	s.wait(10 * time.Minute)
	s.over(planner.TimedOutOutcome, "db", "db-0", "db-1")
}

func TestARequestUnderHoldWaitsUntilTheLimitOrARelease(t *testing.T) {
	for name, end := range map[string]func(*scene){
		"limit":   func(s *scene) { s.wait(s.Policy.Limits.MaxHold) },
		"release": func(s *scene) { s.Release.All = true },
	} {
		t.Run(name, func(t *testing.T) {
			s := running(t, ownership.StatefulSet, `{name: all, drain: {port: 80, path: /x, when: scale-in, onFailure: hold}}`)
			s.scale(ownership.Scale{Replicas: 3})
			s.ask(planner.ByController, "db-3")
			s.reconcile("drain db-3")
			s.failStep("db-3")
			s.wait(time.Hour)
			s.reconcile("drain db-3")
			end(s)
			s.reconcile("db-3")
			s.survive("db", "db-0", "db-1", "db-2")
		})
	}
}

func TestADeletionTakesOverThePodsThatAScaleInHasNotBegun(t *testing.T) {
	s := running(t, ownership.StatefulSet, `{name: all, batch: 1, order: reverse-ordinal, drain: [{port: 80, path: /delete}, {port: 80, path: /leave, when: scale-in}]}`)
	s.scale(ownership.Scale{Replicas: 2})
	s.ask(planner.ByController, "db-3", "db-2")
	s.reconcile("drain db-3")
	s.remove("db")
	s.reconcile("drain db-3")
	s.runs("db-3", "/leave")
	s.finishStep("db-3", nil)
	s.reconcile("drain db-3")
	s.runs("db-3", "/delete")
	s.finishStep("db-3", nil)
	s.reconcile("db-3")
	s.remove("db-3")
	s.reconcile("drain db-2")
	s.runs("db-2", "/delete")
}

func TestOptingOutNamesThePodsThatWillNowNotBeStopped(t *testing.T) {
	for _, mode := range []config.Mode{config.Observe, config.Off} {
		s := running(t, ownership.StatefulSet, oneAtATime)
		s.scale(ownership.Scale{Replicas: 3})
		s.ask(planner.ByEviction, "db-1")
		s.reconcile("drain db-1")
		s.ask(planner.ByController, "db-3")
		s.reconcile("drain db-1")

		s.Mode, s.Requests = mode, nil
		s.reconcile()
		s.reconcile()
		s.mentions(s.told(planner.LeftBehind, "db-1"), "delete it")
		s.survive("db", "db-0", "db-1", "db-2", "db-3")
	}
}

func TestObserveSaysWhatItWouldDrain(t *testing.T) {
	s := running(t, ownership.StatefulSet, everyReason)
	s.Mode = config.Observe
	s.scale(ownership.Scale{Replicas: 3})
	s.ask(planner.ByController, "db-3")
	s.deleteByHand("db-3")
	s.reconcile()
	s.mentions(s.told(planner.WouldTearDown, "db-3"), "scale-in")
	if len(s.Records)+len(s.last.DryRuns) > 0 {
		t.Errorf("records %+v, dry runs %+v", s.Records, s.last.DryRuns)
	}
}

func TestAKnativeRevisionIsNotHeldForAScaleIn(t *testing.T) {
	s := running(t, ownership.ReplicaSet, everyReason)
	s.change("db-3", func(o *ownership.Object) { o.Labels = keys{"app": "db", "serving.knative.dev/revision": "db-00001"} })
	s.scale(ownership.Scale{Replicas: 3})
	s.ask(planner.ByController, "db-3")
	s.reconcile()
	s.verdict("db-3", planner.Allow)
	s.mentions(s.told(planner.NotHeld, "db-3"), "Knative")
}

func TestTheCollectorsRequestsProveThePodsOfAnUnreadableOwner(t *testing.T) {
	s := running(t, schema.GroupKind{Group: "example.com", Kind: "PodSet"}, `{name: all, order: reverse-ordinal, drain: {port: 80, path: /x}}`)
	s.add(ownership.Pod, "other-9", keys{"app": "db"}, s.add(schema.GroupKind{Group: "example.com", Kind: "PodSet"}, "other", nil))
	s.hidden = map[string]ownership.Absence{"PodSet": ownership.Unreadable}
	s.reconcile()
	s.ask(planner.ByCollector, "db-0")
	s.reconcile() // db-3 is first, and has no proof yet
	s.verdict("db-0", planner.Hold)
	s.ask(planner.ByCollector, "db-3", "db-2", "db-1")
	for _, name := range []string{"db-3", "db-2", "db-1", "db-0"} {
		s.reconcile("drain " + name)
		s.finishStep(name, nil)
		s.reconcile(name)
		s.remove(name)
		s.ask(planner.ByCollector)
		s.restart()
	}
	s.over(planner.CompletedOutcome, "db", "other", "other-9")
}

func TestACollectorsRequestProvesNothingOnceThePodIsAdopted(t *testing.T) {
	s := running(t, schema.GroupKind{Group: "example.com", Kind: "PodSet"}, `{name: all, order: reverse-ordinal}`)
	s.hidden = map[string]ownership.Absence{"PodSet": ownership.Unreadable}
	s.ask(planner.ByCollector, "db-3", "db-2", "db-1", "db-0")
	s.reconcile("db-3")
	s.remove("db-3")
	heir := s.add(schema.GroupKind{Group: "example.com", Kind: "PodSet"}, "heir", nil)
	s.change("db-2", func(o *ownership.Object) { o.Owners = []ownership.Ref{heir.Ref} })
	s.change("db-1", func(o *ownership.Object) { o.Owners = nil })
	s.wait(6 * time.Minute)
	s.reconcile("db-0")
	s.survive("db", "db-1", "db-2", "heir")
}

func TestWhatTheCollectorAsksForWithoutCauseIsLetThrough(t *testing.T) {
	s := running(t, ownership.StatefulSet, everyReason)
	s.ask(planner.ByCollector, "db-0")
	s.reconcile()
	s.verdict("db-0", "")
	s.Now = s.last.Recheck
	s.reconcile()
	s.verdict("db-0", planner.Allow)
	s.told(planner.GateOpened, "db-0")
}

func TestAPodThatWeMayNotDeleteIsLetThrough(t *testing.T) {
	s := running(t, ownership.StatefulSet, `{name: all, order: reverse-ordinal}`)
	s.remove("db")
	s.Refused[s.objects["db-3"].UID] = true
	s.reconcile("db-3")
	s.verdict("db-3", planner.Allow)
	s.verdict("db-2", planner.Hold)
}
