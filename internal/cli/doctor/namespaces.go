package doctor

import (
	"context"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"teardown/config"
	"teardown/internal/cli/term"
	"teardown/internal/ownership"
	"teardown/internal/policy"
)

// label is the command that puts a namespace in a mode.
func label(namespace string, mode config.Mode) string {
	return fmt.Sprintf("kubectl label --overwrite namespace %s %s=%s", namespace, config.ModeLabel, mode)
}

func (d *doctor) checkNamespaces(ctx context.Context) (err error) {
	if d.namespace == "" {
		d.namespaces, err = d.Labelled(ctx)
	} else {
		var one *ownership.Object
		if one, err = d.Namespace(ctx, d.namespace); one != nil {
			d.namespaces = []*ownership.Object{one}
		}
	}
	if err != nil {
		return err
	}
	for _, namespace := range d.namespaces {
		switch value, labelled := namespace.Labels[config.ModeLabel]; {
		case !labelled:
			d.add(Failed, label(namespace.Name, config.Observe), "%s has not opted in", namespace.Name)
		case modeOf(namespace) == config.Off:
			d.add(Failed, label(namespace.Name, config.Observe), "%s is left alone: its mode %q is not exactly observe, enforce or strict", namespace.Name, value)
		case modeOf(namespace).Acts() && (namespace.Name == d.Settings.SystemNamespace || namespace.Name == metav1.NamespaceSystem):
			d.add(Failed, fmt.Sprintf("kubectl label namespace %s %s-", namespace.Name, config.ModeLabel), "the gate never holds anything in %s", namespace.Name)
		case modeOf(namespace) == config.Enforce && d.scalesToZero:
			d.add(Failed, label(namespace.Name, config.Strict), "%s is in enforce, whose gate is open while the function is scaled to zero", namespace.Name)
		}
	}
	switch {
	case len(d.namespaces) == 0 && d.namespace != "":
		d.add(Failed, "Check the value of --namespace.", "there is no namespace %s", d.namespace)
	case len(d.namespaces) == 0:
		d.add(Unknown, label("NAME", config.Observe), "none has opted in yet")
	}
	d.conclude("%s opted in", term.Count(len(d.namespaces), "namespace"))
	return nil
}

func (d *doctor) checkPolicies(ctx context.Context) error {
	names, err := d.Names(ctx, d.namespace)
	if err != nil {
		return err
	}
	valid := 0
	// The cluster's own comes last, since a tenant may be refused it.
	for _, name := range append(names, d.Settings.SystemNamespace) {
		configMaps, err := policy.Read(ctx, d.Client, name)
		if err != nil {
			return err
		}
		for i := range configMaps {
			source := config.Source{Namespace: name, Name: configMaps[i].Name}
			fix := fmt.Sprintf("kubectl -n %s edit configmap %s", name, source.Name)
			document, err := policy.Check(&configMaps[i], d.Settings.Limits)
			if err != nil {
				d.add(Failed, fix, "ConfigMap %s is refused: %s", source, strings.ReplaceAll(err.Error(), "\n", "; "))
				continue
			}
			alone := config.Resolve(nil, []*config.Document{document}, d.Settings.Limits)
			if name != d.Settings.SystemNamespace && slices.ContainsFunc(alone.Rules, config.Rule.UsesExec) {
				d.usingExec = slices.Compact(append(d.usingExec, name))
			}
			_, events, err := policy.ForegroundKinds(d.RESTMapper, alone, ownership.Ref{})
			if err != nil {
				return err
			}
			for _, event := range events {
				d.add(Failed, fix, "ConfigMap %s: %s", source, event.Message)
			}
			valid++
		}
	}
	d.conclude("%s, none refused", term.Count(valid, "policy ConfigMap"))
	return nil
}
