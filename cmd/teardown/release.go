package main

import (
	"bufio"
	"context"
	"errors"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"teardown/internal/cli/live"
	"teardown/internal/cli/release"
	"teardown/internal/cli/term"
)

func newReleaseCommand(c *connection) *cobra.Command {
	var (
		yes     bool
		timeout time.Duration
	)
	command := &cobra.Command{
		Use:   "release [KIND/NAME]",
		Short: "Let held pods go now, and take teardown's finalizers off",
		Long: `Let held pods go now, and take teardown's finalizers off.

The pods go all at once, with their own grace and without their drain hooks. Only
those that Kubernetes was already going to delete are touched. A scale-in or a
rollout goes on, and its next pod is held again. A pod whose owner's kind has been
uninstalled gets the label teardown.dev/skip instead, so that the garbage collector
decides. It needs no function, and asks first.

For one object, it ends the teardowns that the object is part of; a rule's can span
several workloads. If you may not update the function's records, it annotates the pods
with teardown.dev/released, which needs the right to patch them.`,
		Example: `  teardown release statefulset/db
  teardown release -n shop
  teardown release --all-namespaces --yes`,
		Args:              cobra.MaximumNArgs(2),
		ValidArgsFunction: c.completeObjects,
		RunE: c.scoped(func(command *cobra.Command, cluster *live.Connection, scope live.Scope) error {
			operation, err := release.New(command.Context(), cluster, scope)
			if err != nil {
				return err
			}
			out, changed := term.New(command.OutOrStdout()), false
			asked := !yes
			if asked {
				if yes, err = confirmRelease(command, operation); err != nil {
					return err
				}
			}
			ctx, cancel := within(command.Context(), timeout)
			defer cancel()
			if yes {
				err = operation.Run(ctx, func(namespace, change string) {
					if changed = true; c.allNamespaces {
						change = namespace + ": " + change
					}
					out.Line(change)
				})
			}
			if !asked {
				newWarner(command).warn(operation.CutShort...)
			}
			newWarner(command).warn(operation.Notes...)
			if err == nil && !changed && len(operation.Notes) == 0 {
				out.Linef("Nothing is held.")
			}
			return errors.Join(err, operation.Unsearched, out.Err())
		}),
	}
	c.offerAllNamespaces(command)
	command.Flags().BoolVarP(&yes, "yes", "y", false, "do not ask")
	command.Flags().DurationVar(&timeout, "timeout", 10*time.Minute, "give up after this long; 0 for never")
	return command
}

// confirmRelease returns false if there is nothing to ask about, and an error for a no.
func confirmRelease(command *cobra.Command, operation *release.Operation) (bool, error) {
	pending, err := operation.Pending(command.Context())
	if err != nil || len(pending) == 0 {
		return false, err
	}
	term.New(command.ErrOrStderr()).Lines(pending)
	command.PrintErr("The pods go at once, in no order and undrained. Release? [y/N] ")
	answer := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(command.InOrStdin()).ReadString('\n') // no answer is a no
		answer <- strings.ToLower(strings.TrimSpace(line))
	}()
	select {
	case <-command.Context().Done():
		return false, context.Cause(command.Context())
	case text := <-answer:
		if !term.IsTerminal(command.InOrStdin()) {
			command.PrintErrln()
		}
		if text != "y" && text != "yes" {
			return false, errors.New("nothing was released; answer y, or pass --yes")
		}
		return true, nil
	}
}
