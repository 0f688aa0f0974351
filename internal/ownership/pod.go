package ownership

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"teardown/config"
)

// LowestDeletionCost is the value of corev1.PodDeletionCost that has a ReplicaSet pick a pod first.
const LowestDeletionCost = "-2147483648"

// exitBySIGKILL is 128 and the signal's number.
const exitBySIGKILL = 137

// quorumWaits are parts of the preStop commands that wait for enough peers to be up. The last is Bitnami's script around the first.
var quorumWaits = []string{"await_online_quorum_plus_one", "await_online_synchronized_mirror", "rabbitmq/nodeshutdown.sh"}

// NewPod keeps what matters of a pod.
func NewPod(pod *corev1.Pod) *Object {
	o := NewObject(Pod.WithVersion("v1"), pod)
	for _, owner := range pod.OwnerReferences {
		if owner.Controller == nil || !*owner.Controller {
			o.NonControllers = append(o.NonControllers, owner.UID)
		}
	}
	// No template can hold the UID.
	o.Released = pod.UID != "" && pod.Annotations[config.ReleasedAnnotation] == string(pod.UID)
	o.LowestCost = pod.Annotations[corev1.PodDeletionCost] == LowestDeletionCost
	// As for the controller, a cost that is no number is zero.
	cost, _ := strconv.ParseInt(cmp.Or(pod.Annotations[corev1.PodDeletionCost], "0"), 10, 32)
	o.DeletionCost, o.Node, o.Created = int32(cost), pod.Spec.NodeName, max(pod.CreationTimestamp.Unix(), 0)
	o.WaitsForQuorum = slices.ContainsFunc(pod.Spec.Containers, waitsForQuorum)
	o.OwnsClaims = len(pod.Spec.ResourceClaims) > 0 || slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool { return v.Ephemeral != nil })
	switch {
	case pod.DeletionGracePeriodSeconds != nil:
		o.Grace = *pod.DeletionGracePeriodSeconds
	case pod.Spec.TerminationGracePeriodSeconds != nil:
		o.Grace = *pod.Spec.TerminationGracePeriodSeconds
	default:
		o.Grace = corev1.DefaultTerminationGracePeriodSeconds
	}
	o.readStatus(&pod.Status)
	o.MayRun = pod.Spec.NodeName != "" && !o.Finished
	return o
}

func (o *Object) readStatus(status *corev1.PodStatus) {
	o.Finished = status.Phase == corev1.PodSucceeded || status.Phase == corev1.PodFailed
	o.NeverStarted = status.Phase == corev1.PodPending
	for i := range status.ContainerStatuses {
		container := &status.ContainerStatuses[i]
		ended := container.State.Terminated
		o.NeverStarted = o.NeverStarted && container.State.Running == nil && ended == nil && container.LastTerminationState.Terminated == nil
		o.Killed = o.Killed || (o.Terminating() && ended != nil && ended.ExitCode == exitBySIGKILL && !ended.FinishedAt.Time.Before(o.Deletion))
	}
	for _, condition := range status.Conditions {
		switch {
		case condition.Status != corev1.ConditionTrue:
		case condition.Type == corev1.PodReady:
			o.Ready, o.ReadySince = true, max(condition.LastTransitionTime.Unix(), 0)
		case condition.Type == corev1.DisruptionTarget:
			o.Evicted = condition.Reason == "EvictionByEvictionAPI"
		}
	}
}

func waitsForQuorum(container corev1.Container) bool {
	if container.Lifecycle == nil || container.Lifecycle.PreStop == nil || container.Lifecycle.PreStop.Exec == nil {
		return false
	}
	command := strings.Join(container.Lifecycle.PreStop.Exec.Command, " ")
	return slices.ContainsFunc(quorumWaits, func(part string) bool { return strings.Contains(command, part) })
}
