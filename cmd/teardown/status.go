package main

import (
	"cmp"
	"fmt"
	"io"
	"reflect"
	"slices"
	"strconv"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/duration"

	"teardown/internal/cli/live"
	"teardown/internal/cli/status"
	"teardown/internal/cli/term"
	"teardown/internal/planner"
)

func newStatusCommand(c *connection) *cobra.Command {
	var (
		output format
		watch  bool
	)
	command := &cobra.Command{
		Use:   "status [KIND/NAME]",
		Short: "Show each open teardown, and what each of its pods waits for",
		Long: `Show each open teardown, and what its first ten pods wait for. --output has every pod.

A pod's deadline is when it is stopped whatever it waits for. The view role in the
namespace is enough: what the function's record would tell then comes from its Events.`,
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

// mostPods bounds the pods that are listed of one teardown.
const mostPods = 10

func statusLines(report status.Report, withNamespace bool, now time.Time) []string {
	if len(report.Teardowns) == 0 {
		return []string{"No teardown is open."}
	}
	teardowns := [][]string{{"NAMESPACE", "TEARDOWN", "STAGE", "PODS", "AGE", "DEADLINE", "WAITING FOR"}}
	pods := [][]string{{"NAMESPACE", "POD", "REASON", "STATE", "DEADLINE", "WAITING FOR"}}
	var failures []string
	for _, t := range report.Teardowns {
		age := unknown
		if !t.Started.IsZero() {
			age = duration.HumanDuration(now.Sub(t.Started))
		}
		teardowns = append(teardowns, []string{t.Namespace, t.Name, t.Stage, strconv.Itoa(len(t.Pods)), age, until(t.Deadline, now), t.WaitsFor})
		for _, pod := range t.Pods[:min(len(t.Pods), mostPods)] {
			deadline, waitsFor := until(pod.Deadline, now), cmp.Or(pod.WaitsFor, "its delete")
			if pod.State == planner.PodTerminating {
				deadline, waitsFor = "-", fmt.Sprintf("its exit, within a grace of %ds", pod.GraceSeconds)
			}
			if pods = append(pods, []string{t.Namespace, pod.Name, string(pod.Reason), string(pod.State), deadline, waitsFor}); pod.Failure != "" {
				failures = append(failures, fmt.Sprintf("Last failure in %s: %s", pod.Name, pod.Failure))
			}
		}
		if more := len(t.Pods) - mostPods; more > 0 {
			pods = append(pods, []string{t.Namespace, fmt.Sprintf("(%d more)", more)})
		}
	}
	if !withNamespace {
		for _, table := range [][][]string{teardowns, pods} {
			for i, row := range table {
				table[i] = row[1:]
			}
		}
	}
	if len(pods) == 1 {
		return term.Table("", teardowns)
	}
	return slices.Concat(term.Table("", teardowns), []string{""}, term.Table("", pods), failures)
}

const unknown = "<unknown>"

func until(deadline, now time.Time) string {
	switch {
	case deadline.IsZero():
		return unknown
	case now.After(deadline):
		return duration.HumanDuration(now.Sub(deadline)) + " ago"
	default:
		return "in " + duration.HumanDuration(deadline.Sub(now))
	}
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
