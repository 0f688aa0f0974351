package state

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"teardown/internal/planner"
)

// ErrTaken means that another writer has changed a record since it was read. Reload, and plan again.
var ErrTaken = errors.New("another replica has changed the teardown's record")

// TakenError is an ErrTaken that names the records which were written or removed all the same.
type TakenError struct{ Stored []planner.TeardownKey }

func (TakenError) Error() string { return ErrTaken.Error() }
func (TakenError) Unwrap() error { return ErrTaken }

// ErrNotStored is any other failure to write a record, or to confirm it. The write may have gone through.
var ErrNotStored = errors.New("could not store")

// SaveTeardowns stores the records that have changed, and removes the others that were loaded or saved.
// Each write has the version that was read as its precondition, and one that fails stops no other.
func (b *Store) SaveTeardowns(ctx context.Context, records []planner.Record) error {
	var changed, obsolete []recordWrite
	wanted := map[string]bool{}
	for _, e := range b.stamp(State{Teardowns: records}.entries()) {
		name := e.name(b.namespace)
		if wanted[name] = e.Teardown.Stored; wanted[name] && b.pages[name].outdatedBy(e) {
			changed = append(changed, recordWrite{name: name, entry: e})
		}
	}
	b.saved = nil
	err := b.writeAll(ctx, changed)
	for _, name := range slices.Sorted(maps.Keys(b.pages)) {
		// A migrated record is the only copy until its successor is stored.
		if known := b.pages[name]; known.kind == teardownKind && !wanted[name] && !known.newer && (known.migrated == nil || err == nil) {
			obsolete = append(obsolete, recordWrite{name: name, entry: known.entry, remove: true})
		}
	}
	if err = errors.Join(err, b.writeAll(ctx, obsolete)); errors.Is(err, ErrTaken) {
		return TakenError{b.saved}
	}
	return err
}

// recordWrite is one request of a save, and its result.
type recordWrite struct {
	name    string
	entry   entry
	remove  bool
	version string
	err     error
}

func (b *Store) writeAll(ctx context.Context, writes []recordWrite) (err error) {
	var sending errgroup.Group
	sending.SetLimit(max(b.ParallelWrites, 1))
	for i := range writes {
		sending.Go(func() error {
			writes[i].version, writes[i].err = b.send(ctx, writes[i])
			return nil
		})
	}
	_ = sending.Wait()
	for _, w := range writes {
		switch {
		case w.err != nil:
			err = errors.Join(err, takenOr(w.name, w.err))
			continue
		case w.remove:
			delete(b.pages, w.name)
		default:
			b.pages[w.name] = pageOf(w.entry, w.version)
		}
		if w.entry.Teardown != nil {
			b.saved = append(b.saved, w.entry.Teardown.Key)
		}
	}
	return err
}

func (b *Store) send(ctx context.Context, w recordWrite) (version string, err error) {
	if read := b.pages[w.name].resourceVersion; w.remove {
		err = b.configMaps.Delete(ctx, w.name, *metav1.NewRVDeletionPrecondition(read))
	} else {
		version, err = b.put(ctx, w.entry, read)
	}
	now, known := b.afterLostReply(ctx, w.name, err)
	if known && ((w.remove && now.resourceVersion == "") || (!w.remove && now.usable && now.entry.sameContent(w.entry))) {
		return now.resourceVersion, nil
	}
	return version, err
}

// afterLostReply reads what a write that got no clear answer has left. Were it taken for
// another replica's, nobody would report what it began or ended.
func (b *Store) afterLostReply(ctx context.Context, name string, failure error) (_ page, known bool) {
	if failure == nil || overtaken(failure) || apierrors.IsForbidden(failure) {
		return page{}, false
	}
	now, err := b.get(ctx, name)
	return now, err == nil
}

func takenOr(name string, err error) error {
	if apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) || (apierrors.IsNotFound(err) && !namespaceMissing(err)) {
		return ErrTaken
	}
	return fmt.Errorf("%w %s: %w", ErrNotStored, name, err)
}

func namespaceMissing(err error) bool {
	var status apierrors.APIStatus
	return errors.As(err, &status) && status.Status().Details != nil && status.Status().Details.Kind == "namespaces"
}

// reloadTeardowns keeps the caller's records, but for those that another writer has changed or removed.
func (b *Store) reloadTeardowns(own []planner.Record, before map[string]page, names []string) (records []planner.Record) {
	changed := func(name string) bool {
		was, is := before[name], b.pages[name]
		return was.resourceVersion != is.resourceVersion && (is.usable || (was.usable && is.resourceVersion == ""))
	}
	for _, e := range (State{Teardowns: own}).entries() {
		if !changed(e.name(b.namespace)) {
			records = append(records, *e.Teardown)
		}
	}
	for _, name := range names {
		if stored := b.pages[name].entry.Teardown; stored != nil && changed(name) {
			records = append(records, *stored)
		}
	}
	for _, name := range names {
		if page := b.pages[name]; page.migrated != nil && page.resourceVersion != before[name].resourceVersion {
			records = absorb(records, page.migrated)
		}
	}
	return records
}

// Confirm returns ErrTaken if another writer has begun a pod that the caller has not seen. A disruption budget
// may span groups, whose records no one precondition guards. Of two replicas that both write and then confirm, one sees the other.
func (b *Store) Confirm(ctx context.Context) error {
	list, err := b.list(ctx)
	if err != nil {
		return fmt.Errorf("%w a drain safely: %w", ErrNotStored, err)
	}
	for i := range list {
		known := b.pages[list[i].Name]
		if known.resourceVersion == list[i].ResourceVersion {
			continue
		}
		if theirs := b.open(ctx, &list[i]).entry.Teardown; theirs != nil && beginsMore(theirs, known.entry.Teardown) {
			return TakenError{b.saved}
		}
	}
	return nil
}

func beginsMore(theirs, known *planner.Record) bool {
	for uid, member := range theirs.Pods {
		going := slices.Contains([]planner.Phase{planner.Draining, planner.Stopping}, member.Phase)
		if member.Requested() && going && (known == nil || known.Pods[uid].Began.IsZero()) {
			return true
		}
	}
	return false
}
