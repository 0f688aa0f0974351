package main

import (
	"github.com/spf13/cobra"

	"teardown/function"
)

func newServeCommand() *cobra.Command {
	var options function.Options
	command := &cobra.Command{
		Use:   "serve",
		Short: "Run the function",
		Long:  "Run the function: take CloudEvents on PORT, and tear down what they point to. The environment holds its settings. Outside a cluster it uses KUBECONFIG.",
		Args:  cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			ctx, f, err := function.FromEnvironment(command.Context(), options)
			if err != nil {
				return err
			}
			return f.Serve(ctx)
		},
	}
	command.Flags().BoolVar(&options.Watch, "watch", false, "watch the cluster for deletions itself, where there is no Knative Eventing")
	return command
}
