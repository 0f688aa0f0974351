package state

import (
	"context"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/pager"
)

// surveyPageSize bounds the memory that one page of large entries takes.
const surveyPageSize = 32

// Overview is what is stored about a namespace, in as little memory as will do.
type Overview struct {
	// UID is the namespace's that Policies were stored for.
	UID      types.UID
	Policies []KeptPolicy
	// More is set if anything else is stored, or anything that cannot be used.
	More bool
}

// Survey reads all that is stored, by namespace.
func Survey(ctx context.Context, configMaps typedcorev1.ConfigMapInterface) (map[string]Overview, error) {
	pages := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		return configMaps.List(ctx, options)
	})
	pages.PageSize, pages.PageBufferSize = surveyPageSize, 0
	all := map[string]Overview{}
	err := pages.EachListItem(ctx, metav1.ListOptions{LabelSelector: kindLabel + "," + NamespaceLabel}, func(item runtime.Object) error {
		cm := item.(*corev1.ConfigMap)
		overview := all[cm.Labels[NamespaceLabel]]
		if e, err := decode(cm); err == nil && e.Policy != nil && (overview.Policies == nil || overview.UID == e.NamespaceUID) {
			e.Policy.Source = e.Policy.Source.WithoutExample()
			overview.UID, overview.Policies = e.NamespaceUID, append(overview.Policies, *e.Policy)
		} else {
			overview.More = true
		}
		all[cm.Labels[NamespaceLabel]] = overview
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("listing stored state: %w", err)
	}
	return all, nil
}

// Namespaces lists the namespaces that have anything stored.
func Namespaces(ctx context.Context, configMaps typedcorev1.ConfigMapInterface) ([]string, error) {
	all, err := Survey(ctx, configMaps)
	return slices.Sorted(maps.Keys(all)), err
}
