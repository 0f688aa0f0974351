package hook_test

import (
	"errors"
	"net"
	"syscall"
	"testing"
)

func TestUnreachablePodFailsLongBeforeTheHooksTimeout(t *testing.T) {
	t.Parallel()
	f := newFixture(t, reply(200, ""))
	// Linux ignores new connections to a listener whose queue is full. This one holds one.
	socket, err := f.server.Listener.(*net.TCPListener).SyscallConn()
	if err != nil {
		t.Fatal(err)
	}
	var listenErr error
	if err := socket.Control(func(fd uintptr) { listenErr = syscall.Listen(int(fd), 0) }); errors.Join(err, listenErr) != nil {
		t.Fatal(err, listenErr)
	}
	queued, err := new(net.Dialer).DialContext(t.Context(), "tcp", f.server.Listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = queued.Close() }()

	mustFail(t, f.start("path: /drain, timeout: 5m"), "no answer within 5s")
}
