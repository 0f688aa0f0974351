package planner_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"teardown/config"
	"teardown/internal/ownership"
	"teardown/internal/planner"
	"teardown/test/ownergraph"
)

const (
	simulatedGrace = 30
	overdueAfter   = 30 * time.Second
	maxTurns       = 5000
	maxTurn        = 500 * time.Millisecond
)

// simulation lets the planner, the model's collector and kubelets, and a user take
// turns at random. Deletes come late or fail, and the function restarts at any moment.
type simulation struct {
	t          *testing.T
	random     *rand.Rand
	graph      *ownergraph.Graph
	policy     config.Policy
	foreground []schema.GroupKind
	// user holds what the user has yet to do, at any time, and agenda what happens at a set one.
	user   []func()
	agenda []appointment
	// flaky lets the hooks of healthy pods fail now and then.
	flaky bool
	// onReconcile sees each plan.
	onReconcile func(planner.Plan)

	now     time.Time
	state   ownergraph.State
	meta    [ownergraph.MaxObjects]simulatedMeta
	story   []string
	history ownergraph.History
	// stored are the records that outlast a restart.
	stored []planner.Record
	// hidden is a kind that the function cannot read just now, and why.
	hidden   schema.GroupVersionKind
	hiddenAs ownership.Absence

	function
}

type appointment struct {
	at time.Time
	do func()
}

type simulatedMeta struct {
	version  int
	deletion time.Time
	grace    int64
	// teardowns are those that have had the pod.
	teardowns []planner.TeardownKey
}

func newSimulation(t *testing.T, seed uint64, graph *ownergraph.Graph) *simulation {
	return &simulation{
		t: t, random: rand.New(rand.NewPCG(seed, 1)), graph: graph, now: time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC),
		function: newFunction(), onReconcile: func(planner.Plan) {},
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
	s.setSource(source, config.DefaultLimits())
}

func (s *simulation) setSource(source config.Source, limits config.Limits) {
	document, err := config.Parse(source, limits)
	if err != nil {
		s.t.Fatal(err)
	}
	s.policy, s.awake = config.Resolve(nil, []*config.Document{document}, limits), true
	s.tell("policy %v", source.Data)
}

// after puts something on the agenda.
func (s *simulation) after(delay time.Duration, do func()) {
	s.agenda = append(s.agenda, appointment{s.now.Add(delay), do})
	slices.SortStableFunc(s.agenda, func(a, b appointment) int { return a.at.Compare(b.at) })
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
		if o.Phase != ownergraph.Live && before[i].Phase == ownergraph.Live {
			s.meta[i].grace, s.meta[i].deletion = grace, s.now
			if o.Running {
				s.meta[i].deletion = s.now.Add(time.Duration(grace) * time.Second)
			}
		}
		s.chronicle(i, before[i], o)
	}
	s.noteEligiblePods()
}

// chronicle notes a change of one object in the history.
func (s *simulation) chronicle(i int, before, after ownergraph.Object) {
	life := &s.history.Lives[i]
	if before.Phase == ownergraph.Live && after.Phase != ownergraph.Live {
		life.Deleted, life.Gone = s.now, s.meta[i].deletion.Add(overdueAfter)
	}
	if after.Phase == ownergraph.Absent && s.now.Before(life.Gone) {
		life.Gone = s.now
	}
	if before.Phase == ownergraph.Terminating && (before.Waits || before.Kept) && !after.Waits && !after.Kept {
		life.Freed = s.now
	}
}

func (s *simulation) noteEligiblePods() {
	stock := s.state.Stock()
	for i := range s.graph.Nodes {
		life := &s.history.Lives[i]
		switch {
		case s.state[i].Phase != ownergraph.Live:
		case !stock.Garbage(i) || !s.held(i) || s.ownerHidden(i):
			life.Eligible = time.Time{}
		case life.Eligible.IsZero():
			life.Eligible = s.now
		}
	}
}

func (s *simulation) ownerHidden(i int) bool {
	return slices.ContainsFunc(slices.Collect(s.state[i].Owners.All()), func(owner int) bool { return s.graph.Nodes[owner].Kind == s.hidden })
}

// settle runs until nobody has anything left to do. The function gets a pass only
// after a change or when it asked for one, so a missing Recheck strands something.
func (s *simulation) settle() { s.runUntil(func() bool { return false }) }

// runUntil is settle, but stops short of a wait if that is enough.
func (s *simulation) runUntil(enough func() bool) {
	for range maxTurns {
		s.awake = s.awake || (!s.recheck.IsZero() && !s.now.Before(s.recheck))
		turns := s.turns()
		if len(turns) == 0 {
			s.mustDelayOnlyPods()
		}
		switch {
		case len(s.agenda) > 0 && !s.now.Before(s.agenda[0].at):
			next := s.agenda[0]
			s.agenda = s.agenda[1:]
			next.do()
		case len(turns) > 0:
			turns[s.random.IntN(len(turns))]()
			s.now = s.now.Add(time.Duration(1 + s.random.Int64N(int64(maxTurn))))
			if s.oneIn(15) {
				s.restart()
			}
		case enough():
			return
		case len(s.agenda) > 0 && (s.recheck.IsZero() || s.agenda[0].at.Before(s.recheck)):
			s.now = s.agenda[0].at
		case s.recheck.IsZero():
			return
		default:
			s.now = s.recheck
		}
	}
	s.fail("%s: no end after %d turns", ownergraph.HoldsEnd, maxTurns)
}

// mustDelayOnlyPods requires of a namespace at rest that no owner under our finalizer keeps the
// collector from work that a later step could undo, or from the way to other dependents.
func (s *simulation) mustDelayOnlyPods() {
	stock := s.state.Stock()
	for _, move := range stock.Moves() {
		i := move.Object
		if _, unseen := s.absence(i); unseen || stock[i].Phase != ownergraph.Live || !s.history.BlindFrom.IsZero() {
			continue
		}
		switch {
		case move.After[i].Phase == ownergraph.Live && move.After[i].Owners != stock[i].Owners:
			s.fail("%s: #%d keeps an owner that the collector would have taken from it", ownergraph.Survivors, i)
		case move.Deletes && s.graph.Nodes[i].Kind != ownergraph.Pod && s.seesDependentOf(stock, i) && !s.ownedByKeptService(i):
			s.fail("%s: #%d stands between a waiting owner and its descendants", ownergraph.HoldsEnd, i)
		}
	}
}

func (s *simulation) ownedByKeptService(i int) bool {
	return slices.ContainsFunc(slices.Collect(s.state[i].Owners.All()), func(owner int) bool { return s.state[owner].Kept })
}

func (s *simulation) seesDependentOf(state *ownergraph.State, i int) bool {
	return slices.ContainsFunc(slices.Collect(state.Dependents(i).All()), func(dependent int) bool {
		_, absent := s.absence(dependent)
		return !absent
	})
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
	if len(s.calls) > 0 {
		turns = append(turns, s.answerHook)
	}
	switch {
	case len(s.deletes) > 0:
		return append(turns, s.sendDelete, s.sendDelete)
	case len(s.finalizers) > 0:
		return append(turns, s.sendFinalizer, s.sendFinalizer)
	case s.awake:
		return append(turns, s.reconcile, s.reconcile)
	default:
		return turns
	}
}

// held is the gate.
func (s *simulation) held(i int) bool {
	for owner := range s.state[i].Owners.All() {
		if !ownergraph.IsWorkload(s.graph.Nodes[owner].Kind) {
			return false
		}
	}
	return s.graph.Nodes[i].Kind == ownergraph.Pod && s.graph.Nodes[i].Labels[config.SkipLabel] == ""
}

func (s *simulation) ref(i int) ownership.Ref {
	node := s.graph.Nodes[i]
	return ownership.Ref{APIVersion: node.Kind.GroupVersion().String(), Kind: node.Kind.Kind, Name: node.Name, UID: types.UID(strconv.Itoa(i))}
}

func (s *simulation) index(o *ownership.Object) int {
	i, err := strconv.Atoi(string(o.UID))
	if err != nil {
		s.fail("the plan names an unknown object: %v", err)
	}
	return i
}

// absence says why the function does not see a node, if it does not.
func (s *simulation) absence(i int) (ownership.Absence, bool) {
	switch s.graph.Nodes[i].Kind {
	case ownergraph.Forbidden:
		return ownership.Unreadable, true
	case s.hidden:
		return s.hiddenAs, true
	default:
		return ownership.Gone, s.state[i].Phase == ownergraph.Absent
	}
}

func (s *simulation) snapshot() *ownership.Graph {
	var objects []*ownership.Object
	unserved := ownership.Ref{APIVersion: ownergraph.Removed.GroupVersion().String(), Kind: ownergraph.Removed.Kind, Name: "unserved", UID: "unserved"}
	absent := map[ownership.Ref]ownership.Absence{}
	for i := range s.graph.Nodes {
		model, meta := s.state[i], s.meta[i]
		if absence, is := s.absence(i); is {
			absent[s.ref(i)] = absence
			continue
		}
		o := &ownership.Object{
			Ref: s.ref(i), ResourceVersion: strconv.Itoa(meta.version), Labels: s.graph.Nodes[i].Labels, Finalizers: model.Finalizers(),
			BlocksOwner: model.Blocks != 0, MayRun: model.Running, Grace: simulatedGrace,
		}
		if model.Phase == ownergraph.Terminating {
			o.Deletion, o.Grace = meta.deletion, meta.grace
		}
		for owner := range model.Owners.All() {
			o.Owners = append(o.Owners, s.ref(owner))
		}
		if model.Unserved {
			o.Owners, absent[unserved] = append(o.Owners, unserved), ownership.Unserved
		}
		objects = append(objects, o)
	}
	return ownership.NewGraph(&ownership.Object{Ref: ownership.Ref{APIVersion: "v1", Kind: "Namespace", Name: "test", UID: "test"}}, objects, absent)
}
