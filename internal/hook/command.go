package hook

import (
	"context"
	"errors"
	"fmt"
	"io"

	"teardown/config"
)

// Executor runs a command in a pod, with no shell and no input. It returns an
// ExitError if the command ran and failed. Its errors repeat no argument and no output.
// A nil stderr drops the standard error.
type Executor func(ctx context.Context, command []string, stdout, stderr io.Writer) error

// ExitError is an exit code that is not 0.
type ExitError int

func (code ExitError) Error() string { return fmt.Sprintf("it exited with code %d", int(code)) }

// command is an action that runs in the pod.
type command config.Command

func (c command) name(attempt) string { return fmt.Sprintf("exec %.100q", string(c[0])) }

func (c command) do(ctx context.Context, a attempt, output io.Writer) (err error) {
	arguments := make([]string, len(c))
	for i, argument := range c {
		if arguments[i], err = a.expand(argument, verbatim); err != nil {
			return err
		}
	}
	ctx, cancel := context.WithTimeout(ctx, a.hook.Timeout.Duration)
	defer cancel()
	stdout := &cappedWriter{to: a.shown.beside(output)}
	switch err := a.pod.Exec(ctx, arguments, stdout, a.shown.standardError()); {
	case err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded):
		return fmt.Errorf(`it did not exit within %s; if it needs longer, raise "timeout"`, a.hook.Timeout.Duration)
	case err != nil:
		return err
	case stdout.size > maxReplyBytes && output != io.Discard:
		return fmt.Errorf("the output is longer than %d bytes", maxReplyBytes)
	}
	return nil
}

// cappedWriter drops what goes beyond maxReplyBytes. To refuse it would stall or break the command.
type cappedWriter struct {
	to   io.Writer
	size int
}

func (w *cappedWriter) Write(data []byte) (int, error) {
	if w.size += len(data); w.size > maxReplyBytes {
		return len(data), nil
	}
	return w.to.Write(data)
}
