// Command teardown is the function, and the command line that explains and steers it.
package main

import (
	"fmt"
	"os"

	"github.com/spf13/cobra"
	"knative.dev/pkg/signals"
)

func main() {
	root := &cobra.Command{
		Use:           "teardown",
		Short:         "Take a deleted resource's pods down the way their namespace asks",
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.AddCommand(newServeCommand(), newPrestopCommand(), newVersionCommand())
	if err := root.ExecuteContext(signals.NewContext()); err != nil {
		fmt.Fprintln(os.Stderr, "error:", err)
		os.Exit(1)
	}
}
