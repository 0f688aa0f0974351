package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/types"

	"teardown/internal/cli/live"
	"teardown/internal/cli/status"
	"teardown/internal/cli/term"
	"teardown/internal/planner"
)

func newWaitCommand(c *connection) *cobra.Command {
	var timeout time.Duration
	command := &cobra.Command{
		Use:   "wait [KIND/NAME]",
		Short: "Wait until the open teardowns are over",
		Long: `Wait until the open teardowns are over: those of one object, of a namespace or
of the cluster.

If none is open, the last deletion counts, for as long as its Events last. If it
finds no trace of the named object, it warns and succeeds.

` + outcomeHelp,
		Example: `  helm uninstall shop && teardown wait --timeout 10m
  teardown wait statefulset/db`,
		Args:              cobra.MaximumNArgs(2),
		ValidArgsFunction: c.completeObjects,
		RunE: c.scoped(func(command *cobra.Command, cluster *live.Connection, scope live.Scope) error {
			ctx, cancel := within(command.Context(), timeout)
			defer cancel()
			return follow(ctx, command, cluster, scope, anyOutcome)
		}),
	}
	c.offerAllNamespaces(command)
	command.Flags().DurationVar(&timeout, "timeout", 0, "give up after this long (default: never)")
	return command
}

// expectation is what a command knows of the teardowns that it follows.
type expectation int

const (
	anyOutcome expectation = iota
	// drainedPods is for pods that have steps, however soon they are gone.
	drainedPods
	// noOutcome is for pods that the user has stopped over the policy's head.
	noOutcome
)

// follow prints what becomes of each pod until none is left, and fails unless each teardown has completed.
func follow(ctx context.Context, command *cobra.Command, cluster *live.Connection, scope live.Scope, expect expectation) error {
	out, warner := term.New(command.OutOrStdout()), newWarner(command)
	var (
		last   status.Report
		absent bool
	)
	watcher := status.NewWatcher(cluster, scope)
	err := watcher.Watch(ctx, func(report status.Report) (bool, error) {
		// Only a delete gives the scope a UID.
		switch o := report.Owner; {
		case last.Teardowns != nil || scope.Owner.Name == "" || scope.Owner.UID != "" || report.Awaited() != "" || len(report.Spared) > 0:
		case o == nil:
			absent = true
		case !o.Terminating():
			return false, fmt.Errorf("%s has not been deleted, and no pod of it is held", o)
		}
		out.Live(nil)
		out.Lines(progress(last, report))
		warner.warn(append(warnings(report), report.Notes...)...)
		if last = report; report.Awaited() == "" {
			return true, nil
		}
		if len(report.Teardowns) > 0 {
			out.Live(statusLines(report, scope.Namespace == "", cluster.Clock.Now()))
		} else {
			out.Live([]string{report.Awaited()})
		}
		return false, out.Err()
	})
	switch {
	case err != nil && last.Awaited() != "":
		return fmt.Errorf("%w; %s", err, last.Awaited())
	case err != nil:
		return err
	case len(last.Spared) > 0:
		return judge(status.Conclusion{Outcome: planner.IncompleteOutcome, Message: term.Count(len(last.Spared), "pod") + " outstayed the grace and may still be running"})
	}
	if out.Linef("No pod is left to tear down."); expect == noOutcome {
		return out.Err()
	}
	conclusions, err := watcher.Conclusions(ctx, expect == drainedPods)
	if absent && len(conclusions) == 0 {
		warner.warn(fmt.Sprintf("There is no %s, and no pod of it. Its teardown is over, or the name or the namespace is wrong.", scope.Owner))
	}
	return cmp.Or(err, judge(conclusions...), out.Err())
}

// progress tells how the pods have fared between two reports.
func progress(before, after status.Report) (lines []string) {
	was, is := podsOf(before), podsOf(after)
	for _, t := range before.Teardowns {
		for _, pod := range t.Pods {
			if _, left := is[pod.UID]; !left && !slices.ContainsFunc(after.Spared, func(s status.SparedPod) bool { return s.UID == pod.UID }) {
				lines = append(lines, fmt.Sprintf("Pod %s gone", pod.Name))
			}
		}
	}
	for _, t := range after.Teardowns {
		for _, pod := range t.Pods {
			switch {
			case was[pod.UID].State == pod.State && was[pod.UID].Step == pod.Step:
			case pod.State == planner.PodTerminating:
				lines = append(lines, fmt.Sprintf("Pod %s terminating, with a grace of %ds", pod.Name, pod.GraceSeconds))
			case pod.Steps > 1:
				lines = append(lines, fmt.Sprintf("Pod %s draining, at step %d of %d", pod.Name, pod.Step, pod.Steps))
			case pod.State == planner.PodDraining:
				lines = append(lines, fmt.Sprintf("Pod %s draining", pod.Name))
			}
		}
	}
	return lines
}

func podsOf(report status.Report) map[types.UID]status.RemainingPod {
	states := map[types.UID]status.RemainingPod{}
	for _, t := range report.Teardowns {
		for _, pod := range t.Pods {
			states[pod.UID] = pod
		}
	}
	return states
}
