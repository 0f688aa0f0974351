package policy

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/utils/clock"
	"knative.dev/pkg/logging"

	"teardown/config"
	"teardown/internal/kube"
	"teardown/internal/state"
)

// Defaults is the policy of the function's own namespace, which all others share.
type Defaults struct {
	client   *kube.Client
	settings config.Settings
	store    *state.Store
	clock    clock.PassiveClock
	changed  atomic.Bool
	// ReadOnly is for a command, which stores nothing.
	ReadOnly bool

	mu      sync.Mutex
	read    time.Time
	inForce InForce
}

// NewDefaults reads nothing yet.
func NewDefaults(client *kube.Client, settings config.Settings, clock clock.PassiveClock) *Defaults {
	store := state.NewStore(client.Core.ConfigMaps(settings.SystemNamespace), settings.SystemNamespace, "")
	return &Defaults{client: client, settings: settings, store: store, clock: clock}
}

// Invalidate makes the next Load read again.
func (d *Defaults) Invalidate() { d.changed.Store(true) }

// Load returns the defaults as they were at some moment after notBefore. Callers
// that arrive together share one read.
func (d *Defaults) Load(ctx context.Context, notBefore time.Time) (InForce, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if !d.changed.Swap(false) && d.read.After(notBefore) {
		return d.inForce, nil
	}
	began := d.clock.Now()
	if err := d.reload(ctx); err != nil {
		d.Invalidate()
		return InForce{}, err
	}
	d.read = began
	return d.inForce, nil
}

func (d *Defaults) reload(ctx context.Context) error {
	kept := d.inForce.Kept
	if d.read.IsZero() {
		state, err := d.store.Load(ctx)
		if err != nil {
			return err
		}
		kept = state.Policies
	}
	configMaps, err := Read(ctx, d.client, d.settings.SystemNamespace)
	if err != nil {
		return err
	}
	d.inForce = Merge(configMaps, kept, d.settings.Limits, d.clock.Now())
	if d.ReadOnly {
		return nil
	}
	if err := d.store.SavePolicies(ctx, d.inForce.Kept); err != nil {
		logging.FromContext(ctx).Errorw("The default policy is in force but could not be stored", "error", err)
	}
	return nil
}
