package state

import (
	"context"
	"errors"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"teardown/internal/planner"
)

// ErrTaken means that another writer has changed a record since it was read. Reload, and plan again.
var ErrTaken = errors.New("another replica has changed the teardown's record")

// TakenError is an ErrTaken that names the records which were written or removed before it.
type TakenError struct{ Stored []planner.TeardownKey }

func (TakenError) Error() string { return ErrTaken.Error() }
func (TakenError) Unwrap() error { return ErrTaken }

// ErrNotStored is any other failure to write a record, or to confirm it. The write may have gone through.
var ErrNotStored = errors.New("could not store")

// SaveTeardowns stores the records that have changed, and removes the others that were loaded or saved.
// Each write has the version that was read as its precondition.
func (b *Store) SaveTeardowns(ctx context.Context, records []planner.Record) error {
	var errs []error
	var stored []planner.TeardownKey
	wanted := map[string]bool{}
	for _, e := range b.stamp(State{Teardowns: records}.entries()) {
		name := e.name(b.namespace)
		if wanted[name] = e.Teardown.Stored; !wanted[name] || !b.pages[name].outdatedBy(e) {
			continue
		}
		version, err := b.put(ctx, e, b.pages[name].resourceVersion)
		if now, known := b.afterLostReply(ctx, name, err); known && now.usable && now.entry.sameContent(e) {
			version, err = now.resourceVersion, nil
		}
		if err = takenOr(name, err); err == nil {
			b.pages[name], stored = pageOf(e, version), append(stored, e.Teardown.Key)
		} else if errors.Is(err, ErrTaken) {
			// The plan is void, and further writes would only void the other replica's too.
			return TakenError{stored}
		}
		errs = append(errs, err)
	}
	written := errors.Join(errs...) == nil
	for name, known := range b.pages {
		// A migrated record is the only copy until its successor is stored.
		if known.kind != teardownKind || wanted[name] || known.newer || (known.migrated != nil && !written) {
			continue
		}
		err := b.configMaps.Delete(ctx, name, *metav1.NewRVDeletionPrecondition(known.resourceVersion))
		if now, known := b.afterLostReply(ctx, name, err); known && now.resourceVersion == "" {
			err = nil
		}
		if err = takenOr(name, err); err == nil {
			if delete(b.pages, name); known.entry.Teardown != nil {
				stored = append(stored, known.entry.Teardown.Key)
			}
		} else if errors.Is(err, ErrTaken) {
			return TakenError{stored}
		}
		errs = append(errs, err)
	}
	return errors.Join(errs...)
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
	switch {
	case err == nil:
		return nil
	case apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) || (apierrors.IsNotFound(err) && !namespaceMissing(err)):
		return ErrTaken
	default:
		return fmt.Errorf("%w %s: %w", ErrNotStored, name, err)
	}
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
			return ErrTaken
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
