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

	"k8s.io/apimachinery/pkg/util/intstr"

	"teardown/config"
	"teardown/internal/hook"
)

// Stop is one run of the preStop command.
type Stop struct {
	Namespace, Pod string
	IP             netip.Addr
	// OnRemove and OnRestart are the hooks for each Fate. Either may be nil.
	OnRemove, OnRestart *config.Hook
	Secret              hook.Secret
	Read                ReadStatefulSet
	// RetryFor is how long the StatefulSet's read, and then the hook, may keep failing.
	RetryFor time.Duration
	Log      io.Writer
}

// Run makes the call that the pod's fate asks for and waits for the drain.
// If the fate cannot be read, it drains as for a removal, which loses no data,
// and still returns an error, so that the kubelet records an Event.
func (s Stop) Run(ctx context.Context) error {
	fate, unread := s.fate(ctx)
	if unread != nil {
		fate = Removed
		unread = fmt.Errorf("cannot tell a scale-in from a restart, so took it for a scale-in: %w", unread)
	}
	chosen := s.OnRemove
	if fate == Restarted {
		chosen = s.OnRestart
	}
	if chosen == nil {
		s.logf("is being %s, and has no hook for that", fate)
		return unread
	}
	s.logf("is being %s; draining", fate)
	if err := s.drain(ctx, *chosen); err != nil {
		return errors.Join(fmt.Errorf("pod %s was not drained: %w", s.Pod, err), unread)
	}
	s.logf("has drained")
	return unread
}

func (s Stop) drain(ctx context.Context, chosen config.Hook) error {
	if chosen.Port.Type != intstr.Int {
		return fmt.Errorf("port %q is a name, which a pod cannot look up; give the number", chosen.Port.StrVal)
	}
	pod := hook.Endpoint{
		Address:   netip.AddrPortFrom(s.IP, uint16(chosen.Port.IntVal)), //nolint:gosec // The parser has checked the range.
		Namespace: s.Namespace, Name: s.Pod, Secret: s.Secret,
	}
	ctx, giveUp := context.WithCancelCause(ctx)
	defer giveUp(nil)
	var failingSince time.Time
	return hook.Drain(ctx, chosen,
		func(_ context.Context, send func(hook.Endpoint) error) error { return send(pod) },
		func(failure error) {
			if failure == nil {
				failingSince = time.Time{}
				return
			}
			if failingSince.IsZero() {
				failingSince = time.Now()
			}
			// The kubelet reports a hook that fails, but not one that it cuts off at the end of the grace.
			if time.Since(failingSince) >= s.RetryFor {
				giveUp(failure)
			}
		})
}

func (s Stop) logf(format string, args ...any) {
	_, _ = fmt.Fprintf(s.Log, "teardown prestop: pod %s %s\n", s.Pod, fmt.Sprintf(format, args...))
}
