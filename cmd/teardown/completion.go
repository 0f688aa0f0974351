package main

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/runtime"
)

// completionTimeout keeps a cluster that is away from hanging the shell.
const completionTimeout = 5 * time.Second

// completeFlag panics on a flag that does not exist, which any test would show.
func completeFlag(command *cobra.Command, flag string, complete cobra.CompletionFunc) {
	runtime.Must(command.RegisterFlagCompletionFunc(flag, complete))
}

func (c *connection) completeContexts(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
	kubeconfig, _ := c.kubeconfig().RawConfig() // without one there is nothing to offer
	return slices.Sorted(maps.Keys(kubeconfig.Contexts)), cobra.ShellCompDirectiveNoFileComp
}

func (c *connection) completeNamespaces(command *cobra.Command, _ []string, _ string) ([]string, cobra.ShellCompDirective) {
	return c.namesOf(command.Context(), "namespace", ""), cobra.ShellCompDirectiveNoFileComp
}

func (c *connection) completeObjects(command *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
	if kind, _, ok := strings.Cut(typed, "/"); ok {
		return c.namesOf(command.Context(), kind, kind+"/"), cobra.ShellCompDirectiveNoFileComp
	}
	if len(args) > 0 && !strings.Contains(args[0], "/") {
		return c.namesOf(command.Context(), args[0], ""), cobra.ShellCompDirectiveNoFileComp
	}
	return []string{"cronjob/", "daemonset/", "deployment/", "job/", "ksvc/", "namespace/", "replicaset/", "statefulset/"},
		cobra.ShellCompDirectiveNoFileComp | cobra.ShellCompDirectiveNoSpace
}

// namesOf offers nothing when anything fails.
func (c *connection) namesOf(ctx context.Context, kind, prefix string) (names []string) {
	ctx, cancel := context.WithTimeout(ctx, completionTimeout)
	defer cancel()
	cluster, err := c.connect(ctx)
	if err != nil {
		return nil
	}
	resource, err := cluster.RESTMapper.Named(schema.ParseGroupKind(kind))
	if err != nil {
		return nil
	}
	namespace := ""
	if resource.Namespaced {
		namespace, _, _ = c.kubeconfig().Namespace() // connect has read the same file
	}
	list, err := cluster.Metadata.Resource(resource.Path).Namespace(namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil
	}
	for i := range list.Items {
		names = append(names, prefix+list.Items[i].Name)
	}
	return names
}
