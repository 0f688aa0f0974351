package ownergraph

import (
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// The kinds in a graph.
var (
	Pod         = schema.GroupVersionKind{Version: "v1", Kind: "Pod"}
	ConfigMap   = schema.GroupVersionKind{Version: "v1", Kind: "ConfigMap"}
	Service     = schema.GroupVersionKind{Version: "v1", Kind: "Service"}
	StatefulSet = schema.GroupVersionKind{Group: "apps", Version: "v1", Kind: "StatefulSet"}
	ReplicaSet  = schema.GroupVersionKind{Group: "apps", Version: "v1", Kind: "ReplicaSet"}
	Deployment  = schema.GroupVersionKind{Group: "apps", Version: "v1", Kind: "Deployment"}
	// Forbidden is a kind that the collector may read and the function may not.
	Forbidden = schema.GroupVersionKind{Version: "v1", Kind: "PodTemplate"}
	// Removed is the kind of the owner that Object.Unserved stands for.
	Removed = schema.GroupVersionKind{Group: "apps", Version: "v1beta2", Kind: "StatefulSet"}
)

// IsWorkload reports whether the function may delete objects of a kind, and the gate holds their pods.
func IsWorkload(kind schema.GroupVersionKind) bool { return kind.Group != "" }

// The finalizers of Object.Foreign, Object.Waits and Object.Kept.
const (
	ForeignFinalizer = "example.com/cleanup"
	WaitsFinalizer   = "teardown.dev/foreground"
	KeptFinalizer    = "teardown.dev/keep"
)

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
	if o.Waits {
		names = append(names, WaitsFinalizer)
	}
	if o.Kept {
		names = append(names, KeptFinalizer)
	}
	return names
}

// Health is how a pod answers its drain hook.
type Health string

// The states of health.
const (
	Healthy Health = ""
	Failing Health = "failing"
	// Endless is a pod that answers, and is never done.
	Endless Health = "endless"
)

// Node is one object of a graph, as it is created. A replacement shares its name with another.
type Node struct {
	Kind   schema.GroupVersionKind
	Name   string
	Labels map[string]string
	Health Health
	Object
}

// Graph is some objects and what a user does to them.
type Graph struct {
	// Name starts the name of each node, and is the value of its GroupLabel.
	Name string
	// Independent is set if the last outcome is the same however soon each step follows the one before.
	Independent bool
	Nodes       []Node
	// Start are the nodes that exist before the first step.
	Start Set
	Steps []Step
}

// Step is what a user does once the namespace has settled.
type Step struct {
	Object int
	// Propagation deletes the object. Without one, its foreign finalizer is taken off.
	Propagation metav1.DeletionPropagation
	// Create follows at once: a replacement under the object's name, and a pod of its own.
	Create Set
	// Outcome is where the namespace settles next.
	Outcome State
}

// Add appends a live node and returns its index. Its references block their owners.
func (g *Graph) Add(kind schema.GroupVersionKind, name string, owners Set) int {
	object := Object{Phase: Live, Owners: owners, Blocks: owners, Running: kind == Pod, HiddenDependent: kind == StatefulSet}
	g.Nodes = append(g.Nodes, Node{Kind: kind, Name: name, Labels: map[string]string{GroupLabel: g.Name}, Object: object})
	return len(g.Nodes) - 1
}

// Ancestors are the nodes above one, as they are created.
func (g *Graph) Ancestors(i int) Set {
	above := g.Nodes[i].Owners
	for range g.Nodes {
		for owner := range above.All() {
			above |= g.Nodes[owner].Owners
		}
	}
	return above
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
		s.Edit(step.Object, func(o *Object) { o.Foreign = false })
	} else {
		s.Delete(step.Object, step.Propagation)
	}
	g.Create(s, step.Create)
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
		fmt.Fprintf(&text, " owners=%v blocks=%v finalizers=%v", slices.Collect(s[i].Owners.All()), slices.Collect(s[i].Blocks.All()), s[i].Finalizers())
		if node.Unserved {
			text.WriteString(" and an unserved owner")
		}
		fmt.Fprintln(&text, "", node.Labels, node.Health)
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
func (g *Graph) Traits(p *Policy) []string {
	var traits []string
	note := func(trait string, has bool) {
		if has && !slices.Contains(traits, trait) {
			traits = append(traits, trait)
		}
	}
	for i, node := range g.Nodes {
		note("cycle", g.Ancestors(i).Has(i))
		note("several owners", node.Owners&(node.Owners-1) != 0)
		note("foreign finalizer", node.Foreign)
		note("preset orphan", node.Orphan)
		note("forbidden kind", node.Kind == Forbidden)
		note("removed kind", node.Unserved)
		note("failing hook", node.Health == Failing && p.stageOf(node).Hook != "")
		note("hold", p.stageOf(node).Hook == Hold)
		note("overlapping rules", node.Kind == Pod && len(p.matching(node)) > 1)
		note("foreground", p.Waits(node))
		note("keep", p.Keeps(node))
	}
	for _, step := range g.Steps {
		note(string(step.Propagation), step.Propagation != "")
		note("re-creation", step.Create != 0)
	}
	return traits
}
