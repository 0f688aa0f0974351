// Demo deletes the same workloads in a namespace that has opted in and in one that has
// not, and shows side by side when each pod was told to stop and when it was dead.
// `make demo` runs it.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"teardown/test/harness"
)

func main() {
	svg := flag.String("svg", "", "also draw the timeline into this `file`")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	ok := harness.Run(ctx, "demo", func(t harness.T) {
		scenes := measure(t)
		fmt.Print(asText(scenes))
		if !harness.Has(t, harness.Containers) {
			fmt.Println("These nodes are simulated: a pod ends as soon as it is deleted, and the Knative Service\n" +
				"was SKIPPED. Run `make demo` as root to see real processes.")
		}
		if *svg != "" {
			harness.Check(t, os.WriteFile(*svg, []byte(asSVG(scenes)), 0o644))
		}
	})
	stop()
	if !ok {
		os.Exit(1)
	}
}
