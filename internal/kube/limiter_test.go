package kube

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"path"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/types"

	"teardown/internal/ownership"
	"teardown/internal/planner"
)

// priorityCounter counts the deletes at normal priority, by the stem of the pod's name.
type priorityCounter struct {
	next   http.RoundTripper
	mu     sync.Mutex
	prompt map[string]int
}

func (c *priorityCounter) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.Method == http.MethodDelete && r.Context().Value(lowPriorityKey{}) == nil {
		stem, _, _ := strings.Cut(path.Base(r.URL.Path), "-")
		c.mu.Lock()
		c.prompt[stem]++
		c.mu.Unlock()
	}
	return c.next.RoundTrip(r)
}

func TestOnlySmallTeardownsSkipTheLowPriority(t *testing.T) {
	type teardown struct {
		name string
		pods int
	}
	for name, tt := range map[string]struct {
		teardowns  []teardown
		wantPrompt map[string]int
	}{
		"the largest small one":     {[]teardown{{"a", promptDeletes}}, map[string]int{"a": promptDeletes}},
		"a large one":               {[]teardown{{"a", promptDeletes + 1}}, nil},
		"a small one, then a large": {[]teardown{{"a", 2}, {"b", promptDeletes + 1}}, map[string]int{"a": 2}},
		"too many small ones":       {[]teardown{{"a", promptDeletes - 1}, {"b", 3}}, map[string]int{"a": promptDeletes - 1, "b": 1}},
	} {
		t.Run(name, func(t *testing.T) {
			counter := &priorityCounter{prompt: map[string]int{}}
			client := stubClient(t, reply{}, func(string) {}, func(next http.RoundTripper) http.RoundTripper {
				counter.next = next
				return counter
			})
			owner := ownership.Ref{APIVersion: "apps/v1", Kind: "StatefulSet", Name: "db", UID: "db"}
			var deletes []planner.Delete
			for _, teardown := range tt.teardowns {
				for i := range teardown.pods {
					name := fmt.Sprintf("%s-%d", teardown.name, i)
					pod := &ownership.Object{Ref: ownership.Ref{APIVersion: "v1", Kind: "Pod", Name: name, UID: types.UID(name)}, Owners: []ownership.Ref{owner}}
					deletes = append(deletes, planner.Delete{Teardown: planner.TeardownKey(teardown.name), Object: pod})
				}
			}
			graph := ownership.NewGraph(&ownership.Object{}, nil, map[ownership.Ref]ownership.Absence{owner: ownership.Gone})

			errs := client.NewCache("shop", nil).Delete(t.Context(), graph, deletes, func() bool { return true })

			if err := errors.Join(errs...); err != nil || len(errs) != len(deletes) {
				t.Fatalf("%d of %d deletes were sent: %v", len(errs), len(deletes), err)
			}
			if !maps.Equal(counter.prompt, tt.wantPrompt) {
				t.Errorf("at normal priority: %v, want %v", counter.prompt, tt.wantPrompt)
			}
		})
	}
}

// press keeps requests waiting until ctx ends, and counts those that get a turn.
func press(ctx context.Context, l *limiter, requests int) *atomic.Int64 {
	var turns atomic.Int64
	for range requests {
		go func() {
			for l.Wait(ctx) == nil {
				turns.Add(1)
			}
		}()
	}
	return &turns
}

func TestQueuesTakeTurnsHoweverManyRequestsEachHas(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLimiter(100)
		greedyCtx, _ := WithQueue(t.Context())
		modestCtx, _ := WithQueue(t.Context())
		greedy := press(greedyCtx, l, 500)
		time.Sleep(time.Second)
		greedy.Store(0)
		modest := press(modestCtx, l, 1)
		time.Sleep(10 * time.Second)
		if greedy.Load() > 510 || modest.Load() < 490 {
			t.Errorf("of 1,000 turns, 500 requests got %d and one got %d", greedy.Load(), modest.Load())
		}
	})
}

func TestALongQueueFailsNoRequest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLimiter(10)
		var requests errgroup.Group
		for range 1000 {
			requests.Go(func() error { return l.Wait(t.Context()) })
		}
		if err := requests.Wait(); err != nil {
			t.Error(err)
		}
	})
}

func TestAWaitPastTheDeadlineEndsWithTheDeadline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
		defer cancel()
		l := newLimiter(1)
		if err := errors.Join(l.Wait(ctx), l.Wait(ctx), l.Wait(ctx)); !errors.Is(err, context.DeadlineExceeded) {
			t.Error(err)
		}
	})
}
