package main

import (
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"teardown/config"
	"teardown/internal/cli/deletion"
	"teardown/internal/cli/live"
	"teardown/internal/cli/term"
)

func newDeleteCommand(c *connection) *cobra.Command {
	var (
		graceText string
		now       bool
		timeout   time.Duration
	)
	command := &cobra.Command{
		Use:   "delete KIND/NAME",
		Short: "Delete an object, and follow its teardown until the last pod is gone",
		Long: `Delete an object, and follow its teardown until the last pod is gone.

--grace keeps the order and the steps. It annotates the pods, so it needs the right to
patch them. Where the function will not act, it works as --now does, with that grace.

--now stops all its pods at once with a grace of one second, whatever the policy
says, and needs neither the function nor the gate. Meanwhile the owners have the
finalizer teardown.dev/now; if the command is killed, "teardown release" takes that off.

Neither reaches a pod that is terminating or is labelled teardown.dev/skip.

` + outcomeHelp,
		Example: `  teardown delete statefulset/db
  teardown delete statefulset/db --grace 5m
  teardown delete ksvc/runaway --now`,
		Args:              cobra.RangeArgs(1, 2),
		ValidArgsFunction: c.completeObjects,
		RunE: c.scoped(func(command *cobra.Command, cluster *live.Connection, scope live.Scope) error {
			withGrace := command.Flags().Changed("grace")
			grace, err := config.ParseGrace(graceText, cluster.Settings.Limits)
			if withGrace && err != nil {
				return usageError{fmt.Errorf("--grace: %w", err)}
			}
			ctx, cancel := within(command.Context(), timeout)
			defer cancel()
			out := term.New(command.OutOrStdout())
			d, err := deletion.New(ctx, cluster.In(scope.Namespace), scope.Owner, out.Line, newWarner(command).warn)
			if err != nil {
				return err
			}
			expect := anyOutcome
			if d.Drains() {
				expect = drainedPods
			}
			switch {
			case now:
				expect, err = noOutcome, d.Stop(ctx, config.GraceOf(0))
			case withGrace:
				err = d.DeleteWithGrace(ctx, grace)
			default:
				err = d.Delete(ctx)
			}
			if err != nil {
				return err
			}
			return follow(ctx, command, cluster, d.Scope(), expect)
		}),
	}
	flags := command.Flags()
	flags.StringVar(&graceText, "grace", "", "the pods' grace for this one stop: a `duration`, or \"pod\" for their own")
	flags.BoolVar(&now, "now", false, "stop the pods at once, even with the function down or not installed")
	flags.DurationVar(&timeout, "timeout", 0, "stop following after this long (default: never)")
	command.MarkFlagsMutuallyExclusive("grace", "now")
	return command
}
