package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"teardown/internal/cli/live"
	"teardown/internal/cli/status"
	"teardown/internal/cli/term"
)

// newPreUninstallCommand is the chart's. Unlike wait it never fails, which would keep Helm from uninstalling.
func newPreUninstallCommand(c *connection) *cobra.Command {
	var timeout time.Duration
	command := &cobra.Command{
		Use:    "pre-uninstall",
		Short:  "Give the open teardowns some time to finish",
		Hidden: true,
		Args:   cobra.NoArgs,
		Run: func(command *cobra.Command, _ []string) {
			ctx, cancel := within(command.Context(), timeout)
			defer cancel()
			if err := awaitOpenTeardowns(ctx, c, term.New(command.OutOrStdout()), timeout); err != nil {
				newWarner(command).warn(fmt.Sprintf("The uninstall goes on without waiting any longer: %v.", err))
			}
		},
	}
	command.Flags().DurationVar(&timeout, "timeout", 0, "give up after this long (default: never)")
	return command
}

func awaitOpenTeardowns(ctx context.Context, c *connection, out *term.Printer, timeout time.Duration) error {
	cluster, err := c.connect(ctx)
	if err != nil {
		return err
	}
	said := map[string]bool{}
	return status.NewWatcher(cluster, live.Scope{}).Watch(ctx, func(report status.Report) (bool, error) {
		if len(report.Teardowns) == 0 {
			out.Linef("No teardown is open.")
			return true, nil
		}
		if function, err := cluster.Function(ctx); err == nil && function.Down() {
			return true, errors.New("no pod of the function is Ready to finish the open teardowns")
		}
		for _, t := range report.Teardowns {
			if name := t.Name + " in " + t.Namespace; !said[name] {
				said[name] = true
				out.Linef("Waiting, up to %v in all, for %s, which waits for %s.", timeout, name, t.WaitsFor)
			}
		}
		return false, nil
	})
}
