package planner_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"teardown/config"
	"teardown/internal/ownership"
	"teardown/internal/planner"
	"teardown/test/ownergraph"
)

const (
	shortTimeout = 5 * time.Second
	// longTimeout is long enough to tell a late joiner's own time from what it might inherit.
	longTimeout      = 5 * time.Minute
	simulatedMaxHold = 3 * time.Hour
	// simulatedSlack covers a run of failed writes and restarts.
	simulatedSlack = time.Minute
)

// Under any policy, and with pods, owners and the function itself in trouble, the function
// changes when and how as it was asked, never whether, and every hold ends.
func TestPropertyThePromisesHold(t *testing.T) {
	var drained, ordered, excused int
	traits := map[string]int{}
	forEachSeed(t, func(t *testing.T, seed uint64) {
		s, policy := randomSimulation(t, seed)
		trouble := s.pickTrouble()
		s.settle()
		if s.graph.Independent {
			s.takeStaggeredSteps(trouble)
		} else {
			s.takeSettledSteps(trouble)
		}
		verdict := ownergraph.Judge(s.graph, policy, &s.history)
		if len(verdict.Faults) > 0 {
			s.fail("%s\n%v", strings.Join(verdict.Faults, "\n"), &s.history)
		}
		drained, ordered, excused = drained+verdict.Drained, ordered+verdict.Ordered, excused+verdict.Excused
		for _, trait := range s.graph.Traits(policy) {
			traits[trait]++
		}
	})
	t.Logf("%d pods were drained, %d waited their turn, and %d shortfalls had a cause. Graphs with each trait: %v", drained, ordered, excused, traits)
}

func TestPropertyReleaseEndsAnyWait(t *testing.T) {
	forEachSeed(t, func(t *testing.T, seed uint64) {
		s, _ := randomSimulation(t, 2*seed)
		for i := range s.graph.Nodes {
			s.graph.Nodes[i].Health = ownergraph.Endless
		}
		s.settle()
		for _, step := range s.graph.Steps {
			s.take(step)
		}
		s.after(3*time.Second, func() { s.hide(ownergraph.ReplicaSet, ownership.Unreadable) })
		s.after(4*time.Second, s.release)
		s.after(time.Minute, func() { s.hide(schema.GroupVersionKind{}, 0) })
		s.mustSettleAt(s.graph.Steps[len(s.graph.Steps)-1].Outcome)
	})
}

func randomSimulation(t *testing.T, seed uint64) (*simulation, *ownergraph.Policy) {
	t.Helper()
	policy := ownergraph.RandomPolicy(seed, simulatedMaxHold, shortTimeout, longTimeout, ownergraph.Ample, ownergraph.Ample)
	s := newSimulation(t, seed, ownergraph.Random(seed, policy))
	if seed%4 == 2 {
		s.crowd()
	}
	s.graph.Create(&s.state, s.graph.Start)
	limits := config.DefaultLimits()
	limits.MaxHold = policy.MaxHold
	s.setSource(config.Source{Namespace: "test", Name: config.PolicyName, Data: policy.Data(func(rule string) string { return "/" + rule })}, limits)
	for _, kind := range policy.Foreground {
		s.foreground = append(s.foreground, kind.GroupKind())
	}
	s.history.Slack = simulatedSlack
	return s, policy
}

// crowd puts all the pods under one rule, and gives many a hook that never ends. What
// one workload's wait costs another hardly shows otherwise.
func (s *simulation) crowd() {
	for i := range s.graph.Nodes {
		if node := &s.graph.Nodes[i]; node.Kind == ownergraph.Pod {
			node.Labels[ownergraph.Narrow] = "true"
			if s.oneIn(2) {
				node.Health = ownergraph.Endless
			}
		}
	}
}

// takeSettledSteps lets the namespace come to rest after each step, or so far that only
// the function's finalizers are left to wait for.
func (s *simulation) takeSettledSteps(trouble func()) {
	troubled := s.random.IntN(len(s.graph.Steps))
	for n, step := range s.graph.Steps {
		s.take(step)
		if s.oneIn(2) {
			s.after(s.someDelay(), s.restart)
		}
		if n == troubled {
			s.after(s.someDelay(), trouble)
		}
		if n < len(s.graph.Steps)-1 && s.oneIn(2) {
			s.runUntil(func() bool { return len(s.agenda) == 0 && samePhases(s.state.Stock(), &step.Outcome) })
			if samePhases(s.state.Stock(), &step.Outcome) && s.hiddenAs != ownership.Unserved {
				continue
			}
		}
		s.mustSettleAt(step.Outcome)
	}
}

func samePhases(a, b *ownergraph.State) bool {
	return slices.EqualFunc(a[:], b[:], func(a, b ownergraph.Object) bool { return a.Phase == b.Phase })
}

// takeStaggeredSteps takes each step while the teardowns of the others may be under way.
func (s *simulation) takeStaggeredSteps(trouble func()) {
	var delay time.Duration
	for _, step := range s.graph.Steps {
		s.after(delay, func() { s.take(step) })
		s.after(delay+s.someDelay(), s.restart)
		delay += s.someDelay()
	}
	s.after(s.someDelay(), trouble)
	s.mustSettleAt(s.graph.Steps[len(s.graph.Steps)-1].Outcome)
}

// someDelay favours the moments at which a teardown has just begun, or its time is nearly up.
func (s *simulation) someDelay() time.Duration {
	delays := []time.Duration{0, time.Second, 2 * time.Second, shortTimeout - time.Second, 20 * time.Second, longTimeout - 2*time.Second, ownergraph.Ample - 2*time.Second}
	return delays[s.random.IntN(len(delays))]
}

func (s *simulation) take(step ownergraph.Step) {
	s.tell("step %d", len(s.history.Steps)+1)
	s.history.Steps = append(s.history.Steps, s.now)
	s.write(simulatedGrace, func(state *ownergraph.State) { s.graph.Take(state, step) })
}

func (s *simulation) mustSettleAt(want ownergraph.State) {
	s.settle()
	if s.hiddenAs == ownership.Unserved {
		s.handBackStrandedPods()
		s.settle()
	}
	for i, o := range s.state {
		if o.Phase == ownergraph.Terminating && (o.Waits || o.Kept) {
			s.fail("%s: #%d keeps the function's finalizer", ownergraph.HoldsEnd, i)
		}
		if o.Phase == ownergraph.Live && s.state.Garbage(i) {
			s.fail("%s: the gate holds #%d for ever", ownergraph.HoldsEnd, i)
		}
	}
	if s.state.Outcome() != want {
		s.fail("%s: stock Kubernetes would have left\n%s", ownergraph.Survivors, s.graph.Describe(want))
	}
	if len(s.records) > 0 {
		s.fail("%s: a teardown never ends: %s", ownergraph.HoldsEnd, s.encode(s.records))
	}
}

// pickTrouble returns what goes wrong around the function at some time, if anything does.
func (s *simulation) pickTrouble() func() {
	switch s.random.IntN(8) {
	case 0:
		for i, node := range s.graph.Nodes {
			if node.Kind == ownergraph.ReplicaSet {
				s.history.Refused |= ownergraph.SetOf(i)
			}
		}
	case 1:
		return s.release
	case 2, 3:
		return s.blind
	case 4:
		for i := range s.graph.Nodes {
			if s.graph.Nodes[i].Kind == ownergraph.ReplicaSet {
				s.graph.Nodes[i].Kind = operatorKind
			}
		}
		return s.removeOperatorKind
	}
	return func() {}
}

// blind keeps the function from reading ReplicaSets for a while, during which an operator may lose patience.
func (s *simulation) blind() {
	s.hide(ownergraph.ReplicaSet, ownership.Unreadable)
	lasts := time.Second + 2*s.someDelay()
	if s.oneIn(2) {
		s.after(lasts/2, s.release)
	}
	s.after(lasts, func() {
		s.hide(schema.GroupVersionKind{}, 0)
		s.history.BlindUntil = s.now
	})
}

// removeOperatorKind deletes a definition whose objects are all gone, as the end of an uninstall does.
func (s *simulation) removeOperatorKind() {
	for i, node := range s.graph.Nodes {
		if node.Kind == operatorKind && (s.state[i].Phase != ownergraph.Absent || !s.graph.Start.Has(i)) {
			return
		}
	}
	s.hide(operatorKind, ownership.Unserved)
}

func (s *simulation) hide(kind schema.GroupVersionKind, as ownership.Absence) {
	s.tell("the hidden kind is now %q", kind.Kind)
	s.hidden, s.hiddenAs, s.awake = kind, as, true
	if s.history.BlindFrom.IsZero() {
		s.history.BlindFrom = s.now
	}
	s.noteEligiblePods()
}

// release is `teardown release`. It must free at once each pod that is provably eligible.
func (s *simulation) release() {
	s.tell("release")
	s.history.Released = s.now
	s.passWith(planner.Release{All: true})
	stock := s.state.Stock()
	for i, life := range s.history.Lives {
		freed := slices.ContainsFunc(s.deletes, func(d planner.Delete) bool { return s.index(d.Object) == i })
		if s.state[i].Phase == ownergraph.Live && !life.Eligible.IsZero() && !stock.MustUnblock(i) && !freed {
			s.fail("%s: release leaves #%d held", ownergraph.HoldsEnd, i)
		}
	}
}

// handBackStrandedPods is the part of `teardown release` that labels pods for the collector.
func (s *simulation) handBackStrandedPods() {
	for _, spared := range s.last.Spared {
		if !spared.Stranded {
			continue
		}
		i := s.index(spared.Pod)
		if !slices.ContainsFunc(s.last.Events, func(n planner.Event) bool { return n.Reason == planner.OwnerNotServed }) {
			s.fail("%s: nobody is told that #%d is stranded", ownergraph.HoldsEnd, i)
		}
		s.tell("release hands back #%d", i)
		s.graph.Nodes[i].Labels[config.SkipLabel], s.history.Released, s.awake = "true", s.now, true
	}
}
