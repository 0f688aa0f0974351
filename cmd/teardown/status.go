package main

import (
	"fmt"
	"io"
	"reflect"
	"strconv"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/duration"

	"teardown/internal/cli/live"
	"teardown/internal/cli/status"
	"teardown/internal/cli/term"
)

func newStatusCommand(c *connection) *cobra.Command {
	var (
		output format
		watch  bool
	)
	command := &cobra.Command{
		Use:   "status [KIND/NAME]",
		Short: "Show each open teardown, its stage, what it waits for and its deadline",
		Example: `  teardown status
  teardown status pod/db-0
  teardown status -A --watch`,
		Args:              cobra.MaximumNArgs(2),
		ValidArgsFunction: c.completeObjects,
		RunE: c.scoped(func(command *cobra.Command, cluster *live.Connection, scope live.Scope) error {
			out, warner := command.OutOrStdout(), newWarner(command)
			screen := term.New(out)
			var last status.Report
			err := status.NewWatcher(cluster, scope).Watch(command.Context(), func(report status.Report) (bool, error) {
				lines := statusLines(report, c.allNamespaces, c.clock.Now())
				if watch && output == forPeople && screen.Interactive() {
					screen.Live(append(append(lines, warnings(report)...), report.Notes...))
					return false, screen.Err()
				}
				if report.Owner = nil; reflect.DeepEqual(report, last) {
					return false, nil
				}
				if last.Teardowns != nil && output == asYAML {
					if _, err := io.WriteString(out, "---\n"); err != nil {
						return false, err
					}
				}
				last = report
				return !watch, write(out, output, report, func(p *term.Printer) {
					p.Lines(lines)
					warner.warn(append(warnings(report), report.Notes...)...)
				})
			})
			if watch && command.Context().Err() != nil {
				// An interrupt is the way to end a watch.
				return nil
			}
			return err
		}),
	}
	c.offerAllNamespaces(command)
	output.offer(command)
	command.Flags().BoolVarP(&watch, "watch", "w", false, "keep showing changes")
	return command
}

func statusLines(report status.Report, withNamespace bool, now time.Time) []string {
	if len(report.Teardowns) == 0 {
		return []string{"No teardown is open."}
	}
	rows := [][]string{{"NAMESPACE", "TEARDOWN", "STAGE", "PODS", "AGE", "DEADLINE", "WAITING FOR"}}
	for _, t := range report.Teardowns {
		age, deadline := "<unknown>", "<unknown>"
		if !t.Started.IsZero() {
			age, deadline = duration.HumanDuration(now.Sub(t.Started)), "in "+duration.HumanDuration(t.Deadline.Sub(now))
			if late := now.Sub(t.Deadline); late > 0 {
				deadline = duration.HumanDuration(late) + " ago"
			}
		}
		rows = append(rows, []string{t.Namespace, t.Name, t.Stage, strconv.Itoa(len(t.Pods)), age, deadline, t.WaitsFor})
	}
	if !withNamespace {
		for i := range rows {
			rows[i] = rows[i][1:]
		}
	}
	return term.Table("", rows)
}

func warnings(report status.Report) (all []string) {
	for _, t := range report.Teardowns {
		all = append(all, t.Warnings...)
	}
	for _, pod := range report.Spared {
		if pod.Overdue {
			all = append(all, fmt.Sprintf("Pod %s in %s may still be running: %s.", pod.Name, pod.Namespace, pod.Reason))
		} else if pod.Stranded {
			all = append(all, fmt.Sprintf("Pod %s in %s may be held for good: %s.", pod.Name, pod.Namespace, pod.Reason))
		}
	}
	return all
}
