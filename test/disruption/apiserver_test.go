package disruption_test

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"teardown/config"
	"teardown/internal/kube"
	"teardown/internal/ownership"
	"teardown/internal/planner"
	"teardown/test/disruption"
)

// apiServer is the model as the reconciler's Storage and Writer.
type apiServer struct{ *function }

func (a apiServer) Load(context.Context) (planner.Input, error) {
	if a.fails() {
		return planner.Input{}, errUnavailable
	}
	in := planner.Input{
		Graph: a.graph(), Mode: config.Enforce, Policy: a.policy, Kinds: config.DefaultKinds(), Webhook: true,
		Requests: a.requests, Records: a.records, Release: a.release, Scales: map[types.UID]ownership.Scale{},
	}
	// In a fixed order, or a seed would not repeat.
	owners := slices.SortedFunc(slices.Values(planner.ScalesToRead(in)), func(a, b ownership.Ref) int { return cmp.Compare(a.Name, b.Name) })
	for _, owner := range owners {
		switch set := a.set(owner); {
		case set.Gone || a.Blind || a.fails():
		case set.Kind == disruption.StatefulSet:
			in.Scales[owner.UID] = ownership.StatefulSetScale(set.StatefulSet())
		default:
			in.Scales[owner.UID] = ownership.ReplicaSetScale(set.ReplicaSet(), set.Deployment.Object())
		}
	}
	if planner.NeedsBudgets(in) && !a.Blind && !a.fails() {
		if in.Budgets = []ownership.Budget{}; a.Budget != nil {
			in.Budgets = append(in.Budgets, ownership.NewBudget(a.Budget.Object()))
		}
	}
	return in, nil
}

func (apiServer) Reload(_ context.Context, in planner.Input) (planner.Input, error) { return in, nil }

func (a apiServer) graph() *ownership.Graph {
	var objects []*ownership.Object
	absent := map[ownership.Ref]ownership.Absence{}
	add := func(kind string, meta metav1.Object, gone bool) {
		if o := ownership.NewObject(appsv1.SchemeGroupVersion.WithKind(kind), meta); gone {
			absent[o.Ref] = ownership.Gone
		} else {
			objects = append(objects, o)
		}
	}
	for _, d := range a.Deployments {
		add("Deployment", d.Object(), d.Gone)
	}
	for _, set := range a.Sets {
		add(string(set.Kind), set.Meta(), set.Gone)
	}
	for _, pod := range a.Pods {
		objects = append(objects, ownership.NewPod(pod.Object()))
	}
	return ownership.NewGraph(ownership.NewObject(ownership.Namespace.WithVersion("v1"), &metav1.ObjectMeta{Name: namespace}), objects, absent)
}

func (a apiServer) set(ref ownership.Ref) *disruption.Set {
	return a.Sets[slices.IndexFunc(a.Sets, func(set *disruption.Set) bool { return set.Name == ref.Name })]
}

// pod applies the precondition on the UID.
func (f *function) pod(o *ownership.Object) *disruption.Pod {
	if pod := f.Pod(o.Name); pod != nil && types.UID(pod.UID) == o.UID {
		return pod
	}
	return nil
}

// Save, like the store, writes a record only when its revision has changed.
func (a apiServer) Save(_ context.Context, plan *planner.Plan) error {
	stored := map[version][]byte{}
	for i := range plan.Records {
		record := &plan.Records[i]
		if v := (version{record.Key, record.Started, record.Revision}); a.stored[v] != nil {
			stored[v] = a.stored[v]
		} else if record.Stored() {
			text, err := json.Marshal(record)
			if err != nil {
				a.t.Fatal(err)
			}
			stored[v] = text
		}
	}
	a.records, a.stored = plan.Records, stored
	return nil
}

// version is one revision of a record.
type version struct {
	key      planner.TeardownKey
	started  time.Time
	revision int
}

// restore reads the stored records.
func (in *installation) restore() (records []planner.Record) {
	for _, text := range in.stored {
		var record planner.Record
		if err := json.Unmarshal(text, &record); err != nil {
			in.t.Fatal(err)
		}
		records = append(records, record)
	}
	slices.SortFunc(records, func(a, b planner.Record) int { return cmp.Compare(a.Key, b.Key) })
	return records
}

func (a apiServer) Delete(_ context.Context, _ *ownership.Graph, deletes []planner.Delete, _ func() bool) []error {
	errs := make([]error, len(deletes))
	for i, d := range deletes {
		switch pod := a.pod(d.Object); {
		case pod == nil:
			errs[i] = kube.ErrStale
		case a.fails():
			errs[i] = errUnavailable
		case d.RequestedBy != planner.ByEviction:
			a.Cluster.Delete(pod)
		case !a.Evict(pod):
			errs[i] = apierrors.NewTooManyRequests("the budget has no room", 0)
		}
	}
	return errs
}

func (a apiServer) DryRun(_ context.Context, deletes []planner.Delete) (map[types.UID]planner.DryRunResult, error) {
	results := map[types.UID]planner.DryRunResult{}
	for _, d := range deletes {
		switch pod := a.pod(d.Object); {
		case pod == nil || a.fails():
		case d.RequestedBy == planner.ByEviction && !a.BudgetAllows(pod):
			results[d.Object.UID] = planner.DryRunResult{Refusal: "the budget has no room", ByBudget: true}
		default:
			results[d.Object.UID] = planner.DryRunResult{}
		}
	}
	return results, nil
}

func (a apiServer) Finalize(_ context.Context, change planner.FinalizerChange) error {
	a.t.Fatalf("the policy asks for no finalizer, but the plan has %+v", change)
	return nil
}

func (a apiServer) Relabel(_ context.Context, service *ownership.Object) error {
	a.t.Fatalf("there is no Service, but the plan relabels %v", service)
	return nil
}
