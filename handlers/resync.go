package handlers

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"knative.dev/pkg/logging"

	"teardown/config"
	"teardown/internal/ownership"
	"teardown/internal/policy"
	"teardown/internal/state"
)

const (
	resyncEvery = 30 * time.Second
	// minResyncGap bounds what a flood of pings can cost.
	minResyncGap = 5 * time.Second

	// A resync reads so many idle namespaces, those read longest ago. What the gate holds
	// in enforce announces itself, through the webhook. In strict it does not.
	strictPerResync = 100
	othersPerResync = 10

	parallelScans = 8
)

// resync finds what no event has told of.
func (d *Dispatcher) resync(ctx context.Context) {
	log := logging.FromContext(ctx)
	for restored := false; ; {
		next := d.clock.Now().Add(resyncEvery)
		if !restored {
			err := d.restore(ctx)
			if restored = err == nil; !restored && ctx.Err() == nil {
				log.Warnw("Could not read the stored state", "error", err)
			}
		}
		d.finalized.keepOnly(d.allStates())
		if !d.scanUntil(ctx, next, d.due()) && ctx.Err() == nil {
			continue
		}
		if !d.sleep(ctx, minResyncGap, nil) || !d.sleep(ctx, next.Sub(d.clock.Now()), d.pings) {
			return
		}
	}
}

// restore learns the policies of all namespaces from their stored copies, in a few
// requests, and finds the state that is left over from a namespace that has opted out.
func (d *Dispatcher) restore(ctx context.Context) error {
	stored, err := state.Survey(ctx, d.shared.Client.Core.ConfigMaps(d.shared.Settings.SystemNamespace))
	if err != nil {
		return err
	}
	for name, overview := range stored {
		if namespace := d.cached(name); overview.More || namespace == nil || namespace.UID != overview.UID {
			d.track(name, func(s *namespaceState) {
				s.pending.Or(uint32(reload))
				s.read.Store(0)
			})
		}
	}
	for _, s := range d.allStates() {
		memo, namespace, overview := &s.policy, d.cached(s.name), stored[s.name]
		if _, current := memo.Get(); current || namespace == nil || (overview.Policies != nil && namespace.UID != overview.UID) {
			continue
		}
		remember := memo.Begin()
		if inForce, ok := policy.Restore(d.policyVersions(s.name), overview.Policies, d.shared.Settings.Limits); ok {
			remember(inForce)
		}
	}
	return nil
}

// due lists the namespaces that a resync reads, the most pressing first.
func (d *Dispatcher) due() []*namespaceState {
	type candidate struct {
		*namespaceState
		read int64
	}
	var all []candidate
	for _, s := range d.allStates() {
		all = append(all, candidate{s, s.read.Load()})
	}
	slices.SortFunc(all, func(a, b candidate) int { return cmp.Compare(a.read, b.read) })

	var strict, unsure, unread, others []*namespaceState
	for _, c := range all {
		s, namespace := c.namespaceState, d.cached(c.name)
		isStrict := namespace != nil && config.ModeOf(namespace.Labels) == config.Strict
		own, current := s.policy.Get()
		if !own.Expires.IsZero() && !d.clock.Now().Before(own.Expires) {
			s.pending.Or(uint32(reload))
		}
		switch {
		case s.active.Load():
			// Its watches show its objects, but not all its stored state or a kind that is newly served. One that
			// has just begun can do without: in a burst of deletions those reads would take seconds from the deletes.
			if s.resynced.Swap(true) || cause(s.pending.Load())&reload != 0 {
				d.request(s, reload)
			}
		case isStrict && len(strict) < strictPerResync:
			strict = append(strict, s)
		case !current || cause(s.pending.Load())&reload != 0 || (isStrict && c.read == 0):
			unsure = append(unsure, s)
		case c.read == 0:
			unread = append(unread, s)
		case !isStrict && len(others) < othersPerResync:
			others = append(others, s)
		}
	}
	return slices.Concat(strict, unsure, unread, others)
}

// scanUntil queues namespaces, a few at a time, and reports whether it came to the last by the deadline.
func (d *Dispatcher) scanUntil(ctx context.Context, deadline time.Time, states []*namespaceState) bool {
	late := d.clock.After(deadline.Sub(d.clock.Now()))
	for _, s := range states {
		select {
		case d.scans <- struct{}{}:
		case <-late:
			return false
		case <-ctx.Done():
			return false
		}
		// The reconcile that takes the cause gives the token back.
		d.track(s.name, func(s *namespaceState) {
			if cause(s.pending.Or(uint32(scan)))&scan != 0 {
				<-d.scans
			}
			d.queue.Add(s.name)
		})
	}
	return true
}

// rescan has the next resync come soon, and read the namespaces that match.
func (d *Dispatcher) rescan(matches func(*namespaceState) bool) {
	for _, s := range d.allStates() {
		if matches(s) {
			s.read.Store(0)
			s.resynced.Store(true)
		}
	}
	d.Resync()
}

// followDefaults keeps the default policy in memory. A change may call for finalizers in any namespace.
func (d *Dispatcher) followDefaults(ctx context.Context) {
	system := d.shared.Settings.SystemNamespace
	ctx = logging.WithLogger(ctx, logging.FromContext(ctx).With("namespace", system))
	var last *policy.InForce
	for next := time.Duration(0); d.sleep(ctx, next, d.defaultsChanged); {
		defaults, err := d.shared.Defaults.Load(ctx, d.clock.Now().Add(-minResyncGap))
		if next = resyncEvery; err != nil {
			if next = time.Second; ctx.Err() == nil {
				logging.FromContext(ctx).Warnw("Could not read the default policy", "error", err)
			}
			continue
		}
		d.shared.Reporter.Report(ctx, &ownership.Object{Ref: ownership.Ref{Name: system}}, defaults.Refusals)
		if last != nil && !slices.EqualFunc(last.Kept, defaults.Kept, sameContent) {
			d.rescan(func(*namespaceState) bool { return true })
		}
		last = &defaults
	}
}

func sameContent(a, b state.KeptPolicy) bool { return maps.Equal(a.Source.Data, b.Source.Data) }
