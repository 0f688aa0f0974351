package disruption_test

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"

	"teardown/internal/kube"
	"teardown/internal/ownership"
	"teardown/internal/planner"
	"teardown/internal/state"
	"teardown/test/disruption"
)

// api is the model as the function reads it, and the stored records. Requests over HTTP would make a seed too dear.
type api struct {
	*installation
	pods    map[*disruption.Pod]*ownership.Object
	records []corev1.ConfigMap
	writes  int
}

func newAPI(in *installation) *api {
	return &api{installation: in, pods: map[*disruption.Pod]*ownership.Object{}}
}

func (a *api) object(pod *disruption.Pod) *ownership.Object {
	if o := a.pods[pod]; o == nil || o.ResourceVersion != strconv.Itoa(pod.Version) {
		a.pods[pod] = ownership.NewPod(pod.Object())
	}
	return a.pods[pod]
}

func (a *api) graph() *ownership.Graph {
	var objects []*ownership.Object
	absent := map[ownership.Ref]ownership.Absence{}
	add := func(kind string, meta metav1.Object, gone bool) {
		if o := ownership.NewObject(appsv1.SchemeGroupVersion.WithKind(kind), meta); gone {
			absent[o.Ref] = ownership.Gone
		} else {
			objects = append(objects, o)
		}
	}
	for _, d := range a.Deployments {
		add("Deployment", d.Meta(), d.Gone)
	}
	for _, set := range a.Sets {
		add(string(set.Kind), set.Meta(), set.Gone)
	}
	for _, pod := range a.Pods {
		objects = append(objects, a.object(pod))
	}
	return ownership.NewGraph(ownership.NewObject(ownership.Namespace.WithVersion("v1"), a.Namespace.Meta(namespace)), objects, absent)
}

func (a *api) pod(uid types.UID) *disruption.Pod {
	if i := slices.IndexFunc(a.Pods, func(p *disruption.Pod) bool { return p.UID == string(uid) }); i >= 0 {
		return a.Pods[i]
	}
	return nil
}

// writer is the reconciler's Writer.
type writer struct{ *process }

// Delete, like the real one, deletes a pod whose eviction the budget refuses.
func (w writer) Delete(_ context.Context, _ *ownership.Graph, deletes []planner.Delete, _ func() bool) []error {
	errs := make([]error, len(deletes))
	for i, d := range deletes {
		switch pod := w.api.pod(d.Object.UID); {
		case pod == nil:
			errs[i] = kube.ErrStale
		case w.fails("delete"):
			errs[i] = errUnavailable
		case d.RequestedBy != planner.ByEviction || !w.Evict(pod):
			w.Cluster.Delete(pod)
		}
	}
	return errs
}

func (w writer) DryRun(_ context.Context, deletes []planner.Delete) (map[types.UID]planner.DryRunResult, error) {
	if w.pause != nil {
		w.pause()
	}
	results := map[types.UID]planner.DryRunResult{}
	for _, d := range deletes {
		switch pod := w.api.pod(d.Object.UID); {
		case pod == nil || w.fails("make a dry run"):
		case d.RequestedBy == planner.ByEviction && !w.BudgetAllows(pod):
			results[d.Object.UID] = planner.DryRunResult{Refusal: "the budget has no room", ByBudget: true}
		default:
			results[d.Object.UID] = planner.DryRunResult{}
		}
	}
	return results, nil
}

func (w writer) LowerDeletionCost(_ context.Context, pod *ownership.Object) error {
	w.Cluster.LowerDeletionCost(w.api.pod(pod.UID))
	return nil
}

func (w writer) Finalize(_ context.Context, change planner.FinalizerChange) error {
	w.t.Fatalf("the policy asks for no finalizer, but the plan has %+v", change)
	return nil
}

func (w writer) Relabel(_ context.Context, service *ownership.Object) error {
	w.t.Fatalf("there is no Service, but the plan relabels %v", service)
	return nil
}

// configMaps are the stored records, as one process's store reads and writes them.
type configMaps struct {
	typedcorev1.ConfigMapInterface
	p *process
}

func (c configMaps) List(context.Context, metav1.ListOptions) (*corev1.ConfigMapList, error) {
	if c.p.fails("list the records") {
		return nil, errUnavailable
	}
	return &corev1.ConfigMapList{Items: slices.Clone(c.p.api.records)}, nil
}

func (c configMaps) Get(_ context.Context, name string, _ metav1.GetOptions) (*corev1.ConfigMap, error) {
	i := slices.IndexFunc(c.p.api.records, func(cm corev1.ConfigMap) bool { return cm.Name == name })
	switch {
	case c.p.fails("read a record"):
		return nil, errUnavailable
	case i < 0:
		return nil, apierrors.NewNotFound(corev1.Resource("configmaps"), name)
	default:
		return new(c.p.api.records[i]), nil
	}
}

func (c configMaps) Create(_ context.Context, cm *corev1.ConfigMap, _ metav1.CreateOptions) (*corev1.ConfigMap, error) {
	return cm, c.replace(cm.Name, "", cm)
}

func (c configMaps) Update(_ context.Context, cm *corev1.ConfigMap, _ metav1.UpdateOptions) (*corev1.ConfigMap, error) {
	return cm, c.replace(cm.Name, cm.ResourceVersion, cm)
}

func (c configMaps) Delete(_ context.Context, name string, options metav1.DeleteOptions) error {
	return c.replace(name, *options.Preconditions.ResourceVersion, nil)
}

// replace also is the watch, which shows the other replicas a moment later who last wrote a record.
func (c configMaps) replace(name, version string, next *corev1.ConfigMap) error {
	a, named := c.p.api, func(cm corev1.ConfigMap) bool { return cm.Name == name }
	var seen corev1.ConfigMap
	if i := slices.IndexFunc(a.records, named); i >= 0 {
		seen = a.records[i]
	}
	switch {
	case c.p.fails("write a record"):
		return errUnavailable
	case seen.ResourceVersion != version:
		a.Seen["writes that met another replica's"]++
		return apierrors.NewConflict(corev1.Resource("configmaps"), name, errors.New("the object has been modified"))
	}
	if a.records = slices.DeleteFunc(a.records, named); next != nil {
		a.writes++
		next.ResourceVersion = strconv.Itoa(a.writes)
		a.records, seen = append(a.records, *next), *next
	}
	for _, other := range a.replicas {
		if other.name != seen.Annotations[state.WriterAnnotation] {
			a.After(a.UpTo(50*time.Millisecond), func() {
				if other.storage.current = false; other.claims || c.p.name == "" {
					other.enqueue()
				} else {
					other.reconcileAt(a.Now.Add(standBy))
				}
			})
		}
	}
	if c.p.fails("hear that its write went through") {
		return errUnavailable
	}
	return nil
}
