// Bench measures the function beside its baselines, for docs/performance.md. `make bench`
// runs it once on each kind of cluster, and then for the report.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"regexp"
	"slices"
	"syscall"

	"teardown/test/harness"
)

// row is one comparison.
type row struct {
	name string
	// nodes is the kind of test cluster: kubelet for times to death, kwok for size.
	nodes string
	// measure takes one sample of each series.
	measure func(*trial)
	// once is for a row whose baseline alone takes many minutes.
	once bool
}

var rows = []row{
	{name: "knative-1", nodes: "kubelet", measure: knativeInFlight(1)},
	{name: "knative-8", nodes: "kubelet", measure: knativeInFlight(8)},
	{name: "ordered-10", nodes: "kubelet", measure: orderedDrain},
	{name: "reaper", nodes: "kubelet", measure: reaper},
	{name: "events", nodes: "kwok", measure: irrelevantEvents},
	{name: "owner-1000", nodes: "kwok", measure: oneOwner(1000)},
	{name: "services-200", nodes: "kwok", measure: manyServices},
	{name: "held-500", nodes: "kwok", measure: cascadeBesideHeldPods},
	{name: "crowd-5000", nodes: "kwok", measure: deletionInACrowd},
	{name: "owner-10000", nodes: "kwok", measure: largestOwner},
	{name: "collector-10000", nodes: "kwok", measure: largestOwnerByCollector, once: true},
}

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run() error {
	pattern := flag.String("rows", "", "measure only the rows that match this `regexp`")
	repeats := flag.Int("repeats", 3, "how often to measure each row")
	results := flag.String("results", "bin/bench-results", "the `folder` for the samples")
	svg := flag.String("svg", "", "also draw the report into this `file`")
	flag.Parse()
	if *repeats < 1 {
		return errors.New("-repeats must be at least 1")
	}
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
		return measure(on(os.Getenv("NODES")), *repeats, *results)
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

func measure(selected []row, repeats int, results string) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	for _, r := range selected {
		var result result
		for repeat := 1; repeat <= repeats && (repeat == 1 || !r.once); repeat++ {
			fmt.Fprintf(os.Stderr, "%s, repeat %d\n", r.name, repeat)
			ok := harness.Run(ctx, r.name, func(t harness.T) {
				r.measure(&trial{T: t, function: harness.Disrupt(t), result: &result})
			})
			if !ok {
				return fmt.Errorf("%s did not finish", r.name)
			}
			if err := result.save(results, r.name); err != nil {
				return err
			}
		}
	}
	return nil
}
