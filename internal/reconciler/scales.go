package reconciler

import (
	"context"
	"errors"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"knative.dev/pkg/logging"

	"teardown/internal/kube"
	"teardown/internal/ownership"
	"teardown/internal/planner"
)

// readScalesAndBudgets reads what held requests are checked against. A failure leaves only
// those requests undecided, and does not stop the namespace's other teardowns.
func (l *Loader) readScalesAndBudgets(ctx context.Context, in *planner.Input) {
	warn := func(err error) {
		if err != nil && ctx.Err() == nil && !errors.Is(err, kube.ErrOwnerGone) && (!l.ReadOnly || !apierrors.IsForbidden(err)) {
			logging.FromContext(ctx).Warnw("Could not check a held request", "error", err)
		}
	}
	if in.Scales == nil {
		in.Scales = map[types.UID]ownership.Scale{}
	}
	for _, owner := range planner.ScalesToRead(*in) {
		if _, read := in.Scales[owner.UID]; read {
			continue
		}
		scale, err := l.Client.Scale(ctx, l.Namespace.Name, owner)
		if warn(err); err == nil {
			in.Scales[owner.UID] = scale
		}
	}
	if in.Budgets == nil && planner.NeedsBudgets(*in) {
		var err error
		in.Budgets, err = l.Client.Budgets(ctx, l.Namespace.Name)
		warn(err)
	}
}
