package kube

import (
	"context"
	"errors"
	"io"
	"net/http"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/tools/remotecommand"
	"k8s.io/streaming/pkg/httpstream"
)

// Exec runs a command in a container, and returns when it exits or ctx ends. The
// command outlives ctx, and so may a write. With a nil stderr, its standard error is dropped.
func (c *Client) Exec(ctx context.Context, namespace, name, container string, command []string, stdout, stderr io.Writer) error {
	url := c.Watches.Core.RESTClient().Get().Namespace(namespace).Resource("pods").Name(name).SubResource("exec").
		VersionedParams(&corev1.PodExecOptions{Container: container, Command: command, Stdout: true, Stderr: stderr != nil}, scheme.ParameterCodec).URL()
	// Over SPDY, a connection that breaks would pass for exit code 0.
	executor, err := remotecommand.NewWebSocketExecutor(c.config, http.MethodGet, url.String())
	if err != nil {
		return err
	}
	// The handshake obeys a deadline but not a cancellation.
	ended := make(chan error, 1)
	go func() {
		ended <- executor.StreamWithContext(ctx, remotecommand.StreamOptions{Stdout: stdout, Stderr: stderr})
	}()
	select {
	case <-ctx.Done():
		return ctx.Err()
	case err = <-ended:
	}
	if refused, ok := errors.AsType[*httpstream.UpgradeFailureError](err); ok {
		return refused.Cause // it has no Unwrap
	}
	return err
}
