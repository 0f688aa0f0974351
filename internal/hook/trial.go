package hook

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"

	corev1 "k8s.io/api/core/v1"

	"teardown/config"
)

// Trial is a step in a pod that is not stopping. It asks questions and looks, and never makes the step's call.
type Trial struct{ attempt }

// Dial connects to a port of a pod, by whatever way the caller has.
type Dial func(ctx context.Context, pod *corev1.Pod, port uint16) (net.Conn, error)

// Trial fails for what would keep the function from trying the step at all. The peer is nil unless the step needs one.
func (p *Pool) Trial(step config.Hook, pod, peer *corev1.Pod, secret Secret, dial Dial) (Trial, error) {
	if err := Check(step, pod.Name, &pod.Spec, p.limits); err != nil {
		return Trial{}, err
	}
	at, err := p.endpoint(step, pod, peer, secret)
	if err != nil {
		return Trial{}, err
	}
	callee, port := pod, at.Address.Port()
	if step.Peer {
		callee = peer
	}
	at.dial = func(ctx context.Context, _, _ string) (net.Conn, error) { return dial(ctx, callee, port) }
	return Trial{attempt{hook: step, pod: at}}, secret.Check(step, port)
}

// Port is where the step's requests go.
func (t Trial) Port() uint16 { return t.pod.Address.Port() }

// Ask puts a question once. It also returns what came back, as a clause to append.
func (t Trial) Ask(ctx context.Context, question config.Until) (yes bool, said string, err error) {
	t.shown = &shown{}
	yes, err = t.ask(ctx, question)
	return yes, t.shown.clause(), err
}

// Handshake checks the pod's certificate as a request would, and sends none.
func (t Trial) Handshake(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, t.hook.Timeout.Duration)
	defer cancel()
	settings := &tls.Config{MinVersion: tls.VersionTLS12}
	name, err := t.serverName()
	if err == nil {
		err = credentials{secret: t.pod.Secret, name: t.hook.Credentials}.setCertificates(settings)
	}
	if err != nil {
		return err
	}
	settings.ServerName = cmp.Or(name, t.pod.Address.Addr().String())
	connection, err := t.pod.dial(ctx, "tcp", t.pod.Address.String())
	if err == nil {
		defer func() { _ = connection.Close() }()
		err = tls.Client(connection, settings).HandshakeContext(ctx)
	}
	if err != nil {
		return explain(ctx, t.hook, err)
	}
	return nil
}

// HasProgram has the container's shell look for the step's program, without running that.
func (t Trial) HasProgram(ctx context.Context) (bool, error) {
	err := command{"sh", "-c", `command -v "$0"`, t.hook.Exec[0]}.do(ctx, t.attempt, io.Discard)
	if errors.As(err, new(ExitError)) {
		return false, nil
	}
	return err == nil, err
}
