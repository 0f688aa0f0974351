package main

import (
	"errors"

	"github.com/spf13/cobra"

	"teardown/internal/cli/plan"
	"teardown/internal/cli/term"
	"teardown/internal/ownership"
)

func newPlanCommand(c *connection) *cobra.Command {
	var (
		output format
		f      files
	)
	command := &cobra.Command{
		Use:         "plan KIND/NAME...",
		Annotations: map[string]string{endsAtOnce: ""},
		Short:       "Show what a delete would do to the pods, and change nothing",
		Long: `Show what a delete would do to the pods, and change nothing: the stages, order,
grace and hooks, the place in the policy that decided each, and what is spared.

With --filename it needs no cluster, and with no name it deletes every workload of
the files, as an uninstall would.`,
		Example: `  teardown plan statefulset/db
  teardown plan sts/broker sts/controller -o yaml
  helm template ./chart | teardown plan -f - --config policy.yaml`,
		ValidArgsFunction: c.completeObjects,
		RunE: func(command *cobra.Command, args []string) error {
			names, err := parseNames(args)
			var result plan.Output
			switch {
			case err != nil:
			case len(f.state) > 0:
				result, err = planFiles(command, c, &f, names)
			case len(names) == 0:
				err = usageError{errors.New("name what to delete as KIND/NAME, or pass --filename")}
			case len(f.policy) > 0:
				err = usageError{errors.New("--config goes with --filename; to try a policy on live pods, pipe kubectl get -o json into -f -")}
			default:
				result, err = planCluster(command, c, names)
			}
			if err != nil {
				return err
			}
			return write(command.OutOrStdout(), output, result, func(p *term.Printer) { p.Lines(result.Text()) })
		},
	}
	command.Flags().StringArrayVarP(&f.state, "filename", "f", nil, "a `file` or directory of manifests to use in place of a cluster, or -; can be repeated")
	f.offerConfig(command)
	output.offer(command)
	return command
}

func planFiles(command *cobra.Command, c *connection, f *files, names []objectName) (plan.Output, error) {
	state, err := f.read(command, c, "")
	if err != nil {
		return plan.Output{}, err
	}
	var targets []*ownership.Object
	for _, name := range names {
		target, err := state.Find(name.kind, name.name)
		if err != nil {
			return plan.Output{}, err
		}
		targets = append(targets, target)
	}
	if len(names) == 0 {
		if targets = state.Roots(); len(targets) == 0 {
			return plan.Output{}, errors.New("the files have no workload with pods in namespace " + state.Graph.Namespace.Name)
		}
	}
	return plan.Of(state.Input, targets, state.Notes), nil
}

func planCluster(command *cobra.Command, c *connection, names []objectName) (plan.Output, error) {
	ctx := command.Context()
	cluster, err := c.connect(ctx)
	if err != nil {
		return plan.Output{}, err
	}
	name, refs, err := c.resolve(cluster, names)
	if err != nil {
		return plan.Output{}, err
	}
	namespace := cluster.In(name)
	targets := make([]*ownership.Object, len(refs))
	for i, ref := range refs {
		if targets[i], err = namespace.Get(ctx, ref); err != nil {
			return plan.Output{}, err
		}
		namespace.Kinds = append(namespace.Kinds, ref.GroupKind())
	}
	in, err := namespace.Read(ctx)
	if err != nil {
		return plan.Output{}, err
	}
	return plan.Of(in, targets, namespace.Notes), nil
}
