package disruption

import (
	"slices"
	"strings"
	"testing"
)

func TestEveryScenarioComesToRestWithoutTheFunction(t *testing.T) {
	for seed := range uint64(1000) {
		c := Random(seed, nil)
		if c.Run(); len(c.Faults) > 0 {
			t.Fatalf("seed %d: %v", seed, c.Faults)
		}
		for _, set := range c.Sets {
			sets, replicas := set.workload()
			stuck := slices.ContainsFunc(c.Pods, func(p *Pod) bool {
				return slices.Contains(sets, p.Set) && (p.Template < 0 || (p.Phase == Running && !p.Ready))
			})
			if available := c.availableIn(sets...); !set.Gone && !stuck && available != replicas {
				t.Fatalf("seed %d: %s has %d pods available, want %d", seed, set.Name, available, replicas)
			}
		}
	}
}

// A check that no wrong function fails would prove nothing of the right one.
func TestEachCheckCatchesAWrongFunction(t *testing.T) {
	// obedient takes on each request that it hears of, drains the pod by one step, and stops it.
	obedient := func(c *Cluster, r Request) Answer {
		p, reason, answer := r.Pod, c.wants(r.Pod, anyPod), Refused
		if r.By == Evictor {
			reason, answer = Eviction, Accepted
		}
		steps := p.stepsFor(reason)
		if len(steps) == 0 || p.Health != Healthy || p.Phase != Running || p.Terminating() {
			return Allowed
		}
		if p.begun.IsZero() {
			c.Call(p, steps[0].Path, func(bool) { c.Delete(p) })
		}
		return answer
	}
	impatient := func(c *Cluster, r Request) Answer {
		if !r.Pod.begun.IsZero() {
			return Allowed
		}
		return obedient(c, r)
	}
	stubborn := func(*Cluster, Request) Answer { return Refused }
	for check, gate := range map[Check]func(*Cluster, Request) Answer{
		Asked: obedient, Surplus: obedient, Steps: obedient, Batch: obedient, Budgets: obedient, MaxUnavailable: obedient, Stages: obedient,
		Undisturbed: impatient, Needless: stubborn, HoldsEnd: stubborn,
	} {
		caught := false
		for seed := uint64(0); seed < 5000 && !caught; seed++ {
			c := Random(seed, nil)
			c.Gate = func(r Request) Answer { return gate(c, r) }
			c.Run()
			caught = slices.ContainsFunc(c.Faults, func(fault string) bool { return strings.HasPrefix(fault, string(check)) })
		}
		if !caught {
			t.Errorf("no scenario fails the check that %s", check)
		}
	}
}
