// Package store keeps what a restart must not lose, as ConfigMaps in the function's
// own namespace: open teardowns, the last good policies, and where finalizers are.
package store

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	corev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"knative.dev/pkg/logging"

	"teardown/internal/plan"
)

const requestTimeout = 30 * time.Second

// ErrTaken means that another replica stored the teardown first. Load gives its record.
var ErrTaken = errors.New("the teardown has been stored by another replica")

// State is all that is stored about one namespace.
type State struct {
	Teardowns []plan.Record
	Policies  []Policy
	Finalized []schema.GroupKind
}

// Book reads and writes one namespace's state. It writes only what has changed
// since it last loaded or saved. One goroutine may use it at a time.
type Book struct {
	configMaps corev1.ConfigMapInterface
	namespace  string
	uid        types.UID
	pages      map[string]page
}

// page is a ConfigMap that is known to exist.
type page struct {
	kind kind
	// fingerprint is empty for one that is of no use, which the next save replaces or removes.
	fingerprint string
	// newer is set for one of a later release, which no save touches.
	newer bool
}

// NewBook returns the book of a namespace. configMaps are those of the function's own.
func NewBook(configMaps corev1.ConfigMapInterface, namespace string, uid types.UID) *Book {
	return &Book{configMaps: configMaps, namespace: namespace, uid: uid, pages: map[string]page{}}
}

// Load reads the state. An entry that cannot be read is logged and left out.
func (b *Book) Load(ctx context.Context) (State, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	list, err := b.configMaps.List(ctx, metav1.ListOptions{LabelSelector: kindLabel + "," + namespaceLabel + "=" + b.namespace})
	if err != nil {
		return State{}, fmt.Errorf("loading stored state: %w", err)
	}
	var state State
	clear(b.pages)
	for i := range list.Items {
		cm := &list.Items[i]
		e, err := decode(cm)
		if err != nil {
			logging.FromContext(ctx).Warnw("Ignoring a stored ConfigMap", "name", cm.Name, "error", err)
		}
		if err != nil || e.NamespaceUID != b.uid {
			b.pages[cm.Name] = page{kind: kind(cm.Labels[kindLabel]), newer: errors.As(err, new(newerError))}
			continue
		}
		kind, _ := e.identity()
		b.pages[cm.Name] = page{kind: kind, fingerprint: e.fingerprint()}
		if e.Teardown != nil {
			state.Teardowns = append(state.Teardowns, *e.Teardown)
		}
		if e.Policy != nil {
			state.Policies = append(state.Policies, *e.Policy)
		}
		for _, name := range e.Finalized {
			state.Finalized = append(state.Finalized, schema.ParseGroupKind(name))
		}
	}
	return state, nil
}

// SaveTeardowns makes the records that need storing the only stored ones.
func (b *Book) SaveTeardowns(ctx context.Context, records []plan.Record) error {
	var entries []entry
	for i := range records {
		if records[i].Stored() {
			entries = append(entries, entry{Teardown: &records[i]})
		}
	}
	return b.save(ctx, teardownKind, entries)
}

// SavePolicies makes these the only stored policies.
func (b *Book) SavePolicies(ctx context.Context, policies []Policy) error {
	entries := make([]entry, len(policies))
	for i := range policies {
		entries[i] = entry{Policy: &policies[i]}
	}
	return b.save(ctx, policyKind, entries)
}

// SaveFinalized stores the kinds to search for our finalizers, so that they can be
// taken off even after the policy that placed them, or the namespace's label, has gone.
func (b *Book) SaveFinalized(ctx context.Context, kinds []schema.GroupKind) error {
	if len(kinds) == 0 {
		return b.save(ctx, finalizersKind, nil)
	}
	return b.save(ctx, finalizersKind, []entry{{Finalized: slices.Sorted(slices.Values(kindNames(kinds)))}})
}

// Clear removes all that Load found.
func (b *Book) Clear(ctx context.Context) error {
	return errors.Join(b.SaveTeardowns(ctx, nil), b.SavePolicies(ctx, nil), b.SaveFinalized(ctx, nil))
}

func (b *Book) save(ctx context.Context, of kind, entries []entry) error {
	var errs []error
	obsolete := maps.Clone(b.pages)
	for _, e := range entries {
		e.Version, e.NamespaceUID = formatVersion, b.uid
		name := e.name(b.namespace)
		delete(obsolete, name)
		if known := b.pages[name]; !known.newer && known.fingerprint != e.fingerprint() {
			errs = append(errs, b.write(ctx, e))
		}
	}
	for name, known := range obsolete {
		if known.kind == of && !known.newer {
			errs = append(errs, b.remove(ctx, name))
		}
	}
	return errors.Join(errs...)
}

func (b *Book) write(ctx context.Context, e entry) error {
	cm, err := e.encode(b.namespace)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	_, exists := b.pages[cm.Name]
	if exists {
		_, err = b.configMaps.Update(ctx, cm, metav1.UpdateOptions{})
	}
	if !exists || apierrors.IsNotFound(err) {
		_, err = b.configMaps.Create(ctx, cm, metav1.CreateOptions{})
	}
	if apierrors.IsAlreadyExists(err) {
		if e.Teardown != nil {
			return ErrTaken
		}
		_, err = b.configMaps.Update(ctx, cm, metav1.UpdateOptions{})
	}
	if err != nil {
		return fmt.Errorf("storing %s: %w", cm.Name, err)
	}
	kind, _ := e.identity()
	b.pages[cm.Name] = page{kind: kind, fingerprint: e.fingerprint()}
	return nil
}

func (b *Book) remove(ctx context.Context, name string) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	if err := b.configMaps.Delete(ctx, name, metav1.DeleteOptions{}); err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("removing %s: %w", name, err)
	}
	delete(b.pages, name)
	return nil
}

// Namespaces lists the namespaces that have anything stored.
func Namespaces(ctx context.Context, configMaps corev1.ConfigMapInterface) ([]string, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	list, err := configMaps.List(ctx, metav1.ListOptions{LabelSelector: kindLabel + "," + namespaceLabel})
	if err != nil {
		return nil, fmt.Errorf("listing stored state: %w", err)
	}
	names := make([]string, len(list.Items))
	for i := range list.Items {
		names[i] = list.Items[i].Labels[namespaceLabel]
	}
	slices.Sort(names)
	return slices.Compact(names), nil
}
