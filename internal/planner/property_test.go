package planner_test

import (
	"flag"
	"fmt"
	"slices"
	"strconv"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"teardown/config"
	"teardown/internal/ownership"
	"teardown/internal/planner"
	"teardown/test/ownergraph"
)

var seeds = flag.Uint64("seeds", 300, "how many seeds each property test tries")

// forEachSeed names a subtest for each seed, so that -run repeats a failure.
func forEachSeed(t *testing.T, test func(*testing.T, uint64)) {
	t.Helper()
	for seed := range *seeds {
		if !t.Run(strconv.FormatUint(seed, 10), func(t *testing.T) { test(t, seed) }) {
			return
		}
	}
}

func TestPropertyEligibilityIsTheCollectorsVerdict(t *testing.T) {
	forEachSeed(t, func(t *testing.T, seed uint64) {
		s := newSimulation(t, seed, ownergraph.Random(seed, &ownergraph.Policy{}))
		s.graph.Create(&s.state, s.graph.Start)
		for _, step := range s.graph.Steps {
			s.write(simulatedGrace, func(state *ownergraph.State) { s.graph.Take(state, step) })
			for moves := s.state.Moves(); len(moves) > 0; moves = s.state.Moves() {
				snapshot := s.snapshot()
				for _, o := range snapshot.Objects() {
					// An owner that it may not read counts as alive.
					readable := !slices.ContainsFunc(o.Owners, func(ref ownership.Ref) bool { return ref.Kind == ownergraph.Forbidden.Kind })
					if got, want := ownership.Eligible(snapshot, o), readable && s.state.Garbage(s.index(o)); got != want {
						s.fail("Eligible(%s) = %v, but the collector says %v", o.Name, got, want)
					}
				}
				s.write(simulatedGrace, func(state *ownergraph.State) { *state = moves[s.random.IntN(len(moves))].After })
			}
		}
	})
}

const stagedRule = `
- name: staged
  selector: stage
  timeout: 1h
  stages:
    - {name: first, selector: stage=0, drain: {port: 80, path: /drain}}
    - {name: second, selector: stage=1, order: ordinal, batch: 1}
    - {name: last}`

func (s *simulation) randomPolicy() map[config.Key]string {
	policy := map[config.Key]string{
		config.KeyStatefulSetOrder: s.oneOf("reverse-ordinal", "ordinal", "parallel"),
		config.KeyStatefulSetGrace: s.oneOf("pod", "0s", "45s"),
		config.KeyTimeout:          s.oneOf("5s", "40s", "1h", "1h"),
		config.KeyOnTimeout:        s.oneOf("release", "kill"),
	}
	if policy[config.KeyStatefulSetOrder] != "parallel" {
		policy[config.KeyStatefulSetBatch] = s.oneOf("1", "1", "2", "3")
	}
	return policy
}

// addWorkload adds an owner and its pods, by rising ordinal, for the user to delete at some time.
func (s *simulation) addWorkload(name string, replicas int, labels map[string]string) (pods []int) {
	owner := s.graph.Add(ownergraph.StatefulSet, name, 0)
	// From 8 on, the order of the names is not that of the ordinals.
	for ordinal := 8; ordinal < 8+replicas; ordinal++ {
		pod := s.graph.Add(ownergraph.Pod, fmt.Sprint(name, "-", ordinal), ownergraph.SetOf(owner))
		s.graph.Nodes[pod].Foreign, s.graph.Nodes[pod].Labels = s.oneIn(10), labels
		pods = append(pods, pod)
	}
	for _, i := range append(pods, owner) {
		s.graph.Create(&s.state, ownergraph.SetOf(i))
	}
	propagation := metav1.DeletionPropagation(s.oneOf("Background", "Foreground"))
	s.user = append(s.user, func() {
		s.tell("the user deletes %s: %s", name, propagation)
		s.write(0, func(state *ownergraph.State) { state.Delete(owner, propagation) })
	})
	return pods
}

// outOfTheWay reports whether a pod is gone, or has outstayed its grace by 30 s.
func (s *simulation) outOfTheWay(i int) bool {
	phase := s.state[i].Phase
	return phase == ownergraph.Absent || (phase == ownergraph.Terminating && s.now.Sub(s.meta[i].deletion) >= overdueAfter)
}

func (s *simulation) mustHaveDeletedEveryPod() {
	for i, node := range s.graph.Nodes {
		if node.Kind == ownergraph.Pod && s.state[i].Phase == ownergraph.Live {
			s.fail("%s is stranded", node.Name)
		}
	}
	if len(s.records) > 0 {
		s.fail("a teardown never ends: %s", s.encode(s.records))
	}
}

// promise is what the policy in force at a StatefulSet's first reconcile says of it.
type promise struct {
	pods     []int
	policy   config.Policy
	batches  [][]int
	deadline time.Time
}

func (p *promise) pin(policy config.Policy, now time.Time) {
	order := slices.Clone(p.pods)
	if policy.StatefulSetOrder == config.ReverseOrdinal {
		slices.Reverse(order)
	}
	p.policy, p.deadline, p.batches = policy, now.Add(policy.Timeout), [][]int{order}
	if policy.StatefulSetOrder != config.Parallel {
		p.batches = slices.Collect(slices.Chunk(order, policy.StatefulSetBatch))
	}
}

// mustAllow judges the planned delete of a pod.
func (p *promise) mustAllow(s *simulation, pod int, grace config.Grace) {
	turn := slices.IndexFunc(p.batches, func(batch []int) bool { return slices.Contains(batch, pod) })
	// A teardown of one batch has no record, so a restart pins it anew.
	if turn < 0 || len(p.batches) == 1 {
		return
	}
	want := p.policy.StatefulSetGrace
	switch {
	case s.now.Before(p.deadline):
		if slices.ContainsFunc(slices.Concat(p.batches[:turn]...), func(i int) bool { return !s.outOfTheWay(i) }) {
			s.fail("#%d goes before its turn in %v", pod, p.batches)
		}
	case p.policy.OnTimeout == config.TimeoutKill:
		want = config.GraceOf(0)
	default:
		want = config.Grace{}
	}
	if grace != want {
		s.fail("#%d gets the grace %s, want %s; its budget ends at %v", pod, grace, want, p.deadline)
	}
}

func TestPropertyOrderBudgetAndPolicySurviveRestarts(t *testing.T) {
	forEachSeed(t, func(t *testing.T, seed uint64) {
		s := newSimulation(t, seed, &ownergraph.Graph{})
		s.setPolicy(s.randomPolicy())
		var promises []*promise
		for _, name := range []string{"db", "queue"} {
			pods := s.addWorkload(name, 2+s.random.IntN(5), nil)
			promises = append(promises, &promise{pods: pods})
			s.user = append(s.user, func() { s.setPolicy(s.randomPolicy()) })
		}
		s.onReconcile = func(next planner.Plan) {
			for _, p := range promises {
				if p.batches == nil && s.state.Garbage(p.pods[0]) {
					p.pin(s.policy, s.now)
				}
				for _, d := range next.Deletes {
					p.mustAllow(s, s.index(d.Object), d.Grace)
				}
				if len(p.batches) > 1 && !s.now.Before(p.deadline) {
					s.mustLetGo(next, p.pods)
				}
			}
		}
		s.settle()
		s.mustHaveDeletedEveryPod()
	})
}

func (s *simulation) mustLetGo(next planner.Plan, pods []int) {
	for _, i := range pods {
		if s.state[i].Phase == ownergraph.Live && !slices.ContainsFunc(next.Deletes, func(d planner.Delete) bool { return s.index(d.Object) == i }) {
			s.fail("#%d is held past its budget", i)
		}
	}
}

func TestPropertyStagesAndHooksSurviveRestarts(t *testing.T) {
	forEachSeed(t, func(t *testing.T, seed uint64) {
		s := newSimulation(t, seed, &ownergraph.Graph{})
		s.setPolicy(map[config.Key]string{config.KeyRules: stagedRule})
		s.flaky = true
		var stages [3][]int
		for _, stage := range s.random.Perm(len(stages)) {
			stages[stage] = s.addWorkload(fmt.Sprint("stage", stage), 1+s.random.IntN(4), map[string]string{"stage": strconv.Itoa(stage)})
		}
		s.onReconcile = func(next planner.Plan) {
			for _, d := range next.Deletes {
				pod := s.index(d.Object)
				stage := slices.IndexFunc(stages[:], func(pods []int) bool { return slices.Contains(pods, pod) })
				ahead := slices.Concat(stages[:stage]...)
				if stage == 1 {
					ahead = append(ahead, stages[1][:slices.Index(stages[1], pod)]...)
				}
				// A live pod blocks nothing.
				if slices.ContainsFunc(ahead, func(i int) bool { return s.state.Garbage(i) && !s.outOfTheWay(i) }) {
					s.fail("#%d goes before one of %v", pod, ahead)
				}
				if stage == 0 && s.history.Lives[pod].Drained.IsZero() {
					s.fail("#%d goes without having drained", pod)
				}
			}
		}
		s.settle()
		s.mustHaveDeletedEveryPod()
	})
}
