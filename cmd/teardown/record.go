package main

import (
	"encoding/json"
	"errors"
	"os"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"

	"teardown/eventing"
	"teardown/internal/cli/live"
	"teardown/internal/cli/record"
	"teardown/internal/cli/term"
	"teardown/internal/printable"
)

// recordedSource stands where an ApiServerSource puts the API server's address.
const recordedSource = "teardown/record"

func newRecordCommand(c *connection) *cobra.Command {
	var (
		statePath string
		duration  time.Duration
	)
	command := &cobra.Command{
		Use:   "record --state FILE",
		Short: "Write a namespace's state and then its events, for a replay",
		Long: `Write a namespace's state to a file, and then its changes to standard output as
CloudEvents, one JSON object a line, until it is interrupted.

A recording has names, labels, owners and the policy. Of a container it has only
the name and ports, and of annotations only a grace and a Deployment's revision.`,
		Example: `  teardown record -n shop --state state.json > events.jsonl`,
		Args:    cobra.NoArgs,
		RunE: c.scoped(func(command *cobra.Command, cluster *live.Connection, scope live.Scope) error {
			recorder, err := record.Start(command.Context(), cluster.In(scope.Namespace))
			if err != nil {
				return err
			}
			state, err := json.MarshalIndent(recorder.State, "", "  ")
			if err == nil {
				err = os.WriteFile(statePath, append(printable.JSON(state), '\n'), 0o600)
			}
			if err != nil {
				return err
			}
			warner := newWarner(command)
			warner.warn(recorder.Notes...)
			warner.printer.Linef("Wrote the state to %s. Recording namespace %s; Ctrl-C ends it.", statePath, scope.Namespace)
			ctx, cancel := within(command.Context(), duration)
			defer cancel()
			count := 0
			err = recorder.Follow(ctx, func(change watch.EventType, object runtime.Object) error {
				count++
				e, err := eventing.NewEvent(recordedSource, change, object, c.clock.Now())
				if err != nil {
					return err
				}
				return writeLine(command.OutOrStdout(), e)
			})
			warner.printer.Linef("Recorded %s.", term.Count(count, "event"))
			return errors.Join(err, warner.printer.Err())
		}),
	}
	command.Flags().StringVar(&statePath, "state", "", "the `file` to write the state to")
	command.Flags().DurationVar(&duration, "duration", 0, "end after this long (default: when interrupted)")
	_ = command.MarkFlagRequired("state") // the flag exists
	return command
}
