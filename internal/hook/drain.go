// Package hook drains pods over HTTP. Drain is the client, which the function
// and "teardown prestop" share; Pool runs it in the background for the function.
//
// A reply comes from a tenant's pod and may hold anything, so no error of this
// package repeats any part of one.
package hook

import (
	"context"
	"errors"
	"net/netip"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"teardown/config"
)

// Endpoint is a pod as one request needs it.
type Endpoint struct {
	Address         netip.AddrPort
	Namespace, Name string
	// Restarts changes when a container starts anew, and so forgets that it was draining.
	Restarts int32
	Secret   Secret
}

// Reach finds the pod afresh and lets send make one request to it.
type Reach func(ctx context.Context, send func(Endpoint) error) error

// Drain makes a hook's call, and then polls if the hook says so. It retries until
// the pod has drained, which is the only way to a nil error, or until ctx ends.
// On the way, report gets each failure, and nil each time the pod says "not yet".
func Drain(ctx context.Context, hook config.Hook, reach Reach, report func(error)) error {
	pause := wait.Backoff{Duration: 250 * time.Millisecond, Factor: 1.5, Jitter: 0.1, Steps: 10, Cap: 5 * time.Second}
	state := progress{hook: hook}
	for {
		err := reach(ctx, func(pod Endpoint) error { return state.advance(ctx, pod) })
		switch {
		case state.drained:
			return nil
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case err != nil || state.busy:
			report(err)
		case !state.polled:
			continue // the first poll follows the call at once
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(pause.Step()):
		}
	}
}

// progress is how far one pod's drain has come.
type progress struct {
	hook                    config.Hook
	called, polled, drained bool
	restarts                int32
	// busy is set when the last request was a poll that the pod answered with "not yet".
	busy bool
}

// advance makes the next request.
func (p *progress) advance(ctx context.Context, pod Endpoint) (err error) {
	p.busy = false
	if !p.called || p.restarts != pod.Restarts {
		err = call(ctx, p.hook, pod)
		p.called, p.restarts = err == nil, pod.Restarts
		p.drained = p.called && p.hook.Until == nil
		return err
	}
	p.polled = true
	p.drained, err = poll(ctx, p.hook, pod)
	p.busy = err == nil && !p.drained
	if errors.Is(err, errNoConnection) {
		// A process that comes back is idle without having drained.
		p.called = false
	}
	return err
}
