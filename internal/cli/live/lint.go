package live

import (
	"context"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/pager"

	"teardown/config"
	"teardown/internal/kube"
	"teardown/internal/lint"
)

// FunctionName is that of the function's Deployment or Knative Service, and of its service account.
const FunctionName = "teardown"

// As returns a client that acts as a service account.
func (c *Connection) As(namespace, account string) (*kube.Client, error) {
	impersonating := rest.CopyConfig(c.Config)
	impersonating.Impersonate = rest.ImpersonationConfig{UserName: "system:serviceaccount:" + namespace + ":" + account}
	return kube.NewClient(impersonating, c.Settings.QPS)
}

// Lint holds a policy against the namespace as it is. It also names what the caller may not read.
func (n *Namespace) Lint(ctx context.Context, policy config.Policy) (problems []lint.Problem, forbidden []string, _ error) {
	function, err := n.As(n.Settings.SystemNamespace, FunctionName)
	if err != nil {
		return nil, nil, err
	}
	survey := lint.Survey{Client: n.Client, Settings: n.Settings, AsFunction: function}
	in, err := survey.Read(ctx, n.Name, policy)
	if err != nil {
		return nil, nil, err
	}
	problems, err = n.lintConfigMaps(ctx, policy)
	return append(problems, lint.Check(in)...), survey.Forbidden, UnlessRefused(err)
}

// lintConfigMaps finds rules that are written and not in force, or in force and no longer
// written. It reads every ConfigMap whole, which the function could not afford.
func (n *Namespace) lintConfigMaps(ctx context.Context, policy config.Policy) (problems []lint.Problem, _ error) {
	warnf := func(format string, args ...any) {
		problems = append(problems, lint.Problem{Message: fmt.Sprintf(format, args...)})
	}
	labelled := map[string]bool{}
	err := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		return n.Core.ConfigMaps(n.Name).List(ctx, options)
	}).EachListItem(ctx, metav1.ListOptions{}, func(item runtime.Object) error {
		cm := item.(*corev1.ConfigMap)
		labelled[cm.Name] = cm.Name == config.PolicyName || cm.Labels[config.RulesLabel] == "true"
		if why := lint.WhyUnread(cm, n.Settings.Limits); why != "" {
			warnf("ConfigMap %s %s", cm.Name, why)
		}
		return nil
	})
	for _, rule := range policy.Rules {
		if name, own := strings.CutPrefix(rule.Origin.Source, n.Name+"/"); own && err == nil && !labelled[name] {
			warnf("Rule %s is the last good copy of ConfigMap %s, which has been deleted or has lost its label. That stays in force only for a while.", rule.Name, name)
		}
	}
	return problems, err
}
