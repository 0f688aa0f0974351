// Package live is how the commands reach a cluster. They read it with the function's
// own loader, but with their user's rights.
package live

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
	"k8s.io/utils/clock"

	"teardown/config"
	"teardown/internal/kube"
	"teardown/internal/lint"
	"teardown/internal/ownership"
	"teardown/internal/policy"
	"teardown/internal/reconciler"
)

// Connection is a client, and what the caller can learn of the install.
type Connection struct {
	*kube.Client
	Config *rest.Config
	// Settings are the function's own, where the caller may read its pod.
	Settings config.Settings
	Clock    clock.Clock

	defaults *policy.Defaults
}

// Connect reads the function's settings over the given ones.
func Connect(ctx context.Context, connection *rest.Config, settings config.Settings, clock clock.Clock) (*Connection, error) {
	client, err := kube.NewClient(connection, settings.QPS)
	if err != nil {
		return nil, err
	}
	c := &Connection{Client: client, Config: connection, Settings: settings, Clock: clock}
	function, err := c.Function(ctx)
	if err != nil {
		return nil, err
	}
	if len(function.Pods) > 0 {
		// That is what a pod without the variable runs.
		settings.Gate = config.DefaultSettings().Gate
	}
	// A value that does not parse keeps the function from starting, and must not stop a release too.
	if own, err := Settings(settings, function.Variable); err == nil {
		c.Settings = own
	}
	c.defaults = policy.NewDefaults(client, c.Settings, clock)
	c.defaults.ReadOnly = true
	return c, nil
}

// Environment is what a loader needs.
func (c *Connection) Environment() reconciler.Environment {
	return reconciler.Environment{Settings: c.Settings, Client: c.Client, Defaults: c.defaults, Clock: c.Clock}
}

// FunctionPods is the function's pods that are not terminating.
type FunctionPods struct {
	// Visible is false for a caller who may not list them.
	Visible     bool
	Pods, Ready []corev1.Pod
	// ReadySince is when the last of Ready became so.
	ReadySince time.Time
}

// Function reads the function's pods.
func (c *Connection) Function(ctx context.Context) (FunctionPods, error) {
	list, err := c.Core.Pods(c.Settings.SystemNamespace).List(ctx, metav1.ListOptions{LabelSelector: lint.FunctionSelector})
	if apierrors.IsForbidden(err) {
		return FunctionPods{}, nil
	} else if err != nil {
		return FunctionPods{}, fmt.Errorf("reaching the cluster: %w", err)
	}
	f := FunctionPods{Visible: true, Pods: slices.DeleteFunc(list.Items, func(pod corev1.Pod) bool { return pod.DeletionTimestamp != nil })}
	for _, pod := range f.Pods {
		for _, condition := range pod.Status.Conditions {
			if condition.Type == corev1.PodReady && condition.Status == corev1.ConditionTrue {
				f.Ready = append(f.Ready, pod)
				f.ReadySince = slices.MaxFunc([]time.Time{f.ReadySince, condition.LastTransitionTime.Time}, time.Time.Compare)
			}
		}
	}
	return f, nil
}

// Down reports whether the function is known to have no Ready pod.
func (f FunctionPods) Down() bool { return f.Visible && len(f.Ready) == 0 }

// Variable returns a literal value of the function's environment, or "".
func (f FunctionPods) Variable(name string) string {
	for _, pod := range slices.Concat(f.Ready, f.Pods) {
		for _, variable := range pod.Spec.Containers[0].Env {
			if variable.Name == name {
				return variable.Value
			}
		}
	}
	return ""
}

// Labelled lists the namespaces that carry the mode label, by name.
func (c *Connection) Labelled(ctx context.Context) ([]*ownership.Object, error) {
	list, err := c.Core.Namespaces().List(ctx, metav1.ListOptions{LabelSelector: config.ModeLabel})
	if err != nil {
		return nil, fmt.Errorf("listing the namespaces that have opted in: %w", err)
	}
	labelled := make([]*ownership.Object, len(list.Items))
	for i := range list.Items {
		labelled[i] = ownership.NewObject(ownership.Namespace.WithVersion("v1"), &list.Items[i])
	}
	return labelled, nil
}

// Names returns the given namespace or, given "", those that carry the mode label.
func (c *Connection) Names(ctx context.Context, namespace string) (names []string, _ error) {
	if namespace != "" {
		return []string{namespace}, nil
	}
	labelled, err := c.Labelled(ctx)
	for _, o := range labelled {
		names = append(names, o.Name)
	}
	return names, err
}

// Resolve turns kubectl's TYPE[.GROUP] and a name into a reference without a UID.
func (c *Connection) Resolve(kind, name string) (ownership.Ref, error) {
	resource, err := c.RESTMapper.Named(schema.ParseGroupKind(kind))
	if version, _ := schema.ParseKindArg(kind); errors.Is(err, kube.ErrNotServed) && version != nil && strings.HasPrefix(version.Version, "v") {
		resource, err = c.RESTMapper.Named(version.GroupKind())
	}
	switch {
	case errors.Is(err, kube.ErrNotServed):
		return ownership.Ref{}, fmt.Errorf("the cluster has no resource type %q", kind)
	case err != nil:
		return ownership.Ref{}, err
	case !resource.Namespaced && resource.Kind.GroupKind() != ownership.Namespace:
		return ownership.Ref{}, fmt.Errorf("a %s is in no namespace; name a namespace, or an object in one", resource.Kind.Kind)
	}
	return ownership.Ref{APIVersion: resource.Kind.GroupVersion().String(), Kind: resource.Kind.Kind, Name: name}, nil
}
