package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"sigs.k8s.io/yaml"

	"teardown/internal/cli/doctor"
	"teardown/internal/cli/term"
	"teardown/internal/printable"
)

// format is the value of --output.
type format string

const (
	forPeople format = ""
	asJSON    format = "json"
	asYAML    format = "yaml"
)

func (f *format) offer(command *cobra.Command) {
	command.Flags().VarP(f, "output", "o", "print json or yaml")
	completeFlag(command, "output", cobra.FixedCompletions([]string{string(asJSON), string(asYAML)}, cobra.ShellCompDirectiveNoFileComp))
}

func (f *format) String() string { return string(*f) }
func (*format) Type() string     { return "format" }

func (f *format) Set(text string) error {
	if *f = format(strings.ToLower(text)); *f != asJSON && *f != asYAML {
		return errors.New("use json or yaml")
	}
	return nil
}

// write prints a value in the format, or has forPeople print it.
func write[T any](out io.Writer, f format, value T, text func(*term.Printer)) error {
	if f == forPeople {
		printer := term.New(out)
		text(printer)
		return printer.Err()
	}
	document, err := json.MarshalIndent(value, "", "  ")
	if document = append(printable.JSON(document), '\n'); err == nil && f == asYAML {
		document, err = yaml.JSONToYAML(document)
	}
	if err == nil {
		_, err = out.Write(document)
	}
	return err
}

// writeLine prints a value as JSON, on one line.
func writeLine[T any](out io.Writer, value T) error {
	line, err := json.Marshal(value)
	if err == nil {
		_, err = out.Write(append(printable.JSON(line), '\n'))
	}
	return err
}

// warner writes each warning once, to standard error.
type warner struct {
	printer *term.Printer
	told    map[string]bool
}

func newWarner(command *cobra.Command) *warner {
	return &warner{printer: term.New(command.ErrOrStderr()), told: map[string]bool{}}
}

func (w *warner) warn(warnings ...string) {
	for _, warning := range warnings {
		if !w.told[warning] {
			w.told[warning] = true
			w.printer.Labelled(term.Yellow, "Warning:", warning)
		}
	}
}

// strictness is the value of --strict.
type strictness bool

func (s *strictness) offer(command *cobra.Command) {
	command.Flags().BoolVar((*bool)(s), "strict", false, "fail if there is a warning")
}

// judge fails for a check that has failed and, under --strict, for a warning.
func (s strictness) judge(count map[doctor.Grade]int) error {
	switch {
	case count[doctor.Failed] > 0:
		return errors.New(term.Count(count[doctor.Failed], "check") + " failed")
	case bool(s) && count[doctor.Doubtful] > 0:
		return errors.New(term.Count(count[doctor.Doubtful], "warning") + ", and --strict is given")
	default:
		return nil
	}
}

// within bounds a command by its --timeout, unless that is zero.
func within(ctx context.Context, timeout time.Duration) (context.Context, context.CancelFunc) {
	if timeout == 0 {
		return context.WithCancel(ctx)
	}
	return context.WithTimeoutCause(ctx, timeout, fmt.Errorf("timed out after %v", timeout))
}
