package disruption

import (
	"fmt"
	"maps"
	"math"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// grace is every pod's.
const grace = 30 * time.Second

func meta(name string) metav1.ObjectMeta { return metav1.ObjectMeta{Name: name, UID: types.UID(name)} }

func ownedBy(kind, name string) []metav1.OwnerReference {
	return []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: kind, Name: name, UID: types.UID(name), Controller: new(true)}}
}

func revision(template int) string { return fmt.Sprint("v", template) }

func podTemplate(template int) corev1.PodTemplateSpec {
	return corev1.PodTemplateSpec{Spec: corev1.PodSpec{Containers: []corev1.Container{{Image: revision(template)}}}}
}

// Object is the pod as the API has it.
func (p *Pod) Object() *corev1.Pod {
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: p.Name, UID: types.UID(p.UID), ResourceVersion: fmt.Sprint(p.Version), Labels: maps.Clone(p.Labels)},
		Status:     corev1.PodStatus{Phase: corev1.PodPhase(p.Phase)},
	}
	pod.CreationTimestamp = metav1.NewTime(p.Created)
	pod.Labels[appsv1.StatefulSetRevisionLabel] = revision(p.Template)
	if p.Set != nil {
		pod.OwnerReferences = ownedBy(string(p.Set.Kind), p.Set.Name)
	}
	if p.Scheduled {
		pod.Spec.NodeName = "node"
	}
	if p.Ready {
		pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
	}
	if p.Evicted {
		pod.Status.Conditions = append(pod.Status.Conditions, corev1.PodCondition{Type: corev1.DisruptionTarget, Status: corev1.ConditionTrue, Reason: "EvictionByEvictionAPI"})
	}
	if p.Cheap {
		pod.Annotations = map[string]string{corev1.PodDeletionCost: fmt.Sprint(math.MinInt32)}
	}
	if p.Terminating() {
		pod.DeletionTimestamp = &metav1.Time{Time: p.Deleted.Add(grace)}
	}
	return pod
}

// Meta is the set's metadata.
func (set *Set) Meta() *metav1.ObjectMeta {
	m := meta(set.Name)
	m.Generation = int64(set.Generation)
	if set.Deployment != nil {
		m.OwnerReferences = ownedBy("Deployment", set.Deployment.Name)
	}
	return &m
}

// StatefulSet is a set of that kind as the API has it.
func (set *Set) StatefulSet() *appsv1.StatefulSet {
	strategy := appsv1.StatefulSetUpdateStrategy{
		Type: appsv1.RollingUpdateStatefulSetStrategyType, RollingUpdate: &appsv1.RollingUpdateStatefulSetStrategy{Partition: new(int32(set.Partition))},
	}
	if set.OnDelete {
		strategy = appsv1.StatefulSetUpdateStrategy{Type: appsv1.OnDeleteStatefulSetStrategyType}
	}
	management := appsv1.OrderedReadyPodManagement
	if set.Parallel {
		management = appsv1.ParallelPodManagement
	}
	return &appsv1.StatefulSet{
		ObjectMeta: *set.Meta(),
		Spec: appsv1.StatefulSetSpec{
			Replicas: new(int32(set.Replicas)), Template: podTemplate(set.Template),
			Ordinals: &appsv1.StatefulSetOrdinals{Start: int32(set.Start)}, UpdateStrategy: strategy, PodManagementPolicy: management,
		},
		Status: appsv1.StatefulSetStatus{
			ObservedGeneration: int64(set.Status.Generation), UpdateRevision: revision(set.Status.Template), CurrentRevision: revision(set.Status.CurrentTemplate),
		},
	}
}

// ReplicaSet is a set of that kind as the API has it.
func (set *Set) ReplicaSet() *appsv1.ReplicaSet {
	template := podTemplate(set.Template)
	template.Labels = map[string]string{appsv1.DefaultDeploymentUniqueLabelKey: revision(set.Template)}
	return &appsv1.ReplicaSet{ObjectMeta: *set.Meta(), Spec: appsv1.ReplicaSetSpec{Replicas: new(int32(set.Replicas)), Template: template}}
}

// Meta is the Deployment's metadata.
func (d *Deployment) Meta() *metav1.ObjectMeta { return new(meta(d.Name)) }

// Object is the Deployment as the API has it, or nil for nil.
func (d *Deployment) Object() *appsv1.Deployment {
	if d == nil {
		return nil
	}
	strategy := appsv1.DeploymentStrategy{Type: appsv1.RecreateDeploymentStrategyType}
	if !d.Recreate {
		strategy = appsv1.DeploymentStrategy{Type: appsv1.RollingUpdateDeploymentStrategyType, RollingUpdate: &appsv1.RollingUpdateDeployment{
			MaxSurge: new(intstr.FromInt32(int32(d.MaxSurge))), MaxUnavailable: new(intstr.FromInt32(int32(d.MaxUnavailable))),
		}}
	}
	return &appsv1.Deployment{ObjectMeta: meta(d.Name), Spec: appsv1.DeploymentSpec{Replicas: new(int32(d.Replicas)), Template: podTemplate(d.Template), Strategy: strategy}}
}

// Object is the budget as the API has it.
func (b *Budget) Object() *policyv1.PodDisruptionBudget {
	return &policyv1.PodDisruptionBudget{
		ObjectMeta: meta("budget"),
		Spec:       policyv1.PodDisruptionBudgetSpec{Selector: &metav1.LabelSelector{MatchLabels: map[string]string{budgetLabel: "true"}}},
		Status: policyv1.PodDisruptionBudgetStatus{
			DisruptionsAllowed: int32(b.Allowed), CurrentHealthy: int32(b.CurrentHealthy), DesiredHealthy: int32(b.DesiredHealthy),
		},
	}
}
