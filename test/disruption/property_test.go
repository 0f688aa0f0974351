package disruption_test

import (
	"flag"
	"strconv"
	"strings"
	"testing"
	"time"

	"teardown/internal/planner"
	"teardown/test/disruption"
)

const defaultSeeds = 100

var seeds = flag.Uint64("seeds", defaultSeeds, "how many scenarios to try")

// Each seed is a subtest, so that -run repeats a failure.
func TestPropertyScaleInsRolloutsAndEvictions(t *testing.T) {
	seen, ran := map[string]int{}, uint64(0)
	for seed := range *seeds {
		t.Run(strconv.FormatUint(seed, 10), func(t *testing.T) {
			c := disruption.Random(seed)
			install(t, c).addTrouble()
			if c.Run(); len(c.Faults) > 0 {
				t.Fatalf("%s\n%v", strings.Join(c.Faults, "\n"), c)
			}
			for what, count := range c.Seen {
				seen[what] += count
			}
			ran++
		})
	}
	t.Logf("%d scenarios passed, with %v", ran, seen)
	for _, what := range []string{
		"drains for delete", "drains for scale-in", "drains for rollout", "drains for eviction", "pods that were spared",
		"pods that could not be drained", "evictions that the function finished", "replacements that were spared",
	} {
		if ran >= defaultSeeds && seen[what] == 0 {
			t.Errorf("no scenario had %s, so that went unchecked", what)
		}
	}
}

// addTrouble puts the function's own mishaps on the agenda.
func (in *installation) addTrouble() {
	in.flaky, in.slow = in.OneIn(4), in.OneIn(4)
	whileUp := func(do func()) {
		in.After(in.Sometime(), func() {
			if in.running != nil {
				do()
			}
		})
	}
	for range in.IntN(3) {
		whileUp(in.start)
	}
	switch in.IntN(12) {
	case 0:
		whileUp(func() { in.crash(in.UpTo(10 * time.Second)) })
	case 1:
		whileUp(func() {
			in.Tell("the function can no longer read owners and budgets")
			in.Blind = true
		})
	case 2:
		whileUp(func() {
			in.Tell("an operator releases everything")
			in.Interrupt()
			in.running.release = planner.Release{All: true}
			in.running.enqueue()
		})
	}
}
