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
		Long: `Check the install, and say how to fix what is wrong. Only a FAIL makes the exit code 1.

  function     a pod is Ready, or the function has scaled to zero
  namespaces   each mode is spelled right, and suits the install
  gate         its webhook is registered, and its admission policies are bound
  fence        the admission policy that limits the function is bound
  collector    the garbage collector uses the account by which the gate knows it
  hold         the gate refuses a dry run of the collector's delete
  reinstall    the policy that refuses an install over a held object is bound
  rbac         the function has its rights
  events       the sources are Ready, and events have arrived
  policies     the function would accept every policy
  rules        commands are granted; with --namespace, plan would warn of nothing

Some checks impersonate a service account, so run it as a cluster administrator. It
calls no pod and changes nothing, but has the garbage collector delete two empty
ConfigMaps that it makes in the function's namespace.`,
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
			return errors.Join(err, strict.judge(count))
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
