//go:build e2e

package e2e

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"teardown/config"
	"teardown/test/harness"
	"teardown/test/ownergraph"
)

// graphsPerNamespace keeps the collector, at its 20 deletes a second, within harness.Patience.
const graphsPerNamespace = 50

var graphKinds = []schema.GroupVersionKind{ownergraph.Pod, ownergraph.ConfigMap, ownergraph.StatefulSet, ownergraph.ReplicaSet, ownergraph.Deployment}

// The same random graphs are built and deleted with the function and without it, and the
// same objects must survive. GRAPHS says how many, and SEED where to begin.
func TestDifferential(t *testing.T) {
	t.Parallel()
	harness.Need(t, harness.Audit)
	count, seed := numberFromEnv(t, "GRAPHS", "4"), numberFromEnv(t, "SEED", "1")
	var graphs []*ownergraph.Graph
	for n := range count {
		graphs = append(graphs, ownergraph.Random(seed+n))
	}
	agreed, byFunction, traits := 0, 0, map[string]int{}
	for batch := range slices.Chunk(graphs, graphsPerNamespace) {
		t.Run(fmt.Sprint("from-", seed), func(t *testing.T) {
			byFunction += compareWithStock(t, batch)
			if t.Failed() {
				return
			}
			agreed += len(batch)
			for _, g := range batch {
				for _, trait := range g.Traits() {
					traits[trait]++
				}
			}
		})
		seed += uint64(len(batch))
	}
	t.Logf("%d of %d graphs had the same survivors. The function made %d deletes. Graphs with each trait: %v", agreed, count, byFunction, traits)
	if byFunction == 0 {
		t.Error("the function deleted nothing, so the collector was compared with itself")
	}
}

func numberFromEnv(t *testing.T, name, otherwise string) uint64 {
	t.Helper()
	n, err := strconv.ParseUint(cmp.Or(os.Getenv(name), otherwise), 10, 64)
	if err != nil {
		t.Fatalf("%s must be a whole number: %v", name, err)
	}
	return n
}

// compareWithStock returns the number of deletes that the function made.
func compareWithStock(t *testing.T, graphs []*ownergraph.Graph) int {
	t.Helper()
	stock, labelled := buildGraphs(t, config.Off, graphs), buildGraphs(t, config.Enforce, graphs)
	for step := range ownergraph.MaxSteps {
		awaitCollector(stock.ns)
		stock.take(step)
		labelled.take(step)
		// The model only tells when there is nothing more to wait for.
		for deadline := time.Now().Add(2 * harness.Patience); time.Now().Before(deadline) && differences(stock, labelled, step) != ""; {
			time.Sleep(500 * time.Millisecond)
		}
		if found := differences(stock, labelled, step); found != "" {
			t.Fatal(found)
		}
	}
	provokePass(labelled.ns)
	if found := differences(stock, labelled, ownergraph.MaxSteps); found != "" {
		t.Fatal(found)
	}
	return len(slices.DeleteFunc(labelled.ns.Deletes(""), func(r harness.Request) bool {
		return r.User != harness.FunctionUser || strings.HasPrefix(r.Name, "canary")
	}))
}

func differences(stock, labelled *builtGraphs, step int) string {
	var found strings.Builder
	without, with := stock.outcomes(), labelled.outcomes()
	for n, g := range stock.graphs {
		if predicted := g.Steps[min(step, len(g.Steps)-1)].Outcome; with[n] != without[n] || without[n] != predicted {
			fmt.Fprintf(&found, "after step %d of\n%vstock Kubernetes leaves\n%sthe function leaves\n%sand the model predicts\n%s\n",
				step+1, g, g.Describe(without[n]), g.Describe(with[n]), g.Describe(predicted))
		}
	}
	return found.String()
}

// awaitCollector returns once the collector knows of all that has been created. An
// orphaning spares only the dependents that it knows.
func awaitCollector(ns *harness.Namespace) {
	var garbage []*harness.Object
	for _, kind := range graphKinds {
		object, meta := graphObject(kind, "garbage")
		meta.OwnerReferences = []metav1.OwnerReference{{APIVersion: "v1", Kind: "ConfigMap", Name: "none", UID: types.UID(ns.Name)}}
		if pod, ok := object.(*corev1.Pod); ok {
			pod.Spec.SchedulerName = "none"
		}
		garbage = append(garbage, ns.Create(object))
	}
	ns.WaitGone(garbage...)
}

// builtGraphs is one namespace's copy of the graphs.
type builtGraphs struct {
	t       *testing.T
	ns      *harness.Namespace
	graphs  []*ownergraph.Graph
	objects [][ownergraph.MaxObjects]*harness.Object
}

func buildGraphs(t *testing.T, mode config.Mode, graphs []*ownergraph.Graph) *builtGraphs {
	t.Helper()
	// The budget is short, or pods would wait half a minute behind one that has a finalizer.
	ns := harness.NewNamespace(t, mode, harness.Policy{config.KeyTimeout: "3s"})
	b := &builtGraphs{t: t, ns: ns, graphs: graphs, objects: make([][ownergraph.MaxObjects]*harness.Object, len(graphs))}
	for n, g := range graphs {
		b.create(n, g.Start)
	}
	return b
}

func (b *builtGraphs) create(n int, nodes ownergraph.Set) {
	for i := range nodes.All() {
		node := b.graphs[n].Nodes[i]
		object, meta := graphObject(node.Kind, node.Name)
		meta.Finalizers, meta.OwnerReferences = node.Finalizers(), b.references(n, node)
		b.objects[n][i] = b.ns.Create(object)
	}
	// An owner that came later has a UID only now.
	for i := range nodes.All() {
		if refs := b.references(n, b.graphs[n].Nodes[i]); len(refs) > len(b.objects[n][i].GetOwnerReferences()) {
			text, err := json.Marshal(refs)
			harness.Check(b.t, err)
			b.ns.Patch(b.objects[n][i], `{"metadata": {"ownerReferences": `+string(text)+`}}`)
		}
	}
}

func (b *builtGraphs) references(n int, node ownergraph.Node) (refs []metav1.OwnerReference) {
	for i := range node.Owners.All() {
		if owner := b.objects[n][i]; owner != nil {
			ref := harness.OwnerRef(owner)
			ref.BlockOwnerDeletion = new(node.Blocks.Has(i))
			refs = append(refs, ref)
		}
	}
	return refs
}

// graphObject is an object whose controller makes no pod, and adopts none.
func graphObject(kind schema.GroupVersionKind, name string) (runtime.Object, *metav1.ObjectMeta) {
	w, none := harness.Workload{Name: name, Grace: 1}, new(int32(0))
	switch kind {
	case ownergraph.Pod:
		pod := w.Pod()
		pod.Labels = nil
		return pod, &pod.ObjectMeta
	case ownergraph.StatefulSet:
		set := w.StatefulSet()
		set.Spec.Replicas = none
		return set, &set.ObjectMeta
	case ownergraph.ReplicaSet:
		set := w.ReplicaSet()
		set.Labels, set.Spec.Replicas = nil, none
		return set, &set.ObjectMeta
	case ownergraph.Deployment:
		deployment := w.Deployment()
		deployment.Spec.Replicas, deployment.Spec.Paused = none, true
		return deployment, &deployment.ObjectMeta
	default:
		configMap := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name}}
		return configMap, &configMap.ObjectMeta
	}
}

func (b *builtGraphs) take(step int) {
	// The gate holds only a pod that has a node.
	harness.Eventually(b.t, "the pods to be scheduled", func() bool {
		pods, err := b.ns.Client.CoreV1().Pods(b.ns.Name).List(b.t.Context(), metav1.ListOptions{FieldSelector: "spec.nodeName=", Limit: 1})
		return err == nil && len(pods.Items) == 0
	})
	for n, g := range b.graphs {
		if step >= len(g.Steps) {
			continue
		}
		next := g.Steps[step]
		object := b.objects[n][next.Object]
		if next.Propagation != "" {
			b.ns.DeleteWith(object, next.Propagation)
			b.create(n, next.Create)
			continue
		}
		others, err := json.Marshal(slices.DeleteFunc(b.ns.Current(object).GetFinalizers(), func(name string) bool { return name == ownergraph.ForeignFinalizer }))
		harness.Check(b.t, err)
		b.ns.Patch(object, `{"metadata": {"finalizers": `+string(others)+`}}`)
	}
}

// outcomes reads what has become of each graph.
func (b *builtGraphs) outcomes() []ownergraph.State {
	present := map[types.UID]*harness.Object{}
	for _, kind := range graphKinds {
		for _, object := range b.ns.List(kind, "") {
			present[object.GetUID()] = object
		}
	}
	outcomes := make([]ownergraph.State, len(b.graphs))
	for n, created := range b.objects {
		var state ownergraph.State
		for i, object := range created {
			if object != nil && present[object.GetUID()] != nil {
				state[i] = modelOf(present[object.GetUID()], created[:])
			}
		}
		outcomes[n] = state.Outcome()
	}
	return outcomes
}

func modelOf(object *harness.Object, graph []*harness.Object) ownergraph.Object {
	has := func(finalizer string) bool { return slices.Contains(object.GetFinalizers(), finalizer) }
	model := ownergraph.Object{
		Phase:  ownergraph.Live,
		Orphan: has(metav1.FinalizerOrphanDependents), Foreground: has(metav1.FinalizerDeleteDependents), Foreign: has(ownergraph.ForeignFinalizer),
	}
	if object.GetDeletionTimestamp() != nil {
		model.Phase = ownergraph.Terminating
	}
	for _, ref := range object.GetOwnerReferences() {
		model.Owners |= ownergraph.SetOf(slices.IndexFunc(graph, func(o *harness.Object) bool { return o != nil && o.GetUID() == ref.UID }))
	}
	return model
}
