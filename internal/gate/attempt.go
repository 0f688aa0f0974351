package gate

import (
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"teardown/config"
	"teardown/internal/ownership"
	"teardown/internal/planner"
	"teardown/internal/webhook"
)

const (
	accountPrefix = "system:serviceaccount:kube-system:"
	collector     = accountPrefix + "generic-garbage-collector"

	// maxGraceSeconds keeps a caller's number from overflowing a Duration.
	maxGraceSeconds = 1 << 31
)

var callers = map[string]planner.Caller{
	collector:                                planner.ByCollector,
	accountPrefix + "namespace-controller":   planner.ByCollector,
	accountPrefix + "statefulset-controller": planner.ByController,
	accountPrefix + "replicaset-controller":  planner.ByController,
}

// attempt is a webhook.Attempt with all that is known of it before any lock is taken.
type attempt struct {
	webhook.Attempt
	by     planner.Caller
	mode   config.Mode
	policy *config.Policy
	// inDeletion is set for the eviction of a pod that the collector is kept from, or is about to be.
	inDeletion bool
}

// real is false for an attempt that proves nothing, and so must start nothing.
func (a attempt) real() bool { return a.Trusted && !a.DryRun }

// waitsWhenDown is set for a call of the webhook that fails closed. Anyone can call that one, so it
// gets the answer that the real request would. That request may have failed open, or reached another replica.
func (a attempt) waitsWhenDown() bool { return a.by == planner.ByController && !a.Trusted }

func (a attempt) whileDown() webhook.Answer {
	if a.waitsWhenDown() {
		return refuse("teardown cannot drain it at present, and its label asks to wait for that")
	}
	return webhook.Answer{}
}

// named reports whether the policy may want the attempt held.
func (a attempt) named(kinds config.Kinds) bool {
	switch {
	case a.Object.IsPod() && !planner.Holdable(a.Object):
		return false
	case a.policy == nil:
		return true
	case a.by == planner.ByCollector:
		return planner.Holds(a.policy, a.Object, kinds)
	case a.Eviction:
		// Another replica may have just begun a pod of its budget, or the deletion in which it waits.
		return a.inDeletion || slices.ContainsFunc(a.policy.Rules, drainsLivePods) || planner.Drains(a.policy, a.Object, config.ReasonDelete)
	default:
		return planner.HoldsOnScale(a.policy, a.Object) || planner.Drains(a.policy, a.Object, config.ReasonEviction)
	}
}

// cutsGrace reports whether the delete of a terminating pod asks for less than it was given. Kubernetes'
// controllers name no grace period. The API server names the pod's own when it judges their delete again,
// which it does if ours has landed meanwhile.
func (a attempt) cutsGrace() bool {
	return ptr.Deref(a.Options.GracePeriodSeconds, 0) < a.Object.Grace
}

// subject is the same for all the tries of one caller. A refused ReplicaSet controller
// may never name the same pod twice, and an eviction has only a name.
func (a attempt) subject() subject {
	if a.Eviction {
		return subject{by: a.by, name: a.Name}
	}
	if owner, _ := ownership.ScaledOwner(a.Object); a.by == planner.ByController && owner.GroupKind() == ownership.ReplicaSet {
		return subject{by: a.by, uid: owner.UID}
	}
	return subject{by: a.by, uid: a.Object.UID}
}

// request is the attempt as the planner takes it.
func (a attempt) request(now time.Time) planner.Request {
	r := planner.Request{UID: a.Object.UID, By: a.by, At: now, Propagation: ptr.Deref(a.Options.PropagationPolicy, ""), DryRun: !a.real()}
	//nolint:staticcheck // The API server still honours it.
	if orphan := a.Options.OrphanDependents; orphan != nil {
		r.Propagation = map[bool]metav1.DeletionPropagation{true: metav1.DeletePropagationOrphan, false: metav1.DeletePropagationBackground}[*orphan]
	}
	if seconds := a.Options.GracePeriodSeconds; seconds != nil {
		r.Grace = config.GraceOf(time.Duration(min(*seconds, maxGraceSeconds)) * time.Second)
	}
	if a.real() && a.by != planner.ByCollector {
		r.ResourceVersion = a.Object.ResourceVersion
	}
	if a.User == collector && !a.Eviction {
		r.Owners = a.Object.Owners
	}
	return r
}
