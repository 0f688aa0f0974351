package disruption_test

import (
	"flag"
	"strconv"
	"strings"
	"testing"

	"teardown/test/disruption"
)

const defaultSeeds = 300

var seeds = flag.Uint64("seeds", defaultSeeds, "how many scenarios to try")

// Each seed is a subtest, so that -run repeats a failure.
func TestPropertyOverlappingStopsStaySafe(t *testing.T) {
	seen, ran := map[string]int{}, uint64(0)
	for seed := range *seeds {
		t.Run(strconv.FormatUint(seed, 10), func(t *testing.T) {
			c := disruption.Random(seed, nil)
			if run(t, c); len(c.Faults) > 0 {
				// Telling the story would slow down the seeds that pass.
				var story strings.Builder
				run(t, disruption.Random(seed, &story))
				t.Fatalf("%s\n%s%s", strings.Join(c.Faults, "\n"), c.Policy.Data()["rules"], &story)
			}
			for what, count := range c.Seen {
				seen[what] += count
			}
			ran++
		})
	}
	t.Logf("%d scenarios passed, with %v", ran, seen)
	for _, what := range []string{
		"drains for delete", "drains for scale-to-zero", "drains for scale-in", "drains for rollout", "drains for eviction",
		"evictors that were told yes", "evictors that were told no", "drained pods that their budget refused", "pods that were spared",
		"pods that were begun besides others", "deleted pods of a last stage", "holds that a timeout or a release ended",
		"writes that met another replica's", "idle pods that were scaled in", "operators that outlasted their objects",
	} {
		if ran >= defaultSeeds && seen[what] == 0 {
			t.Errorf("no scenario had %s, so that went unchecked", what)
		}
	}
}
