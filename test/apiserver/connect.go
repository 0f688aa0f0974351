package apiserver

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync"
	"testing"

	corev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
)

// Start is New for a program that needs a socket.
func Start(t testing.TB, manifest string) *Server {
	t.Helper()
	s := New(t, manifest)
	server := httptest.NewServer(s.Mux)
	t.Cleanup(server.Close)
	s.URL, s.Kubeconfig = server.URL, filepath.Join(t.TempDir(), "kubeconfig")
	must(t, os.WriteFile(s.Kubeconfig, fmt.Appendf(nil,
		"{current-context: c, contexts: [{name: c, context: {cluster: c}}], clusters: [{name: c, cluster: {server: %q}}]}", s.URL), 0o600))
	return s
}

// Config leads a client here without a socket, so it works on synctest's clock.
func (s *Server) Config() *rest.Config {
	return &rest.Config{Host: "http://localhost", Transport: s, QPS: -1}
}

// Core is a client of the core group.
func (s *Server) Core() corev1.CoreV1Interface { return corev1.NewForConfigOrDie(s.Config()) }

// RoundTrip answers in memory.
func (s *Server) RoundTrip(r *http.Request) (*http.Response, error) {
	if r = r.Clone(r.Context()); r.Body == nil {
		r.Body = http.NoBody
	}
	body, pipe := io.Pipe()
	reply := &stream{Writer: pipe, header: http.Header{}, status: make(chan int, 1)}
	go func() {
		s.Mux.ServeHTTP(reply, r)
		reply.Flush()
		_ = pipe.Close()
	}()
	return &http.Response{StatusCode: <-reply.status, Header: reply.header, Body: body, Request: r}, nil
}

// stream is a reply that the client reads while it is being written, as a watch needs.
type stream struct {
	io.Writer
	header http.Header
	status chan int
	begun  sync.Once
}

func (s *stream) Header() http.Header    { return s.header }
func (s *stream) WriteHeader(status int) { s.begun.Do(func() { s.status <- status }) }
func (s *stream) Flush()                 { s.WriteHeader(http.StatusOK) }

func (s *stream) Write(text []byte) (int, error) {
	s.Flush()
	return s.Writer.Write(text)
}
