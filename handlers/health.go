package handlers

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"knative.dev/pkg/logging"
)

const (
	checkAccessEvery = 5 * time.Second
	// accessGoodFor rides out an API server's restart, during which the gate cannot open anyway.
	accessGoodFor = 15 * time.Second
	// failingFor is how long reconciles may fail, with none succeeding anywhere.
	failingFor = 45 * time.Second
	// wedgedAfter is far longer than a reconcile can rightly go from one request to the next.
	wedgedAfter = 5 * time.Minute
)

// The reasons for not being ready. They tell a caller nothing about the cluster.
var (
	errStarting = errors.New("starting")
	errNoAccess = errors.New("cannot use the API server")
	errFailing  = errors.New("reconciles are failing")
	errWedged   = errors.New("a reconcile is not completing")
)

type health struct {
	mu           sync.Mutex
	accessProved time.Time
	failingSince time.Time
	// wedged is what Alive last said. Ready is asked at each admission request, which must not go through every namespace.
	wedged error
}

// Ready returns nil while the function can be trusted with what the gate holds.
// Anything else opens the gate of the enforce namespaces.
func (d *Dispatcher) Ready() error {
	d.health.mu.Lock()
	accessProved, failingSince, wedged := d.health.accessProved, d.health.failingSince, d.health.wedged
	d.health.mu.Unlock()
	switch {
	case d.clock.Since(accessProved) > accessGoodFor:
		return errNoAccess
	case !d.synced():
		return errStarting
	case !failingSince.IsZero() && d.clock.Since(failingSince) > failingFor:
		return errFailing
	default:
		return wedged
	}
}

// Alive returns nil unless only a restart can help.
func (d *Dispatcher) Alive() error {
	wedged := slices.ContainsFunc(d.allStates(), func(s *namespaceState) bool {
		requests := s.requests.Load()
		return requests != nil && d.clock.Since(requests.Moved()) > wedgedAfter
	})
	if wedged {
		return errWedged
	}
	return nil
}

func (h *health) noteReconcile(now time.Time, err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if err == nil {
		h.failingSince = time.Time{}
	} else if h.failingSince.IsZero() {
		h.failingSince = now
	}
}

// checkAccess keeps proving that the API server answers and still grants what a teardown needs.
func (d *Dispatcher) checkAccess(ctx context.Context) {
	for next := time.Duration(0); d.sleep(ctx, next, nil); {
		next = checkAccessEvery
		if err := d.shared.Client.CheckAccess(ctx, d.shared.Settings.Kinds); err == nil {
			wedged := d.Alive()
			d.health.mu.Lock()
			d.health.accessProved, d.health.wedged = d.clock.Now(), wedged
			d.health.mu.Unlock()
		} else if ctx.Err() == nil {
			logging.FromContext(ctx).Errorw("Cannot use the API server; the function is not ready until it can", "error", err)
			next = time.Second
		}
	}
}
