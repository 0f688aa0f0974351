package planner_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"teardown/config"
	"teardown/internal/ownership"
	"teardown/internal/planner"
	"teardown/internal/report"
)

// scene is a namespace that a test moves by hand: nothing in it happens by itself.
type scene struct {
	t *testing.T
	planner.Input
	namespace *ownership.Object
	objects   map[string]*ownership.Object
	created   int
	// unreadable withholds the proof that any owner is gone.
	unreadable bool
	// hidden says of some kinds why their objects cannot be read.
	hidden  map[string]ownership.Absence
	last    planner.Plan
	events  []planner.Event
	repeats report.Repeats
}

type keys map[string]string

func newScene(t *testing.T, policy keys) *scene {
	t.Helper()
	s := &scene{t: t, objects: map[string]*ownership.Object{}, namespace: &ownership.Object{Ref: ownership.Ref{APIVersion: "v1", Kind: "Namespace", Name: "shop", UID: "shop"}}}
	s.Input = planner.Input{
		Now: time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC), Mode: config.Enforce, Kinds: config.DefaultKinds(),
		Hooks: map[types.UID]planner.HookResult{}, Refused: map[types.UID]bool{},
	}
	s.setPolicy(policy)
	return s
}

func (s *scene) setPolicy(policy keys) {
	s.t.Helper()
	document, err := config.Parse(config.Source{Namespace: "shop", Name: config.PolicyName, Data: policy}, config.DefaultLimits())
	if err != nil {
		s.t.Fatal(err)
	}
	s.Policy = config.Resolve(nil, []*config.Document{document}, config.DefaultLimits())
}

// add creates an object. Its name has to be unique among those that exist.
func (s *scene) add(kind schema.GroupKind, name string, labels keys, owners ...*ownership.Object) *ownership.Object {
	s.created++
	o := &ownership.Object{Ref: ownership.Ref{APIVersion: kind.WithVersion("v1").GroupVersion().String(), Kind: kind.Kind, Name: name, UID: types.UID(fmt.Sprint(name, "#", s.created))}, Labels: labels}
	for _, owner := range owners {
		o.Owners = append(o.Owners, owner.Ref)
	}
	if kind == ownership.Pod {
		o.MayRun, o.Grace = true, 60
	}
	s.objects[name] = o
	return o
}

func (s *scene) statefulSet(name string, labels keys, ordinals ...int) {
	set := s.add(ownership.StatefulSet, name, nil)
	for _, ordinal := range ordinals {
		s.add(ownership.Pod, fmt.Sprint(name, "-", ordinal), labels, set)
	}
}

// knativeService creates "web" and its tree, down to these pods.
func (s *scene) knativeService(pods ...string) {
	service := s.add(ownership.KnativeService, "web", nil)
	labels := keys{"serving.knative.dev/service": "web", "serving.knative.dev/serviceUID": string(service.UID)}
	s.add(ownership.Route, "route", nil, service)
	above := service
	for _, kind := range []schema.GroupKind{ownership.Configuration, ownership.Revision, ownership.Deployment, ownership.ReplicaSet} {
		above = s.add(kind, strings.ToLower(kind.Kind), labels, above)
	}
	for _, name := range pods {
		s.add(ownership.Pod, name, maps.Clone(labels), above)
	}
}

// remove makes objects vanish, as a background delete or the end of a process does.
func (s *scene) remove(names ...string) {
	for _, name := range names {
		delete(s.objects, name)
	}
}

func (s *scene) deleteWith(name string, grace config.Grace, propagation metav1.DeletionPropagation) {
	if s.objects[name] = s.objects[name].AfterDelete(s.Now, grace, propagation); s.objects[name] == nil {
		s.remove(name)
	}
}

// deleteByHand is someone else's plain delete.
func (s *scene) deleteByHand(names ...string) {
	for _, name := range names {
		s.deleteWith(name, config.Grace{}, metav1.DeletePropagationBackground)
	}
}

func (s *scene) wait(d time.Duration) { s.Now = s.Now.Add(d) }

// restart keeps only what would have been stored.
func (s *scene) restart() {
	s.t.Helper()
	data, err := json.Marshal(slices.DeleteFunc(s.Records, func(r planner.Record) bool { return !r.Stored }))
	s.Records = nil
	if err != nil || json.Unmarshal(data, &s.Records) != nil {
		s.t.Fatalf("records do not survive JSON: %v", err)
	}
	clear(s.Hooks)
}

// reconcile plans, requires exactly these actions, and applies them.
func (s *scene) reconcile(want ...string) {
	s.t.Helper()
	absent := map[ownership.Ref]ownership.Absence{}
	for _, o := range s.objects {
		refs := slices.Clone(o.Owners)
		if service, ok := ownership.KnativeServiceOf(o); ok {
			refs = append(refs, service)
		}
		for _, ref := range refs {
			if absence, hidden := s.hidden[ref.Kind]; hidden {
				absent[ref] = absence
			} else if owner := s.objects[ref.Name]; !s.unreadable && (owner == nil || owner.UID != ref.UID) {
				absent[ref] = ownership.Gone
			}
		}
	}
	s.Graph = ownership.NewGraph(s.namespace, slices.Collect(maps.Values(s.objects)), absent)
	s.last = planner.Next(s.Input)
	s.Records = s.last.Records
	// Only the collector's requests outlast a reconcile.
	s.Requests = slices.DeleteFunc(s.Requests, func(r planner.Request) bool { return r.By != planner.ByCollector })
	s.events = append(s.events, s.repeats.News("shop", s.last.Events, s.Now)...)
	if diff := cmp.Diff(want, s.apply(), cmpopts.EquateEmpty()); diff != "" {
		s.t.Fatalf("actions (-want +got):\n%s", diff)
	}
}

func (s *scene) apply() (actions []string) {
	for _, d := range s.last.Deletes {
		action := d.Object.Name
		if seconds, set := d.Grace.Seconds(); set {
			action += fmt.Sprintf(" %ds", seconds)
		}
		if d.Propagation != metav1.DeletePropagationBackground && d.RequestedBy == "" {
			action += " " + string(d.Propagation)
		}
		actions = append(actions, action)
		if !s.Refused[d.Object.UID] {
			s.deleteWith(d.Object.Name, d.Grace, d.Propagation)
		}
	}
	for _, drain := range s.last.Drains {
		actions = append(actions, "drain "+drain.Pod.Name)
	}
	for _, change := range s.last.Finalizers {
		actions = append(actions, map[bool]string{true: "hold ", false: "free "}[change.Add]+change.Object.Name)
		s.setFinalizer(change.Object.Name, change.Finalizer, change.Add)
	}
	return actions
}

func (s *scene) setFinalizer(name, finalizer string, present bool) {
	o := *s.objects[name]
	o.Finalizers = slices.DeleteFunc(slices.Clone(o.Finalizers), func(f string) bool { return f == finalizer })
	if present {
		o.Finalizers = append(o.Finalizers, finalizer)
	}
	if s.objects[name] = &o; o.Terminating() && len(o.Finalizers) == 0 {
		s.remove(name)
	}
}

// told requires that the events of a reason were about exactly these objects, and returns their messages.
func (s *scene) told(reason planner.Reason, want ...string) string {
	s.t.Helper()
	var about, messages []string
	for _, n := range s.events {
		if n.Reason == reason {
			about, messages = append(about, n.Object.Name), append(messages, n.Message)
		}
	}
	if diff := cmp.Diff(want, about, cmpopts.EquateEmpty()); diff != "" {
		s.t.Fatalf("%s notices (-want +got):\n%s%s", reason, diff, strings.Join(messages, "\n"))
	}
	return strings.Join(messages, "\n")
}

func (s *scene) mentions(text string, parts ...string) {
	s.t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			s.t.Errorf("%q is not in:\n%s", part, text)
		}
	}
}

// over requires that a last reconcile ends the only teardown so, and leaves exactly these objects untouched.
func (s *scene) over(outcome planner.Outcome, survivors ...string) {
	s.t.Helper()
	s.reconcile()
	i := slices.IndexFunc(s.events, func(n planner.Event) bool { return n.Reason == planner.TeardownFinished })
	if i < 0 || s.events[i].Teardown.Outcome != outcome || len(s.Records) > 0 {
		s.t.Fatalf("want the teardown over as %s; records %+v, notices %+v", outcome, s.Records, s.events)
	}
	s.survive(survivors...)
}

func (s *scene) survive(want ...string) {
	s.t.Helper()
	var got []string
	for name, o := range s.objects {
		if !o.Terminating() {
			got = append(got, name)
		}
	}
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty(), cmpopts.SortSlices(strings.Compare)); diff != "" {
		s.t.Errorf("survivors (-want +got):\n%s", diff)
	}
}
