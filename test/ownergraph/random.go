package ownergraph

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// MaxSteps bounds the steps of a random graph.
const MaxSteps = 3

// dice makes the choices of one seed.
type dice struct{ *rand.Rand }

func (d dice) oneIn(n int) bool { return d.IntN(n) == 0 }

func pick[T any](d dice, items ...T) T { return items[d.IntN(len(items))] }

// Random returns the graph of a seed, whose names it makes unique: a tangle of owners
// for an odd seed, and workloads as people have them for an even one. Stock Kubernetes
// leaves some deletions to a race, such as that between one owner that orphans a pod and
// another that takes it along. Those have no right answer, and no step here is one.
func Random(seed uint64, p *Policy) *Graph {
	d := dice{rand.New(rand.NewPCG(seed, 0))}
	for {
		g := &Graph{Name: fmt.Sprintf("g%d", seed), Independent: seed%2 == 0}
		if g.Independent {
			g.addWorkloads(d)
		} else {
			g.addTangle(d)
		}
		if g.hidesPropagation() {
			continue
		}
		for i := range g.Nodes {
			g.Start |= SetOf(i)
		}
		states := make([]State, 1)
		g.Create(&states[0], g.Start)
		for range 8 * MaxSteps {
			if len(g.Steps) < MaxSteps {
				states = g.tryStep(d, p, states)
			}
		}
		if len(g.Steps) > 0 {
			return g
		}
	}
}

// hidesPropagation reports whether the way in which the collector deletes some node turns on
// a dependent that the function may not read. It then errs towards keeping that dependent.
func (g *Graph) hidesPropagation() bool {
	for i, node := range g.Nodes {
		for owner := range node.Owners.All() {
			if above := g.Nodes[owner]; node.Kind == Forbidden && (above.Kind == Pod || above.Orphan || g.Ancestors(i).Has(i)) {
				return true
			}
		}
	}
	return false
}

// addNode names a node by its index, which is then also a pod's ordinal.
func (g *Graph) addNode(kind schema.GroupVersionKind, owners Set) int {
	return g.Add(kind, fmt.Sprintf("%s-%s-%d", g.Name, strings.ToLower(kind.Kind), len(g.Nodes)), owners)
}

// label puts pods under the same rules and in the same stage, and gives each its own health.
func (g *Graph) label(d dice, pods Set) {
	narrow, broad, stage := d.oneIn(2), !d.oneIn(5), pick(d, "0", "1", "2")
	for i := range pods.All() {
		node := &g.Nodes[i]
		node.Labels[stageLabel] = stage
		if narrow {
			node.Labels[Narrow] = "true"
		}
		if broad {
			node.Labels[Broad] = "true"
		}
		if d.oneIn(6) {
			node.Health = pick(d, Failing, Failing, Failing, Endless)
		}
	}
}

func (g *Graph) addTangle(d dice) {
	owners, pods := 2+d.IntN(3), 2+d.IntN(3)
	for i := range owners + pods {
		kind := pick(d, StatefulSet, StatefulSet, StatefulSet, ReplicaSet, ReplicaSet, Deployment, Deployment, ConfigMap, Service, Forbidden)
		if i >= owners {
			kind = Pod
		}
		var refs Set
		if i >= owners || (i > 0 && !d.oneIn(3)) {
			refs = SetOf(d.IntN(min(i, owners)))
		}
		// Any other node will do as a further owner: that makes cycles, and pods that own.
		if d.oneIn(3) {
			refs |= SetOf(d.IntN(owners+pods)) &^ SetOf(i)
		}
		node := &g.Nodes[g.addNode(kind, refs)]
		if d.oneIn(4) {
			node.Blocks &= Set(d.UintN(1 << MaxObjects))
		}
		node.Foreign, node.Orphan, node.Unserved = d.oneIn(7), d.oneIn(8), d.oneIn(20)
		node.Foreground = !node.Orphan && d.oneIn(10)
		if kind == Pod {
			g.label(d, SetOf(i))
		}
	}
}

// addWorkloads adds trees that share no node.
func (g *Graph) addWorkloads(d dice) {
	addPods := func(owner, count int) (pods Set) {
		for range count {
			pod := g.addNode(Pod, SetOf(owner))
			g.Nodes[pod].Foreign = d.oneIn(15)
			pods |= SetOf(pod)
		}
		g.label(d, pods)
		return pods
	}
	for range 2 {
		switch d.IntN(5) {
		case 0, 1:
			set := g.addNode(ReplicaSet, SetOf(g.addNode(Deployment, 0)))
			g.Nodes[set].Foreign, g.Nodes[set].Orphan = d.oneIn(4), d.oneIn(6)
			addPods(set, 1+d.IntN(2))
		case 2:
			// As in a LeaderWorkerSet, the leader's pod owns the workers' set.
			leader := addPods(g.addNode(StatefulSet, 0), 1)
			addPods(g.addNode(StatefulSet, leader), 1+d.IntN(2))
		default:
			addPods(g.addNode(StatefulSet, 0), 2+d.IntN(2))
		}
	}
	if d.oneIn(2) {
		g.addNode(Service, 0)
	}
}

// tryStep adds a random step, if all the states that the namespace may be in then settle
// alike. It returns the states that the namespace may be in afterwards.
func (g *Graph) tryStep(d dice, p *Policy, states []State) []State {
	step := Step{Object: d.IntN(len(g.Nodes))}
	node, now := g.Nodes[step.Object], states[0][step.Object]
	before := len(g.Nodes)
	switch {
	case now.Phase == Terminating && now.Foreign:
	case now.Phase != Live, states[0].Dependents(step.Object) == 0 && node.Kind != Service, g.Independent && node.Owners != 0:
		return states
	// The name of an object that the function's finalizer keeps is not free at once.
	case !g.Independent && node.Kind != Pod && !now.Foreign && !p.Waits(node) && !p.Keeps(node) && d.oneIn(4):
		replacement := g.Add(node.Kind, node.Name, 0)
		pod := g.addNode(Pod, SetOf(replacement))
		step.Propagation, step.Create = metav1.DeletePropagationBackground, SetOf(replacement)|SetOf(pod)
	default:
		step.Propagation = pick(d, metav1.DeletePropagationBackground, metav1.DeletePropagationBackground, metav1.DeletePropagationBackground,
			metav1.DeletePropagationForeground, metav1.DeletePropagationForeground, metav1.DeletePropagationOrphan)
	}
	after := slices.Clone(states)
	for i := range after {
		g.Take(&after[i], step)
	}
	after = settle(after)
	step.Outcome = after[0].Outcome()
	if slices.ContainsFunc(after, func(s State) bool { return s.Outcome() != step.Outcome }) {
		g.Nodes = g.Nodes[:before]
		return states
	}
	g.Steps = append(g.Steps, step)
	return after
}
