// Package replay replays recorded events on a virtual clock. The reconciler and the gate are
// the real ones; the API server, the controllers and the kubelet around them are
// small models. It reads no clock, so a replay is the same every time.
package replay

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"teardown/internal/cli/manifest"
	"teardown/internal/cli/term"
	"teardown/internal/gate"
	"teardown/internal/ownership"
	"teardown/internal/planner"
	"teardown/internal/reconciler"
	"teardown/internal/report"
)

const (
	// resyncEvery is how long the function may take to find what no event told it of.
	resyncEvery = 30 * time.Second
	// maxStepsAtOnce is far more than the levels of any tree, and ends one that never settles.
	maxStepsAtOnce = 1_000_000
)

// Assumptions say what a recording cannot.
type Assumptions struct {
	// StopTime is how long a pod takes to exit, at most its grace. Nil means as long
	// as it took in the recording, or else all its grace.
	StopTime *time.Duration
	// DrainTime is how long each step takes over its first try.
	DrainTime time.Duration
	// Answers are the pods' replies to steps and probes. A call that none fits does what its step hopes for.
	Answers []ScriptedAnswer
	// NoShortcuts reconciles the whole namespace at every moment. It is for tests, as the timeline is the same.
	NoShortcuts bool
}

// Playback is a replay's timeline, and what it had to assume.
type Playback struct {
	Timeline Timeline
	Notes    term.Notes
	// Reconciled sums the objects that each reconcile looked at, which is what a replay costs.
	Reconciled int
}

// cluster is one namespace, and the function's memory of it.
type cluster struct {
	Playback
	options Assumptions
	state   *manifest.Snapshot
	start   time.Time
	// in.Now is the virtual clock. in.Graph is nil after a change; see graph.
	in        planner.Input
	namespace *ownership.Object
	objects   map[types.UID]*ownership.Object
	gone      map[ownership.Ref]ownership.Absence
	goneUIDs  map[types.UID]bool
	// aliases lead from a recorded UID to that of the object which was found by its name.
	aliases map[types.UID]types.UID
	// sorted has the objects by name, which spares each graph a sort. ownersNamed has the references to each name.
	sorted      []*ownership.Object
	ownersNamed map[string][]ownership.Ref
	cascade     *ownership.Cascade
	// changes counts the changes to the objects, and loaded those that the function has seen.
	changes, loaded int

	// exits is when each terminating pod's process ends, and stopTimes how long that took in the recording.
	exits     map[types.UID]time.Time
	stopTimes map[types.UID]time.Duration
	// specs are those of the pods that the state lacks.
	specs   map[types.UID]*corev1.PodSpec
	callers callers

	// jobs are the running steps, and hookChanges counts their starts and ends and the probes' answers.
	jobs        map[types.UID]*job
	hookChanges int
	// spent grows with each use of an answer that has only so many.
	answers []ScriptedAnswer
	spent   int
	// probed has each pod's last reply to each probe.
	probed map[types.UID]map[string]string

	reconciler reconciler.Reconciler
	gate       *gate.Keeper
	repeats    report.Repeats
	// last is the last plan, and members the pods of its open teardowns.
	last    planner.Plan
	members map[types.UID]bool
	// awake is set while the function watches the namespace, and due is when it looks next in any case.
	awake bool
	due   time.Time
}

// Run replays the events over a state, until nothing more would happen.
func Run(ctx context.Context, state *manifest.Snapshot, events []Change, options Assumptions) (Playback, error) {
	c := &cluster{
		options: options, state: state, in: state.Input, namespace: state.Graph.Namespace,
		objects: map[types.UID]*ownership.Object{}, gone: map[ownership.Ref]ownership.Absence{}, goneUIDs: map[types.UID]bool{},
		aliases: map[types.UID]types.UID{}, exits: map[types.UID]time.Time{},
		specs: map[types.UID]*corev1.PodSpec{}, jobs: map[types.UID]*job{}, probed: map[types.UID]map[string]string{},
		ownersNamed: map[string][]ownership.Ref{},
	}
	for _, a := range options.Answers {
		a.given = map[string]int{}
		c.answers = append(c.answers, a)
	}
	model := function{cluster: c}
	c.reconciler = reconciler.Reconciler{Source: model, Writer: model, Drainer: model, Observer: model, Clock: model}
	c.gate = gate.New(host{c, func() { c.round(ctx) }}, c.in.Kinds, model)
	events = c.prepare(events)
	c.start, c.stopTimes, c.callers = events[0].At, stopTimes(events), newCallers(events)
	c.in.Scales, c.in.Budgets = map[types.UID]ownership.Scale{}, []ownership.Budget{}
	c.in.Now, c.in.Hooks = c.start, map[types.UID]planner.HookResult{}
	for _, o := range state.Graph.Objects() {
		c.store(o)
		if o.IsPod() && o.Terminating() && len(o.Finalizers) == 0 {
			c.exits[o.UID] = o.Deletion
		}
	}
	// The function was there before the first event, and had placed its finalizers.
	c.awake = true
	c.changed()
	for {
		if err := c.settle(ctx); err != nil {
			return c.Playback, err
		}
		idle := c.idle()
		quiet, next := c.quietExits()
		var news bool
		events, news = c.skipToNews(events, quiet, next, idle)
		switch {
		case news:
		case next.IsZero():
			c.noteUnusedAnswers()
			return c.Playback, nil
		default:
			c.in.Now = next
		}
	}
}

// settle lets everyone act until no one has more to do at this moment. The collector
// wins the race for a pod that the gate does not hold, as it mostly does in life.
func (c *cluster) settle(ctx context.Context) error {
	for range maxStepsAtOnce {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if stepped := c.runSteps(ctx); !c.runNodes() && !stepped && !c.collect(ctx, (*ownership.Object).IsPod) && !c.runCallers(ctx) && !c.reconcile(ctx) && !c.runCallers(ctx) &&
			!c.finishDeletions(ctx) && !c.collect(ctx, func(*ownership.Object) bool { return true }) {
			return nil
		}
	}
	return errors.New("the simulated cluster does not come to rest")
}

func (c *cluster) graph() *ownership.Graph {
	if c.in.Graph == nil {
		c.in.Graph = ownership.NewGraph(c.namespace, slices.Clone(c.sorted), c.gone)
	}
	return c.in.Graph
}

func (c *cluster) willBeDeleted(o *ownership.Object) bool {
	if c.cascade == nil {
		c.cascade = ownership.NewCascade(c.graph(), nil)
	}
	return c.cascade.WillBeDeleted(o)
}

// put stores an object, or removes one whose deletion nothing holds up any more.
func (c *cluster) put(o *ownership.Object) {
	if o.Terminating() && !o.MayRun && len(o.Finalizers) == 0 {
		c.remove(o)
		return
	}
	c.store(o)
}

func (c *cluster) store(o *ownership.Object) {
	c.drop(o.UID)
	i, _ := slices.BinarySearchFunc(c.sorted, o, ownership.ByName)
	c.sorted = slices.Insert(c.sorted, i, o)
	for _, ref := range o.Owners {
		if !slices.Contains(c.ownersNamed[ref.Name], ref) {
			c.ownersNamed[ref.Name] = append(c.ownersNamed[ref.Name], ref)
			c.markGone(ref.Name)
		}
	}
	c.objects[o.UID] = o
	c.changed()
}

func (c *cluster) drop(uid types.UID) {
	if o := c.objects[uid]; o != nil {
		i, _ := slices.BinarySearchFunc(c.sorted, o, ownership.ByName)
		c.sorted = slices.Delete(c.sorted, i, i+1)
		delete(c.objects, uid)
	}
}

// markGone goes by UID, since a dependent may name its owner at another version.
func (c *cluster) markGone(name string) {
	for _, ref := range c.ownersNamed[name] {
		if c.goneUIDs[ref.UID] {
			c.gone[ref] = ownership.Gone
		}
	}
}

func (c *cluster) named(name string) []*ownership.Object {
	from, _ := slices.BinarySearchFunc(c.sorted, name, func(o *ownership.Object, name string) int { return strings.Compare(o.Name, name) })
	to := from
	for to < len(c.sorted) && c.sorted[to].Name == name {
		to++
	}
	return c.sorted[from:to]
}

func (c *cluster) changed() { c.in.Graph, c.cascade, c.changes = nil, nil, c.changes+1 }

func (c *cluster) remove(o *ownership.Object) {
	if _, was := c.objects[o.UID]; was && (o.IsPod() || c.objects[o.UID].Terminating()) {
		c.log(Action{Action: Gone}, o.Ref)
	}
	c.drop(o.UID)
	delete(c.exits, o.UID)
	c.gone[o.Ref], c.goneUIDs[o.UID] = ownership.Gone, true
	c.markGone(o.Name)
	c.changed()
}

func (c *cluster) log(action Action, about ownership.Ref) {
	// Duration.Seconds adds two floats, and can give 1.9489999999999998.
	action.At = float64(c.in.Now.Sub(c.start).Round(time.Millisecond).Milliseconds()) / 1000
	action.APIVersion, action.Kind, action.Name = about.APIVersion, about.Kind, about.Name
	c.Timeline = append(c.Timeline, action)
}

// skipToNews plays the events and quiet exits that come before next, until one needs a new plan. Most do not.
func (c *cluster) skipToNews(events []Change, quiet []*ownership.Object, next time.Time, idle bool) (rest []Change, news bool) {
	for !news {
		switch {
		case len(quiet) > 0 && (len(events) == 0 || !events[0].At.Before(c.exits[quiet[0].UID])):
			// A pod without dependents takes nothing with it.
			cascade := c.cascade
			c.in.Now = c.exits[quiet[0].UID]
			c.remove(quiet[0])
			c.cascade, quiet = cascade, quiet[1:]
		case len(events) > 0 && (next.IsZero() || events[0].At.Before(next)):
			c.in.Now = events[0].At
			if !idle || !c.tellsOfAnExit(events[0]) {
				news = c.hear(events[0])
			}
			events = events[1:]
		default:
			return events, false
		}
	}
	return events, true
}
