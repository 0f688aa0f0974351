// Package reconciler brings one namespace a step closer to its plan: load, plan,
// store, report, act. The function and every command go through the same Reconciler,
// and differ only in the parts that they give it. When to reconcile is the caller's business.
package reconciler

import (
	"context"
	"errors"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/clock"
	"knative.dev/pkg/logging"

	"teardown/internal/kube"
	"teardown/internal/ownership"
	"teardown/internal/planner"
	"teardown/internal/state"
)

// retryRefusedSave is long because a full quota refuses every namespace, and for some time.
const retryRefusedSave = 30 * time.Second

// maxTries bounds the plans of one reconcile that another replica's writes may void.
const maxTries = 6

// Storage is where a reconcile reads a namespace and keeps its records: a Loader, or replay's model.
type Storage interface {
	Load(ctx context.Context) (planner.Input, error)
	// Reload returns the input with the policy and the records as they are at this moment.
	Reload(ctx context.Context, in planner.Input) (planner.Input, error)
	// Save keeps the plan's records. It returns state.ErrTaken if another writer has changed one.
	Save(ctx context.Context, plan *planner.Plan) error
}

// Writer changes objects: a kube.Cache, or replay's model.
type Writer interface {
	// Delete starts the deletes in order for as long as proceed says so, and returns the result of each that it started.
	Delete(ctx context.Context, graph *ownership.Graph, deletes []planner.Delete, proceed func() bool) []error
	// DryRun has a result for each delete on which the API server gave an answer.
	DryRun(ctx context.Context, deletes []planner.Delete) (map[types.UID]planner.DryRunResult, error)
	Finalize(ctx context.Context, change planner.FinalizerChange) error
	Relabel(ctx context.Context, service *ownership.Object) error
	LowerDeletionCost(ctx context.Context, pod *ownership.Object) error
}

// Callers are those whom the gate has put to this reconcile: a gate.Round.
type Callers interface {
	// Requests returns those that are still meant.
	Requests() []planner.Request
	// Promise reports whether every evictor that the plan accepts can still be told so. If so, they wait until they are.
	Promise(plan *planner.Plan) bool
	// Accept tells them, once it is known whether the plan's records are stored.
	Accept(plan *planner.Plan, stored bool)
}

// Drainer runs steps and probes in the background.
type Drainer interface {
	Results() map[types.UID]planner.HookResult
	ProbeResults() map[planner.ProbeID]planner.ProbeResult
	// Sync makes the plan's drains and probes the ones that are running.
	Sync(ctx context.Context, plan *planner.Plan)
}

// Observer is told what a reconcile has found and done.
type Observer interface {
	Report(ctx context.Context, namespace *ownership.Object, events []planner.Event)
	Deleted(ctx context.Context, d planner.Delete, err error)
	Finalized(ctx context.Context, change planner.FinalizerChange, err error)
}

// Reconciler reconciles one namespace. One goroutine may use it at a time. Plan needs
// only Source and Clock.
type Reconciler struct {
	Source   Storage
	Writer   Writer
	Observer Observer
	Clock    clock.PassiveClock
	// Drainer is nil for a command that runs no hooks.
	Drainer Drainer
	// Callers is nil for a command, whose Source gives any requests.
	Callers Callers
	// Planner is planner.Next, unless a command narrows the plan to what its user asked for.
	Planner func(planner.Input) planner.Plan
	// Interrupted, if set, is asked between writes, so that a long run yields to a new deletion.
	Interrupted func() bool

	// unsynced is set while a plan that may have been stored has not reached the Drainer.
	// A result may then be of a step that it has replaced.
	unsynced    bool
	backoffs    map[types.UID]*backoff
	relabelled  map[types.UID]time.Time
	costRefused map[types.UID]bool
}

// Decision is a plan together with what it was made from.
type Decision struct {
	Input planner.Input
	planner.Plan
	// Cost is the time spent planning.
	Cost time.Duration

	withoutResults bool
}

// Result is a decision that has been acted on. Its Recheck allows for writes that are backing off.
type Result struct {
	Decision
	// Again asks for the next reconcile at once: this one changed something, or did not finish.
	Again bool
	// Busy is set while a teardown is open, or a write is still to be made.
	Busy bool
	// SaveErr did not stop the reconcile: a full store must not strand pods.
	SaveErr error
}

// Reconcile takes every open teardown one step further. It waits for no pod and no hook.
func (r *Reconciler) Reconcile(ctx context.Context) (Result, error) {
	d, err := r.Plan(ctx)
	if err != nil {
		return Result{}, err
	}
	// A policy that is about to be pinned may have been written a moment before the delete.
	// A pod that seems to have been missed, or a request that seems new, may be another replica's work.
	// So may a drain that stands in the way of a request that seems free to go, and a finalizer that seems unwanted.
	if d.beginsTeardown() || d.missesPod() || d.letsThrough() || d.removesFinalizer() || len(d.DryRuns) > 0 {
		if d, err = r.replan(ctx, d, true); err != nil {
			return Result{}, err
		}
	}
	saveErr := r.save(ctx, &d)
	for try := 2; try <= maxTries && worthRetrying(saveErr); try++ {
		// The last try leaves the evictors to ask again, and takes back what an earlier one stored for them.
		if d, err = r.replan(ctx, d, try < maxTries); err != nil {
			return Result{}, err
		}
		saveErr = r.save(ctx, &d)
	}
	if errors.Is(saveErr, state.ErrTaken) {
		return Result{}, saveErr
	}
	if r.Callers != nil {
		r.Callers.Accept(&d.Plan, !errors.Is(saveErr, state.ErrNotStored))
	}

	r.lowerCosts(ctx, d.LowerCosts)
	if r.Drainer != nil {
		r.Drainer.Sync(ctx, &d.Plan)
	}
	r.unsynced = false
	result := r.write(ctx, d)
	result.Again = result.Again || (d.withoutResults && saveErr == nil)
	result.Busy, result.SaveErr = result.Busy || len(d.Open) > 0, saveErr
	if kube.IsRefusal(saveErr) {
		result.recheckAt(r.Clock.Now().Add(retryRefusedSave))
	} else if saveErr != nil {
		result.Busy = true
	}
	return result, nil
}

// worthRetrying reports whether records may yet be stored. That write is the claim on a pod, so nothing should begin without it.
func worthRetrying(err error) bool {
	return errors.Is(err, state.ErrTaken) || (errors.Is(err, state.ErrNotStored) && !kube.IsRefusal(err))
}

// save stores a plan, and reports as much of it as stands. It first plans without any evictor that has stopped waiting.
// It reads nothing for that, or more would stop meanwhile.
func (r *Reconciler) save(ctx context.Context, d *Decision) error {
	for r.Callers != nil && !r.Callers.Promise(&d.Plan) {
		*d = r.decide(r.withRequests(d.Input))
	}
	err := r.Source.Save(ctx, &d.Plan)
	r.Observer.Report(ctx, d.Input.Graph.Namespace, standingEvents(&d.Plan, err))
	r.unsynced = true
	return err
}

// Plan is the half of a reconcile that changes nothing.
func (r *Reconciler) Plan(ctx context.Context) (Decision, error) {
	in, err := r.Source.Load(ctx)
	if err != nil {
		return Decision{}, err
	}
	return r.decide(r.withRequests(in)), nil
}

func (r *Reconciler) withRequests(in planner.Input) planner.Input {
	if r.Callers != nil {
		in.Requests = r.Callers.Requests()
	}
	return in
}

// replan plans from fresh reads, and makes the dry runs that the plan asks for.
func (r *Reconciler) replan(ctx context.Context, d Decision, evictions bool) (Decision, error) {
	in, err := r.Source.Reload(ctx, d.Input)
	if err != nil {
		return Decision{}, err
	}
	if in = r.withRequests(in); !evictions {
		in.Requests = slices.DeleteFunc(slices.Clone(in.Requests), func(request planner.Request) bool { return request.By == planner.ByEviction })
	}
	if d = r.decide(in); len(d.DryRuns) == 0 {
		return d, nil
	}
	if in.DryRunResults, err = r.Writer.DryRun(ctx, d.DryRuns); err != nil {
		logging.FromContext(ctx).Warnw("Could not check a held request", "error", err)
	}
	return r.decide(in), nil
}

func (r *Reconciler) decide(in planner.Input) Decision {
	in.Now, in.Refused = r.Clock.Now(), r.refused()
	if r.Drainer != nil {
		in.Hooks, in.ProbeResults = r.Drainer.Results(), r.Drainer.ProbeResults()
	}
	withoutResults := r.unsynced && len(in.Hooks) > 0
	if withoutResults {
		in.Hooks = nil
	}
	next := r.Planner
	if next == nil {
		next = planner.Next
	}
	return Decision{Input: in, Plan: next(in), Cost: r.Clock.Since(in.Now), withoutResults: withoutResults}
}

// Claims reports whether this replica runs the steps of a group, and so those of the pods that another adds to it.
func (d Decision) Claims() bool {
	return slices.ContainsFunc(d.Records, func(r planner.Record) bool { return r.Claim.Replica != "" && r.Claim.Replica == d.Input.Replica })
}

func (d Decision) beginsTeardown() bool {
	known := make(map[planner.TeardownKey]time.Time, len(d.Input.Records))
	for i := range d.Input.Records {
		known[d.Input.Records[i].Key] = d.Input.Records[i].Started
	}
	return slices.ContainsFunc(d.Open, func(s planner.Status) bool { return !known[s.Key].Equal(s.Started) })
}

func (d Decision) letsThrough() bool {
	return slices.ContainsFunc(d.Input.Requests, func(r planner.Request) bool { return d.Answers[r.ID()].Action == planner.Allow })
}

func (d Decision) removesFinalizer() bool {
	return slices.ContainsFunc(d.Finalizers, func(change planner.FinalizerChange) bool { return !change.Add })
}

func (d Decision) missesPod() bool {
	return slices.ContainsFunc(d.Events, func(e planner.Event) bool { return e.Reason == planner.AlreadyTerminating })
}
