package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"teardown/config"
	"teardown/internal/cli/manifest"
)

// files describe a namespace to the commands that need no cluster.
type files struct {
	state, policy []string
	// warnings are of the objects that may not be read as their author meant.
	warnings []string
}

func (f *files) offerConfig(command *cobra.Command) {
	command.Flags().StringArrayVar(&f.policy, "config", nil, "a `file` of policy ConfigMaps, to use in place of the namespace's own; can be repeated")
}

// read takes the namespace from --namespace, from the files, or else from fallback.
func (f *files) read(command *cobra.Command, c *connection, fallback string) (*manifest.Snapshot, error) {
	settings, err := c.settings()
	if err != nil {
		return nil, err
	}
	objects, err := manifest.Read(f.state, command.InOrStdin())
	if err != nil {
		return nil, err
	}
	if len(objects) == 0 {
		return nil, fmt.Errorf("%s: there is no object in it", strings.Join(f.state, ", "))
	}
	f.warnings = manifest.Suspect(objects, settings.Limits)
	policy, err := f.readPolicy(command, settings.Limits)
	if err != nil {
		return nil, err
	}
	return manifest.NewSnapshot(objects, manifest.Selection{Namespace: c.overrides.Context.Namespace, Fallback: fallback, Settings: settings, Policy: policy})
}

func (f *files) readPolicy(command *cobra.Command, limits config.Limits) ([]manifest.Manifest, error) {
	objects, err := manifest.Read(f.policy, command.InOrStdin())
	if err != nil {
		return nil, err
	}
	f.warnings = append(f.warnings, manifest.Suspect(objects, limits)...)
	if objects = slices.DeleteFunc(objects, func(o manifest.Manifest) bool { return !o.IsPolicy() }); len(objects) == 0 && len(f.policy) > 0 {
		return nil, fmt.Errorf("--config: %w", manifest.ErrNoPolicy)
	}
	return objects, nil
}
