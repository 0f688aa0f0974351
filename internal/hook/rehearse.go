package hook

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strings"

	"teardown/config"
	"teardown/internal/planner"
)

// Call is one request or command of a step, with its variables expanded.
type Call struct {
	// Method, Target and Body are a request's. Target is its path and query.
	Method, Target, Body string
	Command              []string
}

// Reply is a pod's answer to a Call. Code is an HTTP status, or an exit code.
type Reply struct {
	Code int
	Body string
}

// Script stands in for a pod. It reports false for a call to which it has no reply.
type Script func(Call) (Reply, bool)

// ErrUnscripted means that a Script has no reply to a probe.
var ErrUnscripted = errors.New("no answer is given")

// Rehearsal takes a step through the code that runs it, with a Script for the pod and
// no clock. A call without a reply does what the step hopes for, and captures each name as its own value.
type Rehearsal struct{ state progress }

// Rehearse begins a step. It goes without credentials.
func Rehearse(step config.Hook, earlier config.Values) *Rehearsal {
	step.Credentials = ""
	return &Rehearsal{progress{hook: step, earlier: earlier}}
}

// Try goes on until the step is done or Drain would pause. It returns the failure, if that is why.
func (r *Rehearsal) Try(ctx context.Context, pod Endpoint, script Script) (planner.HookResult, error) {
	for s := &r.state; ; {
		stand := standIn{script: script}
		if s.peer != pod.PeerName {
			s.needed, s.called, s.peer = false, false, pod.PeerName
		}
		before := *s
		err := s.advance(ctx, stand.at(pod))
		if stand.unscripted {
			*s, err = before.hopedFor(), nil
		}
		if err != nil {
			s.needed = false
			if notYet, ok := errors.AsType[NotYetError](err); ok {
				return planner.HookResult{Unmet: string(notYet)}, nil
			}
			return planner.HookResult{}, err
		}
		if s.done {
			return s.result(), nil
		}
	}
}

// hopedFor is the progress after a next request that goes well.
func (p progress) hopedFor() progress {
	switch {
	case p.called || p.hook.WaitsOnly():
		p.done = true
	case p.hook.Unless != nil && !p.needed:
		p.needed = true
	default:
		p.needed, p.called, p.done, p.captured = false, true, p.hook.Until == nil, config.Values{}
		for name := range p.hook.Capture {
			p.captured[name] = string(name)
		}
	}
	return p
}

// RehearseProbe puts a probe's question to a Script.
func RehearseProbe(ctx context.Context, probe config.Probe, pod Endpoint, script Script) (passed bool, err error) {
	probe.Credentials = ""
	stand := standIn{script: script}
	if passed, err = (attempt{hook: probe.Hook(), pod: stand.at(pod)}).ask(ctx, probe.Until); stand.unscripted {
		return false, ErrUnscripted
	}
	return passed, err
}

// standIn is the transport and the executor of a scripted pod.
type standIn struct {
	script     Script
	unscripted bool
}

func (s *standIn) at(pod Endpoint) Endpoint {
	pod.transport, pod.Exec = s, s.exec
	return pod
}

func (s *standIn) reply(call Call) (Reply, error) {
	reply, ok := s.script(call)
	if s.unscripted = !ok; !ok {
		return reply, ErrUnscripted
	}
	return reply, nil
}

func (s *standIn) RoundTrip(request *http.Request) (*http.Response, error) {
	body, _ := io.ReadAll(request.Body) // it is in memory
	reply, err := s.reply(Call{Method: request.Method, Target: request.URL.RequestURI(), Body: string(body)})
	return &http.Response{StatusCode: reply.Code, Body: io.NopCloser(strings.NewReader(reply.Body))}, err
}

func (s *standIn) exec(_ context.Context, command []string, stdout, _ io.Writer) error {
	reply, err := s.reply(Call{Command: command})
	if err == nil {
		_, err = io.WriteString(stdout, reply.Body)
	}
	if err == nil && reply.Code != 0 {
		return ExitError(reply.Code)
	}
	return err
}
