package disruption_test

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"teardown/config"
	"teardown/internal/ownership"
	"teardown/internal/planner"
	"teardown/internal/reconciler"
	"teardown/internal/state"
	"teardown/test/disruption"
)

// storage is the reconciler's Storage. Like the real one, it reads the records only when it has cause to.
type storage struct {
	*process
	store   *state.Store
	records []planner.Record
	// current is cleared by the watch on records.
	current bool
}

func newStorage(p *process) *storage {
	s := &storage{process: p, store: state.NewStore(configMaps{p: p}, namespace, namespace)}
	s.store.Writer = p.name
	return s
}

func (s *storage) Load(ctx context.Context) (planner.Input, error) {
	if s.fails("list the pods") {
		return planner.Input{}, errUnavailable
	}
	in := planner.Input{
		Graph: s.api.graph(), Mode: config.Enforce, Policy: s.policy, Kinds: config.DefaultKinds(), Webhook: true,
		Replica: s.name, Scales: map[types.UID]ownership.Scale{},
	}
	if s.reconciler.Callers != nil {
		in.Requests = s.reconciler.Callers.Requests()
	}
	if !s.current {
		return s.Reload(ctx, in)
	}
	return s.complete(in), nil
}

func (s *storage) Reload(ctx context.Context, in planner.Input) (planner.Input, error) {
	stored, err := s.store.Reload(ctx, state.State{Teardowns: s.records})
	if err != nil {
		return planner.Input{}, err
	}
	s.records, s.current = stored.Teardowns, true
	return s.complete(in), nil
}

// complete reads the specs and budgets that the planner asks for.
func (s *storage) complete(in planner.Input) planner.Input {
	in.Records, in.Now = s.records, s.Now
	// In a fixed order, or a seed would not repeat.
	for _, owner := range slices.SortedFunc(slices.Values(planner.ScalesToRead(in, false)), func(a, b ownership.Ref) int { return cmp.Compare(a.Name, b.Name) }) {
		set := s.Sets[slices.IndexFunc(s.Sets, func(set *disruption.Set) bool { return set.Name == owner.Name })]
		switch _, read := in.Scales[owner.UID]; {
		case read || set.Gone || s.blind || s.fails("read "+set.Name):
		case set.Kind == disruption.StatefulSet:
			in.Scales[owner.UID] = ownership.StatefulSetScale(set.StatefulSet())
		default:
			in.Scales[owner.UID] = ownership.ReplicaSetScale(set.ReplicaSet(), set.Deployment.Object())
		}
	}
	if planner.NeedsContent(in) && !s.fails("read the namespace") {
		in.Content = ownership.NewContent(s.Namespace.Status)
	}
	if in.Budgets == nil && planner.NeedsBudgets(in) && !s.blind && !s.fails("list the budgets") {
		if in.Budgets = []ownership.Budget{}; s.Budget != nil {
			in.Budgets = append(in.Budgets, ownership.NewBudget(s.Budget.Object()))
		}
	}
	return in
}

func (s *storage) Save(ctx context.Context, plan *planner.Plan) error {
	err := s.store.SaveTeardowns(ctx, plan.Records)
	if err == nil && s.Budget != nil && plan.Accepts() {
		err = s.store.Confirm(ctx)
	}
	s.records = reconciler.Salvage(s.records, plan, err)
	for i := range s.records {
		members := s.records[i].Pods
		// One write may begin several pods, of which the judge is told by the strength of their reasons.
		queue := slices.SortedFunc(maps.Keys(members), func(a, b types.UID) int {
			return cmp.Or(slices.Index(config.Reasons(), members[a].Reason)-slices.Index(config.Reasons(), members[b].Reason), cmp.Compare(a, b))
		})
		for _, uid := range queue {
			if pod := s.api.pod(uid); pod != nil && !members[uid].Began.IsZero() && (err == nil || errors.Is(err, state.ErrTaken)) {
				s.Begin(pod)
			}
		}
	}
	return err
}
