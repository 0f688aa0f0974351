package main

import (
	"cmp"
	"context"
	"fmt"
	"io"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"teardown/internal/cli/manifest"
	"teardown/internal/cli/suggest"
	"teardown/internal/cli/term"
)

func newSuggestCommand(c *connection) *cobra.Command {
	var paths []string
	command := &cobra.Command{
		Use:         "suggest",
		Annotations: map[string]string{endsAtOnce: ""},
		Short:       "Write rules for the workloads of a namespace, or of files",
		Long: `Write rules for the workloads of a namespace, or of files, and change nothing.

It knows etcd, MongoDB, NATS, OpenSearch, Patroni, RabbitMQ, Redis and Valkey, and the
recipes' systems. Any other workload gets a commented rule without steps. ConfigMaps
go to standard output, and what is left to do goes to standard error.

It leaves out the steps that a workload's own preStop command or Helm hook takes. It
does not see settings that come from envFrom or from a configuration file. Each system
gets one ConfigMap, SYSTEM-teardown, so give it all of a namespace's releases together.`,
		Example: `  teardown suggest -n db > rules.yaml
  helm template db ./chart | teardown suggest -f -`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) (err error) {
			var in suggest.Resources
			if len(paths) > 0 {
				in, err = workloadsOfFiles(c, paths, command.InOrStdin())
			} else {
				in, err = workloadsOfCluster(command.Context(), c)
			}
			if err != nil {
				return err
			}
			suggestion, err := suggest.For(in)
			if err != nil {
				return err
			}
			_, err = io.WriteString(command.OutOrStdout(), suggestion.YAML)
			stderr := term.New(command.ErrOrStderr())
			stderr.Lines(suggestion.Notes)
			if len(suggestion.Commands) > 0 {
				stderr.Linef("Left to do:")
			}
			for _, todo := range suggestion.Commands {
				stderr.Lines(term.Split(todo))
			}
			return err
		},
	}
	command.Flags().StringArrayVarP(&paths, "filename", "f", nil, "a `file` or directory of manifests to use in place of a cluster, or -; can be repeated")
	return command
}

func workloadsOfFiles(c *connection, paths []string, stdin io.Reader) (in suggest.Resources, err error) {
	if in.Settings, err = c.settings(); err != nil {
		return in, err
	}
	objects, err := manifest.Read(paths, stdin)
	if err != nil {
		return in, err
	}
	chosen := c.overrides.Context.Namespace
	current, _, _ := c.kubeconfig().Namespace() // files need no kubeconfig
	in.Namespace, in.Fallback = chosen, cmp.Or(current, metav1.NamespaceDefault)
	for _, object := range objects {
		switch namespace := object.GetNamespace(); {
		case !suggest.Reads(object.Unstructured):
		case namespace == "" || in.Namespace == "" || namespace == in.Namespace:
			in.Objects, in.Namespace = append(in.Objects, object.Unstructured), cmp.Or(in.Namespace, namespace)
		case chosen == "":
			return in, usageError{fmt.Errorf("the files have the namespaces %s and %s; choose one with --namespace", in.Namespace, namespace)}
		}
	}
	return in, nil
}

func workloadsOfCluster(ctx context.Context, c *connection) (in suggest.Resources, _ error) {
	cluster, scope, err := c.scope(ctx, nil)
	if err != nil {
		return in, err
	}
	in.Namespace, in.Settings = scope.Namespace, cluster.Settings
	resources, err := cluster.RESTMapper.Served(suggest.Kinds)
	for _, resource := range resources {
		list, err := cluster.Dynamic.Resource(resource.Path).Namespace(in.Namespace).List(ctx, metav1.ListOptions{})
		if err != nil {
			return in, err
		}
		for i := range list.Items {
			in.Objects = append(in.Objects, &list.Items[i])
		}
	}
	return in, err
}
