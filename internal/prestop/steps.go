package prestop

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"net/netip"
	"os/exec"
	"time"

	"k8s.io/apimachinery/pkg/util/intstr"

	"teardown/config"
	"teardown/internal/hook"
)

// ParseSteps reads a flag's steps, and refuses the fields that mean nothing inside a pod.
func ParseSteps(text string) ([]config.Hook, error) {
	// The limits protect the shared function. Here only the pod itself waits.
	limits := config.DefaultLimits()
	limits.MaxHookTimeout = limits.MaxTimeout
	steps, err := config.ParseSteps(text, limits)
	if err != nil {
		return nil, err
	}
	for i, step := range steps {
		if err := fitsInPod(step); err != nil {
			return nil, numbered(i, steps, err)
		}
	}
	return steps, nil
}

func fitsInPod(step config.Hook) error {
	switch {
	case step.When != nil:
		return errors.New(`"when" is for a rule; here the flag says when its steps run`)
	case step.Once:
		return errors.New(`"once" is for a rule; a pod cannot know what the others have run`)
	case step.NeedsPeer():
		return fmt.Errorf(`"peer", $(%s) and $(%s) are for a rule; a pod does not know its peers`, config.PeerName, config.PeerIP)
	case step.Container != "":
		return errors.New(`"container" is for a rule; here a command runs in the container that has the preStop hook`)
	default:
		return nil
	}
}

// numbered says which step an error is about, if there are several.
func numbered(i int, steps []config.Hook, err error) error {
	if len(steps) == 1 {
		return err
	}
	return fmt.Errorf("step %d of %d: %w", i+1, len(steps), err)
}

// drain runs the steps in order, and stops at one that fails, since the next may rely on it.
func (s Stop) drain(ctx context.Context, steps []config.Hook) error {
	values := config.Values{}
	for i, step := range steps {
		captured, err := s.runStep(ctx, step, values)
		if err != nil {
			return numbered(i, steps, err)
		}
		maps.Copy(values, captured)
	}
	return nil
}

func (s Stop) runStep(ctx context.Context, step config.Hook, values config.Values) (config.Values, error) {
	if step.Port.Type != intstr.Int {
		return nil, fmt.Errorf("port %q is a name, which a pod cannot look up; give the number", step.Port.StrVal)
	}
	pod := hook.Endpoint{
		Address:   netip.AddrPortFrom(s.IP, uint16(step.Port.IntVal)), //nolint:gosec // The parser has checked the range.
		Namespace: s.Namespace, Name: s.Pod, IP: s.PodIP, Secret: s.Secret, Exec: runProcess,
	}
	ctx, giveUp := context.WithCancelCause(ctx)
	defer giveUp(nil)
	if limit := step.Deadline.Duration; limit > 0 {
		defer time.AfterFunc(limit, func() { giveUp(fmt.Errorf("it did not finish within its deadline of %s", limit)) }).Stop()
	}
	var failingSince time.Time
	result, err := hook.Drain(ctx, step, values,
		func(_ context.Context, send func(hook.Endpoint) error) error { return send(pod) },
		func(failure error) {
			if errors.As(failure, new(hook.NotYetError)) {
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
	return result.Captured, err
}

// runProcess is a hook.Executor for the container that this program runs in.
func runProcess(ctx context.Context, command []string, stdout, stderr io.Writer) error {
	process := exec.CommandContext(ctx, command[0], command[1:]...) //nolint:gosec // The pod's own spec gave it.
	process.Stdout, process.Stderr = stdout, stderr
	process.WaitDelay = time.Second // a child that it leaves behind may keep the output open
	err := process.Run()
	exit, exited := errors.AsType[*exec.ExitError](err)
	switch {
	case errors.Is(err, exec.ErrWaitDelay):
		return nil
	case exited && exit.Exited():
		return hook.ExitError(exit.ExitCode())
	case errors.Is(err, exec.ErrNotFound), errors.Is(err, fs.ErrNotExist):
		return errors.New("the container has no such program")
	default:
		return err // it names the program or a signal, and no argument
	}
}
