package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"time"

	"github.com/spf13/cobra"
	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	appsclient "k8s.io/client-go/kubernetes/typed/apps/v1"
	"k8s.io/client-go/tools/clientcmd"

	"teardown/config"
	"teardown/internal/prestop"
)

type prestopOptions struct {
	onRemove, onRestart string
	host, secretDir     string
	retryFor            time.Duration
	logTo, copyTo       string
}

func newPrestopCommand() *cobra.Command {
	var o prestopOptions
	cmd := &cobra.Command{
		Use:   "prestop",
		Short: "Drain a StatefulSet's pod from its own preStop hook",
		Long: `Drain a StatefulSet's pod from its own preStop hook.

It reads the pod's StatefulSet, makes one call if the pod's ordinal is being
removed for good and another if the pod will come back, and waits for the drain.
Each hook is YAML, written like the drain field of a rule's stage.`,
		Example: `  # In an init container, with an emptyDir at /teardown
  teardown prestop --copy-to /teardown

  # As the preStop command
  /teardown/teardown prestop \
    --on-remove '{port: 8080, path: /decommission, until: {path: /state, equals: empty}}' \
    --on-restart '{port: 8080, path: /flush}'`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return o.run(cmd) },
	}
	flags := cmd.Flags()
	flags.StringVar(&o.onRemove, "on-remove", "", "the `hook` for a scale-in or a deleted StatefulSet")
	flags.StringVar(&o.onRestart, "on-restart", "", "the `hook` for a rollout, an eviction or a deleted pod")
	flags.StringVar(&o.host, "host", "", "the `address` to call (default $POD_IP, else that of the host name)")
	flags.StringVar(&o.secretDir, "secret-dir", "/var/run/secrets/"+config.HookSecret, "the `directory` where the hooks' Secret is mounted")
	flags.DurationVar(&o.retryFor, "retry-for", 10*time.Second, "how long to retry what keeps failing")
	flags.StringVar(&o.logTo, "log-to", "", "also write progress and errors to a `file`; /proc/1/fd/1 is the container's log")
	flags.StringVar(&o.copyTo, "copy-to", "", "copy this program into a `directory`, and do nothing else")
	cmd.MarkFlagsOneRequired("on-remove", "on-restart", "copy-to")
	cmd.MarkFlagsMutuallyExclusive("copy-to", "on-remove")
	cmd.MarkFlagsMutuallyExclusive("copy-to", "on-restart")
	return cmd
}

func (o prestopOptions) run(cmd *cobra.Command) error {
	if o.copyTo != "" {
		target, err := prestop.CopySelf(o.copyTo)
		if err != nil {
			return fmt.Errorf("copying the program: %w", err)
		}
		_, err = fmt.Fprintln(cmd.OutOrStdout(), "copied to", target)
		return err
	}
	// The kubelet's Event says only that the hook failed. A log that cannot be opened must not stop the drain.
	log := io.Discard
	if file, err := os.OpenFile(o.logTo, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600); err == nil {
		defer func() { _ = file.Close() }()
		log = file
	} else if o.logTo != "" {
		cmd.PrintErrln("--log-to:", err)
	}
	err := o.drain(cmd.Context(), io.MultiWriter(cmd.OutOrStdout(), log))
	if err != nil {
		_, _ = fmt.Fprintln(log, "teardown prestop failed:", err)
	}
	return err
}

func (o prestopOptions) drain(ctx context.Context, log io.Writer) (err error) {
	stop := prestop.Stop{RetryFor: o.retryFor, Log: log}
	if stop.OnRemove, err = parseHookFlag("on-remove", o.onRemove); err != nil {
		return err
	}
	if stop.OnRestart, err = parseHookFlag("on-restart", o.onRestart); err != nil {
		return err
	}
	if stop.Secret, err = prestop.ReadSecret(o.secretDir); err != nil {
		return err
	}
	hostname, _ := os.Hostname() // without one, the errors below ask for the variables
	stop.Pod = cmp.Or(os.Getenv("POD_NAME"), hostname)
	addresses, err := net.DefaultResolver.LookupNetIP(ctx, "ip", cmp.Or(o.host, os.Getenv("POD_IP"), hostname))
	if err != nil {
		return fmt.Errorf("finding the pod's address: %w; set POD_IP from status.podIP, or pass --host", err)
	}
	stop.IP = addresses[0].Unmap()
	stop.Namespace, stop.Read = ownStatefulSets()
	return stop.Run(ctx)
}

func parseHookFlag(flag, text string) (*config.Hook, error) {
	if text == "" {
		return nil, nil
	}
	// The ceilings protect the shared function. Here only the pod itself waits.
	limits := config.DefaultLimits()
	limits.MaxHookTimeout = limits.MaxTimeout
	hook, err := config.ParseHook(text, limits)
	if err != nil {
		return nil, fmt.Errorf("--%s: %w", flag, err)
	}
	return &hook, nil
}

// ownStatefulSets leaves a failure to connect to the read, so that the pod is drained all the same.
func ownStatefulSets() (string, prestop.ReadStatefulSet) {
	kubeconfig := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(clientcmd.NewDefaultClientConfigLoadingRules(), &clientcmd.ConfigOverrides{})
	namespace, _, _ := kubeconfig.Namespace() // fails only when ClientConfig does
	return namespace, func(ctx context.Context, name string) (*appsv1.StatefulSet, error) {
		rest, err := kubeconfig.ClientConfig()
		if err != nil {
			return nil, fmt.Errorf("the pod needs its service account's token mounted: %w", err)
		}
		client, err := appsclient.NewForConfig(rest)
		if err != nil {
			return nil, err
		}
		return client.StatefulSets(namespace).Get(ctx, name, metav1.GetOptions{})
	}
}
