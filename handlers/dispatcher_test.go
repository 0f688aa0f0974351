package handlers

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"teardown/internal/reconciler"
)

// elapse lets time go by, and all that it sets off finish.
func elapse(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func TestAnEventReconcilesOnlyItsOwnNamespaceIfThatOptedIn(t *testing.T) {
	run(t, []string{"a", "b", systemNamespace}, func(t *testing.T, c *cluster) {
		for name, want := range map[string]bool{"a": true, "stranger": false, systemNamespace: false} {
			if got := c.Look(Hint{Namespace: name}); got != want {
				t.Errorf("Look(%s) = %v", name, got)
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
			c.Look(Hint{Sweep: true})
			elapse(2 * minResyncGap / 100)
		}
		c.mustHaveReconciled(t, map[string]int{"a": 2, "b": 2})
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
				c.controller("a").changed()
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

func TestHangingResyncsDelayNoDeletionElsewhere(t *testing.T) {
	hanging := numbered(200)
	run(t, append(hanging, "a"), func(t *testing.T, c *cluster) {
		for _, name := range hanging {
			c.script(name, func(ctx context.Context, _ reconciler.Trigger) (reconciler.Result, error) {
				<-ctx.Done()
				return reconciler.Result{}, ctx.Err()
			})
		}
		elapse(resyncEvery)
		c.takeCounts()
		c.Enqueue(hanging[0])
		c.Enqueue("a")
		synctest.Wait()
		c.mustHaveReconciled(t, map[string]int{"a": 1})
		if err := c.Alive(); err != nil {
			t.Errorf("at first: %v", err)
		}
		if elapse(wedgedAfter); !errors.Is(c.Alive(), errWedged) || !errors.Is(c.Ready(), errWedged) {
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

func TestAnIdleNamespaceOwnsNoGoroutine(t *testing.T) {
	run(t, numbered(10_000), func(t *testing.T, c *cluster) {
		if reconciled, goroutines := len(c.controllers), runtime.NumGoroutine(); reconciled != 10_000 || goroutines > 100 {
			t.Errorf("%d goroutines for %d namespaces", goroutines, reconciled)
		}
	})
}

func numbered(count int) (names []string) {
	for i := range count {
		names = append(names, fmt.Sprint("tenant-", i))
	}
	return names
}
