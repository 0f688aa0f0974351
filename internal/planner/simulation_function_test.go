package planner_test

import (
	"encoding/json"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"teardown/config"
	"teardown/internal/ownership"
	"teardown/internal/planner"
	"teardown/test/ownergraph"
)

// operatorKind is a workload kind whose definition can be deleted.
var operatorKind = schema.GroupVersionKind{Group: "example.com", Version: "v1", Kind: "Widget"}

// function is the memory of the simulated function.
type function struct {
	last       planner.Plan
	lastPass   time.Time
	records    []planner.Record
	deletes    []planner.Delete
	finalizers []planner.FinalizerChange
	// calls are the hook requests in flight.
	calls   []planner.Drain
	hooks   map[types.UID]planner.HookResult
	refused map[types.UID]bool
	recheck time.Time
	awake   bool
}

func newFunction() function {
	return function{hooks: map[types.UID]planner.HookResult{}, refused: map[types.UID]bool{}, awake: true}
}

// restart leaves the function with only the JSON of its stored records.
func (s *simulation) restart() {
	s.function = newFunction()
	if err := json.Unmarshal([]byte(s.encode(s.stored)), &s.records); err != nil {
		s.fail("reading the records: %v", err)
	}
	s.tell("restart")
}

// store, like the real one, writes a record only if that adds something.
func (s *simulation) store(records []planner.Record) {
	stored := slices.DeleteFunc(slices.Clone(records), func(r planner.Record) bool { return !r.Stored })
	for i := range stored {
		for _, was := range s.stored {
			if was.Key == stored[i].Key && !stored[i].AddsTo(&was) {
				stored[i] = was
			}
		}
	}
	s.stored = stored
}

func (s *simulation) encode(value any) string {
	text, err := json.Marshal(value)
	if err != nil {
		s.fail("encoding: %v", err)
	}
	return string(text)
}

func (s *simulation) reconcile() { s.passWith(planner.Release{}) }

func (s *simulation) passWith(release planner.Release) {
	in := planner.Input{
		Now: s.now, Graph: s.snapshot(), Mode: config.Strict, Policy: s.policy, Foreground: s.foreground,
		Kinds: append(config.DefaultKinds(), operatorKind.GroupKind()), Records: s.records, Hooks: s.hooks, Refused: s.refused, Release: release,
	}
	fingerprint := func() string {
		return s.encode(in.Graph.Objects()) + s.encode(in.Records) + s.encode(in.Policy.Rules) + s.encode(in.Hooks)
	}
	before := fingerprint()
	next := planner.Next(in)
	if after := fingerprint(); after != before {
		s.fail("Next changed its input from\n%s\nto\n%s", before, after)
	}
	if again := planner.Next(in); !reflect.DeepEqual(next, again) {
		s.fail("the same input gave\n%+v\nand\n%+v", next, again)
	}
	s.tell("pass: %d deletes, %d drains, %d finalizers, %d records", len(next.Deletes), len(next.Drains), len(next.Finalizers), len(next.Records))
	s.mustBeSafe(next)
	s.store(next.Records)
	s.onReconcile(next)
	s.noteOutcomes(next)
	s.syncHooks(next.Drains)
	s.last, s.lastPass, s.records, s.finalizers, s.recheck, s.awake = next, s.now, next.Records, slices.Clone(next.Finalizers), next.Recheck, false
	// A delete that was refused is not sent again, or the simulation would never come to rest.
	s.deletes = slices.DeleteFunc(slices.Clone(next.Deletes), func(d planner.Delete) bool { return s.refused[d.Object.UID] })
}

// mustBeSafe requires that the plan touches only what the collector would delete right
// now if the function had no finalizers, and in its way.
func (s *simulation) mustBeSafe(next planner.Plan) {
	stock := s.state.Stock()
	for _, d := range next.Deletes {
		i := s.index(d.Object)
		if stock[i].Phase != ownergraph.Live || !stock.Garbage(i) || stock.MustUnblock(i) {
			s.fail("%s: the plan deletes #%d, which the collector would not", ownergraph.NotEarly, i)
		}
		if kind := s.graph.Nodes[i].Kind; kind == ownergraph.ConfigMap || kind == ownergraph.Service {
			s.fail("the plan deletes #%d, a %s", i, kind.Kind)
		}
		if want := stock.Propagation(i); d.Propagation != want && s.seesDependentOf(stock, i) {
			s.fail("%s: the plan deletes #%d with %s, and the collector with %s", ownergraph.Survivors, i, d.Propagation, want)
		}
	}
	for _, drain := range next.Drains {
		if i := s.index(drain.Pod); !stock.Garbage(i) {
			s.fail("%s: the plan drains #%d, which the collector would not delete", ownergraph.NotEarly, i)
		}
	}
}

// noteOutcomes notes the pods whose teardown ends, and is not said to have completed.
func (s *simulation) noteOutcomes(next planner.Plan) {
	for _, event := range next.Events {
		if event.Reason != planner.TeardownFinished {
			continue
		}
		s.tell("%s", event.Message)
		for i := range s.graph.Nodes {
			if n := slices.Index(s.meta[i].teardowns, event.Teardown.Key); n >= 0 {
				s.meta[i].teardowns = slices.Delete(s.meta[i].teardowns, n, n+1)
				s.history.Lives[i].Reported = s.history.Lives[i].Reported || event.Teardown.Outcome != planner.CompletedOutcome
			}
		}
	}
	for _, open := range next.Open {
		for _, pod := range open.Remaining {
			if meta := &s.meta[s.index(pod.Pod)]; !slices.Contains(meta.teardowns, open.Key) {
				meta.teardowns = append(meta.teardowns, open.Key)
			}
		}
	}
}

// syncHooks starts the hooks that are new, and forgets those that are no longer wanted.
func (s *simulation) syncHooks(drains []planner.Drain) {
	unwanted := func(uid types.UID) bool {
		return !slices.ContainsFunc(drains, func(d planner.Drain) bool { return d.Pod.UID == uid })
	}
	maps.DeleteFunc(s.hooks, func(uid types.UID, _ planner.HookResult) bool { return unwanted(uid) })
	s.calls = slices.DeleteFunc(s.calls, func(call planner.Drain) bool { return unwanted(call.Pod.UID) })
	for _, drain := range drains {
		if _, running := s.hooks[drain.Pod.UID]; running {
			continue
		}
		s.hooks[drain.Pod.UID], s.calls = planner.HookResult{}, append(s.calls, drain)
		life := &s.history.Lives[s.index(drain.Pod)]
		if life.Called.IsZero() {
			life.Called = s.now
		}
		if rule := strings.TrimPrefix(string(drain.Hook.Path), "/"); !slices.Contains(life.Rules, rule) {
			life.Rules = append(life.Rules, rule)
		}
	}
}

func (s *simulation) answerHook() {
	call := s.calls[0]
	s.calls, s.awake = s.calls[1:], true
	i := s.index(call.Pod)
	failure := planner.HookResult{Failure: "refused", FailingSince: s.now}
	switch health := s.graph.Nodes[i].Health; {
	case health == ownergraph.Endless:
	case health == ownergraph.Failing:
		s.hooks[call.Pod.UID] = failure
	case s.flaky && s.oneIn(4):
		s.hooks[call.Pod.UID], s.calls = failure, append(s.calls, call)
	default:
		s.hooks[call.Pod.UID] = planner.HookResult{Drained: true}
		if life := &s.history.Lives[i]; life.Drained.IsZero() {
			life.Drained = s.now
		}
	}
	s.tell("the hook of #%d: %+v", i, s.hooks[call.Pod.UID])
}

// arrives reports whether a write gets through and finds the object as the plan saw it.
func (s *simulation) arrives(o *ownership.Object) bool {
	return !s.oneIn(8) && o.ResourceVersion == strconv.Itoa(s.meta[s.index(o)].version)
}

func (s *simulation) sendDelete() {
	n := s.random.IntN(len(s.deletes))
	d := s.deletes[n]
	s.deletes, s.awake = slices.Delete(s.deletes, n, n+1), true
	i := s.index(d.Object)
	if s.history.Refused.Has(i) {
		s.refused[d.Object.UID] = true
	}
	if s.history.Refused.Has(i) || !s.arrives(d.Object) {
		s.tell("the delete of #%d fails", i)
		return
	}
	s.tell("the function deletes #%d: %s, grace %s", i, d.Propagation, d.Grace)
	grace, set := d.Grace.Seconds()
	if !set {
		grace = simulatedGrace
	}
	s.write(grace, func(state *ownergraph.State) { state.Delete(i, d.Propagation) })
	// It is judged by what could be known when it was planned.
	s.history.Lives[i].Deleted = s.lastPass
}

func (s *simulation) sendFinalizer() {
	change := s.finalizers[0]
	s.finalizers, s.awake = s.finalizers[1:], true
	if !s.arrives(change.Object) {
		return
	}
	i := s.index(change.Object)
	s.tell("the function sets %s on #%d: %v", change.Finalizer, i, change.Add)
	s.write(0, func(state *ownergraph.State) {
		state.Edit(i, func(o *ownergraph.Object) {
			if change.Finalizer == ownergraph.KeptFinalizer {
				o.Kept = change.Add
			} else {
				o.Waits = change.Add
			}
		})
	})
}
