package ownership

import (
	"maps"
	"slices"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"
)

// desiredReplicasAnnotation is a Deployment's replicas at the time when it last scaled the ReplicaSet.
const desiredReplicasAnnotation = "deployment.kubernetes.io/desired-replicas"

// Scale is which pods a StatefulSet or a ReplicaSet wants. It tells a scale-in from a rollout, and either from its reversal.
type Scale struct {
	// Replicas is all that a DaemonSet has: the number of nodes on which it should run.
	Replicas int
	// Superseded is set for a ReplicaSet whose Deployment has another template by now.
	Superseded bool
	// Lagging is set for one whose Deployment has been scaled up since it last scaled the ReplicaSet.
	Lagging bool
	// Deployment is nil but for a ReplicaSet that has one.
	Deployment *DeploymentScale
	// ForeignOwner is set for a ReplicaSet that another kind controls, such as an Argo Rollout.
	ForeignOwner bool

	// The rest is for StatefulSets. UpdateRevision is empty if the controller replaces no pods.
	FirstOrdinal, Partition int
	UpdateRevision          string
	// Unobserved is set while UpdateRevision may be that of an earlier spec.
	Unobserved bool
	// MaxUnavailable is that of its rolling update, or zero for the default.
	MaxUnavailable int
	// OnDelete is set if that is its update strategy.
	OnDelete bool
	// Parallel is its podManagementPolicy, and DeletesClaims says that whenScaled is Delete.
	Parallel, DeletesClaims bool
}

// DeploymentScale is what a Deployment wants of all its ReplicaSets together.
type DeploymentScale struct {
	Replicas, MaxUnavailable int
	// Recreate is set if that is its strategy.
	Recreate bool
}

// Desired is how many pods the whole workload wants.
func (s Scale) Desired() int {
	if s.Deployment != nil {
		return s.Deployment.Replicas
	}
	return s.Replicas
}

// Recreating reports whether a ReplicaSet's Deployment starts no pod until all of this one's are gone.
func (s Scale) Recreating() bool { return s.Superseded && s.Deployment != nil && s.Deployment.Recreate }

// MinAvailable is how many pods the workload's rollout leaves in service.
func (s Scale) MinAvailable() int {
	switch {
	case s.Deployment != nil:
		return s.Deployment.Replicas - s.Deployment.MaxUnavailable
	case s.UpdateRevision != "":
		return s.Replicas - max(s.MaxUnavailable, 1)
	default:
		return 0
	}
}

// ScaledOwner returns the StatefulSet or ReplicaSet that controls a pod.
func ScaledOwner(pod *Object) (Ref, bool) {
	i := slices.IndexFunc(pod.Owners, func(ref Ref) bool {
		return (ref.GroupKind() == StatefulSet || ref.GroupKind() == ReplicaSet) && !slices.Contains(pod.NonControllers, ref.UID)
	})
	if i < 0 {
		return Ref{}, false
	}
	return pod.Owners[i], true
}

// StatefulSetScale reads a StatefulSet.
func StatefulSetScale(set *appsv1.StatefulSet) Scale {
	s := Scale{Replicas: int(ptr.Deref(set.Spec.Replicas, 1)), Parallel: set.Spec.PodManagementPolicy == appsv1.ParallelPodManagement}
	if retention := set.Spec.PersistentVolumeClaimRetentionPolicy; retention != nil {
		s.DeletesClaims = retention.WhenScaled == appsv1.DeletePersistentVolumeClaimRetentionPolicyType
	}
	if set.Spec.Ordinals != nil {
		s.FirstOrdinal = int(set.Spec.Ordinals.Start)
	}
	if rolling := set.Spec.UpdateStrategy.RollingUpdate; rolling != nil {
		s.Partition, s.MaxUnavailable = int(ptr.Deref(rolling.Partition, 0)), scaled(rolling.MaxUnavailable, intstr.FromInt32(0), s.Replicas, false)
	}
	if s.OnDelete = set.Spec.UpdateStrategy.Type == appsv1.OnDeleteStatefulSetStrategyType; !s.OnDelete {
		s.UpdateRevision, s.Unobserved = set.Status.UpdateRevision, set.Status.ObservedGeneration < set.Generation
	}
	return s
}

// ReplicaSetScale reads a ReplicaSet, and its Deployment unless that is nil.
func ReplicaSetScale(set *appsv1.ReplicaSet, deployment *appsv1.Deployment) Scale {
	s := Scale{Replicas: int(ptr.Deref(set.Spec.Replicas, 1))}
	if deployment == nil {
		s.ForeignOwner = metav1.GetControllerOf(set) != nil
		return s
	}
	current := equality.Semantic.DeepEqual(withoutHash(set.Spec.Template), withoutHash(deployment.Spec.Template))
	// A paused Deployment scales its ReplicaSets, and rolls nothing out.
	s.Superseded, s.Deployment = !deployment.Spec.Paused && !current, deploymentScale(&deployment.Spec)
	// An old ReplicaSet at zero is never scaled again.
	scaledFor, err := strconv.Atoi(set.Annotations[desiredReplicasAnnotation])
	s.Lagging = err == nil && scaledFor < s.Deployment.Replicas && (current || s.Replicas > 0)
	return s
}

func deploymentScale(spec *appsv1.DeploymentSpec) *DeploymentScale {
	replicas := int(ptr.Deref(spec.Replicas, 1))
	if spec.Strategy.Type == appsv1.RecreateDeploymentStrategyType {
		return &DeploymentScale{Replicas: replicas, MaxUnavailable: replicas, Recreate: true}
	}
	rolling, quarter := ptr.Deref(spec.Strategy.RollingUpdate, appsv1.RollingUpdateDeployment{}), intstr.FromString("25%")
	unavailable := scaled(rolling.MaxUnavailable, quarter, replicas, false)
	if scaled(rolling.MaxSurge, quarter, replicas, true) == 0 {
		unavailable = max(unavailable, 1)
	}
	return &DeploymentScale{Replicas: replicas, MaxUnavailable: unavailable}
}

func scaled(value *intstr.IntOrString, byDefault intstr.IntOrString, replicas int, roundUp bool) int {
	// The API server has validated it.
	n, _ := intstr.GetScaledValueFromIntOrPercent(intstr.ValueOrDefault(value, byDefault), replicas, roundUp)
	return n
}

func withoutHash(template corev1.PodTemplateSpec) corev1.PodTemplateSpec {
	template.Labels = maps.Clone(template.Labels)
	delete(template.Labels, appsv1.DefaultDeploymentUniqueLabelKey)
	return template
}

// Condemns reports whether a StatefulSet's pod lies outside its ordinals.
func (s Scale) Condemns(pod *Object) bool {
	_, ordinal, ok := SplitOrdinal(pod.Name)
	return ok && (ordinal < s.FirstOrdinal || ordinal >= s.FirstOrdinal+s.Replicas)
}

// Outdates reports whether a StatefulSet's rollout is going to replace the pod.
func (s Scale) Outdates(pod *Object) bool {
	_, ordinal, _ := SplitOrdinal(pod.Name)
	return s.UpdateRevision != "" && pod.Labels[appsv1.StatefulSetRevisionLabel] != s.UpdateRevision && ordinal >= s.FirstOrdinal+s.Partition
}

// Budget is a PodDisruptionBudget.
type Budget struct {
	Name               string
	Selector           labels.Selector
	DisruptionsAllowed int
	DesiredHealthy     int
}

// NewBudget reads a PodDisruptionBudget. As in the Eviction API, a selector that is not valid selects nothing.
func NewBudget(budget *policyv1.PodDisruptionBudget) Budget {
	selector, err := metav1.LabelSelectorAsSelector(budget.Spec.Selector)
	if err != nil {
		selector = labels.Nothing()
	}
	return Budget{Name: budget.Name, Selector: selector, DisruptionsAllowed: int(budget.Status.DisruptionsAllowed), DesiredHealthy: int(budget.Status.DesiredHealthy)}
}
