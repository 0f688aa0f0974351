package main

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/types"

	"teardown/config"
	"teardown/internal/cli/doctor"
	"teardown/internal/cli/live"
	"teardown/internal/cli/plan"
	"teardown/internal/cli/term"
	"teardown/internal/cli/trial"
	"teardown/internal/cli/workload"
	"teardown/internal/ownership"
	"teardown/internal/planner"
)

type planOptions struct {
	files
	output   format
	strict   strictness
	when     string
	replicas int
	try      bool

	reason config.Reason
	tried  []trial.Observation
}

// planOutput is a plan, and what --try has found.
type planOutput struct {
	plan.Output
	Tried []trial.Observation `json:"tried,omitempty"`
}

func newPlanCommand(c *connection) *cobra.Command {
	var o planOptions
	command := &cobra.Command{
		Use:         "plan KIND/NAME...",
		Annotations: map[string]string{endsAtOnce: ""},
		Short:       "Show what a delete, scale-in, rollout or eviction would do, and change nothing",
		Long: `Show what a delete, a scale-in, a rollout or an eviction would do to the pods, and
change nothing: the stages, order, grace and steps, the place in the policy that
decided each, and what is spared. Where a namespace has not opted in, it shows what
enforce would do.

With --filename it needs no cluster, and with no name it deletes every workload of
the files, as an uninstall would. It cannot guess the pods that an operator makes, so
pipe "kubectl get -o json" into it for those.

It warns of:
  - a rule, a stage, a groupBy or a keep that matches nothing
  - a step that lacks its port, container, credentials or grant, or that a
    NetworkPolicy would block
  - eviction steps that may outlast a drainer: 2 minutes for the cluster autoscaler
    and the AWS node termination handler, 15 for an upgrade of EKS, 30 for one of AKS
  - a step or a prefer that its pods never get, such as rollout under OnDelete
  - a probe's stage that lacks a step which its pods would otherwise have had
  - a label, an annotation or a ConfigMap's name that is misspelt or has no effect

--try asks each probe, prefer, unless and until of the live pods, and checks each
step's port, certificate, program and credentials. It makes no step's call, so only a
question shows whether a server takes the credentials. It connects by port-forward,
which reaches the pod's localhost. It needs the rights to port-forward, to exec and to
read the Secret; what it cannot check is "unknown". A FAIL makes the exit code 1.`,
		Example: `  teardown plan statefulset/db
  teardown plan statefulset/db --replicas 3
  teardown plan statefulset/db --try
  teardown plan pod/db-0 --when eviction
  helm template ./chart | teardown plan -f - --config policy.yaml --strict`,
		ValidArgsFunction: c.completeObjects,
		RunE: func(command *cobra.Command, args []string) error {
			result, err := o.plan(command, c, args)
			warnings := slices.Concat(o.warnings, result.Warnings)
			if err == nil {
				result.Warnings = warnings
				err = write(command.OutOrStdout(), o.output, planOutput{result, o.tried}, func(p *term.Printer) {
					if p.Lines(result.Text()); o.try {
						p.Lines(trial.Text(o.tried))
					}
				})
			}
			newWarner(command).warn(warnings...)
			count := map[doctor.Grade]int{doctor.Doubtful: len(warnings)}
			for _, observation := range o.tried {
				count[observation.Verdict]++
			}
			return cmp.Or(err, o.strict.judge(count))
		},
	}
	flags := command.Flags()
	flags.StringArrayVarP(&o.state, "filename", "f", nil, "a `file` or directory of manifests to use in place of a cluster, or -; can be repeated")
	flags.StringVar(&o.when, "when", "", "the `reason` to plan for: delete (the default), scale-in, scale-to-zero, rollout or eviction")
	flags.IntVar(&o.replicas, "replicas", 0, "plan a scale-in to this `number` of pods")
	completeFlag(command, "when", cobra.FixedCompletions([]string{"delete", "scale-in", "scale-to-zero", "rollout", "eviction"}, cobra.ShellCompDirectiveNoFileComp))
	flags.BoolVar(&o.try, "try", false, "ask the rules' probes and questions of the live pods, and check each step's port, program and credentials")
	command.MarkFlagsMutuallyExclusive("try", "filename")
	o.offerConfig(command)
	o.output.offer(command)
	o.strict.offer(command)
	return command
}

func (o *planOptions) plan(command *cobra.Command, c *connection, args []string) (plan.Output, error) {
	names, err := parseNames(args)
	switch err = cmp.Or(err, o.readReason(command.Flags().Changed("replicas"))); {
	case err != nil:
	case len(names) == 0 && o.reason != config.ReasonDelete:
		err = usageError{fmt.Errorf("name what the %s is of, as KIND/NAME", o.reason)}
	case len(o.state) > 0:
		return o.planFiles(command, c, names)
	case len(names) == 0:
		err = usageError{errors.New("name what to delete as KIND/NAME, or pass --filename")}
	case len(o.policy) > 0:
		err = usageError{errors.New("--config goes with --filename; to try a policy on live pods, pipe kubectl get -o json into -f -")}
	default:
		return o.planCluster(command, c, names)
	}
	return plan.Output{}, err
}

func (o *planOptions) readReason(withReplicas bool) (err error) {
	if o.reason = config.ReasonDelete; withReplicas {
		o.reason = config.ReasonScaleIn
	}
	if o.when != "" {
		if o.reason, err = config.ParseReason(o.when); err != nil {
			return usageError{fmt.Errorf("--when: %w", err)}
		}
	}
	zero := o.reason == config.ReasonScaleToZero && o.replicas == 0
	if !zero && (withReplicas != (o.reason == config.ReasonScaleIn) || o.replicas < 0) {
		return usageError{errors.New("a scale-in, and nothing else, takes --replicas: the number of pods that stay")}
	}
	return nil
}

func (o *planOptions) of(in planner.Input, targets []*ownership.Object, desired map[types.UID]workload.Desired, notes []string) (plan.Output, error) {
	if o.reason == config.ReasonDelete {
		return plan.Of(in, targets, notes), nil
	}
	for uid, wanted := range desired {
		wanted.Replicas = &o.replicas
		desired[uid] = wanted
	}
	disruption := plan.Disruption{Reason: o.reason, Desired: desired}
	if o.try {
		disruption.Idle = trial.Idle(o.tried)
	}
	return disruption.Plan(in, targets, notes)
}

func (o *planOptions) planFiles(command *cobra.Command, c *connection, names []objectName) (plan.Output, error) {
	state, err := o.read(command, c, "")
	if err != nil {
		return plan.Output{}, err
	}
	var targets []*ownership.Object
	desired := map[types.UID]workload.Desired{}
	for _, name := range names {
		target, err := state.Find(name.kind, name.name)
		if err != nil {
			return plan.Output{}, err
		}
		if why := state.WhyNoPods(target); why != "" && !target.IsPod() {
			o.warnings = append(o.warnings, fmt.Sprintf("%s shows no pod: %s.", target, why))
		}
		targets, desired[target.UID] = append(targets, target), state.Desired(target.UID)
	}
	if len(names) == 0 {
		var leftOut []string
		if targets, leftOut = state.Uninstall(); len(targets)+len(leftOut) == 0 {
			return plan.Output{}, errors.New(strings.Join(append([]string{"the files have no workload with pods in namespace " + state.Graph.Namespace.Name}, state.Notes...), "\n"))
		}
		o.warnings = append(o.warnings, leftOut...)
	}
	o.warnings = append(o.warnings, state.Lint(c.systemNamespace)...)
	return o.of(state.Input, targets, desired, state.Notes)
}

func (o *planOptions) planCluster(command *cobra.Command, c *connection, names []objectName) (plan.Output, error) {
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
	var targets []*ownership.Object
	desired := map[types.UID]workload.Desired{}
	for _, ref := range refs {
		target, whole, err := namespace.Get(ctx, ref)
		if err != nil {
			return plan.Output{}, err
		}
		targets, desired[target.UID] = append(targets, target), workload.DesiredOf(whole)
		namespace.Kinds = append(namespace.Kinds, ref.GroupKind())
	}
	in, err := namespace.Read(ctx)
	if err == nil && o.reason == config.ReasonEviction {
		in.Budgets, err = namespace.Budgets(ctx, name)
		err = live.UnlessRefused(err)
	}
	if err != nil {
		return plan.Output{}, err
	}
	problems, forbidden, err := namespace.Lint(ctx, in.Policy)
	if err != nil {
		return plan.Output{}, err
	}
	if o.try {
		if o.tried, err = trial.In(ctx, namespace, &in.Policy, plan.PodsOf(in.Graph, targets)); err != nil {
			return plan.Output{}, err
		}
	}
	o.warnings = namespace.Refusals
	for _, problem := range problems {
		o.warnings = append(o.warnings, problem.Message)
	}
	if len(forbidden) > 0 {
		namespace.Notes.Addf("The policy is not checked against what you may not read: %s.", strings.Join(forbidden, ", "))
	}
	return o.of(in, targets, desired, slices.DeleteFunc(namespace.Notes, func(note string) bool { return slices.Contains(namespace.Refusals, note) }))
}
