package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"teardown/internal/cli/doctor"
	"teardown/internal/cli/term"
)

func newDoctorCommand(c *connection) *cobra.Command {
	var (
		output format
		strict strictness
	)
	command := &cobra.Command{
		Use:   "doctor",
		Short: "Check the install, and say how to fix what is wrong",
		Long: `Check the install, and say how to fix what is wrong.

It looks at the function, the gate, the function's admission policy, RBAC, the
events and the policies of every namespace that has opted in, or with --namespace
of one. It then also checks that namespace's rules against its pods: selectors,
ports, the Secret, NetworkPolicies and the right to run commands. It drains nothing
and changes nothing, but has the garbage collector delete two empty ConfigMaps that
it makes in the function's namespace.`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			cluster, err := c.connect(command.Context())
			if err != nil {
				return err
			}
			namespace := c.overrides.Context.Namespace
			if c.allNamespaces {
				namespace = ""
			}
			findings := doctor.Check(command.Context(), cluster, namespace)
			err = write(command.OutOrStdout(), output, findings, func(p *term.Printer) { printFindings(p, findings) })
			count := map[doctor.Grade]int{}
			for _, finding := range findings {
				count[finding.Verdict]++
			}
			if failed := count[doctor.Failed]; failed > 0 {
				return errors.Join(err, errors.New(term.Count(failed, "check")+" failed"))
			}
			return errors.Join(err, strict.judge(count[doctor.Doubtful]))
		},
	}
	c.offerAllNamespaces(command)
	output.offer(command)
	strict.offer(command)
	return command
}

func printFindings(p *term.Printer, findings []doctor.Finding) {
	colours := map[doctor.Grade]term.Colour{doctor.OK: term.Green, doctor.Failed: term.Red, doctor.Doubtful: term.Yellow, doctor.Unknown: term.Yellow}
	for _, finding := range findings {
		p.Labelled(colours[finding.Verdict], fmt.Sprintf("%-7s", finding.Verdict), finding.Check+": "+finding.Message)
		if finding.Fix != "" {
			p.Linef("%7s fix: %s", "", finding.Fix)
		}
	}
}
