// Package hook runs the steps that drain a pod, and the probes that pick a stage's
// pods. Drain runs one step, for both the function and "teardown prestop"; Pool runs
// steps and probes in the background for the function.
//
// A reply or a command's output comes from a tenant's pod and may hold anything, so
// no error of this package repeats any part of one, or any value captured from one,
// unless the step says showOutput.
package hook

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"teardown/config"
	"teardown/internal/planner"
)

// Endpoint is a pod as one request or command needs it.
type Endpoint struct {
	// Address is where HTTP requests go: to the pod, or to its peer.
	Address         netip.AddrPort
	Namespace, Name string
	IP              netip.Addr
	PeerName        string
	PeerIP          netip.Addr
	// Restarts changes when a container starts anew, and so forgets that it was draining.
	Restarts int32
	Secret   Secret
	Exec     Executor

	largeReplies *part                                                                // nil inside a pod, where nothing is shared
	transport    http.RoundTripper                                                    // nil but in a Rehearsal
	dial         func(ctx context.Context, network, address string) (net.Conn, error) // nil but in a Trial
}

// Reach finds the pod afresh and lets send make one request to it. For a step that asks all
// peers it does so for each in turn, up to the first error.
type Reach func(ctx context.Context, send func(Endpoint) error) error

// NotYetError is a no to a step's "until", and names that question. It is no failure.
type NotYetError string

func (e NotYetError) Error() string { return string(e) }

// Drain runs one step: it makes the call, and then polls if the step says so. It
// retries until the step is done, which is the only way to a nil error, or until ctx
// ends. On the way, report gets each failure and each NotYetError. It takes the values of earlier steps.
func Drain(ctx context.Context, hook config.Hook, earlier config.Values, reach Reach, report func(error)) (planner.HookResult, error) {
	pause := Pauses()
	state := progress{hook: hook, earlier: earlier}
	for {
		err := reach(ctx, func(pod Endpoint) error { return state.advance(ctx, pod) })
		switch {
		case err == nil && (state.done || hook.AllPeers):
			return state.result(), nil
		case ctx.Err() != nil:
			return planner.HookResult{}, context.Cause(ctx)
		case err != nil:
			state.needed = false // too long ago by the next try
			report(err)
		case !state.polled || state.needed:
			continue // the call follows "unless" at once, and the first poll the call
		}
		select {
		case <-ctx.Done():
			return planner.HookResult{}, context.Cause(ctx)
		case <-time.After(pause.Step()):
		}
	}
}

// Pauses are those between the tries of a step.
func Pauses() wait.Backoff {
	return wait.Backoff{Duration: 250 * time.Millisecond, Factor: 1.5, Jitter: 0.1, Steps: 10, Cap: 5 * time.Second}
}

// progress is how far one step has come.
type progress struct {
	hook              config.Hook
	earlier, captured config.Values
	// needed is set when "unless" has just said no.
	needed               bool
	called, polled, done bool
	// skipped is set when "unless" has said yes.
	skipped  bool
	restarts int32
	peer     string
}

func (p *progress) result() planner.HookResult {
	return planner.HookResult{Drained: true, Captured: p.captured, Skipped: p.skipped}
}

// pollError is a failure after the call has succeeded.
type pollError struct{ error }

func (e pollError) Unwrap() error { return e.error }

// advance makes the next request.
func (p *progress) advance(ctx context.Context, pod Endpoint) (err error) {
	if p.restarts != pod.Restarts || p.peer != pod.PeerName {
		p.needed, p.called, p.restarts, p.peer = false, false, pod.Restarts, pod.PeerName
	}
	a := attempt{hook: p.hook, pod: pod, values: config.Values{}}
	if maps.Copy(a.values, p.earlier); p.hook.ShowOutput {
		a.shown = &shown{}
	}
	switch {
	case p.called || p.hook.WaitsOnly():
		maps.Copy(a.values, p.captured)
		p.polled = true
		if p.done, err = a.ask(ctx, *p.hook.Until); err != nil {
			// A process that comes back is idle without having drained.
			p.called = !errors.Is(err, errNoConnection)
			return pollError{err}
		}
		if !p.done {
			return NotYetError(fmt.Sprintf("whether %s %s%s", actionOf(*p.hook.Until).name(a), p.hook.Until.Condition(), a.shown.clause()))
		}
	case p.hook.Unless != nil && !p.needed:
		p.done, err = a.ask(ctx, *p.hook.Unless)
		p.needed, p.skipped = err == nil, p.done
	default:
		p.captured, err = a.call(ctx)
		p.needed, p.called = false, err == nil
		p.done = p.called && p.hook.Until == nil
	}
	return err
}

// attempt is all that one request or command needs.
type attempt struct {
	hook   config.Hook
	pod    Endpoint
	values config.Values
	shown  *shown
}

// action is an HTTP request or a command.
type action interface {
	// do writes the reply's body, or the command's standard output, to output.
	do(ctx context.Context, a attempt, output io.Writer) error
	// name says which action it is, in the policy's own words.
	name(a attempt) string
}

// describe says which action failed. It returns nil for nil.
func (a attempt) describe(action action, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w%s", action.name(a), err, a.shown.clause())
}

// call makes the step's own request, or runs its command.
func (a attempt) call(ctx context.Context) (config.Values, error) {
	var call action = request{method: a.hook.Method, path: a.hook.Path, body: a.hook.Body}
	if a.hook.Exec != nil {
		call = command(a.hook.Exec)
	}
	if a.hook.Capture == nil {
		err := call.do(ctx, a, io.Discard)
		if status, ok := errors.AsType[statusError](err); ok && slices.Contains(a.hook.Accept, int(status)) {
			return nil, nil
		}
		return nil, a.describe(call, err)
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	output, err := a.collect(ctx, call)
	if err != nil {
		return nil, a.describe(call, err)
	}
	values, err := a.capture(output)
	return values, a.describe(call, err)
}
