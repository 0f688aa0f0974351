package policy

import (
	"context"
	"sync"
	"time"

	"k8s.io/utils/clock"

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
	// ReadOnly is for a command, which stores nothing.
	ReadOnly bool
	// NotStored, if set, is told when the policy is in force but could not be stored.
	NotStored func(context.Context, error)
	// Memo has the result of the last Load. Invalidating it makes the next one read.
	Memo

	mu   sync.Mutex
	read time.Time
}

// NewDefaults reads nothing yet.
func NewDefaults(client *kube.Client, settings config.Settings, clock clock.PassiveClock) *Defaults {
	store := state.NewStore(client.Core.ConfigMaps(settings.SystemNamespace), settings.SystemNamespace, "")
	return &Defaults{client: client, settings: settings, store: store, clock: clock}
}

// Load returns the defaults as they were at some moment after notBefore. Callers
// that arrive together share one read.
func (d *Defaults) Load(ctx context.Context, notBefore time.Time) (InForce, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	last, current := d.Get()
	if current && d.read.After(notBefore) {
		return last, nil
	}
	began, remember := d.clock.Now(), d.Begin()
	inForce, err := d.reload(ctx, last.Kept)
	if err == nil {
		d.read = began
		remember(inForce)
	}
	return inForce, err
}

func (d *Defaults) reload(ctx context.Context, kept []state.KeptPolicy) (InForce, error) {
	if d.read.IsZero() {
		state, err := d.store.Load(ctx)
		if err != nil {
			return InForce{}, err
		}
		kept = state.Policies
	}
	configMaps, err := Fetch(ctx, d.client, d.settings.SystemNamespace)
	if err != nil {
		return InForce{}, err
	}
	inForce := Merge(configMaps, kept, d.settings.Limits, d.clock.Now())
	if d.ReadOnly {
		return inForce, nil
	}
	if err := d.store.SavePolicies(ctx, inForce.Kept); err != nil && d.NotStored != nil {
		d.NotStored(ctx, err)
	}
	return inForce, nil
}
