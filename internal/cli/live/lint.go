package live

import (
	"context"

	"k8s.io/client-go/rest"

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
	return lint.Check(in), survey.Forbidden, nil
}
