//go:build e2e

package e2e

import (
	"context"
	"encoding/json"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/metadata"

	"teardown/config"
	"teardown/test/harness"
	"teardown/test/ownergraph"
)

var graphKinds = []schema.GroupVersionKind{
	ownergraph.Pod, ownergraph.ConfigMap, ownergraph.Service, ownergraph.Forbidden, ownergraph.StatefulSet, ownergraph.ReplicaSet, ownergraph.Deployment,
}

// builtGraphs is one namespace's copy of a batch.
type builtGraphs struct {
	*batch
	t        *testing.T
	ns       *harness.Namespace
	metadata metadata.Interface
	// node runs the pods. Without the function, all that a node adds is time.
	node    string
	objects [][ownergraph.MaxObjects]*harness.Object
	// steps are when each graph's steps were taken.
	steps [][]time.Time
	pods  []*harness.Pod
}

func buildGraphs(t *testing.T, mode config.Mode, from *batch) *builtGraphs {
	t.Helper()
	policy := harness.Policy{}
	for key, value := range from.policy.Data(graphHookPath) {
		policy[config.Key(key)] = value
	}
	client, err := metadata.NewForConfig(harness.RESTConfig(t))
	harness.Check(t, err)
	b := &builtGraphs{
		batch: from, t: t, ns: harness.NewNamespace(t, mode, policy), metadata: client,
		objects: make([][ownergraph.MaxObjects]*harness.Object, len(from.graphs)), steps: make([][]time.Time, len(from.graphs)),
	}
	t.Cleanup(b.freeForbiddenKind)
	if mode != config.Off {
		nodes, err := b.ns.Client.CoreV1().Nodes().List(t.Context(), metav1.ListOptions{Limit: 1})
		harness.Check(t, err)
		b.node = nodes.Items[0].Name
	}
	for n, g := range b.graphs {
		b.create(n, g.Start)
	}
	return b
}

func (b *builtGraphs) title() string {
	if b.node == "" {
		return "stock Kubernetes"
	}
	return "the function's namespace"
}

func (b *builtGraphs) resource(kind schema.GroupVersionKind) metadata.ResourceInterface {
	plural, _ := meta.UnsafeGuessKindToResource(kind)
	return b.metadata.Resource(plural).Namespace(b.ns.Name)
}

func (b *builtGraphs) create(n int, nodes ownergraph.Set) {
	for i := range nodes.All() {
		node := b.graphs[n].Nodes[i]
		object, meta := graphObject(node.Kind, node.Name)
		meta.Labels, meta.Finalizers, meta.OwnerReferences = node.Labels, node.Finalizers(), b.references(n, node)
		if pod, ok := object.(*corev1.Pod); ok && b.node != "" {
			pod.Spec.NodeName = b.node
			b.hooks.connect(pod, node.Health)
		}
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
	if node.Unserved {
		refs = append(refs, metav1.OwnerReference{
			APIVersion: ownergraph.Removed.GroupVersion().String(), Kind: ownergraph.Removed.Kind, Name: node.Name, UID: types.UID(b.ns.Name + node.Name),
		})
	}
	return refs
}

// graphObject is an object whose controller makes no pod, and adopts none. A pod has no node.
func graphObject(kind schema.GroupVersionKind, name string) (runtime.Object, *metav1.ObjectMeta) {
	w, none := harness.Workload{Name: name, Grace: 1}, new(int32(0))
	switch kind {
	case ownergraph.Pod:
		pod := w.Pod()
		pod.Labels, pod.Spec.SchedulerName = nil, "none"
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
	case ownergraph.Service:
		service := &corev1.Service{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: corev1.ServiceSpec{ClusterIP: corev1.ClusterIPNone}}
		return service, &service.ObjectMeta
	case ownergraph.Forbidden:
		template := &corev1.PodTemplate{ObjectMeta: metav1.ObjectMeta{Name: name}, Template: w.Template()}
		return template, &template.ObjectMeta
	default:
		configMap := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name}}
		return configMap, &configMap.ObjectMeta
	}
}

// awaitReady waits until the pods run and the function has put on its finalizers.
func (b *builtGraphs) awaitReady() {
	pods := 0
	for _, g := range b.graphs {
		for i := range g.Start.All() {
			if g.Nodes[i].Kind == ownergraph.Pod {
				pods++
			}
		}
	}
	b.pods = b.ns.WaitPods(ownergraph.GroupLabel, pods)
	mustClear(b.t, func() (missing string) {
		for n, state := range b.states() {
			for i := range b.graphs[n].Start.All() {
				if node := b.graphs[n].Nodes[i]; state[i].Waits != b.policy.Waits(node) || state[i].Kept != b.policy.Keeps(node) {
					missing += node.Name + " lacks the function's finalizer\n"
				}
			}
		}
		return missing
	})
}

// awaitCollector returns once the collector knows of all that has been created. An
// orphaning spares only the dependents that it knows.
func awaitCollector(ns *harness.Namespace) {
	var garbage []*harness.Object
	for _, kind := range graphKinds {
		object, meta := graphObject(kind, "garbage")
		meta.OwnerReferences = []metav1.OwnerReference{{APIVersion: "v1", Kind: "ConfigMap", Name: "none", UID: types.UID(ns.Name)}}
		garbage = append(garbage, ns.Create(object))
	}
	ns.WaitGone(garbage...)
}

// provokeReconcile has the function carry out one more teardown, so that what it has left alone it has
// spared. The test makes the pod, since a StatefulSet controller would also write to each set of each graph.
func (b *builtGraphs) provokeReconcile() {
	set, _ := graphObject(ownergraph.StatefulSet, "canary")
	owner := b.ns.Create(set)
	pod := harness.Workload{Name: "canary-0"}.Pod()
	pod.Labels, pod.OwnerReferences, pod.Spec.NodeName = map[string]string{"canary": ""}, []metav1.OwnerReference{harness.OwnerRef(owner)}, b.node
	b.ns.Create(pod)
	pods := b.ns.WaitPods("canary", 1)
	b.ns.Delete(owner)
	b.ns.WaitDead(pods...)
	b.ns.MustBeDeletedBy(harness.FunctionUser, ownGrace, pods...)
}

func (b *builtGraphs) take(step int) {
	for n, g := range b.graphs {
		if step >= len(g.Steps) {
			continue
		}
		b.steps[n] = append(b.steps[n], time.Now())
		next := g.Steps[step]
		if object := b.objects[n][next.Object]; next.Propagation == "" {
			harness.Check(b.t, b.dropForeignFinalizer(b.t.Context(), object))
		} else {
			b.ns.DeleteWith(object, next.Propagation)
			b.create(n, next.Create)
		}
	}
}

func (b *builtGraphs) dropForeignFinalizer(ctx context.Context, object *harness.Object) error {
	patch := `{"metadata": {"$deleteFromPrimitiveList/finalizers": ["` + ownergraph.ForeignFinalizer + `"]}}`
	_, err := b.resource(object.GroupVersionKind()).Patch(ctx, object.GetName(), types.StrategicMergePatchType, []byte(patch), metav1.PatchOptions{})
	return err
}

// freeForbiddenKind lets the namespace go: the harness clears the finalizers of the other kinds.
func (b *builtGraphs) freeForbiddenKind() {
	for _, object := range b.ns.List(ownergraph.Forbidden, "") {
		// It may have gone meanwhile.
		_ = b.dropForeignFinalizer(context.WithoutCancel(b.t.Context()), object)
	}
}

// states reads what has become of each graph.
func (b *builtGraphs) states() []ownergraph.State {
	present := map[types.UID]*metav1.PartialObjectMetadata{}
	for _, kind := range graphKinds {
		list, err := b.resource(kind).List(b.t.Context(), metav1.ListOptions{})
		harness.Check(b.t, err)
		for i := range list.Items {
			present[list.Items[i].UID] = &list.Items[i]
		}
	}
	states := make([]ownergraph.State, len(b.graphs))
	for n, created := range b.objects {
		for i, object := range created {
			if object != nil && present[object.GetUID()] != nil {
				states[n][i] = modelOf(present[object.GetUID()], created[:])
			}
		}
	}
	return states
}

func modelOf(object metav1.Object, graph []*harness.Object) ownergraph.Object {
	has := func(finalizer string) bool { return slices.Contains(object.GetFinalizers(), finalizer) }
	model := ownergraph.Object{
		Phase:  ownergraph.Live,
		Orphan: has(metav1.FinalizerOrphanDependents), Foreground: has(metav1.FinalizerDeleteDependents), Foreign: has(ownergraph.ForeignFinalizer),
		Waits: has(ownergraph.WaitsFinalizer), Kept: has(ownergraph.KeptFinalizer),
	}
	if object.GetDeletionTimestamp() != nil {
		model.Phase = ownergraph.Terminating
	}
	for _, ref := range object.GetOwnerReferences() {
		if i := slices.IndexFunc(graph, func(o *harness.Object) bool { return o != nil && o.GetUID() == ref.UID }); i >= 0 {
			model.Owners |= ownergraph.SetOf(i)
		}
	}
	return model
}
