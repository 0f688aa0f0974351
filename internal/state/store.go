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
	if e.Policy != nil {
		s.Policies = append(s.Policies, *e.Policy)
	}
	for _, name := range e.Finalized {
		s.Finalized = append(s.Finalized, schema.ParseGroupKind(name))
	}
}

// Store reads and writes one namespace's state. It writes only what has changed since
// it last loaded or saved, and merges that with what other writers have stored
// meanwhile, unless it is a teardown. One goroutine may use it at a time.
type Store struct {
	// Writer is the value of WriterAnnotation.
	Writer string
	// ParallelWrites is how many records are written at once. One after another, a hundred outlast their claims on a busy API server.
	ParallelWrites int

	configMaps typedcorev1.ConfigMapInterface
	namespace  string
	uid        types.UID
	pages      map[string]page
	behind     bool
	// saved names the records that the last save has written or removed.
	saved []planner.TeardownKey
}

// page is a ConfigMap as the caller knows it.
type page struct {
	kind kind
	// resourceVersion is the last of which the caller has seen the whole content.
	resourceVersion string
	// entry is what the caller last loaded or saved.
	entry entry
	// usable is not set for one that the next save replaces or removes.
	usable bool
	// migrated is what such a one held, if it is a teardown of an earlier format.
	migrated *planner.Record
	// newer is set for one of a later release, which no save touches.
	newer bool
}

func pageOf(e entry, resourceVersion string) page {
	kind, _ := e.identity()
	return page{kind: kind, resourceVersion: resourceVersion, entry: e, usable: true}
}

// outdatedBy reports whether an entry has to be written over the page.
func (p page) outdatedBy(e entry) bool {
	switch {
	case !p.usable:
		return !p.newer
	case e.Teardown != nil:
		return e.Teardown.AddsTo(p.entry.Teardown)
	default:
		return !e.sameContent(p.entry)
	}
}

// NewStore returns the store of a namespace. configMaps are those of the function's own.
func NewStore(configMaps typedcorev1.ConfigMapInterface, namespace string, uid types.UID) *Store {
	return &Store{configMaps: configMaps, namespace: namespace, uid: uid, pages: map[string]page{}}
}

// Behind reports whether a save has met another writer's work since the last load.
func (b *Store) Behind() bool { return b.behind }

// Load reads the state. An entry that cannot be read is logged and left out.
func (b *Store) Load(ctx context.Context) (State, error) {
	b.pages = map[string]page{}
	return b.Reload(ctx, State{})
}

// Reload is Load for a caller that has state of its own, and returns the two merged.
// The caller must go on from the result, since the next save takes it as known.
func (b *Store) Reload(ctx context.Context, own State) (State, error) {
	list, err := b.list(ctx)
	if err != nil {
		return State{}, err
	}
	before := b.pages
	b.pages, b.behind = make(map[string]page, len(list)), false
	names := make([]string, len(list))
	for i := range list {
		names[i] = list[i].Name
		if known := before[names[i]]; known.kind == teardownKind && known.resourceVersion == list[i].ResourceVersion {
			b.pages[names[i]] = known
		} else {
			b.pages[names[i]] = b.open(ctx, &list[i])
		}
	}
	state := State{Teardowns: b.reloadTeardowns(own.Teardowns, before, names)}
	taken := map[string]bool{}
	for _, ours := range b.stamp(State{Policies: own.Policies, Finalized: own.Finalized}.entries()) {
		name := ours.name(b.namespace)
		if stored := b.pages[name]; stored.usable {
			ours = catchUp(before[name], ours, stored.entry)
		}
		state.add(ours)
		taken[name] = true
	}
	for _, name := range names {
		if !taken[name] {
			state.add(b.pages[name].entry)
		}
	}
	return state, nil
}

func (b *Store) list(ctx context.Context) ([]corev1.ConfigMap, error) {
	list, err := b.configMaps.List(ctx, metav1.ListOptions{LabelSelector: kindLabel + "," + NamespaceLabel + "=" + b.namespace})
	if err != nil {
		return nil, fmt.Errorf("loading stored state: %w", err)
	}
	return list.Items, nil
}

func (b *Store) open(ctx context.Context, cm *corev1.ConfigMap) page {
	e, err := decode(cm)
	if err != nil {
		logging.FromContext(ctx).Warnw("Ignoring a stored ConfigMap", "name", cm.Name, "error", err)
	}
	if err != nil || e.NamespaceUID != b.uid {
		return page{kind: kind(cm.Labels[kindLabel]), resourceVersion: cm.ResourceVersion, newer: errors.As(err, new(newerError))}
	}
	if e.Teardown != nil && e.Version < formatVersion {
		return page{kind: teardownKind, resourceVersion: cm.ResourceVersion, migrated: e.Teardown}
	}
	return pageOf(e, cm.ResourceVersion)
}

func (b *Store) stamp(entries []entry) []entry {
	for i := range entries {
		if entries[i].Version, entries[i].NamespaceUID = firstVersion, b.uid; entries[i].Teardown != nil {
			entries[i].Version = formatVersion
		}
	}
	return entries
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
		err := errors.Join(b.SaveTeardowns(ctx, nil), b.SavePolicies(ctx, nil), b.SaveFinalized(ctx, nil))
		if !errors.Is(err, ErrTaken) && (err != nil || !b.behind) {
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
		if b.pages[name].outdatedBy(e) {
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
