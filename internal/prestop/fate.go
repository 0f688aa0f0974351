package prestop

import (
	"context"
	"fmt"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/utils/ptr"

	"teardown/internal/doom"
)

// Fate is what becomes of a pod's ordinal.
type Fate string

// The fates.
const (
	Removed   Fate = "removed for good"
	Restarted Fate = "restarted"
)

const (
	readTimeout = 5 * time.Second
	readPause   = 500 * time.Millisecond
)

// ReadStatefulSet reads a StatefulSet of the pod's namespace, and returns the API's own errors.
type ReadStatefulSet func(ctx context.Context, name string) (*appsv1.StatefulSet, error)

func (s Stop) fate(ctx context.Context) (Fate, error) {
	name, ordinal, ok := doom.SplitOrdinal(s.Pod)
	if !ok {
		return "", fmt.Errorf("%q is not the name of a StatefulSet's pod; set POD_NAME from metadata.name", s.Pod)
	}
	for start := time.Now(); ; time.Sleep(readPause) {
		attempt, cancel := context.WithTimeout(ctx, readTimeout)
		set, err := s.Read(attempt, name)
		cancel()
		switch {
		case err == nil:
			return fateOf(set, ordinal), nil
		case apierrors.IsNotFound(err):
			return Removed, nil
		case apierrors.IsForbidden(err) || apierrors.IsUnauthorized(err):
			return "", fmt.Errorf("the pod's service account needs to get the StatefulSet %s: %w", name, err)
		case ctx.Err() != nil || time.Since(start) >= s.RetryFor:
			return "", fmt.Errorf("reading the StatefulSet %s: %w", name, err)
		}
	}
}

func fateOf(set *appsv1.StatefulSet, ordinal int) Fate {
	first := int(ptr.Deref(set.Spec.Ordinals, appsv1.StatefulSetOrdinals{}).Start)
	replicas := int(ptr.Deref(set.Spec.Replicas, 1))
	if set.DeletionTimestamp != nil || ordinal < first || ordinal >= first+replicas {
		return Removed
	}
	return Restarted
}
