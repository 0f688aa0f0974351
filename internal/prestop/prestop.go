// Package prestop drains a StatefulSet's pod from inside, when the pod goes
// without its owner: on a scale-in, a rollout or an eviction.
package prestop

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"time"

	"teardown/config"
	"teardown/internal/hook"
)

// Stop is one run of the preStop command.
type Stop struct {
	Namespace, Pod string
	// IP is the address to call, which --host can make another than the pod's own.
	IP, PodIP netip.Addr
	// Hooks has the steps of each Cause. None stands in for another, since a step may not be undone.
	Hooks   map[Cause][]config.Hook
	Secret  hook.Secret
	Cluster Reader
	// RetryFor is how long the reads, and then the hook, may keep failing.
	RetryFor time.Duration
	Log      io.Writer
}

// Run makes the call that the pod's cause asks for and waits for the drain.
// If a read fails, it makes the call for Unknown and still returns an error,
// so that the kubelet records an Event.
func (s Stop) Run(ctx context.Context) error {
	cause, unread := s.cause(ctx)
	if errors.Is(unread, errNoStatefulSet) {
		s.logf("has no ordinal: %v", unread)
		unread = nil
	} else if unread != nil {
		unread = fmt.Errorf("cannot tell a scale-in from a restart: %w", unread)
	}
	chosen := s.Hooks[cause]
	if chosen == nil {
		s.logf("%s, and --%s gives no hook, so no call is made", cause, cause.Flag())
		return unread
	}
	s.logf("%s; draining", cause)
	if err := s.drain(ctx, chosen); err != nil {
		return errors.Join(fmt.Errorf("pod %s was not drained: %w", s.Pod, err), unread)
	}
	s.logf("has drained")
	return unread
}

func (s Stop) logf(format string, args ...any) {
	_, _ = fmt.Fprintf(s.Log, "teardown prestop: pod %s %s\n", s.Pod, fmt.Sprintf(format, args...))
}
