// Package replay replays recorded events on a virtual clock. The reconciler is the
// real one; the API server, the garbage collector, the gate and the kubelet around
// it are small models. It reads no clock, so a replay is the same every time.
package replay

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"teardown/internal/cli/term"
	"teardown/internal/ownership"
	"teardown/internal/planner"
	"teardown/internal/reconciler"
)

const (
	// resyncEvery is how long the function may take to find what no event told it of.
	resyncEvery = 30 * time.Second
	// maxStepsAtOnce is far more than the levels of any tree, and ends one that never settles.
	maxStepsAtOnce = 1_000_000
)

// Timing says what a recording cannot.
type Timing struct {
	// StopTime is how long a pod takes to exit, at most its grace. Nil means as long
	// as it took in the recording, or else all its grace.
	StopTime *time.Duration
	// DrainTime is how long a drain hook takes to succeed.
	DrainTime time.Duration
}

// Playback is a replay's timeline, and what it had to assume.
type Playback struct {
	Timeline Timeline
	Notes    term.Notes
}

// cluster is one namespace, and the function's memory of it.
type cluster struct {
	Playback
	options Timing
	start   time.Time
	// in.Now is the virtual clock. in.Graph is nil after a change; see graph.
	in        planner.Input
	namespace *ownership.Object
	objects   map[types.UID]*ownership.Object
	gone      map[ownership.Ref]ownership.Absence
	goneUIDs  map[types.UID]bool
	// aliases lead from a recorded UID to that of the object which was found by its name.
	aliases map[types.UID]types.UID
	cascade *ownership.Cascade

	// exits is when each terminating pod's process ends, and stopTimes how long that took in the recording.
	exits     map[types.UID]time.Time
	stopTimes map[types.UID]time.Duration
	// drains is when each running hook succeeds.
	drains map[types.UID]time.Time

	reconciler reconciler.Reconciler
	repeats    planner.Repeats
	// awake is set while the function watches the namespace, and due is when it looks next in any case.
	awake bool
	due   time.Time
}

// Run replays the events over a state, until nothing more would happen.
func Run(ctx context.Context, state planner.Input, events []Change, options Timing) (Playback, error) {
	c := &cluster{
		options: options, in: state, namespace: state.Graph.Namespace,
		objects: map[types.UID]*ownership.Object{}, gone: map[ownership.Ref]ownership.Absence{}, goneUIDs: map[types.UID]bool{},
		aliases: map[types.UID]types.UID{}, exits: map[types.UID]time.Time{}, drains: map[types.UID]time.Time{},
	}
	model := function{c}
	c.reconciler = reconciler.Reconciler{Source: model, Writer: model, Drainer: model, Observer: model, Clock: model}
	events = c.prepare(events)
	c.start, c.stopTimes = events[0].At, stopTimes(events)
	c.in.Now, c.in.Hooks = c.start, map[types.UID]planner.HookResult{}
	for _, o := range state.Graph.Objects() {
		c.objects[o.UID] = o
		if o.IsPod() && o.Terminating() && len(o.Finalizers) == 0 {
			c.exits[o.UID] = o.Deletion
		}
	}
	// The function was there before the first event, and had placed its finalizers.
	c.awake, c.in.Graph = true, nil
	for {
		if err := c.settle(ctx); err != nil {
			return c.Playback, err
		}
		next := c.nextMoment()
		// Most events change nothing, and need no new plan.
		news := false
		for !news && len(events) > 0 && (next.IsZero() || events[0].At.Before(next)) {
			c.in.Now = events[0].At
			news, events = c.hear(events[0]), events[1:]
		}
		switch {
		case news:
		case next.IsZero():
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
		if !c.runNodes() && !c.collect((*ownership.Object).IsPod) && !c.reconcile(ctx) && !c.finishDeletions() && !c.collect(func(*ownership.Object) bool { return true }) {
			return nil
		}
	}
	return errors.New("the simulated cluster does not come to rest")
}

// nextMoment is when time alone changes something, or zero.
func (c *cluster) nextMoment() (next time.Time) {
	for _, when := range slices.Concat(slices.Collect(maps.Values(c.exits)), slices.Collect(maps.Values(c.drains)), []time.Time{c.due, c.namespaceControllerStarts()}) {
		if when.After(c.in.Now) && (next.IsZero() || when.Before(next)) {
			next = when
		}
	}
	return next
}

func (c *cluster) graph() *ownership.Graph {
	if c.in.Graph == nil {
		// A dependent may name its owner at another version.
		for _, o := range c.objects {
			for _, ref := range o.Owners {
				if c.goneUIDs[ref.UID] {
					c.gone[ref] = ownership.Gone
				}
			}
		}
		c.in.Graph, c.cascade = ownership.NewGraph(c.namespace, slices.Collect(maps.Values(c.objects)), c.gone), nil
	}
	return c.in.Graph
}

func (c *cluster) willBeDeleted(o *ownership.Object) bool {
	if graph := c.graph(); c.cascade == nil {
		c.cascade = ownership.NewCascade(graph, nil)
	}
	return c.cascade.WillBeDeleted(o)
}

// put stores an object, or removes one whose deletion nothing holds up any more.
func (c *cluster) put(o *ownership.Object) {
	if o.Terminating() && !o.MayRun && len(o.Finalizers) == 0 {
		c.remove(o)
		return
	}
	c.objects[o.UID], c.in.Graph = o, nil
}

func (c *cluster) remove(o *ownership.Object) {
	if _, was := c.objects[o.UID]; was && (o.IsPod() || c.objects[o.UID].Terminating()) {
		c.log(Action{Action: Gone}, o.Ref)
	}
	delete(c.objects, o.UID)
	delete(c.exits, o.UID)
	c.gone[o.Ref], c.goneUIDs[o.UID], c.in.Graph = ownership.Gone, true, nil
}

func (c *cluster) log(action Action, about ownership.Ref) {
	// Duration.Seconds adds two floats, and can give 1.9489999999999998.
	action.At = float64(c.in.Now.Sub(c.start).Round(time.Millisecond).Milliseconds()) / 1000
	action.APIVersion, action.Kind, action.Name = about.APIVersion, about.Kind, about.Name
	c.Timeline = append(c.Timeline, action)
}
