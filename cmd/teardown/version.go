package main

import (
	"github.com/spf13/cobra"

	"teardown/internal/cli/term"
	"teardown/internal/version"
)

func newVersionCommand() *cobra.Command {
	var output format
	command := &cobra.Command{
		Use:   "version",
		Short: "Print this program's version",
		Args:  cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			info := version.Get()
			return write(command.OutOrStdout(), output, info, func(out *term.Printer) { out.Linef("teardown %s", info) })
		},
	}
	output.offer(command)
	return command
}
