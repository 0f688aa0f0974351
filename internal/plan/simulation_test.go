package plan_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"teardown/config"
	"teardown/internal/doom"
	"teardown/internal/plan"
	"teardown/test/ownergraph"
)

const (
	simulatedGrace = 30
	maxTurns       = 5000
)

// simulation lets the planner, the model's collector and kubelets, and a user take
// turns at random. Deletes come late or fail, and the function restarts at any moment.
type simulation struct {
	t      *testing.T
	random *rand.Rand
	graph  *ownergraph.Graph
	labels [ownergraph.MaxObjects]map[string]string
	policy config.Policy
	// user holds what the user has yet to do, at any time.
	user []func()
	// onPass sees each plan.
	onPass func(plan.Plan)

	now   time.Time
	state ownergraph.State
	meta  [ownergraph.MaxObjects]simulatedMeta
	story []string

	// The function's memory.
	records []plan.Record
	deletes []plan.Delete
	drains  []plan.Drain
	hooks   map[types.UID]plan.HookResult
	recheck time.Time
	awake   bool
}

type simulatedMeta struct {
	version  int
	deletion time.Time
	grace    int64
	drained  bool
}

func newSimulation(t *testing.T, seed uint64, graph *ownergraph.Graph) *simulation {
	return &simulation{
		t: t, random: rand.New(rand.NewPCG(seed, 1)), graph: graph, now: time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC),
		hooks: map[types.UID]plan.HookResult{}, onPass: func(plan.Plan) {},
	}
}

func (s *simulation) oneIn(n int) bool { return s.random.IntN(n) == 0 }

func (s *simulation) oneOf(values ...string) string { return values[s.random.IntN(len(values))] }

func (s *simulation) tell(format string, args ...any) {
	s.story = append(s.story, s.now.Format("15:04:05.000 ")+fmt.Sprintf(format, args...))
}

func (s *simulation) fail(format string, args ...any) {
	s.t.Helper()
	s.t.Fatalf("%s\nthe graph:\n%vnow:\n%swhat happened:\n%s", fmt.Sprintf(format, args...), s.graph, s.graph.Describe(s.state), strings.Join(s.story, "\n"))
}

func (s *simulation) setPolicy(data map[config.Key]string) {
	source := config.Source{Namespace: "test", Name: config.PolicyName, Data: map[string]string{}}
	for key, value := range data {
		source.Data[string(key)] = value
	}
	document, err := config.Parse(source, config.DefaultLimits())
	if err != nil {
		s.t.Fatal(err)
	}
	s.policy, s.awake = config.Resolve(nil, []*config.Document{document}, config.DefaultLimits()), true
	s.tell("policy %v", data)
}

// write changes the namespace, as the API server would. A delete among the changes has this grace.
func (s *simulation) write(grace int64, change func(*ownergraph.State)) {
	before := s.state
	change(&s.state)
	for i, o := range s.state {
		if o == before[i] {
			continue
		}
		s.meta[i].version++
		s.awake = true
		if o.Phase == ownergraph.Terminating && before[i].Phase == ownergraph.Live {
			s.meta[i].grace, s.meta[i].deletion = grace, s.now.Add(time.Duration(grace)*time.Second)
		}
	}
}

// settle runs until nobody has anything left to do. The function gets a pass only
// after a change or when it asked for one, so a missing Recheck strands something.
func (s *simulation) settle() {
	for range maxTurns {
		s.awake = s.awake || (!s.recheck.IsZero() && !s.now.Before(s.recheck))
		switch turns := s.turns(); {
		case len(turns) > 0:
			turns[s.random.IntN(len(turns))]()
			s.now = s.now.Add(time.Duration(s.random.Int64N(int64(500 * time.Millisecond))))
			if s.oneIn(15) {
				s.restart()
			}
		case s.recheck.IsZero():
			return
		default:
			s.now = s.recheck
		}
	}
	s.fail("no end after %d turns", maxTurns)
}

func (s *simulation) turns() (turns []func()) {
	for _, move := range s.state.Moves() {
		if move.Deletes && s.held(move.Object) {
			continue
		}
		turns = append(turns, func() {
			s.write(simulatedGrace, func(state *ownergraph.State) { *state = move.After })
			s.tell("Kubernetes makes #%d %+v", move.Object, s.state[move.Object])
		})
	}
	if len(s.user) > 0 {
		turns = append(turns, func() { s.user[0](); s.user = s.user[1:] })
	}
	if len(s.drains) > 0 {
		turns = append(turns, s.finishHook)
	}
	if len(s.deletes) > 0 {
		return append(turns, s.sendDelete, s.sendDelete)
	}
	if s.awake {
		return append(turns, s.pass, s.pass)
	}
	return turns
}

// held is the gate.
func (s *simulation) held(i int) bool {
	for owner := range s.state[i].Owners.All() {
		if kind := s.graph.Nodes[owner].Kind; kind == ownergraph.Pod || kind == ownergraph.ConfigMap {
			return false
		}
	}
	return s.graph.Nodes[i].Kind == ownergraph.Pod
}

// restart leaves the function with only the JSON of its stored records.
func (s *simulation) restart() {
	stored := slices.DeleteFunc(slices.Clone(s.records), func(r plan.Record) bool { return !r.Stored() })
	s.records, s.deletes, s.drains, s.hooks, s.awake = nil, nil, nil, map[types.UID]plan.HookResult{}, true
	if err := json.Unmarshal([]byte(s.encode(stored)), &s.records); err != nil {
		s.fail("reading the records: %v", err)
	}
	s.tell("restart")
}

func (s *simulation) encode(value any) string {
	text, err := json.Marshal(value)
	if err != nil {
		s.fail("encoding: %v", err)
	}
	return string(text)
}

func (s *simulation) pass() {
	in := plan.Input{Now: s.now, Graph: s.snapshot(), Mode: config.Strict, Policy: s.policy, Kinds: config.DefaultKinds(), Records: s.records, Hooks: s.hooks}
	fingerprint := func() string {
		return s.encode(in.Graph.Objects()) + s.encode(in.Records) + s.encode(in.Policy.Rules) + s.encode(in.Hooks)
	}
	before := fingerprint()
	next := plan.Next(in)
	if after := fingerprint(); after != before {
		s.fail("Next changed its input from\n%s\nto\n%s", before, after)
	}
	if again := plan.Next(in); !reflect.DeepEqual(next, again) {
		s.fail("the same input gave\n%+v\nand\n%+v", next, again)
	}
	s.mustBeSafe(next)
	s.mustRevise(next.Records)
	s.onPass(next)
	s.records, s.deletes, s.drains, s.recheck, s.awake = next.Records, next.Deletes, next.Drains, next.Recheck, false
	s.tell("pass: %d deletes, %d drains, %d records", len(next.Deletes), len(next.Drains), len(next.Records))
}

// mustBeSafe requires that the plan touches only what the collector would delete right now, and in its way.
func (s *simulation) mustBeSafe(next plan.Plan) {
	for _, d := range next.Deletes {
		i := s.index(d.Object)
		if s.state[i].Phase != ownergraph.Live || !s.state.Garbage(i) || s.state.MustUnblock(i) {
			s.fail("the plan deletes #%d, which the collector would not", i)
		}
		if want := s.state.Propagation(i); d.Propagation != want && s.state.Dependents(i) != 0 {
			s.fail("the plan deletes #%d with %s, and the collector with %s", i, d.Propagation, want)
		}
	}
	for _, drain := range next.Drains {
		if i := s.index(drain.Pod); !s.state.Garbage(i) {
			s.fail("the plan drains #%d, which the collector would not delete", i)
		}
	}
}

// mustRevise requires a new revision of each stored record that changed, as no other is written.
func (s *simulation) mustRevise(records []plan.Record) {
	for _, after := range records {
		for _, before := range s.records {
			same := before.Key == after.Key && before.Started.Equal(after.Started) && before.Revision == after.Revision
			if same && after.Stored() && s.encode(before) != s.encode(after) {
				s.fail("a record changed without a new revision, from\n%s\nto\n%s", s.encode(before), s.encode(after))
			}
		}
	}
}

func (s *simulation) sendDelete() {
	n := s.random.IntN(len(s.deletes))
	d := s.deletes[n]
	s.deletes, s.awake = slices.Delete(s.deletes, n, n+1), true
	i := s.index(d.Object)
	if s.oneIn(8) || d.Object.ResourceVersion != strconv.Itoa(s.meta[i].version) {
		s.tell("the delete of #%d fails", i)
		return
	}
	s.tell("the function deletes #%d: %s, grace %s", i, d.Propagation, d.Grace)
	grace, set := d.Grace.Seconds()
	if !set {
		grace = simulatedGrace
	}
	s.write(grace, func(state *ownergraph.State) { state.Delete(i, d.Propagation) })
}

func (s *simulation) finishHook() {
	pod := s.drains[0].Pod
	s.drains, s.awake = s.drains[1:], true
	result := plan.HookResult{Failure: "refused"}
	if !s.oneIn(4) {
		result, s.meta[s.index(pod)].drained = plan.HookResult{Drained: true}, true
	}
	s.hooks[pod.UID] = result
	s.tell("the hook of %s: %+v", pod.Name, result)
}

func (s *simulation) ref(i int) doom.Ref {
	node := s.graph.Nodes[i]
	return doom.Ref{APIVersion: node.Kind.GroupVersion().String(), Kind: node.Kind.Kind, Name: node.Name, UID: types.UID(strconv.Itoa(i))}
}

func (s *simulation) index(o *doom.Object) int {
	i, err := strconv.Atoi(string(o.UID))
	if err != nil {
		s.fail("the plan names an unknown object: %v", err)
	}
	return i
}

func (s *simulation) snapshot() *doom.Graph {
	var objects []*doom.Object
	absent := map[doom.Ref]doom.Absence{}
	for i := range s.graph.Nodes {
		model, meta := s.state[i], s.meta[i]
		if model.Phase == ownergraph.Absent {
			absent[s.ref(i)] = doom.Gone
			continue
		}
		o := &doom.Object{
			Ref: s.ref(i), ResourceVersion: strconv.Itoa(meta.version), Labels: s.labels[i], Finalizers: model.Finalizers(),
			BlocksOwner: model.Blocks != 0, MayRun: model.Running, Grace: simulatedGrace,
		}
		if model.Phase == ownergraph.Terminating {
			o.Deletion, o.Grace = meta.deletion, meta.grace
		}
		for owner := range model.Owners.All() {
			o.Owners = append(o.Owners, s.ref(owner))
		}
		objects = append(objects, o)
	}
	return doom.NewGraph(&doom.Object{Ref: doom.Ref{APIVersion: "v1", Kind: "Namespace", Name: "test", UID: "test"}}, objects, absent)
}
