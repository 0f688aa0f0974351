// Package planner decides what to do next in one namespace. Next is a pure function,
// and the same one serves real teardowns, previews and replays. The package
// imports no client and reads no clock.
package planner

import (
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"teardown/config"
	"teardown/internal/ownership"
)

// Input is everything that a decision rests on. Next changes none of it.
type Input struct {
	Now    time.Time
	Graph  *ownership.Graph
	Mode   config.Mode
	Policy config.Policy
	// Foreground is Policy.Foreground, resolved to real kinds.
	Foreground []schema.GroupKind
	Kinds      config.Kinds
	// Reaper says that a second delete of a terminating pod will be enforced.
	Reaper bool
	// Records is Plan.Records of the reconcile before, or what was stored of it.
	Records []Record
	Hooks   map[types.UID]HookResult
	// Refused marks the objects whose last delete the API server turned down.
	Refused map[types.UID]bool
	Release Release
}

// HookResult is how far a pod's drain hook has got.
type HookResult struct {
	Drained bool
	// Failure is the cause of the last failed attempt, if there was one.
	Failure string
	// FailingSince is when the pod's present run of failed attempts began. It is zero
	// while the pod answers, however slowly it drains.
	FailingSince time.Time
}

// Release names the teardowns that an operator wants over with.
type Release struct {
	// All also takes our finalizers off every object.
	All       bool
	Teardowns []TeardownKey
}

func (r Release) covers(key TeardownKey) bool { return r.All || slices.Contains(r.Teardowns, key) }

// Plan is what to do now. Store Records first: the rest assumes them.
type Plan struct {
	// Deletes may run concurrently. Those of small teardowns come first.
	Deletes []Delete
	// Drains are the hooks that should be running. Any other is no longer wanted.
	Drains     []Drain
	Finalizers []FinalizerChange
	Events     []Event
	Records    []Record
	// Relabel lists the Services whose config.KeepLabel disagrees with their finalizer.
	Relabel []*ownership.Object
	// Finalized lists the kinds that a finalizer of ours holds or is about to.
	Finalized []schema.GroupKind
	// Open and Spared explain the plan to people.
	Open   []Status
	Spared []Spared
	// Recheck is when time alone will change the plan, or zero for never.
	Recheck time.Time
}

// Delete is one delete call, on the object exactly as the plan saw it.
type Delete struct {
	Object      *ownership.Object
	Grace       config.Grace
	Propagation metav1.DeletionPropagation
	Teardown    TeardownKey
}

// Drain is a hook to run before a pod's delete.
type Drain struct {
	Pod      *ownership.Object
	Hook     config.Hook
	Teardown TeardownKey
}

// FinalizerChange puts one of our finalizers on an object or takes it off.
type FinalizerChange struct {
	Object    *ownership.Object
	Finalizer string
	Add       bool
}

// planning is the working state of one call of Next.
type planning struct {
	Input
	Plan
	cascade  *ownership.Cascade
	services map[types.UID]*service
	// descended holds the owners that have been considered for a delete.
	descended map[types.UID]bool
	// deleting holds the objects among Deletes.
	deleting    map[types.UID]bool
	overduePods int
}

// Next decides what to do in a namespace, and when to reconcile again.
func Next(in Input) Plan {
	p := &planning{Input: in, cascade: ownership.NewCascade(in.Graph, in.Refused), descended: map[types.UID]bool{}, deleting: map[types.UID]bool{}}
	var teardowns []*teardown
	if in.Mode != config.Off {
		p.findServices()
		teardowns = p.assign()
		p.sumUpOverduePods()
		p.warnOfUnheldPods()
		p.findStrandedPods()
	}
	for _, t := range teardowns {
		if in.Mode.Acts() {
			p.advance(t)
		} else {
			p.observe(t)
		}
	}
	for _, o := range in.Graph.Objects() {
		if !o.IsPod() {
			p.keep(o, teardowns)
			p.foreground(o)
		}
	}
	return p.Plan
}

func (p *planning) recheckAt(when time.Time) {
	if when.After(p.Now) && (p.Recheck.IsZero() || when.Before(p.Recheck)) {
		p.Recheck = when
	}
}

func (p *planning) delete(key TeardownKey, o *ownership.Object, grace config.Grace) {
	if !p.deleting[o.UID] && ownership.Eligible(p.Graph, o) && !p.Graph.MayDeadlock(o) {
		p.deleting[o.UID] = true
		p.Deletes = append(p.Deletes, Delete{Object: o, Grace: grace, Propagation: p.Graph.Propagation(o), Teardown: key})
	}
}

// setFinalizer plans whatever change makes the object carry the finalizer, or not.
func (p *planning) setFinalizer(o *ownership.Object, finalizer string, want bool) {
	has := o.HasFinalizer(finalizer)
	// The API refuses a new finalizer on a terminating object.
	want = want && p.Mode.Acts() && !p.Release.All && (has || !o.Terminating())
	if has != want {
		p.Finalizers = append(p.Finalizers, FinalizerChange{Object: o, Finalizer: finalizer, Add: want})
	}
	if (has || want) && !slices.Contains(p.Finalized, o.GroupKind()) {
		p.Finalized = append(p.Finalized, o.GroupKind())
	}
}
