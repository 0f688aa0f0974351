package doctor

import (
	"context"
	"errors"
	"slices"
	"strings"

	"teardown/config"
	"teardown/internal/cli/live"
	"teardown/internal/cli/term"
	"teardown/internal/hook"
	"teardown/internal/lint"
)

// checkRules holds one namespace's policy against its pods. It calls none of them.
func (d *doctor) checkRules(ctx context.Context) error {
	if d.namespace == "" {
		return d.checkExecGrants(ctx)
	}
	namespace := d.In(d.namespace)
	in, err := namespace.Read(ctx)
	if errors.Is(err, live.ErrNoNamespace) {
		return nil // the check of namespaces has said so
	} else if err != nil {
		return err
	}
	problems, forbidden, err := namespace.Lint(ctx, in.Policy)
	if err != nil {
		return err
	}
	for _, refusal := range namespace.Refusals {
		d.add(Doubtful, "", "%s", refusal)
	}
	for _, problem := range problems {
		if problem.Fails {
			d.add(Failed, "", "%s", problem.Message)
		} else {
			d.add(Doubtful, "", "%s", problem.Message)
		}
	}
	if len(forbidden) > 0 {
		fix := "Run doctor as a cluster administrator."
		if slices.ContainsFunc(in.Policy.Rules, config.Rule.UsesExec) {
			fix += " Commands need this to have been run: " + hook.GrantExec(d.Settings.SystemNamespace, d.namespace)
		}
		d.add(Unknown, fix, "you may not read %s", strings.Join(forbidden, ", "))
	}
	d.conclude("%s, and no mistake found against the pods", term.Count(len(in.Policy.Rules), "rule"))
	return nil
}

// checkExecGrants is all that is asked of every namespace, since the rest reads each one's pods.
func (d *doctor) checkExecGrants(ctx context.Context) error {
	function, err := d.As(d.Settings.SystemNamespace, live.FunctionName)
	if err != nil {
		return err
	}
	for _, name := range d.usingExec {
		if allowed, err := lint.MayExec(ctx, function, name); err != nil {
			return err
		} else if !allowed {
			d.add(Failed, hook.GrantExec(d.Settings.SystemNamespace, name), "a rule of %s runs commands, which the function may not do there", name)
		}
	}
	d.conclude("the function may run the commands of each namespace's own rules; --namespace checks one's rules against its pods")
	return nil
}
