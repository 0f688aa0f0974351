package trial

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/portforward"
	"k8s.io/client-go/transport/spdy"
	"k8s.io/streaming/pkg/httpstream"

	"teardown/internal/cli/live"
)

// Forwarder is the Network of a command, which reaches pods as kubectl port-forward does.
type Forwarder struct{ *live.Connection }

// tunnel is one connection to a port. The node tells on the second stream why it could not make it.
type tunnel struct {
	httpstream.Connection
	data, failure httpstream.Stream
}

func (f Forwarder) open(ctx context.Context, pod *corev1.Pod, port uint16) (t tunnel, err error) {
	transport, upgrader, err := spdy.RoundTripperFor(f.Config)
	if err != nil {
		return t, err
	}
	url := f.Core.RESTClient().Post().Namespace(pod.Namespace).Resource("pods").Name(pod.Name).SubResource("portforward").URL()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, url.String(), nil)
	if err != nil {
		return t, err
	}
	if t.Connection, _, err = spdy.NegotiateStreaming(upgrader, &http.Client{Transport: transport}, request, portforward.PortForwardProtocolV1Name); err != nil {
		return t, err
	}
	stream := func(kind string) (httpstream.Stream, error) {
		headers := http.Header{}
		headers.Set(corev1.StreamType, kind)
		headers.Set(corev1.PortHeader, strconv.Itoa(int(port)))
		headers.Set(corev1.PortForwardRequestIDHeader, "0")
		return t.CreateStream(headers)
	}
	if t.failure, err = stream(corev1.StreamTypeError); err == nil {
		t.data, err = stream(corev1.StreamTypeData)
	}
	if err != nil {
		return t, errors.Join(err, t.Close())
	}
	return t, nil
}

// Listens connects, sends nothing, and hangs up.
func (f Forwarder) Listens(ctx context.Context, pod *corev1.Pod, port uint16) (bool, error) {
	t, err := f.open(ctx, pod, port)
	if err != nil {
		return false, err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	context.AfterFunc(ctx, func() { _ = t.Close() })
	go func() { _, _ = io.Copy(io.Discard, t.data) }() // a server may speak first
	_ = t.data.Close()
	failure, _ := io.ReadAll(t.failure) // it ends with the connection
	switch text := string(failure); {
	case strings.Contains(text, "connection refused"):
		return false, nil
	case text != "":
		return false, errors.New(text)
	default:
		return ctx.Err() == nil, ctx.Err()
	}
}

// Dial gives the tunnel the deadlines that a net.Conn has.
func (f Forwarder) Dial(ctx context.Context, pod *corev1.Pod, port uint16) (net.Conn, error) {
	t, err := f.open(ctx, pod, port)
	if err != nil {
		return nil, err
	}
	ours, theirs := net.Pipe()
	go func() {
		_, _ = io.Copy(t.data, theirs)
		_ = t.Close()
	}()
	go func() {
		_, _ = io.Copy(theirs, t.data)
		_ = theirs.Close()
	}()
	return ours, nil
}
