package main

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"teardown/config"
	"teardown/internal/cli/doctor"
	"teardown/internal/cli/manifest"
	"teardown/internal/cli/term"
	"teardown/internal/lint"
)

// verdict is what validate says of one policy.
type verdict struct {
	File     string             `json:"file"`
	Object   string             `json:"object"`
	Valid    bool               `json:"valid"`
	Mistakes []manifest.Mistake `json:"mistakes,omitempty"`
}

func newValidateCommand(c *connection) *cobra.Command {
	var (
		output format
		strict strictness
	)
	command := &cobra.Command{
		Use:         "validate FILE...",
		Annotations: map[string]string{endsAtOnce: ""},
		Short:       "Check policy ConfigMaps as the function would, without a cluster",
		Long: `Check policy ConfigMaps as the function would, without a cluster.

A file is YAML or JSON, and may hold other objects too. A directory stands for such
files in it, and - for standard input. It fails if the files hold no policy at all.

Files may be UTF-8 or UTF-16, of up to 256 MiB. A kustomization is not applied. To check
against your cluster's limits, set their variables, such as MAX_GRACE=1h.`,
		Example: `  teardown validate policy.yaml
  helm template ./chart | teardown validate -`,
		Args: cobra.MinimumNArgs(1),
		RunE: func(command *cobra.Command, files []string) error {
			settings, err := c.settings()
			if err != nil {
				return err
			}
			objects, unread := manifest.Read(files, command.InOrStdin())
			warnings := manifest.Suspect(objects, settings.Limits)
			verdicts, refused := []verdict{}, 0
			for _, checked := range manifest.Check(objects, c.overrides.Context.Namespace, settings.Limits) {
				verdicts = append(verdicts, verdict{File: checked.File, Object: checked.Title(), Valid: len(checked.Mistakes) == 0, Mistakes: checked.Mistakes})
				if refused += min(len(checked.Mistakes), 1); len(checked.Mistakes) == 0 {
					for _, rule := range config.Resolve(nil, []*config.Document{checked.Document}, settings.Limits).Rules {
						warnings = append(warnings, lint.CheckRule(&rule)...)
					}
				}
			}
			newWarner(command).warn(warnings...)
			err = errors.Join(unread, write(command.OutOrStdout(), output, verdicts, func(p *term.Printer) { printVerdicts(p, verdicts) }))
			switch {
			case refused > 0:
				return errors.Join(err, fmt.Errorf("%d of %s would be refused", refused, term.Count(len(verdicts), "policy ConfigMap")))
			case err == nil && len(verdicts) == 0:
				return manifest.ErrNoPolicy
			default:
				return cmp.Or(err, strict.judge(map[doctor.Grade]int{doctor.Doubtful: len(warnings)}))
			}
		},
	}
	output.offer(command)
	strict.offer(command)
	return command
}

func printVerdicts(p *term.Printer, verdicts []verdict) {
	for _, v := range verdicts {
		if v.Valid {
			p.Linef("%s: %s is valid", v.File, v.Object)
		}
		for _, mistake := range v.Mistakes {
			p.Linef("%s", mistake)
		}
	}
}
