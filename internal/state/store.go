// Package state keeps what a restart must not lose, as ConfigMaps in the function's
// own namespace: open teardowns, the last good policies, and where finalizers are.
package state

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"knative.dev/pkg/logging"

	"teardown/internal/planner"
)

// ErrTaken means that another replica stored the teardown first, or a pod of it that ours lacks. Load gives its record.
var ErrTaken = errors.New("the teardown has been stored by another replica")

// State is all that is stored about one namespace.
type State struct {
	Teardowns []planner.Record
	Policies  []KeptPolicy
	Finalized []schema.GroupKind
}

func (s State) entries() []entry {
	var entries []entry
	for _, record := range s.Teardowns {
		entries = append(entries, entry{Teardown: &record})
	}
	for _, policy := range s.Policies {
		entries = append(entries, entry{Policy: &policy})
	}
	if len(s.Finalized) > 0 {
		entries = append(entries, entry{Finalized: slices.Sorted(slices.Values(kindNames(s.Finalized)))})
	}
	return entries
}

func (s *State) add(e entry) {
	if e.Teardown != nil {
		s.Teardowns = append(s.Teardowns, *e.Teardown)
	}
	if e.Policy != nil {
		s.Policies = append(s.Policies, *e.Policy)
	}
	for _, name := range e.Finalized {
		s.Finalized = append(s.Finalized, schema.ParseGroupKind(name))
	}
}

// Store reads and writes one namespace's state. It writes only what has changed since
// it last loaded or saved, and merges that with what other writers have stored
// meanwhile. One goroutine may use it at a time.
type Store struct {
	configMaps typedcorev1.ConfigMapInterface
	namespace  string
	uid        types.UID
	pages      map[string]page
	// ended holds, by name, the teardowns that another writer has finished and the
	// caller has not. They are never stored again.
	ended  map[string]entry
	behind bool
}

// page is a ConfigMap as the caller knows it.
type page struct {
	kind kind
	// resourceVersion is the last of which the caller has seen the whole content.
	resourceVersion string
	// entry is what the caller last loaded or saved.
	entry entry
	// fingerprint is empty for one that is of no use, which the next save replaces or removes.
	fingerprint string
	// newer is set for one of a later release, which no save touches.
	newer bool
}

func pageOf(e entry, resourceVersion string) page {
	kind, _ := e.identity()
	return page{kind: kind, resourceVersion: resourceVersion, entry: e, fingerprint: e.fingerprint()}
}

func (p page) usable() bool { return p.fingerprint != "" }

// NewStore returns the store of a namespace. configMaps are those of the function's own.
func NewStore(configMaps typedcorev1.ConfigMapInterface, namespace string, uid types.UID) *Store {
	return &Store{configMaps: configMaps, namespace: namespace, uid: uid, pages: map[string]page{}, ended: map[string]entry{}}
}

// Behind reports whether a save has met another writer's work since the last load.
func (b *Store) Behind() bool { return b.behind }

// Load reads the state. An entry that cannot be read is logged and left out.
func (b *Store) Load(ctx context.Context) (State, error) { return b.Reload(ctx, State{}) }

// Reload is Load for a caller that has state of its own, and returns the two merged.
// The caller must go on from the result, since the next save takes it as known.
func (b *Store) Reload(ctx context.Context, own State) (State, error) {
	list, err := b.configMaps.List(ctx, metav1.ListOptions{LabelSelector: kindLabel + "," + namespaceLabel + "=" + b.namespace})
	if err != nil {
		return State{}, fmt.Errorf("loading stored state: %w", err)
	}
	before := b.pages
	b.pages, b.behind = make(map[string]page, len(list.Items)), false
	for i := range list.Items {
		b.pages[list.Items[i].Name] = b.open(ctx, &list.Items[i])
	}
	var state State
	taken := map[string]bool{}
	for _, ours := range b.stamp(own.entries()) {
		name := ours.name(b.namespace)
		stored, exists := b.pages[name]
		if stored.usable() {
			ours = catchUp(before[name], ours, stored.entry)
		} else if !exists && sameTeardown(before[name].entry, ours) {
			b.ended[name] = ours
		}
		state.add(ours)
		taken[name] = true
	}
	for i := range list.Items {
		if name := list.Items[i].Name; !taken[name] {
			state.add(b.pages[name].entry)
		}
	}
	return state, nil
}

func (b *Store) open(ctx context.Context, cm *corev1.ConfigMap) page {
	e, err := decode(cm)
	if err != nil {
		logging.FromContext(ctx).Warnw("Ignoring a stored ConfigMap", "name", cm.Name, "error", err)
	}
	if err != nil || e.NamespaceUID != b.uid {
		return page{kind: kind(cm.Labels[kindLabel]), resourceVersion: cm.ResourceVersion, newer: errors.As(err, new(newerError))}
	}
	return pageOf(e, cm.ResourceVersion)
}

func (b *Store) stamp(entries []entry) []entry {
	for i := range entries {
		entries[i].Version, entries[i].NamespaceUID = formatVersion, b.uid
	}
	return entries
}

// SaveTeardowns stores the records that need it, and removes the others that were loaded or saved.
func (b *Store) SaveTeardowns(ctx context.Context, records []planner.Record) error {
	entries := slices.DeleteFunc(State{Teardowns: records}.entries(), func(e entry) bool { return !e.Teardown.Stored() })
	maps.DeleteFunc(b.ended, func(_ string, ended entry) bool {
		return !slices.ContainsFunc(entries, func(e entry) bool { return sameTeardown(e, ended) })
	})
	return b.save(ctx, teardownKind, entries)
}

// SavePolicies stores these policies, and removes the others that were loaded or saved.
func (b *Store) SavePolicies(ctx context.Context, policies []KeptPolicy) error {
	return b.save(ctx, policyKind, State{Policies: policies}.entries())
}

// SaveFinalized stores the kinds to search for our finalizers, so that they can be
// taken off even after the policy that placed them, or the namespace's label, has gone.
func (b *Store) SaveFinalized(ctx context.Context, kinds []schema.GroupKind) error {
	return b.save(ctx, finalizersKind, State{Finalized: kinds}.entries())
}

// Clear removes all that Load found, and loads again if some of it has changed since.
func (b *Store) Clear(ctx context.Context) error {
	for range onConflict.Steps {
		if err := errors.Join(b.SaveTeardowns(ctx, nil), b.SavePolicies(ctx, nil), b.SaveFinalized(ctx, nil)); err != nil || !b.behind {
			return err
		}
		if _, err := b.Load(ctx); err != nil {
			return err
		}
	}
	return fmt.Errorf("removing the stored state of %s: another writer keeps changing it", b.namespace)
}

func (b *Store) save(ctx context.Context, of kind, entries []entry) error {
	var errs []error
	obsolete := maps.Clone(b.pages)
	for _, e := range b.stamp(entries) {
		name := e.name(b.namespace)
		delete(obsolete, name)
		if known := b.pages[name]; !known.newer && known.fingerprint != e.fingerprint() && !sameTeardown(b.ended[name], e) {
			errs = append(errs, b.write(ctx, name, e))
		}
	}
	for name, known := range obsolete {
		if known.kind == of && !known.newer {
			errs = append(errs, b.remove(ctx, name))
		}
	}
	return errors.Join(errs...)
}
