package server

import (
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"testing"
	"time"
)

func TestSlowConnectionsAreBoundedAndShutNobodyOut(t *testing.T) {
	const excess = 50
	s := httptest.NewUnstartedServer(nil)
	s.Config = New(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	s.Config.ReadHeaderTimeout, s.Config.ReadTimeout = time.Hour, time.Hour
	s.Start()
	t.Cleanup(s.Close)
	dial := func(from string) net.Conn {
		conn, err := (&net.Dialer{LocalAddr: &net.TCPAddr{IP: net.ParseIP(from)}}).DialContext(t.Context(), "tcp", s.Listener.Addr().String())
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = conn.Close() })
		_, _ = io.WriteString(conn, "GET / HTTP/1.1\r\nHost: x\r\n")
		return conn
	}
	// finishes reports whether the server still answers on a connection.
	finishes := func(conn net.Conn) bool {
		_ = conn.SetDeadline(time.Now().Add(time.Minute))
		_, _ = io.WriteString(conn, "\r\n")
		_, err := conn.Read(make([]byte, 1))
		if errors.Is(err, os.ErrDeadlineExceeded) {
			t.Fatal("a connection was neither served nor closed")
		}
		return err == nil
	}

	oldest := dial("127.0.0.2")
	var slow []net.Conn
	for range maxConnections - 2 + excess {
		slow = append(slow, dial("127.0.0.1"))
	}
	if !finishes(dial("127.0.0.1")) {
		t.Error("a new caller was shut out")
	}
	if !finishes(oldest) {
		t.Error("another host's connection was closed")
	}
	for i, conn := range slow {
		if got := finishes(conn); got != (i >= excess) {
			t.Fatalf("connection %d is open: %v; want the first %d closed", i, got, excess)
		}
	}
}
