package hook_test

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"teardown/config"
	"teardown/internal/hook"
	"teardown/internal/planner"
)

// tenants is a pool on a simulated clock. Each tenant's commands are named after it.
type tenants struct {
	*fixture
	pool *hook.Pool

	counting sync.Mutex
	counts   map[string]int
}

func withTenants(t *testing.T, program func(ctx context.Context, tenant string, stdout io.Writer) error, test func(*tenants)) {
	t.Helper()
	f := newFixture(t, hang)
	synctest.Test(t, func(t *testing.T) {
		f.t = t
		all := &tenants{fixture: f, pool: f.pool(config.DefaultSettings().QPS), counts: map[string]int{}}
		f.run = func(ctx context.Context, command []string, stdout io.Writer) error {
			if command[0] == "true" {
				return nil
			}
			all.counting.Lock()
			all.counts[command[0]]++
			all.counting.Unlock()
			return program(ctx, command[0], stdout)
		}
		test(all)
	})
}

// start runs a step in so many pods of a new namespace. TENANT stands for its name.
func (all *tenants) start(tenant string, pods int, step string) {
	var steps []planner.Drain
	for i := range pods {
		steps = append(steps, planner.Drain{Pod: named(fmt.Sprint("db-", i), target.UID), Hook: all.hook(strings.ReplaceAll(step, "TENANT", tenant))})
	}
	runner := all.pool.For(all.t.Context(), tenant, func() {})
	all.t.Cleanup(runner.Close)
	runner.SyncSteps(steps...)
}

// during returns how many commands each tenant starts in the next period.
func (all *tenants) during(period time.Duration) map[string]int {
	time.Sleep(period)
	synctest.Wait()
	all.counting.Lock()
	defer all.counting.Unlock()
	counts := all.counts
	all.counts = map[string]int{}
	return counts
}

func hangUnlessShop(ctx context.Context, tenant string, _ io.Writer) error {
	if tenant == "shop" {
		time.Sleep(time.Second)
		return nil
	}
	<-ctx.Done()
	return ctx.Err()
}

func TestHangingNamespacesLeaveAnotherItsPart(t *testing.T) {
	for hanging, want := range map[int]int{0: 16, 12: 16, 31: 16, 63: 8, 600: 1} {
		withTenants(t, hangUnlessShop, func(all *tenants) {
			for i := range hanging {
				all.start(fmt.Sprint("stuck-", i), 20, "exec: [TENANT], timeout: 5m")
				synctest.Wait()
			}
			all.during(time.Second)
			all.start("shop", 20, "exec: [TENANT]")
			if got := all.during(time.Second / 2)["shop"]; got != want {
				t.Errorf("beside %d hanging namespaces, %d steps run at once; want %d", hanging, got, want)
			}
		})
	}
}

func TestOnlyALargeDrainReadsAtLowPriority(t *testing.T) {
	withTenants(t, hangUnlessShop, func(all *tenants) {
		all.start("large", 9, "exec: [TENANT], timeout: 5m")
		all.start("small", 8, "exec: [TENANT], timeout: 5m")
		all.during(time.Second)
		if want := slices.Repeat([]string{"large"}, 9); !slices.Equal(all.queued, want) {
			t.Errorf("the reads at low priority were in %v, want %v", all.queued, want)
		}
	})
}

func TestPollsOfAllNamespacesShareAPartOfTheRate(t *testing.T) {
	notYet := func(context.Context, string, io.Writer) error { return nil }
	withTenants(t, notYet, func(all *tenants) {
		const step = `exec: ["true"], until: {exec: [TENANT], equals: done}`
		all.start("large", 2000, step)
		all.start("medium", 300, step)
		all.during(2 * time.Minute)

		// 25 a second, and one in five seconds for each namespace.
		polls := all.during(100 * time.Second)
		for _, tenant := range []string{"large", "medium"} {
			if got := polls[tenant]; got < 1250 || got > 1275 {
				t.Errorf("%s polled %d times in 100 s; want half of 2500, and its own 20", tenant, got)
			}
		}

		// Alone, each pod polls at once, and after 250, 625 and 1188 ms, or a tenth later.
		all.start("shop", 16, step)
		if got := all.during(1400 * time.Millisecond)["shop"]; got != 16*4 {
			t.Errorf("a small teardown beside them polled %d times; want %d, as it does alone", got, 16*4)
		}
	})
}

func TestFewLargeRepliesAreHeldAtOnce(t *testing.T) {
	var (
		mu   sync.Mutex
		held = map[string]int{}
	)
	drip := func(ctx context.Context, tenant string, stdout io.Writer) error {
		if _, err := stdout.Write(make([]byte, 512<<10)); err != nil {
			return err
		}
		mu.Lock()
		held[tenant]++
		mu.Unlock()
		return hangUnlessShop(ctx, tenant, stdout)
	}
	withTenants(t, drip, func(all *tenants) {
		const step = `exec: ["true"], until: {exec: [TENANT], matches: "^"}, timeout: 5m`
		all.start("stuck", 16, step)
		all.start("shop", 16, step)
		all.during(time.Minute)
		if held["stuck"] != 4 || held["shop"] != 16 {
			t.Errorf("large replies read: %v; want 4 that hang, and all 16 that end", held)
		}
	})
}
