package ownership

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"teardown/config"
)

var deleted = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

const (
	foreground = metav1.FinalizerDeleteDependents
	orphan     = metav1.FinalizerOrphanDependents
	operator   = "example.com/operator"
)

func ref(name string) Ref {
	return Ref{APIVersion: "apps/v1", Kind: "ReplicaSet", Name: name, UID: types.UID(name)}
}

func owner(name string, finalizers []string, owners ...Ref) *Object {
	return &Object{Ref: ref(name), Finalizers: finalizers, Owners: owners}
}

func terminating(name string, finalizers ...string) *Object {
	return &Object{Ref: ref(name), Finalizers: finalizers, Deletion: deleted}
}

func pod(owners ...Ref) *Object {
	return &Object{Ref: Ref{APIVersion: "v1", Kind: "Pod", Name: "pod", UID: "pod"}, Owners: owners, MayRun: true, Grace: 30}
}

// graph has the owner "gone" proved gone.
func graph(objects ...*Object) *Graph {
	return NewGraph(&Object{}, objects, map[Ref]Absence{ref("gone"): Gone})
}

func TestEligible(t *testing.T) {
	oldVersion := ref("waiting")
	oldVersion.APIVersion = "apps/v1beta2"
	otherName := ref("waiting")
	otherName.Name = "other"
	owners := []*Object{
		owner("alive", nil), owner("preset", []string{foreground}), owner("doomed", nil, ref("gone")),
		terminating("waiting", foreground), terminating("orphaning", orphan), terminating("finalizing", operator),
		terminating("ours", config.ForegroundFinalizer),
	}
	for name, tt := range map[string]struct {
		owners []Ref
		want   bool
	}{
		"no owner":                                {nil, false},
		"gone owner":                              {[]Ref{ref("gone")}, true},
		"owner in foreground deletion":            {[]Ref{ref("waiting")}, true},
		"one gone and one in foreground":          {[]Ref{ref("gone"), ref("waiting")}, true},
		"live owner":                              {[]Ref{ref("alive")}, false},
		"one gone and one alive":                  {[]Ref{ref("gone"), ref("alive")}, false},
		"finalizer on an owner that lives":        {[]Ref{ref("preset")}, false},
		"only the grandparent is gone":            {[]Ref{ref("doomed")}, false},
		"orphaning owner":                         {[]Ref{ref("orphaning")}, false},
		"owner waiting for its operator":          {[]Ref{ref("finalizing")}, false},
		"owner waiting for us":                    {[]Ref{ref("ours")}, true},
		"owner that was never read":               {[]Ref{ref("unread")}, false},
		"owner at a version that is not served":   {[]Ref{oldVersion}, false},
		"the UID of an object with a second name": {[]Ref{otherName}, false},
	} {
		t.Run(name, func(t *testing.T) {
			g := NewGraph(&Object{}, owners, map[Ref]Absence{ref("gone"): Gone, oldVersion: Unreadable})
			if got := Eligible(g, pod(tt.owners...)); got != tt.want {
				t.Errorf("Eligible = %v, want %v", got, tt.want)
			}
			g.Namespace.Deletion = deleted
			if !Eligible(g, pod(tt.owners...)) {
				t.Error("not doomed in a terminating namespace")
			}
		})
	}
}

func TestPropagation(t *testing.T) {
	for name, tt := range map[string]struct {
		object    *Object
		dependent bool
		want      metav1.DeletionPropagation
	}{
		"gone owner":                  {owner("x", nil, ref("gone")), true, metav1.DeletePropagationBackground},
		"preset orphan finalizer":     {owner("x", []string{orphan}, ref("gone")), true, metav1.DeletePropagationOrphan},
		"preset foreground finalizer": {owner("x", []string{foreground}, ref("gone")), true, metav1.DeletePropagationForeground},
		"waiting owner":               {owner("x", nil, ref("waiting")), false, metav1.DeletePropagationForeground},
		"waiting owner, pod":          {pod(ref("waiting")), false, metav1.DeletePropagationBackground},
		"waiting owner beats orphan":  {owner("x", []string{orphan}, ref("waiting")), true, metav1.DeletePropagationForeground},
		"orphan, dependents unseen":   {owner("x", []string{orphan}, ref("waiting")), false, metav1.DeletePropagationOrphan},
	} {
		t.Run(name, func(t *testing.T) {
			objects := []*Object{terminating("waiting", foreground), tt.object}
			if tt.dependent {
				objects = append(objects, pod(tt.object.Ref))
			}
			if got := graph(objects...).Propagation(tt.object); got != tt.want {
				t.Errorf("Propagation = %v, want %v", got, tt.want)
			}
		})
	}
}

func TestACycleIsLeftToTheCollector(t *testing.T) {
	a, b := terminating("a", foreground), owner("b", nil, ref("a"))
	a.Owners, b.BlocksOwner = []Ref{ref("b")}, true
	if !graph(a, b).MayDeadlock(b) {
		t.Error("a blocking cycle was not seen")
	}
	b.BlocksOwner = false
	if graph(a, b).MayDeadlock(b) {
		t.Error("still waiting after the collector unblocked the cycle")
	}
}

func TestCascade(t *testing.T) {
	for name, tt := range map[string]struct {
		middle  *Object
		refused bool
		want    bool
	}{
		"doomed owner":                         {middle: owner("middle", nil, ref("gone")), want: true},
		"its delete is refused":                {middle: owner("middle", nil, ref("gone")), refused: true},
		"it will orphan":                       {middle: owner("middle", []string{orphan}, ref("gone"))},
		"it will wait for its operator":        {middle: owner("middle", []string{operator}, ref("gone"))},
		"it will be deleted in the foreground": {middle: owner("middle", []string{operator}, ref("waiting")), want: true},
		"it will wait only for us":             {middle: owner("middle", []string{config.ForegroundFinalizer}, ref("gone")), want: true},
		"it owns itself":                       {middle: owner("middle", nil, ref("middle"))},
	} {
		t.Run(name, func(t *testing.T) {
			p := pod(ref("middle"))
			g := graph(p, tt.middle, terminating("waiting", foreground))
			if got := NewCascade(g, map[types.UID]bool{"middle": tt.refused}).WillBeDeleted(p); got != tt.want {
				t.Errorf("WillBeDeleted = %v, want %v", got, tt.want)
			}
			if Eligible(g, p) {
				t.Error("a forecast doomed the pod")
			}
		})
	}
}

func TestASecondDeleteCountsFromTheFirst(t *testing.T) {
	first := pod().AfterDelete(deleted, config.Grace{}, metav1.DeletePropagationBackground)
	longer := first.AfterDelete(deleted.Add(time.Second), config.GraceOf(time.Hour), metav1.DeletePropagationBackground)
	shorter := first.AfterDelete(deleted.Add(time.Second), config.GraceOf(0), metav1.DeletePropagationBackground)
	got := []time.Duration{first.Deletion.Sub(deleted), longer.Deletion.Sub(deleted), shorter.Deletion.Sub(deleted)}
	if diff := cmp.Diff([]time.Duration{30 * time.Second, 30 * time.Second, time.Second}, got); diff != "" {
		t.Errorf("deadlines (-want +got):\n%s", diff)
	}
}

func TestSelectorInEitherForm(t *testing.T) {
	for selector, want := range map[string]bool{
		`{app: db}`:                true,
		`{matchLabels: {app: db}}`: true,
		`{matchExpressions: [{key: app, operator: In, values: [db]}]}`: true,
		`{matchLabels: {app: web}}`:                                    false,
		`{matchExpressions: [{key: app, operator: Near}]}`:             false,
		`app=db`: false,
	} {
		var u unstructured.Unstructured
		if err := yaml.Unmarshal([]byte(`{apiVersion: example.com/v1, kind: Widget, spec: {selector: `+selector+`}}`), &u); err != nil {
			t.Fatal(err)
		}
		o, err := FromUnstructured(&u)
		if err != nil {
			t.Fatal(err)
		}
		if got := o.Selector != nil && o.Selector.Matches(labels.Set{"app": "db"}); got != want {
			t.Errorf("%s matches app=db: %v, want %v", selector, got, want)
		}
	}
}
