package main

import (
	"encoding/json"
	"fmt"

	"github.com/spf13/cobra"
	"sigs.k8s.io/yaml"

	"teardown/internal/version"
)

func newVersionCommand() *cobra.Command {
	var output string
	cmd := &cobra.Command{
		Use:   "version",
		Short: "Print this program's version",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			text, err := formatVersion(version.Get(), output)
			if err != nil {
				return err
			}
			_, err = cmd.OutOrStdout().Write(text)
			return err
		},
	}
	cmd.Flags().StringVarP(&output, "output", "o", "", "the `format`: json or yaml")
	return cmd
}

func formatVersion(info version.Info, format string) ([]byte, error) {
	switch format {
	case "":
		return fmt.Appendf(nil, "teardown %s\n", info), nil
	case "json":
		text, err := json.MarshalIndent(info, "", "  ")
		return append(text, '\n'), err
	case "yaml":
		return yaml.Marshal(info)
	default:
		return nil, fmt.Errorf("--output is %q; use json or yaml", format)
	}
}
