package prestop

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"

	"teardown/internal/ownership"
)

// Cause is why a pod is stopping.
type Cause string

// The causes. Each completes a sentence about the pod.
const (
	Removed   Cause = "is being removed by a scale-in"
	Paused    Cause = "is being stopped by a scale to zero"
	Restarted Cause = "is being restarted"
	Deleted   Cause = "is being deleted with its StatefulSet or namespace"
	Unknown   Cause = "is stopping for an unknown reason"
)

// Flag names the flag that has the steps for a cause.
func (f Cause) Flag() string {
	return map[Cause]string{Removed: "on-remove", Paused: "on-scale-to-zero", Restarted: "on-restart", Deleted: "on-delete", Unknown: "on-unknown"}[f]
}

const (
	readTimeout = 5 * time.Second
	readPause   = 500 * time.Millisecond
)

var errNoStatefulSet = errors.New("it is not a StatefulSet's pod; if it should be, set POD_NAME from metadata.name")

// generatedSuffix matches where the five random characters that end the name of a
// Deployment's pod are all digits. Kubernetes never draws 0, 1 or 3 for them.
var generatedSuffix = regexp.MustCompile(`[24-9]{5}$`)

// cause is Unknown whenever it returns an error.
func (s Stop) cause(ctx context.Context) (Cause, error) {
	for start := time.Now(); ; time.Sleep(readPause) {
		attempt, cancel := context.WithTimeout(ctx, readTimeout)
		cause, err := s.readCause(attempt)
		cancel()
		if err == nil || errors.Is(err, errNoStatefulSet) || denied(err) || ctx.Err() != nil || time.Since(start) >= s.RetryFor {
			return cause, err
		}
	}
}

func (s Stop) readCause(ctx context.Context) (Cause, error) {
	name, ordinal, ok := ownership.SplitOrdinal(s.Pod)
	if !ok {
		return Unknown, errNoStatefulSet
	} else if s.Cluster.Err != nil {
		return Unknown, s.Cluster.Err
	}
	maybeGenerated := generatedSuffix.MatchString(s.Pod)

	var controller *metav1.OwnerReference
	if pod, err := s.Cluster.Pod(ctx, s.Pod, metav1.GetOptions{}); err == nil {
		controller = metav1.GetControllerOf(pod)
	} else if !denied(err) && !apierrors.IsNotFound(err) {
		return Unknown, fmt.Errorf("reading the pod: %w", err)
	}
	if controller != nil && schema.FromAPIVersionAndKind(controller.APIVersion, controller.Kind).GroupKind() != ownership.StatefulSet {
		return Unknown, errNoStatefulSet
	}

	set, err := s.Cluster.StatefulSet(ctx, name, metav1.GetOptions{})
	switch gone := apierrors.IsNotFound(err); {
	case maybeGenerated && controller == nil && (gone || denied(err)):
		return Unknown, errNoStatefulSet
	case gone, err == nil && set.DeletionTimestamp != nil:
		return Deleted, nil
	case err == nil && controller != nil && controller.UID != set.UID:
		return Deleted, nil // and created again under the same name
	}
	// The namespace controller deletes the pods while their StatefulSet still looks alive.
	if namespace, err := s.Cluster.Namespace(ctx, s.Namespace, metav1.GetOptions{}); err == nil && namespace.DeletionTimestamp != nil {
		return Deleted, nil
	} else if err != nil && !denied(err) {
		return Unknown, fmt.Errorf("reading the namespace: %w", err)
	}
	switch {
	case denied(err):
		return Unknown, fmt.Errorf("the pod's service account needs to get the StatefulSet %s: %w", name, err)
	case err != nil:
		return Unknown, fmt.Errorf("reading the StatefulSet %s: %w", name, err)
	case hasOrdinal(set, ordinal):
		return Restarted, nil
	case ptr.Deref(set.Spec.Replicas, 1) == 0:
		return Paused, nil
	default:
		return Removed, nil
	}
}

func denied(err error) bool { return apierrors.IsForbidden(err) || apierrors.IsUnauthorized(err) }

func hasOrdinal(set *appsv1.StatefulSet, ordinal int) bool {
	first := int(ptr.Deref(set.Spec.Ordinals, appsv1.StatefulSetOrdinals{}).Start)
	return first <= ordinal && ordinal < first+int(ptr.Deref(set.Spec.Replicas, 1))
}
