package gate_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/clock"

	"teardown/config"
	"teardown/internal/gate"
	"teardown/internal/ownership"
	"teardown/internal/planner"
	"teardown/internal/webhook"
)

const (
	collector  = "system:serviceaccount:kube-system:generic-garbage-collector"
	controller = "system:serviceaccount:kube-system:replicaset-controller"
	held       = http.StatusTooManyRequests
	allowed    = 0
)

const rules = `
- {name: db, selector: app=db, stages: [{name: all, drain: {port: 80, path: /x, when: "scale-in, eviction"}}]}
- {name: etl, selector: app=etl}`

// function reconciles as soon as it is woken, with whatever plan the test has set.
type function struct {
	t        *testing.T
	gate     *gate.Keeper
	mode     config.Mode
	policy   *config.Policy
	notReady error
	pods     map[string]*ownership.Object
	readErr  error
	reads    int
	// ownersGone is what a read of any pod's owners finds.
	ownersGone bool

	plan planner.Plan
	// failing makes reconciles fail, and asleep keeps them from beginning.
	failing, asleep bool
	unstored        bool
	requests        []planner.Request
	events          []planner.Event
}

// run gives a test a gate in an enforce namespace, and a clock that moves only while all wait.
func run(t *testing.T, test func(f *function)) {
	t.Helper()
	document, err := config.Parse(config.Source{Name: config.PolicyName, Data: map[string]string{"rules": rules}}, config.DefaultLimits())
	if err != nil {
		t.Fatal(err)
	}
	synctest.Test(t, func(t *testing.T) {
		f := &function{t: t, mode: config.Enforce, policy: new(config.Resolve(nil, []*config.Document{document}, config.DefaultLimits())), pods: map[string]*ownership.Object{}}
		f.gate = gate.New(f, config.DefaultKinds(), clock.RealClock{})
		test(f)
	})
}

func (f *function) Ready() error                                { return f.notReady }
func (f *function) Policy(string) (config.Mode, *config.Policy) { return f.mode, f.policy }

func (f *function) Wake(namespace string, _ bool) {
	if f.asleep {
		return
	}
	round := f.gate.Begin(namespace)
	if f.requests = round.Requests(); f.failing {
		round.Fail()
		return
	}
	round.Promise(&f.plan)
	round.Accept(&f.plan, !f.unstored)
	round.End(&f.plan)
}

func (f *function) Pod(_ context.Context, _, name string) (*ownership.Object, error) {
	f.reads++
	return f.pods[name], f.readErr
}

func (f *function) OwnersLetGo(context.Context, string, *ownership.Object) bool { return f.ownersGone }

func (f *function) Report(_ context.Context, _ string, event planner.Event) {
	f.events = append(f.events, event)
}

func (f *function) pod(name string, uid types.UID, app, ownerKind string) *ownership.Object {
	f.pods[name] = &ownership.Object{
		Ref: ownership.Ref{APIVersion: "v1", Kind: "Pod", Name: name, UID: uid}, MayRun: true, Labels: map[string]string{"app": app},
		Owners: []ownership.Ref{{APIVersion: "apps/v1", Kind: ownerKind, Name: "owner", UID: "owner"}},
	}
	return f.pods[name]
}

func (f *function) decides(uid types.UID, verdict planner.Verdict) {
	f.replies(uid, verdict.Action)
	f.plan.Verdicts = map[types.UID]planner.Verdict{uid: verdict}
}

// replies has the next plans answer a controller's or an evictor's request, with no verdict that stands.
func (f *function) replies(uid types.UID, action planner.VerdictKind) {
	f.plan = planner.Plan{Answers: map[planner.RequestID]planner.Verdict{{UID: uid, By: planner.ByController}: {Action: action}, {UID: uid, By: planner.ByEviction}: {Action: action}}}
}

func (f *function) answers(want int32, a webhook.Attempt) {
	f.t.Helper()
	if got := f.gate.Decide(f.t.Context(), a); got.Code != want {
		f.t.Fatalf("the answer is %+v, want the code %d", got, want)
	}
}

// remembersNothing reconciles, and requires that it is given no request.
func (f *function) remembersNothing() {
	f.t.Helper()
	if f.Wake("shop", false); len(f.requests) > 0 {
		f.t.Fatalf("the reconcile is given %+v, want no request", f.requests)
	}
}

func (f *function) opened(want int) {
	f.t.Helper()
	if len(f.events) != want || (want > 0 && f.events[0].Reason != planner.GateOpened) {
		f.t.Fatalf("events %+v, want %d of GateOpened", f.events, want)
	}
}

func deletion(user string, o *ownership.Object) webhook.Attempt {
	return webhook.Attempt{Namespace: "shop", Name: o.Name, User: user, Object: o, Trusted: true}
}

func eviction(name string) webhook.Attempt {
	return webhook.Attempt{Namespace: "shop", Name: name, User: "admin", Eviction: true, Trusted: true}
}

func TestOnlyWhatThePolicyNeedsIsHeld(t *testing.T) {
	for name, c := range map[string]struct {
		user, app, owner string
		change           func(*function, *ownership.Object)
		want             int32
	}{
		"a StatefulSet's pod":          {collector, "web", "StatefulSet", nil, held},
		"a rule's pod of any owner":    {collector, "etl", "PodSet", nil, held},
		"a plain Deployment's pod":     {collector, "web", "ReplicaSet", nil, allowed},
		"one with a grace of its own":  {collector, "web", "ReplicaSet", func(_ *function, o *ownership.Object) { o.GraceOverride = new("1s") }, held},
		"one whose policy is unread":   {collector, "web", "ReplicaSet", func(f *function, _ *ownership.Object) { f.policy = nil }, held},
		"a skipped pod":                {collector, "db", "StatefulSet", func(_ *function, o *ownership.Object) { o.Labels[config.SkipLabel] = "true" }, allowed},
		"a pod that cannot be running": {collector, "db", "StatefulSet", func(_ *function, o *ownership.Object) { o.MayRun = false }, allowed},
		"in observe":                   {collector, "db", "StatefulSet", func(f *function, _ *ownership.Object) { f.mode = config.Observe }, allowed},
		"after opting out":             {collector, "db", "StatefulSet", func(f *function, _ *ownership.Object) { f.mode = config.Off }, allowed},
		"while not ready":              {collector, "db", "StatefulSet", func(f *function, _ *ownership.Object) { f.notReady = errors.New("starting") }, allowed},
		"a person's delete":            {"admin", "db", "StatefulSet", nil, allowed},
		"a scale-in that a step names": {controller, "db", "ReplicaSet", nil, held},
		"a scale-in that none names":   {controller, "etl", "ReplicaSet", nil, allowed},
	} {
		t.Run(name, func(t *testing.T) {
			run(t, func(f *function) {
				pod := f.pod("p", "1", c.app, c.owner)
				if c.change != nil {
					c.change(f, pod)
				}
				f.answers(c.want, deletion(c.user, pod))
				if (c.want == held) != (len(f.requests) == 1) {
					t.Errorf("the reconcile was given %+v", f.requests)
				}
			})
		})
	}
}

func TestADryRunOrAForgedRequestStartsNothing(t *testing.T) {
	run(t, func(f *function) {
		pod := f.pod("p", "1", "db", "StatefulSet")
		for _, a := range []webhook.Attempt{deletion(collector, pod), deletion(controller, pod), eviction("p")} {
			dry, forged := a, a
			dry.DryRun, forged.Trusted = true, false
			for _, a := range []webhook.Attempt{dry, forged} {
				if f.gate.Decide(f.t.Context(), a); slices.ContainsFunc(f.requests, func(r planner.Request) bool { return !r.DryRun }) {
					t.Errorf("the reconcile is given %+v", f.requests)
				}
			}
		}
		f.remembersNothing()
		if f.reads > 0 {
			t.Errorf("they cost %d reads", f.reads)
		}
	})
}

func TestAPassIsOnlyForTheRequestThatItAnswers(t *testing.T) {
	run(t, func(f *function) {
		attempt := deletion(controller, f.pod("p", "1", "db", "StatefulSet"))
		f.replies("1", planner.Allow)
		f.answers(allowed, attempt)
		f.remembersNothing()
		f.decides("1", planner.Verdict{Action: planner.Hold})
		f.answers(held, attempt)
	})
}

func TestADeleteThatOursOvertookDoesNotCutTheGrace(t *testing.T) {
	for _, user := range []string{controller, collector} {
		run(t, func(f *function) {
			pod := f.pod("p", "1", "db", "StatefulSet")
			pod.Deletion, pod.Grace = time.Now().Add(time.Hour), 3600
			attempt := deletion(user, pod)
			attempt.Options.GracePeriodSeconds = new(int64(30))
			f.answers(held, attempt)
			f.remembersNothing()
			f.mode = config.Observe
			f.answers(allowed, attempt)
			f.mode, pod.Grace = config.Enforce, 30
			f.answers(allowed, attempt)
		})
	}
}

func TestARequestIsForgottenWhenItsPodIsSpared(t *testing.T) {
	run(t, func(f *function) {
		attempt := deletion(controller, f.pod("p", "1", "db", "StatefulSet"))
		f.decides("1", planner.Verdict{Action: planner.Hold})
		f.answers(held, attempt)
		f.plan = planner.Plan{}
		f.answers(held, attempt)
		f.remembersNothing()
	})
}

func TestAnOpenTeardownHoldsWhatThePolicyNoLongerNames(t *testing.T) {
	run(t, func(f *function) {
		pod := f.pod("p", "1", "web", "ReplicaSet")
		f.policy = &config.Policy{}
		f.decides("1", planner.Verdict{Action: planner.Hold})
		f.remembersNothing()
		f.answers(held, deletion(collector, pod))
		f.answers(held, eviction("p"))
		f.pod("other", "3", "web", "ReplicaSet")
		f.replies("3", planner.Allow)
		f.answers(allowed, eviction("other"))

		f.replies("2", planner.Refuse)
		f.plan.Verdicts = map[types.UID]planner.Verdict{"owner": {Action: planner.Hold}}
		f.Wake("shop", false)
		f.answers(held, deletion(controller, f.pod("sibling", "2", "web", "ReplicaSet")))
	})
}

func TestANamespaceWithoutReconcilesLetsGoOfItsOwnPodsOnly(t *testing.T) {
	for name, fault := range map[string]func(*function, bool){
		"failing": func(f *function, on bool) { f.failing = on },
		"wedged":  func(f *function, on bool) { f.asleep = on },
	} {
		t.Run(name, func(t *testing.T) {
			run(t, func(f *function) {
				attempt := deletion(collector, f.pod("p", "1", "db", "StatefulSet"))
				f.decides("1", planner.Verdict{Action: planner.Hold})
				f.answers(held, attempt)
				time.Sleep(time.Hour)
				fault(f, true)
				f.answers(held, attempt)
				time.Sleep(gate.OpenAfter - time.Second)
				f.answers(held, attempt)
				f.opened(0)
				time.Sleep(time.Second)
				f.answers(allowed, attempt)
				f.opened(1)

				elsewhere := attempt
				elsewhere.Namespace = "other"
				f.answers(held, elsewhere)
				fault(f, false)
				f.Wake("shop", false)
				f.answers(held, attempt)
			})
		})
	}
}

// After a restart, or a long drain, a controller's tries are minutes apart.
func TestACallerThatHasBackedOffIsLetGoToo(t *testing.T) {
	for _, pause := range []time.Duration{time.Minute, 1000 * time.Second} {
		for _, evicts := range []bool{false, true} {
			run(t, func(f *function) {
				attempt := deletion(controller, f.pod("p", "1", "db", "StatefulSet"))
				if evicts {
					attempt = eviction("p")
				}
				for range 2 {
					f.answers(held, attempt)
					time.Sleep(pause)
					f.Wake("shop", false)
					f.Wake("shop", false)
				}
				f.answers(allowed, attempt)
				f.opened(1)
			})
		}
	}
}

func TestARequestThatNoPlanAccountsForIsLetGo(t *testing.T) {
	for name, attempt := range map[string]func(*function) webhook.Attempt{
		"collector":  func(f *function) webhook.Attempt { return deletion(collector, f.pods["p"]) },
		"controller": func(f *function) webhook.Attempt { return deletion(controller, f.pods["p"]) },
		"eviction":   func(*function) webhook.Attempt { return eviction("p") },
		"eviction of a pod that cannot be read": func(f *function) webhook.Attempt {
			f.readErr = errors.New("timeout")
			return eviction("p")
		},
	} {
		t.Run(name, func(t *testing.T) {
			run(t, func(f *function) {
				f.pod("p", "1", "db", "StatefulSet")
				// As Kubernetes' controllers retry: the last refusal comes after 20 s, and the next try after 41.
				for wait := 5 * time.Millisecond; wait < gate.OpenAfter; wait *= 2 {
					f.answers(held, attempt(f))
					time.Sleep(wait)
				}
				f.answers(allowed, attempt(f))
				f.opened(1)
			})
		})
	}
}

func TestAReplicaSetThatNamesAnotherPodEachTimeIsLetGo(t *testing.T) {
	run(t, func(f *function) {
		next := func() webhook.Attempt {
			name := fmt.Sprint("p", len(f.pods))
			return deletion(controller, f.pod(name, types.UID(name), "db", "ReplicaSet"))
		}
		for range 3 {
			f.answers(held, next())
			time.Sleep(gate.OpenAfter / 3)
		}
		f.answers(allowed, next())
		f.opened(1)

		decided := next()
		f.decides(decided.Object.UID, planner.Verdict{Action: planner.Hold})
		f.answers(held, decided)
		f.answers(held, next())
	})
}

func TestAnEvictionThatOrphansInTheOldWayIsFinishedSo(t *testing.T) {
	for orphan, want := range map[bool]metav1.DeletionPropagation{true: metav1.DeletePropagationOrphan, false: metav1.DeletePropagationBackground} {
		run(t, func(f *function) {
			f.pod("p", "1", "db", "StatefulSet")
			attempt := eviction("p")
			attempt.Options.OrphanDependents = &orphan //nolint:staticcheck // The API server still honours it.
			if f.answers(held, attempt); f.requests[0].Propagation != want {
				t.Errorf("with orphanDependents: %v the reconcile is given %+v, want %s", orphan, f.requests, want)
			}
		})
	}
}

func TestReadsThatFailNowAndThenCutNoDrainShort(t *testing.T) {
	run(t, func(f *function) {
		f.pod("p", "1", "db", "StatefulSet")
		f.decides("1", planner.Verdict{Action: planner.Hold})
		for range 10 {
			for _, f.readErr = range []error{errors.New("timeout"), nil} {
				f.answers(held, eviction("p"))
				time.Sleep(5 * time.Second)
			}
		}
	})
}

func TestAnOldRefusalDoesNotCountAgainstANewRequest(t *testing.T) {
	run(t, func(f *function) {
		attempt := deletion(controller, f.pod("p", "1", "db", "StatefulSet"))
		f.answers(held, attempt)
		time.Sleep(gate.OpenAfter + time.Second)
		f.answers(held, attempt)
	})
}

func TestSlowReconcilesDelayAPassByOneTry(t *testing.T) {
	run(t, func(f *function) {
		attempt := deletion(controller, f.pod("p", "1", "db", "StatefulSet"))
		f.replies("1", planner.Allow)
		f.asleep = true
		f.answers(held, attempt)
		f.gate.Begin("shop").End(&f.plan)
		f.answers(allowed, attempt)
	})
}

func TestWaitWhenDownHoldsOnlyWhileTheOtherWebhookCannot(t *testing.T) {
	run(t, func(f *function) {
		attempt := deletion(controller, f.pod("p", "1", "unnamed", "StatefulSet"))
		attempt.Trusted = false
		f.answers(allowed, attempt)
		f.notReady = errors.New("starting")
		f.answers(held, attempt)
		f.notReady, f.failing = nil, true
		f.remembersNothing()
		time.Sleep(gate.OpenAfter)
		f.answers(held, attempt)
	})
}

// The real request may have failed open, or reached another replica.
func TestWaitWhenDownGetsAnAnswerOfItsOwn(t *testing.T) {
	for action, want := range map[planner.VerdictKind]int32{planner.Allow: allowed, planner.Refuse: held, "": held} {
		run(t, func(f *function) {
			public := deletion(controller, f.pod("p", "1", "db", "StatefulSet"))
			public.Trusted = false
			f.replies("1", action)
			for range 5 {
				f.answers(want, public)
				time.Sleep(gate.OpenAfter)
			}
		})
	}
}

func TestWithoutStepsNoOutageRefusesTheEvictionOfALivePod(t *testing.T) {
	run(t, func(f *function) {
		f.pod("p", "1", "db", "StatefulSet")
		f.policy, f.asleep = &config.Policy{}, true
		f.answers(allowed, eviction("p"))
		f.readErr = errors.New("unavailable")
		f.answers(allowed, eviction("p"))
	})
}

func TestObserveReadsNoEvictedPodWhereNoRuleHasSteps(t *testing.T) {
	run(t, func(f *function) {
		f.pod("p", "1", "db", "StatefulSet")
		f.mode, f.policy = config.Observe, &config.Policy{}
		if f.answers(allowed, eviction("p")); f.reads != 0 {
			t.Errorf("the pod was read %d times", f.reads)
		}
	})
}

func TestAnEvictionTellsAReplicaOfADeletionThatItHasNotSeen(t *testing.T) {
	run(t, func(f *function) {
		f.policy, f.ownersGone = &config.Policy{}, true
		f.pod("plain", "1", "web", "ReplicaSet")
		if f.answers(allowed, eviction("plain")); len(f.requests) > 0 {
			t.Errorf("the reconcile was given %+v, for a pod that nothing holds", f.requests)
		}
		f.pod("ordered", "2", "db", "StatefulSet")
		f.replies("2", planner.Allow)
		if f.answers(allowed, eviction("ordered")); len(f.requests) != 1 {
			t.Errorf("the reconcile was given %+v, want the eviction", f.requests)
		}
	})
}

func TestAReplicaThatHasNotSeenADeletionLetsNoEvictionSkipItsSteps(t *testing.T) {
	run(t, func(f *function) {
		f.policy.Rules[0].Stages[0].Steps[0].When = nil
		f.pod("p", "1", "db", "StatefulSet")
		f.replies("1", planner.Refuse)
		f.answers(held, eviction("p"))

		f.pod("stepless", "2", "etl", "StatefulSet")
		f.asleep = true
		f.answers(allowed, eviction("stepless"))
	})
}

func TestARequestSaysWhichVersionOfItsPodItIsAbout(t *testing.T) {
	run(t, func(f *function) {
		pod := f.pod("p", "1", "db", "StatefulSet")
		pod.ResourceVersion = "7"
		forged := deletion(controller, pod)
		forged.Trusted = false
		f.replies("1", planner.Refuse)
		for _, c := range []struct {
			attempt webhook.Attempt
			want    string
		}{{deletion(controller, pod), "7"}, {eviction("p"), "7"}, {forged, ""}} {
			if f.answers(held, c.attempt); len(f.requests) != 1 || f.requests[0].ResourceVersion != c.want {
				t.Errorf("the reconcile was given %+v, want the version %q", f.requests, c.want)
			}
		}
	})
}

func TestAnEvictionThatTheAPIServerWillRefuseStartsNothing(t *testing.T) {
	run(t, func(f *function) {
		f.pod("p", "1", "db", "StatefulSet")
		stale := eviction("p")
		stale.Options.Preconditions = metav1.NewUIDPreconditions("0")
		f.answers(allowed, stale)
		f.answers(allowed, eviction("missing"))
		f.remembersNothing()
	})
}

// This replica may not have heard yet of a drain that another has begun.
func TestARequestWithoutStepsStillAsksTheReconcile(t *testing.T) {
	run(t, func(f *function) {
		f.pod("p", "1", "web", "ReplicaSet")
		f.replies("1", planner.Refuse)
		f.answers(held, eviction("p"))
	})
}

func TestALateYesDoesNotOutlastAReconcileThatCannotTell(t *testing.T) {
	run(t, func(f *function) {
		attempt := deletion(controller, f.pod("p", "1", "db", "ReplicaSet"))
		f.asleep = true
		f.answers(held, attempt)
		f.asleep = false
		f.replies("1", planner.Allow)
		f.Wake("shop", false)
		f.plan = planner.Plan{}
		f.answers(held, attempt)
	})
}

func TestAYesIsGivenOnlyOnceItIsStored(t *testing.T) {
	for _, unstored := range []bool{false, true} {
		run(t, func(f *function) {
			f.pod("p", "1", "db", "StatefulSet")
			f.replies("1", planner.Accept)
			f.unstored = unstored
			if got := f.gate.Decide(f.t.Context(), eviction("p")); got.Code != allowed || got.Accepted == unstored {
				t.Errorf("unstored: %t, and the answer is %+v", unstored, got)
			}
			if unstored {
				f.opened(1)
			}
			f.remembersNothing()
		})
	}
}

func TestAnEvictorIsNeverToldNoWhileItsYesIsStored(t *testing.T) {
	for _, promisedInTime := range []bool{false, true} {
		run(t, func(f *function) {
			f.pod("p", "1", "db", "StatefulSet")
			f.replies("1", planner.Accept)
			f.asleep = true
			answer := make(chan webhook.Answer, 1)
			go func() { answer <- f.gate.Decide(f.t.Context(), eviction("p")) }()
			synctest.Wait()
			round := f.gate.Begin("shop")
			if promisedInTime {
				round.Promise(&f.plan)
			}
			time.Sleep(time.Minute)
			if round.Promise(&f.plan) != promisedInTime || (len(round.Requests()) == 1) != promisedInTime {
				t.Errorf("promised in time: %t, and the reconcile is given %+v", promisedInTime, round.Requests())
			}
			round.Accept(&f.plan, true)
			if got := <-answer; got.Accepted != promisedInTime || (got.Code == held) == promisedInTime {
				t.Errorf("promised in time: %t, and the answer is %+v", promisedInTime, got)
			}
		})
	}
}

func TestAnEvictorIsNotLetGoWhileItsQueueMoves(t *testing.T) {
	run(t, func(f *function) {
		f.pod("late", "1", "db", "StatefulSet")
		f.pod("other", "2", "db", "StatefulSet")
		f.replies("2", planner.Accept)
		for range 10 {
			f.asleep = true
			f.answers(held, eviction("late"))
			f.asleep = false
			f.answers(allowed, eviction("other"))
		}
		f.opened(0)
	})
}

func TestAProvisionalAnswerIsGivenOnlyIfNoBetterComes(t *testing.T) {
	const failure planner.VerdictKind = "a reconcile that fails"
	for later, want := range map[planner.VerdictKind]string{planner.Hold: "final", "": "for now", failure: "for now"} {
		run(t, func(f *function) {
			id := planner.RequestID{UID: "1", By: planner.ByController}
			f.plan.Answers = map[planner.RequestID]planner.Verdict{id: {Action: planner.Refuse, Why: "for now", Provisional: true}}
			answered := make(chan webhook.Answer)
			go func() {
				answered <- f.gate.Decide(f.t.Context(), deletion(controller, f.pod("p", "1", "db", "ReplicaSet")))
			}()
			synctest.Wait()
			if f.failing = later == failure; later != "" {
				f.plan.Answers = map[planner.RequestID]planner.Verdict{id: {Action: later, Why: "final"}}
				f.Wake("shop", false)
			}
			if got := <-answered; got.Code != held || got.Message != want {
				f.t.Errorf("the answer is %+v, want the refusal %q", got, want)
			}
		})
	}
}
