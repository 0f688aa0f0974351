// Bench measures the function beside its baselines, for docs/performance.md. `make bench`
// runs it once on each kind of cluster, and then for the report.
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"regexp"
	"runtime/debug"
	"slices"
	"syscall"
	"time"

	"teardown/test/harness"
)

// row is one comparison.
type row struct {
	name string
	// nodes is the kind of test cluster: kubelet for times to death, kwok for size.
	nodes string
	// measure takes one sample of each series.
	measure func(*trial)
	// repeats is the default. A row that cannot be repeated on one cluster has none.
	repeats int
}

var rows = []row{
	{name: "knative-1", nodes: "kubelet", measure: knativeInFlight(1), repeats: 3},
	{name: "knative-8", nodes: "kubelet", measure: knativeInFlight(8), repeats: 5},
	{name: "ordered-10", nodes: "kubelet", measure: orderedDrain, repeats: 3},
	{name: "prefer-20", nodes: "kubelet", measure: idleWorkers, repeats: 15},
	{name: "reaper", nodes: "kubelet", measure: reaper, repeats: 1},
	{name: "events", nodes: "kwok", measure: irrelevantEvents, repeats: 1},
	{name: "slow-connections", nodes: "kwok", measure: slowConnections, repeats: 1},
	{name: "finished-jobs", nodes: "kwok", measure: finishedJobs, repeats: 1},
	{name: "rollout-30", nodes: "kwok", measure: unnamedRollout, repeats: 2},
	{name: "drain-100", nodes: "kwok", measure: nodeDrain, repeats: 1},
	{name: "owner-1000", nodes: "kwok", measure: oneOwner(1000), repeats: 1},
	{name: "held-500", nodes: "kwok", measure: cascadeBesideHeldPods, repeats: 1},
	{name: "greedy-hooks", nodes: "kwok", measure: greedyHooks, repeats: 1},
	{name: "large-policies", nodes: "kwok", measure: largePolicies, repeats: 1},
	{name: "namespaces-200", nodes: "kwok", measure: namespacesAtOnce, repeats: 1},
	{name: "owner-10000", nodes: "kwok", measure: largestOwner, repeats: 1},
	{name: "services-200", nodes: "kwok", measure: manyServices, repeats: 1},
	// These leave their namespaces behind, and so come last.
	{name: "idle-1000", nodes: "kwok", measure: idleNamespaces(1000)},
	{name: "restart-1000", nodes: "kwok", measure: restartBesideIdle, repeats: 1},
	{name: "lost-events", nodes: "kwok", measure: lostEvents, repeats: 1},
	{name: "idle-10000", nodes: "kwok", measure: idleNamespaces(10_000)},
}

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run() error {
	pattern := flag.String("rows", "", "measure only the rows that match this `regexp`")
	repeats := flag.Uint("repeats", 0, "how often to measure each row, instead of its own number")
	results := flag.String("results", "bin/bench-results", "the `folder` for the samples")
	svg := flag.String("svg", "", "also draw the report into this `file`")
	flag.Parse()
	selected, err := selectRows(*pattern)
	if err != nil {
		return err
	}
	on := func(nodes string) []row {
		return slices.DeleteFunc(selected, func(r row) bool { return r.nodes != nodes })
	}

	switch flag.Arg(0) {
	case "list":
		for _, r := range on(flag.Arg(1)) {
			fmt.Println(r.name)
		}
		return nil
	case "measure":
		return measure(on(os.Getenv("NODES")), int(*repeats), *results)
	case "report":
		return report(*results, *svg)
	case emptyServerCommand:
		return serveEmpty()
	default:
		return errors.New("usage: bench [FLAG...] list kubelet|kwok | measure | report")
	}
}

func selectRows(pattern string) ([]row, error) {
	matcher, err := regexp.Compile(pattern)
	if err != nil {
		return nil, fmt.Errorf("-rows: %w", err)
	}
	var selected []row
	var names []string
	for _, r := range rows {
		names = append(names, r.name)
		if matcher.MatchString(r.name) {
			selected = append(selected, r)
		}
	}
	if len(selected) == 0 {
		return nil, fmt.Errorf("no row matches %q; the rows are %v", pattern, names)
	}
	return selected, nil
}

// measure goes on after a row that fails, which the report then names.
func measure(selected []row, repeats int, results string) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	for _, r := range selected {
		var result result
		began := time.Now()
		if r.repeats > 0 {
			r.repeats = cmp.Or(repeats, r.repeats)
		}
		for repeat := 0; repeat < max(r.repeats, 1) && !result.Failed; repeat++ {
			fmt.Fprintf(os.Stderr, "%s %s, repeat %d\n", time.Now().Format(time.TimeOnly), r.name, repeat+1)
			result.Failed = !harness.Run(ctx, r.name, func(t harness.T) {
				defer func() {
					if cause := recover(); cause != nil {
						t.Errorf("%v\n%s", cause, debug.Stack())
					}
				}()
				r.measure(&trial{T: t, function: harness.Disrupt(t), result: &result, repeat: repeat})
			})
			result.Took = time.Since(began)
			if err := errors.Join(ctx.Err(), result.save(results, r.name)); err != nil {
				return err
			}
		}
	}
	return nil
}
