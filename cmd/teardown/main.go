// Command teardown is the function, and the command line that goes with it.
package main

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"k8s.io/klog/v2"
	"k8s.io/utils/clock"

	"teardown/internal/cli/term"
)

// The exit codes, besides outcomeCodes.
const (
	exitFailed = 1
	exitUsage  = 2
)

// usageError is a mistake in the command line itself.
type usageError struct{ error }

// endsAtOnce annotates a command that has nothing to undo. It leaves signals to the
// system, so that they end it whatever it is reading or computing.
const endsAtOnce = "ends-at-once"

func main() {
	// client-go logs what it retries, and what matters comes back as an error. serve sets its own logger.
	klog.SetSlogLogger(slog.New(slog.DiscardHandler))
	os.Exit(run(context.Background(), newRootCommand(clock.RealClock{}), os.Args))
}

func run(ctx context.Context, root *cobra.Command, args []string) int {
	root.SetArgs(args[1:])
	switch program := strings.TrimSuffix(filepath.Base(args[0]), ".exe"); program {
	case "kubectl-teardown", "kn-teardown":
		root.Annotations = map[string]string{cobra.CommandDisplayNameAnnotation: strings.Replace(program, "-", " ", 1)}
	case "kubectl_complete-teardown":
		root.SetArgs(append([]string{cobra.ShellCompRequestCmd}, args[1:]...))
	}
	// Whatever fails before a command's own code begins is a mistake of usage.
	parsed := false
	root.PersistentPreRunE = func(command *cobra.Command, _ []string) error {
		err := errors.Join(command.ValidateRequiredFlags(), command.ValidateFlagGroups())
		parsed = err == nil
		if _, ok := command.Annotations[endsAtOnce]; !ok {
			ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
			// A second signal ends the program at once.
			context.AfterFunc(ctx, stop)
			command.SetContext(ctx)
		}
		return err
	}
	command, err := root.ExecuteContextC(ctx)
	if err == nil {
		return 0
	}
	stderr := term.New(root.ErrOrStderr())
	lines := strings.Split(strings.TrimSpace(err.Error()), "\n")
	stderr.Labelled(term.Red, "error:", lines[0])
	stderr.Lines(lines[1:])
	if !parsed || errors.As(err, new(usageError)) {
		stderr.Linef("See '%s --help'.", command.CommandPath())
		return exitUsage
	}
	if outcome, is := errors.AsType[outcomeError](err); is {
		return outcome.code
	}
	return exitFailed
}

func newRootCommand(clock clock.Clock) *cobra.Command {
	root := &cobra.Command{
		Use:   "teardown",
		Short: "Take a deleted resource's pods down the way their namespace asks",
		Long: `Drain pods before Kubernetes stops them, and stop them in order.

The commands act with your own rights, and find the cluster as kubectl does. Linked
as kubectl-teardown or kn-teardown, the program is a plugin, and linked as
kubectl_complete-teardown it completes that plugin's arguments. NO_COLOR turns colour
off. The exit code is 1 for a failure, and 2 for a mistake in the command line.

An object is KIND/NAME, with kubectl's short names. A Knative Service is ksvc/NAME.
--system-namespace defaults to $SYSTEM_NAMESPACE, if that is set.`,
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	c := newConnection(root, clock)
	group := func(title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title})
		for _, command := range commands {
			command.GroupID = title
			root.AddCommand(command)
		}
	}
	group("Before a delete:", newSuggestCommand(c), newPlanCommand(c), newValidateCommand(c), newDoctorCommand(c))
	group("During a teardown:", newDeleteCommand(c), newStatusCommand(c), newWaitCommand(c), newReleaseCommand(c))
	group("Recordings:", newRecordCommand(c), newReplayCommand(c))
	group("Inside the cluster:", newServeCommand(), newPrestopCommand())
	root.AddCommand(newVersionCommand(), newPreUninstallCommand(c))
	return root
}
