// Package policy works out which policy is in force: it reads the ConfigMaps, and
// lets the last good content stand in for one that is refused or lately deleted.
package policy

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"teardown/config"
	"teardown/internal/kube"
	"teardown/internal/ownership"
	"teardown/internal/planner"
)

// Selections are the two lists that between them find a policy's ConfigMaps.
var Selections = [...]metav1.ListOptions{
	{FieldSelector: "metadata.name=" + config.PolicyName},
	{LabelSelector: config.RulesLabel + "=true", FieldSelector: "metadata.name!=" + config.PolicyName},
}

// pageSize bounds the memory of a read: a ConfigMap can have a megabyte.
const pageSize = 8

// ConfigMap is what the function keeps of a policy ConfigMap.
type ConfigMap struct {
	config.Source
	UID             types.UID
	ResourceVersion string
	// Excess is set, and Data is not kept, if it would take its namespace over config.MaxPolicyBytes.
	Excess bool
	// Binary is set if it has binaryData, where kubectl puts a file that is not UTF-8.
	Binary bool
}

// Fetch is Read for the function, which holds no more of a namespace's policy than may be in force.
func Fetch(ctx context.Context, client *kube.Client, namespace string) ([]ConfigMap, error) {
	var used [len(Selections)]int
	return read(ctx, client, namespace, func(selection int, cm *corev1.ConfigMap) ConfigMap {
		kept := ConfigMap{Source: config.Source{Namespace: cm.Namespace, Name: cm.Name, Data: cm.Data}.WithoutExample(), UID: cm.UID, ResourceVersion: cm.ResourceVersion}
		kept.Binary = len(cm.BinaryData) > 0
		if size := kept.Size(); used[selection]+size <= config.MaxPolicyBytes {
			used[selection] += size
		} else {
			kept.Data, kept.Excess = nil, true
		}
		return kept
	})
}

// Read returns a namespace's policy ConfigMaps, uncached, config.PolicyName first.
func Read(ctx context.Context, client *kube.Client, namespace string) ([]corev1.ConfigMap, error) {
	return read(ctx, client, namespace, func(_ int, cm *corev1.ConfigMap) corev1.ConfigMap { return *cm })
}

func read[T any](ctx context.Context, client *kube.Client, namespace string, keep func(selection int, cm *corev1.ConfigMap) T) ([]T, error) {
	var found [len(Selections)][]T
	var group errgroup.Group
	for i, options := range Selections {
		group.Go(func() error {
			// It reads more than may be, so that the excess is refused by name.
			for options.Limit = pageSize; len(found[i]) <= config.MaxSources; {
				page, err := client.Core.ConfigMaps(namespace).List(ctx, options)
				if err != nil {
					return fmt.Errorf("reading the policy of %s: %w", namespace, err)
				}
				for j := range page.Items {
					found[i] = append(found[i], keep(i, &page.Items[j]))
				}
				if options.Continue = page.Continue; options.Continue == "" {
					break
				}
			}
			return nil
		})
	}
	err := group.Wait()
	return slices.Concat(found[:]...), err
}

// ForegroundKinds resolves the kinds under the foreground key. It returns an event
// for each that a person typed and the cluster does not have.
func ForegroundKinds(mapper *kube.RESTMapper, policy config.Policy, namespace ownership.Ref) ([]schema.GroupKind, []planner.Event, error) {
	var kinds []schema.GroupKind
	var events []planner.Event
	for _, typed := range policy.Foreground {
		resource, err := mapper.Named(typed)
		switch {
		case err != nil && !errors.Is(err, kube.ErrNotServed):
			return nil, nil, err
		case err == nil && resource.Namespaced && resource.Kind.GroupKind() != ownership.Pod:
			kinds = append(kinds, resource.Kind.GroupKind())
		default:
			if _, written := policy.Origins[config.KeyForeground]; written {
				events = append(events, planner.Event{Reason: planner.NotHeld, Object: namespace, Message: fmt.Sprintf(
					"%s lists %q, which is no namespaced kind of owner in this cluster. Write it as for kubectl get, such as deployments.apps.", config.KeyForeground, typed)})
			}
		}
	}
	return kinds, events, nil
}
