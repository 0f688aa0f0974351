package disruption

import (
	"slices"
	"strings"
	"testing"
)

func TestEveryScenarioComesToRestWithoutTheFunction(t *testing.T) {
	for seed := range uint64(300) {
		c := Random(seed)
		if c.Run(); len(c.Faults) > 0 {
			t.Fatalf("seed %d: %v\n%v", seed, c.Faults, c)
		}
		for _, set := range c.Sets {
			if pods := c.podsOf(set, (*Pod).available); !set.Gone && len(pods) != set.Replicas {
				t.Fatalf("seed %d: %s has the pods %v\n%v", seed, set.Name, pods, c)
			}
		}
	}
}

// A check that no wrong function fails would prove nothing of the right one.
func TestEachCheckCatchesAWrongFunction(t *testing.T) {
	finish := func(c *Cluster, r Request) {
		if r.Reason == Eviction {
			c.Evict(r.Pod)
		} else {
			c.Delete(r.Pod)
		}
	}
	// drain holds a request and calls its first step.
	drain := func(c *Cluster, r Request, then func()) bool {
		steps := c.Policy.stepsFor(r.Pod, r.Reason)
		if len(steps) != 1 || r.Pod.Health != Healthy || r.Pod.Terminating() {
			return false
		}
		if r.Pod.begun.IsZero() {
			c.Call(r.Pod, steps[0].Path, func(bool) { then() })
		}
		return true
	}
	obedient := func(c *Cluster, r Request) bool { return drain(c, r, func() { finish(c, r) }) }
	for check, holds := range map[Check]func(*Cluster, Request) bool{
		Asked:        obedient,
		Surplus:      obedient,
		Budgets:      obedient,
		Replacements: obedient,
		Steps:        func(*Cluster, Request) bool { return false },
		HoldsEnd:     func(*Cluster, Request) bool { return true },
		Reversal: func(c *Cluster, r Request) bool {
			c.After(retryEvery, func() { finish(c, r) })
			return true
		},
	} {
		caught := false
		for seed := uint64(0); seed < 2000 && !caught; seed++ {
			c := Random(seed)
			c.Gate = func(r Request) Answer {
				if holds(c, r) {
					return Held
				}
				return Allowed
			}
			c.Run()
			caught = slices.ContainsFunc(c.Faults, func(fault string) bool { return strings.HasPrefix(fault, string(check)) })
		}
		if !caught {
			t.Errorf("no scenario fails the check that %s", check)
		}
	}
}
