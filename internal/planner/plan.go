// Package planner decides what to do next in one namespace. Next is a pure function,
// and the same one serves real teardowns, the gate, previews and replays. The package
// imports no client and reads no clock.
//
// Its files are named for five jobs:
//
//	claim      which pods are going, and why; which group each belongs to
//	sequence   stages, order, batches and timeouts; "may this pod begin?"
//	drain      one pod's steps: the next one, its result, giving up
//	finalizer  owners that wait, and kept Services
//	report     Events and status, from the difference between two records
package planner

import (
	"maps"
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
	// Webhook says that there is one. Without it only an admission policy holds pods, by their owners' kinds.
	Webhook bool
	// Replica names this process in claims. It is empty for a command, which plans as if no record had one.
	Replica string
	// Requests are those that the gate wants an answer to, the oldest first.
	Requests []Request
	// Scales has the owners of ScalesToRead that could be read.
	Scales map[types.UID]ownership.Scale
	// Budgets is nil unless they have been read, as NeedsBudgets asks.
	Budgets []ownership.Budget
	// Content is that of a deleted namespace, as NeedsContent asks.
	Content ownership.Content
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
	// Unmet is the question to which the last answer was no, for people.
	Unmet string
	// Skipped says that the step is done because its "unless" said yes.
	Skipped bool
	// Failures counts the requests of this step that failed. It never falls.
	Failures int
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
	// LowerCosts are the pods that need ownership.LowestDeletionCost before their steps run.
	LowerCosts []*ownership.Object
	// Verdicts stand until the next plan. Hold on a ReplicaSet means that each request for a pod of it needs an answer.
	Verdicts map[types.UID]Verdict
	// Answers are to Input.Requests. A request without one is undecided.
	Answers    map[RequestID]Verdict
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

// Accepts reports whether the plan tells an evictor yes.
func (p *Plan) Accepts() bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(p.Answers)), func(v Verdict) bool { return v.Action == Accept })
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
	// Step is the index of Hook among all the steps of its stage, and Values what the earlier ones captured.
	Step   int
	Values config.Values
	// Position is its index among the Steps that drain this pod.
	Position, Steps int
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

// planning is what the jobs of one call of Next share: the input, what follows from it, and the plan so far.
type planning struct {
	Input
	Plan
	// collected holds the collector's requests, by the UID of their objects.
	collected map[types.UID]Request
	// presumed is Graph with what those requests show, and cascade is built on it.
	presumed *ownership.Graph
	cascade  *ownership.Cascade
	capacity *capacity
	// descended holds the owners that have been considered for a delete, and deleting the objects among Deletes.
	descended, deleting map[types.UID]bool
	// leaving is set if the pods that are left are the namespace controller's to delete.
	leaving bool
}

// Next decides what to do in a namespace, and when to reconcile again.
func Next(in Input) Plan {
	p := &planning{
		Input: in, Plan: Plan{Verdicts: map[types.UID]Verdict{}, Answers: map[RequestID]Verdict{}},
		collected: map[types.UID]Request{}, descended: map[types.UID]bool{}, deleting: map[types.UID]bool{},
	}
	for _, request := range in.Requests {
		if request.By == ByCollector {
			p.collected[request.UID] = request
		}
	}
	p.presumed = presume(in)
	p.cascade, p.capacity = ownership.NewCascade(p.presumed, in.Refused), newCapacity(p)
	var groups []*group
	if in.Mode != config.Off {
		c := newClaims(p)
		c.resume()
		c.claimDeletions()
		c.claimRequests()
		c.preferIdlePods()
		for _, g := range c.groups() {
			g.sequence()
		}
		c.deferAnswers()
		// An evictor does not queue, so it gets the room that the members have left.
		c.claimEvictions()
		groups = c.groups()
		for _, g := range groups {
			g.act()
		}
		p.leaveLastPods(groups)
		for _, g := range groups {
			g.conclude()
		}
		if onlyOperatorsLeft(groups) {
			p.releaseContent()
		}
		warnings{p}.ofPods()
	}
	warnings{p}.ofAbandonedPods()
	newFinalizers(p, groups).plan()
	p.answerCollector()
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

// livePod reports whether an object is a pod that nothing has deleted, or is about to.
func (p *planning) livePod(o *ownership.Object) bool {
	return o.IsPod() && !o.Terminating() && !p.cascade.WillBeDeleted(o) && !config.Skipped(o.Labels)
}

// reached reports whether a time has come, and asks for a reconcile at it if not.
func (p *planning) reached(when time.Time) bool {
	p.recheckAt(when)
	return !p.Now.Before(when)
}
