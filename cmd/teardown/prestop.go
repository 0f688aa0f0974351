package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"teardown/config"
	"teardown/internal/prestop"
)

// noCall is the value of a hook's flag that asks for nothing.
const noCall = "none"

var hookFlags = []struct {
	cause prestop.Cause
	usage string
}{
	{prestop.Removed, "the `hook` for a scale-in that keeps at least one pod"},
	{prestop.Paused, "the `hook` for a scale to zero"},
	{prestop.Restarted, "the `hook` for a rollout, an eviction or a deleted pod"},
	{prestop.Deleted, "the `hook` for a deleted StatefulSet or namespace"},
	{prestop.Unknown, "the `hook` for when the StatefulSet cannot be read, or the pod has none"},
}

type prestopOptions struct {
	host, secretDir string
	retryFor        time.Duration
	logTo, copyTo   string
}

func newPrestopCommand() *cobra.Command {
	var o prestopOptions
	cmd := &cobra.Command{
		Use:   "prestop",
		Short: "Drain a StatefulSet's pod from its own preStop hook",
		Long: `Drain a StatefulSet's pod from its own preStop hook.

It reads the pod's StatefulSet, makes the call that fits why the pod is stopping,
and waits for the drain. Each hook is YAML, written like the drain field of a
rule's stage: one step or a list, without when, once, peer and container. A step's
exec runs as a process in this container. Without its flag, or with the hook
"none", a case gets no call.

A port must be a number, onFailure has no effect, and the first step that fails ends
the list. The Secret needs no ports and paths here. The pod's name is $POD_NAME, else
the host name: set it and $POD_IP if the pod uses hostNetwork or setHostnameAsFQDN.`,
		Example: `  # In an init container, with an emptyDir at /teardown
  teardown prestop --copy-to /teardown

  # As the preStop command. Only a scale-in decommissions the member.
  /teardown/teardown prestop \
    --on-remove '{port: 8080, path: /decommission, until: {path: /state, equals: empty}}' \
    --on-restart '{port: 8080, path: /flush}'`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return o.run(cmd) },
	}
	flags := cmd.Flags()
	flags.StringVar(&o.host, "host", "", "the `address` to call (default $POD_IP, else that of the host name)")
	flags.StringVar(&o.secretDir, "secret-dir", "/var/run/secrets/"+config.HookSecret, "the `directory` where the hooks' Secret is mounted")
	flags.DurationVar(&o.retryFor, "retry-for", 10*time.Second, "how long to retry what keeps failing")
	flags.StringVar(&o.logTo, "log-to", "", "also write progress and errors to a `file`; /proc/1/fd/1 is the container's log")
	flags.StringVar(&o.copyTo, "copy-to", "", "copy this program into a `directory`, and do nothing else")
	oneOf := []string{"copy-to"}
	for _, flag := range hookFlags {
		flags.String(flag.cause.Flag(), "", flag.usage)
		cmd.MarkFlagsMutuallyExclusive("copy-to", flag.cause.Flag())
		oneOf = append(oneOf, flag.cause.Flag())
	}
	cmd.MarkFlagsOneRequired(oneOf...)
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
	err := o.drain(cmd.Context(), cmd.Flags(), io.MultiWriter(cmd.OutOrStdout(), log))
	if err != nil {
		_, _ = fmt.Fprintln(log, "teardown prestop failed:", err)
	}
	return err
}

func (o prestopOptions) drain(ctx context.Context, flags *pflag.FlagSet, log io.Writer) (err error) {
	stop := prestop.Stop{RetryFor: o.retryFor, Log: log}
	if stop.Hooks, err = parseHookFlags(flags); err != nil {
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
	if stop.PodIP, err = netip.ParseAddr(os.Getenv("POD_IP")); err != nil && o.host == "" {
		stop.PodIP = stop.IP
	}
	stop.Namespace, stop.Cluster = prestop.Connect()
	return stop.Run(ctx)
}

func parseHookFlags(flags *pflag.FlagSet) (map[prestop.Cause][]config.Hook, error) {
	hooks := map[prestop.Cause][]config.Hook{}
	for _, flag := range hookFlags {
		if text := flags.Lookup(flag.cause.Flag()).Value.String(); text != "" && text != noCall {
			steps, err := prestop.ParseSteps(text)
			if err != nil {
				return nil, fmt.Errorf("--%s: %w", flag.cause.Flag(), err)
			}
			hooks[flag.cause] = steps
		}
	}
	return hooks, nil
}
