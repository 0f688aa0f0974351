package handlers

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"teardown/config"
	"teardown/internal/planner"
	"teardown/internal/reconciler"
	"teardown/internal/state"
)

// handover orders a test's writes before the reconciles that a timer then starts, which synctest does not.
var handover atomic.Bool

// elapse lets time go by, and all that it sets off finish.
func elapse(d time.Duration) {
	handover.Store(true)
	time.Sleep(d)
	synctest.Wait()
}

func TestAnEventReconcilesOnlyItsOwnNamespaceIfThatOptedIn(t *testing.T) {
	run(t, []string{"a", "b", systemNamespace}, func(t *testing.T, c *cluster) {
		for name, want := range map[string]bool{"a": true, "stranger": false, systemNamespace: false} {
			if got := c.Enqueue(name); got != want {
				t.Errorf("Enqueue(%s) = %v", name, got)
			}
		}
		synctest.Wait()
		c.mustHaveReconciled(t, map[string]int{"a": 1})
		if !c.controller("a").watching || c.controller("b").watching {
			t.Error("only a should be watched")
		}
		elapse(linger)
		if c.controller("a").watching {
			t.Error("a is still watched")
		}
	})
}

func TestAResyncComesByItselfAndAFloodOfPingsBringsFew(t *testing.T) {
	run(t, []string{"a", "b"}, func(t *testing.T, c *cluster) {
		elapse(resyncEvery - 2*time.Second)
		c.mustHaveReconciled(t, nil)
		elapse(2 * time.Second)
		c.mustHaveReconciled(t, map[string]int{"a": 1, "b": 1})
		for range 100 {
			c.Resync()
			elapse(2 * minResyncGap / 100)
		}
		c.mustHaveReconciled(t, map[string]int{"a": 2, "b": 2})
	})
}

func TestAResyncReadsAgainOnlyWhatHasBeenAtWorkSinceTheLast(t *testing.T) {
	run(t, []string{"a"}, func(t *testing.T, c *cluster) {
		var reloads atomic.Int32
		c.script("a", func(_ context.Context, trigger reconciler.Trigger) (reconciler.Result, error) {
			if trigger.Reload {
				reloads.Add(1)
			}
			return reconciler.Result{Busy: true}, nil
		})
		c.Enqueue("a")
		for resync, want := range []int32{0, 1, 2} {
			if elapse(resyncEvery); reloads.Load() != want {
				t.Errorf("%d reloads after resync %d, want %d", reloads.Load(), resync+1, want)
			}
		}
	})
}

func TestANewDefaultReachesANamespaceThatHasJustBegunWork(t *testing.T) {
	run(t, []string{"a"}, func(t *testing.T, c *cluster) {
		var reloaded atomic.Bool
		c.script("a", func(_ context.Context, trigger reconciler.Trigger) (reconciler.Result, error) {
			reloaded.CompareAndSwap(false, trigger.Reload)
			return reconciler.Result{Busy: true}, nil
		})
		c.Enqueue("a")
		elapse(time.Second)
		c.rescan(func(*namespaceState) bool { return true })
		if elapse(minResyncGap); !reloaded.Load() {
			t.Error("it goes on with the old policy")
		}
	})
}

func TestTheResultSaysWhenToReconcileAgain(t *testing.T) {
	for name, tt := range map[string]struct {
		again         bool
		recheck, want time.Duration
	}{
		"again":   {again: true, recheck: time.Hour},
		"busy":    {recheck: time.Hour, want: pollEvery},
		"recheck": {recheck: time.Second, want: time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			run(t, []string{"a"}, func(t *testing.T, c *cluster) {
				var at []time.Time
				c.script("a", func(context.Context, reconciler.Trigger) (reconciler.Result, error) {
					if at = append(at, time.Now()); len(at) == 1 {
						result := reconciler.Result{Again: tt.again, Busy: !tt.again}
						result.Recheck = time.Now().Add(tt.recheck)
						return result, nil
					}
					return reconciler.Result{}, nil
				})
				c.Enqueue("a")
				elapse(pollEvery)
				if len(at) != 2 || at[1].Sub(at[0]) != tt.want || c.Busy() {
					t.Errorf("reconciled at %v, want twice and %v apart; busy: %v", at, tt.want, c.Busy())
				}
			})
		})
	}
}

func TestFailuresBackOffWhateverTheEvents(t *testing.T) {
	run(t, []string{"a"}, func(t *testing.T, c *cluster) {
		var at []time.Time
		failure := errors.New("broken")
		c.script("a", func(context.Context, reconciler.Trigger) (reconciler.Result, error) {
			at = append(at, time.Now())
			return reconciler.Result{}, failure
		})
		for range 1000 {
			c.Enqueue("a")
			elapse(10 * time.Millisecond)
		}
		elapse(failingFor)
		if len(at) < 10 || !c.Busy() || !errors.Is(c.Ready(), errFailing) {
			t.Fatalf("%d tries; busy: %v; ready: %v", len(at), c.Busy(), c.Ready())
		}
		for i := range len(at) - 1 {
			if gap, want := at[i+1].Sub(at[i]), min(firstBackoff<<i, lastBackoff); gap < want || gap > want*6/5 {
				t.Fatalf("try %d came after %v, want %v", i+1, gap, want)
			}
		}
		failure = nil
		elapse(2 * lastBackoff)
		if err := c.Ready(); err != nil {
			t.Errorf("after a success: %v", err)
		}
		failure, at = errors.New("broken again"), nil
		c.Enqueue("a")
		if elapse(2 * firstBackoff); len(at) != 2 {
			t.Errorf("%d tries after a success, want the backoff to begin anew", len(at))
		}
	})
}

func TestPlanningTimeIsLimited(t *testing.T) {
	run(t, []string{"a"}, func(t *testing.T, c *cluster) {
		c.script("a", returning(reconciler.Result{Again: true, Decision: reconciler.Decision{Cost: 99 * time.Millisecond}}))
		c.Enqueue("a")
		elapse(10*time.Second + time.Millisecond)
		// The reconcile that overdraws the limit is paid for afterwards.
		c.mustHaveReconciled(t, map[string]int{"a": (planningBurst+10*planningRate)/100 + 1})
	})
}

func TestHangingNamespacesDelayNoDeletionElsewhere(t *testing.T) {
	hanging := numbered("tenant", maxReconciles-1)
	run(t, append(hanging, "a"), func(t *testing.T, c *cluster) {
		for _, name := range hanging {
			c.script(name, func(ctx context.Context, _ reconciler.Trigger) (reconciler.Result, error) {
				<-ctx.Done()
				return reconciler.Result{}, ctx.Err()
			})
			c.Enqueue(name)
		}
		elapse(time.Second)
		c.takeCounts()
		c.Enqueue(hanging[0])
		c.Enqueue("a")
		synctest.Wait()
		c.mustHaveReconciled(t, map[string]int{"a": 1})
		if err := c.Alive(); err != nil {
			t.Errorf("at first: %v", err)
		}
		if elapse(wedgedAfter + checkAccessEvery); !errors.Is(c.Alive(), errWedged) || !errors.Is(c.Ready(), errWedged) {
			t.Errorf("in the end, alive: %v; ready: %v", c.Alive(), c.Ready())
		}
	})
}

func TestAnEventInterruptsAReconcileAndBringsAnother(t *testing.T) {
	run(t, []string{"a"}, func(t *testing.T, c *cluster) {
		var interrupted []bool
		c.script("a", func(_ context.Context, trigger reconciler.Trigger) (reconciler.Result, error) {
			time.Sleep(time.Second)
			interrupted = append(interrupted, trigger.Interrupted())
			return reconciler.Result{}, nil
		})
		c.Enqueue("a")
		synctest.Wait()
		c.Enqueue("a")
		c.Enqueue("a")
		if elapse(3 * time.Second); !slices.Equal(interrupted, []bool{true, false}) {
			t.Errorf("interrupted: %v", interrupted)
		}
	})
}

func TestANamespaceThatOptsOutIsDroppedOnceItsWorkIsDone(t *testing.T) {
	run(t, []string{"a", "b"}, func(t *testing.T, c *cluster) {
		c.script("a", returning(reconciler.Result{Busy: true}))
		c.optOut("a")
		if elapse(time.Second); c.controller("a").closed || !c.Busy() {
			t.Fatal("a was dropped with work to do")
		}
		c.script("a", returning(reconciler.Result{}))
		if elapse(pollEvery); !c.controller("a").closed || c.Enqueue("a") {
			t.Fatal("a was not dropped")
		}
		c.takeCounts()
		elapse(resyncEvery)
		c.mustHaveReconciled(t, map[string]int{"b": 1})
	})
}

func TestReadinessFollowsAccess(t *testing.T) {
	run(t, nil, func(t *testing.T, c *cluster) {
		c.denied.Store(true)
		if elapse(2 * checkAccessEvery); c.Ready() != nil {
			t.Errorf("after a short outage: %v", c.Ready())
		}
		if elapse(accessGoodFor); !errors.Is(c.Ready(), errNoAccess) || c.Alive() != nil {
			t.Errorf("after a long one, ready: %v; alive: %v", c.Ready(), c.Alive())
		}
		c.denied.Store(false)
		if elapse(2 * time.Second); c.Ready() != nil {
			t.Errorf("with access again: %v", c.Ready())
		}
	})
}

func TestAReconcileThatKeepsMakingRequestsIsNotWedged(t *testing.T) {
	run(t, []string{"a"}, func(t *testing.T, c *cluster) {
		c.script("a", func(ctx context.Context, _ reconciler.Trigger) (reconciler.Result, error) {
			for c.sleep(ctx, time.Minute, nil) {
				_, _ = c.shared.Client.Namespace(ctx, "a")
			}
			return reconciler.Result{}, nil
		})
		c.Enqueue("a")
		if elapse(2 * wedgedAfter); c.Ready() != nil {
			t.Error(c.Ready())
		}
	})
}

func TestIdleNamespacesKeepNothingRunningAndFewAreRead(t *testing.T) {
	run(t, numbered("tenant", 10_000), func(t *testing.T, c *cluster) {
		if reconciled, goroutines := len(c.controllers), runtime.NumGoroutine(); reconciled != 10_000 || goroutines > 100 {
			t.Errorf("%d goroutines for %d namespaces", goroutines, reconciled)
		}
		elapse(10 * resyncEvery)
		if read := len(c.takeCounts()); read != 10*othersPerResync {
			t.Errorf("ten resyncs read %d namespaces, want %d", read, 10*othersPerResync)
		}
		for name, controller := range c.controllers {
			if !controller.closed {
				t.Fatalf("%s still has a controller", name)
			}
		}
	})
}

func TestEveryStrictNamespaceIsReadWithinAResyncForEachHundred(t *testing.T) {
	for _, count := range []int{100, 101, 1000} {
		strict := numbered("strict", count)
		run(t, slices.Concat(strict, numbered("tenant", 500)), func(t *testing.T, c *cluster) {
			for range 3 {
				elapse(time.Duration((count+99)/100) * 30 * time.Second)
				read := c.takeCounts()
				if i := slices.IndexFunc(strict, func(name string) bool { return read[name] == 0 }); i >= 0 {
					t.Fatalf("%s of %d was not read in time", strict[i], count)
				}
			}
		})
	}
}

func TestASlowPassOverAllNamespacesDoesNotDelayTheStrictOnes(t *testing.T) {
	others := numbered("tenant", 2000)
	run(t, append(others, "strict"), func(t *testing.T, c *cluster) {
		for _, name := range others {
			c.script(name, func(ctx context.Context, _ reconciler.Trigger) (reconciler.Result, error) {
				c.sleep(ctx, time.Second, nil)
				return reconciler.Result{}, nil
			})
		}
		c.rescan(func(*namespaceState) bool { return true })
		for range 5 {
			elapse(45 * time.Second)
			if read := c.takeCounts(); read["strict"] == 0 || len(read) < 100 || len(read) > 46*parallelScans {
				t.Fatalf("%d namespaces were read, and the strict one %d times", len(read), read["strict"])
			}
		}
	})
}

func numbered(stem string, count int) (names []string) {
	for i := range count {
		names = append(names, fmt.Sprint(stem, "-", i))
	}
	return names
}

var withCredentials = config.Policy{Rules: []config.Rule{{Stages: []config.Stage{{Probe: &config.Probe{Credentials: "db"}}}}}}

func TestAnotherReplicasRecordIsReadAtOnceOnlyByTheOneThatRunsTheSteps(t *testing.T) {
	for name, tt := range map[string]struct {
		writer, claim string
		policy        config.Policy
		want          time.Duration
	}{
		"with credentials":  {writer: "other", claim: "other", policy: withCredentials},
		"standing by":       {writer: "other", claim: "other", want: standBy},
		"running the steps": {writer: "other", claim: "this"},
		"a command's":       {claim: "other"},
	} {
		t.Run(name, func(t *testing.T) {
			run(t, []string{"a"}, func(t *testing.T, c *cluster) {
				var read time.Time
				c.script("a", func(_ context.Context, trigger reconciler.Trigger) (result reconciler.Result, _ error) {
					if trigger.Recorded {
						read = time.Now()
					}
					result.Input.Policy = tt.policy
					result.Input.Replica, result.Records = "this", []planner.Record{{Claim: planner.Claim{Replica: tt.claim}}}
					return result, nil
				})
				c.Enqueue("a")
				elapse(time.Second)

				written := time.Now()
				c.recordChanged(change{new: &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{
					Labels: map[string]string{state.NamespaceLabel: "a"}, Annotations: map[string]string{state.WriterAnnotation: tt.writer},
				}}})
				elapse(standBy)

				if got := read.Sub(written); got != tt.want {
					t.Errorf("the record was read after %v, want %v", got, tt.want)
				}
			})
		})
	}
}

func TestOfTwoReplicasThatHearOfADeletionOneWaits(t *testing.T) {
	run(t, []string{"a"}, func(t *testing.T, c *cluster) {
		const pod = "{apiVersion: v1, kind: Pod, spec: {}, metadata: {namespace: %s, name: %s, labels: {app.kubernetes.io/name: teardown}}}"
		c.api.Apply(fmt.Sprintf(pod+"\n---\n"+pod, systemNamespace, "one", systemNamespace, "two"))
		var (
			reconciled time.Time
			result     reconciler.Result
		)
		c.script("a", func(_ context.Context, _ reconciler.Trigger) (reconciler.Result, error) {
			reconciled = cmp.Or(reconciled, time.Now())
			return result, nil
		})
		delays := func(then func(), pods ...string) (found []time.Duration) {
			for _, name := range pods {
				elapse(time.Second)
				heard := time.Now()
				c.pod, reconciled = name, time.Time{}
				c.Overhear("a")
				synctest.Wait()
				then()
				elapse(time.Second)
				found = append(found, reconciled.Sub(heard))
			}
			return slices.Sorted(slices.Values(found))
		}
		if got := delays(func() { gateHost{c.Dispatcher}.Wake("a", false) }, "one", "two", "no pod"); !slices.Equal(got, []time.Duration{0, 0, headStart}) {
			t.Errorf("they reconciled after %v, want one of the pods after %v", got, headStart)
		}
		for name, then := range map[string]func(){"an event": func() { c.Enqueue("a") }, "a caller": func() { gateHost{c.Dispatcher}.Wake("a", true) }} {
			if got := delays(then, "one", "two"); !slices.Equal(got, []time.Duration{0, 0}) {
				t.Errorf("with %s that only one gets, they reconciled after %v", name, got)
			}
		}
		result.Input.Policy = withCredentials
		c.Enqueue("a")
		if got := delays(func() {}, "one", "two"); !slices.Equal(got, []time.Duration{0, 0}) {
			t.Errorf("with a Secret to read before it is deleted, they reconciled after %v", got)
		}
	})
}
