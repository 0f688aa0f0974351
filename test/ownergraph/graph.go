package ownergraph

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// The kinds in a graph. The function never deletes a ConfigMap, and the gate holds no pod of one.
var (
	Pod         = schema.GroupVersionKind{Version: "v1", Kind: "Pod"}
	ConfigMap   = schema.GroupVersionKind{Version: "v1", Kind: "ConfigMap"}
	StatefulSet = schema.GroupVersionKind{Group: "apps", Version: "v1", Kind: "StatefulSet"}
	ReplicaSet  = schema.GroupVersionKind{Group: "apps", Version: "v1", Kind: "ReplicaSet"}
	Deployment  = schema.GroupVersionKind{Group: "apps", Version: "v1", Kind: "Deployment"}
)

// ForeignFinalizer is the finalizer of Object.Foreign.
const ForeignFinalizer = "example.com/cleanup"

// Finalizers names the object's finalizers.
func (o Object) Finalizers() (names []string) {
	if o.Foreign {
		names = append(names, ForeignFinalizer)
	}
	if o.Orphan {
		names = append(names, metav1.FinalizerOrphanDependents)
	}
	if o.Foreground {
		names = append(names, metav1.FinalizerDeleteDependents)
	}
	return names
}

// Node is one object of a graph, as it is created. A successor shares its name with another.
type Node struct {
	Kind schema.GroupVersionKind
	Name string
	Object
}

// Graph is some objects and what a user does to them.
type Graph struct {
	Nodes []Node
	// Start are the nodes that exist before the first step.
	Start Set
	Steps []Step
}

// Step is what a user does once the namespace has settled.
type Step struct {
	Object int
	// Propagation deletes the object. Without one, its foreign finalizer is taken off.
	Propagation metav1.DeletionPropagation
	// Create follows at once: a successor under the object's name, and a pod of its own.
	Create Set
	// Outcome is where the namespace settles next.
	Outcome State
}

// Add appends a live node and returns its index. Its references block their owners.
func (g *Graph) Add(kind schema.GroupVersionKind, name string, owners Set) int {
	object := Object{Phase: Live, Owners: owners, Blocks: owners, Running: kind == Pod, HiddenDependent: kind == StatefulSet}
	g.Nodes = append(g.Nodes, Node{Kind: kind, Name: name, Object: object})
	return len(g.Nodes) - 1
}

// Create adds nodes to a state.
func (g *Graph) Create(s *State, nodes Set) {
	for i := range nodes.All() {
		s[i] = g.Nodes[i].Object
	}
}

// Take applies a step to a state.
func (g *Graph) Take(s *State, step Step) {
	if step.Propagation == "" {
		s.edit(step.Object, func(o *Object) { o.Foreign = false })
	} else {
		s.Delete(step.Object, step.Propagation)
	}
	g.Create(s, step.Create)
}

// MaxSteps bounds the steps of a random graph.
const MaxSteps = 3

// Random returns the graph of a seed, whose names it makes unique. Stock Kubernetes
// leaves some deletions to a race, such as that between one owner that orphans a pod and
// another that takes it along. Those have no right answer, and no step here is one.
func Random(seed uint64) *Graph {
	random := rand.New(rand.NewPCG(seed, 0))
	for {
		g := randomNodes(random, fmt.Sprintf("g%d", seed))
		states := make([]State, 1)
		g.Create(&states[0], g.Start)
		for range 4 * MaxSteps {
			if len(g.Steps) < MaxSteps {
				states = g.tryStep(random, states)
			}
		}
		if len(g.Steps) > 0 {
			return g
		}
	}
}

func pick[T any](random *rand.Rand, items ...T) T { return items[random.IntN(len(items))] }

func randomNodes(random *rand.Rand, prefix string) *Graph {
	oneIn := func(n int) bool { return random.IntN(n) == 0 }
	g := &Graph{}
	owners, pods := 2+random.IntN(3), 2+random.IntN(3)
	for i := range owners + pods {
		kind := pick(random, StatefulSet, StatefulSet, ReplicaSet, ReplicaSet, Deployment, ConfigMap)
		if i >= owners {
			kind = Pod
		}
		var refs Set
		if i >= owners || (i > 0 && !oneIn(3)) {
			refs = SetOf(random.IntN(min(i, owners)))
		}
		// Any other node will do as a further owner: that makes cycles, and pods that own.
		if oneIn(3) {
			refs |= SetOf(random.IntN(owners+pods)) &^ SetOf(i)
		}
		node := &g.Nodes[g.Add(kind, fmt.Sprintf("%s-%s-%d", prefix, strings.ToLower(kind.Kind), i), refs)]
		if oneIn(4) {
			node.Blocks &= Set(random.UintN(1 << MaxObjects))
		}
		node.Foreign, node.Orphan = oneIn(7), oneIn(8)
		node.Foreground = !node.Orphan && oneIn(10)
		g.Start |= SetOf(i)
	}
	return g
}

// tryStep adds a random step, if all the states that the namespace may be in then settle
// alike. It returns the states that the namespace may be in afterwards.
func (g *Graph) tryStep(random *rand.Rand, states []State) []State {
	step := Step{Object: random.IntN(len(g.Nodes))}
	node, now := g.Nodes[step.Object], states[0][step.Object]
	before := len(g.Nodes)
	switch {
	case now.Phase == Terminating && now.Foreign:
	case now.Phase != Live || states[0].Dependents(step.Object) == 0:
		return states
	case node.Kind != Pod && !now.Foreign && random.IntN(5) == 0:
		successor := g.Add(node.Kind, node.Name, 0)
		pod := g.Add(Pod, fmt.Sprintf("%s-pod-%d", node.Name, successor), SetOf(successor))
		step.Propagation, step.Create = metav1.DeletePropagationBackground, SetOf(successor)|SetOf(pod)
	default:
		step.Propagation = pick(random, metav1.DeletePropagationBackground, metav1.DeletePropagationBackground,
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

// Describe lists the objects that a state has.
func (g *Graph) Describe(s State) string {
	var text strings.Builder
	for i, node := range g.Nodes {
		if s[i].Phase == Absent {
			continue
		}
		fmt.Fprintf(&text, "  #%d %s", i, node.Name)
		if s[i].Phase == Terminating {
			text.WriteString(" terminating")
		}
		fmt.Fprintf(&text, " owners=%v blocks=%v finalizers=%v\n", slices.Collect(s[i].Owners.All()), slices.Collect(s[i].Blocks.All()), s[i].Finalizers())
	}
	return text.String()
}

func (g *Graph) String() string {
	var start State
	g.Create(&start, g.Start)
	var text strings.Builder
	text.WriteString(g.Describe(start))
	for n, step := range g.Steps {
		what := "delete " + string(step.Propagation)
		if step.Propagation == "" {
			what = "take the foreign finalizer off"
		}
		fmt.Fprintf(&text, "  step %d: %s #%d, create %v\n", n+1, what, step.Object, slices.Collect(step.Create.All()))
	}
	return text.String()
}

// Traits names what is notable in the graph, for a test to report what it has covered.
func (g *Graph) Traits() []string {
	var traits []string
	note := func(trait string, has bool) {
		if has && !slices.Contains(traits, trait) {
			traits = append(traits, trait)
		}
	}
	for i, node := range g.Nodes {
		above := node.Owners
		for range g.Nodes {
			for owner := range above.All() {
				above |= g.Nodes[owner].Owners
			}
		}
		note("cycle", above.Has(i))
		note("several owners", node.Owners&(node.Owners-1) != 0)
		note("finalizers", len(node.Finalizers()) > 0)
	}
	for _, step := range g.Steps {
		note(string(step.Propagation), step.Propagation != "")
		note("re-creation", step.Create != 0)
	}
	return traits
}
