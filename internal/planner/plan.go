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
	// Webhook says that the gate is the webhook, which holds only what the policy needs held.
	Webhook bool
	// Requests are those that the gate holds, by the UID of the object that each is for.
	Requests map[types.UID]Request
	// Scales has the owners of ScalesToRead that could be read.
	Scales map[types.UID]ownership.Scale
	// Budgets is nil unless they have been read, as NeedsBudgets asks.
	Budgets []ownership.Budget
	// Records is Plan.Records of the reconcile before, or what was stored of it.
	Records      []Record
	Hooks        map[types.UID]HookResult
	ProbeResults map[ProbeID]ProbeResult
	// DryRunResults answers Plan.DryRuns of a moment ago.
	DryRunResults map[types.UID]DryRunResult
	// Refused marks the objects whose last delete the API server turned down.
	Refused map[types.UID]bool
	Release Release
}

// HookResult is how far one step of a pod's drain has got.
type HookResult struct {
	// Step is Drain.Step. Drained says that it is done, and Captured is what it has captured.
	Step     int
	Drained  bool
	Captured config.Values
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
	Drains []Drain
	Probes []ProbeCall
	// DryRuns stand between a held request and its first hook. Make them, and plan again with the results.
	DryRuns []Delete
	// Verdicts are for the gate.
	Verdicts   map[types.UID]Verdict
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
	// RequestedBy is set if a held request is the proof. ByEviction makes the call an eviction.
	RequestedBy Caller
}

// Drain is a step to run before a pod's delete.
type Drain struct {
	Pod  *ownership.Object
	Hook config.Hook
	// Step is the index of Hook among the steps that drain the pod, and Values what the earlier ones captured.
	Step   int
	Values config.Values
	// Peers are the pods that the step may call or name, the best first.
	Peers []*ownership.Object
	// Requested is set if a held request is the proof.
	Requested bool
	Teardown  TeardownKey
}

// FinalizerChange puts one of our finalizers on an object or takes it off.
type FinalizerChange struct {
	Object    *ownership.Object
	Finalizer string
	Add       bool
	// BeforeDeletes is set for an owner that gives way to the collector. A delete that came
	// first would set the collector to work while it still took that owner for a live one.
	BeforeDeletes bool
}

// planning is the working state of one call of Next.
type planning struct {
	Input
	Plan
	// presumed is Graph with what the collector's requests show, and cascade is built on it.
	presumed *ownership.Graph
	cascade  *ownership.Cascade
	services map[types.UID]*service
	// deployments is by name, and nil until deletedAbove needs it.
	deployments map[string]*ownership.Object
	// descended holds the owners that have been considered for a delete.
	descended map[types.UID]bool
	// givingWay holds the owners that cannot wait for their descendants.
	givingWay map[types.UID]bool
	// deleting and draining hold the objects among Deletes and Drains.
	deleting, draining map[types.UID]bool
	// disrupted holds the pods whose drain has begun, and promised those whose eviction was taken on.
	disrupted, promised map[types.UID]*ownership.Object
	// surplus is how many pods each ReplicaSet has too many.
	surplus     map[types.UID]int
	overduePods int
}

// Next decides what to do in a namespace, and when to reconcile again.
func Next(in Input) Plan {
	p := &planning{
		Input: in, Plan: Plan{Verdicts: map[types.UID]Verdict{}}, presumed: presume(in),
		descended: map[types.UID]bool{}, givingWay: map[types.UID]bool{}, deleting: map[types.UID]bool{}, draining: map[types.UID]bool{},
		disrupted: map[types.UID]*ownership.Object{}, promised: map[types.UID]*ownership.Object{}, surplus: map[types.UID]int{},
	}
	p.cascade = ownership.NewCascade(p.presumed, in.Refused)
	var teardowns []*teardown
	if in.Mode != config.Off {
		p.findServices()
		requests := p.resumeRequests()
		teardowns = p.assign(requests.byPod)
		p.sumUpOverduePods()
		p.warnOfUnheldPods()
		p.warnOfDeclinedPods()
		p.findStrandedPods()
		for _, t := range teardowns {
			if in.Mode.Acts() {
				p.advance(t)
			} else {
				p.observe(t)
			}
		}
		for _, t := range p.admitRequests(requests) {
			p.serve(requests, t)
		}
	}
	for _, o := range in.Graph.Objects() {
		if !o.IsPod() {
			p.keep(o, teardowns)
			p.foreground(o)
		}
	}
	p.letGoOfUnexplained()
	return p.Plan
}

func (p *planning) recheckAt(when time.Time) {
	if when.After(p.Now) && (p.Recheck.IsZero() || when.Before(p.Recheck)) {
		p.Recheck = when
	}
}

func (p *planning) delete(key TeardownKey, o *ownership.Object, grace config.Grace) {
	if ownership.Eligible(p.Graph, o) && !p.Graph.MayDeadlock(o) {
		p.add(Delete{Object: o, Grace: grace, Propagation: p.Graph.Propagation(o), Teardown: key})
	}
}

func (p *planning) add(d Delete) {
	if !p.deleting[d.Object.UID] {
		p.deleting[d.Object.UID] = true
		p.Deletes = append(p.Deletes, d)
	}
}

// setFinalizer plans whatever change makes the object carry the finalizer, or not.
func (p *planning) setFinalizer(o *ownership.Object, finalizer string, want bool) {
	has := o.HasFinalizer(finalizer)
	// The API refuses a new finalizer on a terminating object.
	want = want && p.Mode.Acts() && !p.Release.All && (has || !o.Terminating())
	if has != want {
		p.Finalizers = append(p.Finalizers, FinalizerChange{Object: o, Finalizer: finalizer, Add: want, BeforeDeletes: p.givingWay[o.UID]})
	}
	if (has || want) && !slices.Contains(p.Finalized, o.GroupKind()) {
		p.Finalized = append(p.Finalized, o.GroupKind())
	}
}
