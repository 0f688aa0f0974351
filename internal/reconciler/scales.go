package reconciler

import (
	"context"
	"maps"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"knative.dev/pkg/logging"

	"teardown/internal/ownership"
	"teardown/internal/planner"
)

// readScalesAndBudgets reads what held requests are checked against. A failure leaves only
// those requests undecided, and does not stop the namespace's other teardowns.
func (l *Loader) readScalesAndBudgets(ctx context.Context, in *planner.Input) {
	warn := func(err error) {
		if err != nil && ctx.Err() == nil && (!l.ReadOnly || !apierrors.IsForbidden(err)) {
			logging.FromContext(ctx).Warnw("Could not check a held request", "error", err)
		}
	}
	if in.Scales == nil {
		in.Scales = map[types.UID]ownership.Scale{}
	}
	latelyRead := in.Now.Sub(l.scalesRead) < time.Second
	if !latelyRead {
		l.scalesRead = in.Now
	}
	owners := slices.DeleteFunc(planner.ScalesToRead(*in, latelyRead), func(owner ownership.Ref) bool {
		_, read := in.Scales[owner.UID]
		return read
	})
	scales, err := l.Client.Scales(ctx, l.Namespace.Name, owners)
	maps.Copy(in.Scales, scales)
	warn(err)
	if planner.NeedsContent(*in) {
		in.Content, err = l.Client.Content(ctx, l.Namespace.Name)
		warn(err)
	}
	if in.Budgets == nil && planner.NeedsBudgets(*in) {
		in.Budgets, err = l.Client.Budgets(ctx, l.Namespace.Name)
		warn(err)
	}
}
