package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/utils/clock"

	"teardown/config"
	"teardown/internal/cli/live"
	"teardown/internal/ownership"
	"teardown/internal/version"
)

// connection is kubectl's global flags. They come from clientcmd rather than
// cli-runtime, which would link kustomize into the function.
type connection struct {
	rules           *clientcmd.ClientConfigLoadingRules
	overrides       clientcmd.ConfigOverrides
	systemNamespace string
	allNamespaces   bool
	clock           clock.Clock
}

func newConnection(root *cobra.Command, clock clock.Clock) *connection {
	c := &connection{rules: clientcmd.NewDefaultClientConfigLoadingRules(), clock: clock}
	flags := root.PersistentFlags()
	flags.StringVar(&c.rules.ExplicitPath, clientcmd.RecommendedConfigPathFlag, "", "The kubeconfig `file` to use")
	names := clientcmd.RecommendedConfigOverrideFlags("")
	// Requests have a fixed timeout, and no API server takes a password any more.
	names.Timeout.LongName, names.AuthOverrideFlags.Username.LongName, names.AuthOverrideFlags.Password.LongName = "", "", ""
	clientcmd.BindOverrideFlags(&c.overrides, flags, names)
	flags.StringVar(&c.systemNamespace, "system-namespace", cmp.Or(os.Getenv("SYSTEM_NAMESPACE"), config.DefaultSystemNamespace), "The `namespace` in which the function is installed")
	completeFlag(root, clientcmd.FlagContext, c.completeContexts)
	completeFlag(root, clientcmd.FlagNamespace, c.completeNamespaces)
	return c
}

func (c *connection) offerAllNamespaces(command *cobra.Command) {
	command.Flags().BoolVarP(&c.allNamespaces, "all-namespaces", "A", false, "every namespace that has opted in")
}

func (c *connection) kubeconfig() clientcmd.ClientConfig {
	return clientcmd.NewNonInteractiveDeferredLoadingClientConfig(c.rules, &c.overrides)
}

// settings are the chart's defaults, with the gate, kinds and limits of the caller's environment.
func (c *connection) settings() (config.Settings, error) {
	for _, name := range []string{c.systemNamespace, cmp.Or(c.overrides.Context.Namespace, c.systemNamespace)} {
		if len(validation.IsDNS1123Label(name)) > 0 {
			return config.Settings{}, usageError{fmt.Errorf("%q is not a namespace's name", name)}
		}
	}
	settings := config.DefaultSettings()
	settings.SystemNamespace = c.systemNamespace
	return live.Settings(settings, os.Getenv)
}

func (c *connection) connect(ctx context.Context) (*live.Connection, error) {
	settings, err := c.settings()
	if err != nil {
		return nil, err
	}
	server, err := c.kubeconfig().ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, errors.New("no cluster is configured; set KUBECONFIG or pass --kubeconfig")
	} else if err != nil {
		return nil, err
	}
	server.UserAgent = "teardown-cli/" + version.Get().Version
	return live.Connect(ctx, server, settings, c.clock)
}

// scoped makes a command's RunE of a function that takes the scope.
func (c *connection) scoped(run func(*cobra.Command, *live.Connection, live.Scope) error) func(*cobra.Command, []string) error {
	return func(command *cobra.Command, args []string) error {
		cluster, scope, err := c.scope(command.Context(), args)
		if err != nil {
			return err
		}
		return run(command, cluster, scope)
	}
}

// scope connects, and reads -n, -A and the optional KIND/NAME.
func (c *connection) scope(ctx context.Context, args []string) (*live.Connection, live.Scope, error) {
	names, err := parseNames(args)
	switch {
	case err != nil:
		return nil, live.Scope{}, err
	case len(names) > 1:
		return nil, live.Scope{}, usageError{errors.New("name one object")}
	case len(names) > 0 && c.allNamespaces:
		return nil, live.Scope{}, usageError{errors.New("a named object is in one namespace; leave out --all-namespaces")}
	}
	cluster, err := c.connect(ctx)
	if err != nil || c.allNamespaces {
		return cluster, live.Scope{}, err
	}
	namespace, refs, err := c.resolve(cluster, names)
	scope := live.Scope{Namespace: namespace}
	if len(refs) > 0 {
		scope.Owner = refs[0]
	}
	return cluster, scope, err
}

// resolve looks the kinds up, and says which namespace the objects are in, or are.
func (c *connection) resolve(cluster *live.Connection, names []objectName) (namespace string, refs []ownership.Ref, err error) {
	if namespace, _, err = c.kubeconfig().Namespace(); err != nil {
		return "", nil, err
	}
	for _, name := range names {
		ref, err := cluster.Resolve(name.kind, name.name)
		if err != nil {
			return "", nil, err
		}
		if ref.GroupKind() == ownership.Namespace {
			if namespace = ref.Name; len(names) > 1 {
				return "", nil, usageError{errors.New("name a namespace alone")}
			}
		}
		refs = append(refs, ref)
	}
	return namespace, refs, nil
}

// objectName is an object as the user typed it.
type objectName struct{ kind, name string }

// parseNames reads kubectl's two forms: KIND/NAME..., and KIND NAME....
func parseNames(args []string) ([]objectName, error) {
	prefix := ""
	if len(args) > 1 && !strings.Contains(args[0], "/") {
		prefix, args = args[0]+"/", args[1:]
	}
	var names []objectName
	for _, arg := range args {
		kind, name, _ := strings.Cut(prefix+arg, "/")
		if kind == "" || name == "" || len(rest.IsValidPathSegmentName(name)) > 0 {
			return nil, usageError{fmt.Errorf("%q names no object; write KIND/NAME, such as statefulset/db", prefix+arg)}
		}
		names = append(names, objectName{kind, name})
	}
	return names, nil
}
