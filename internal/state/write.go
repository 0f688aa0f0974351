package state

import (
	"context"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"
)

var onConflict = wait.Backoff{Steps: 8, Duration: 5 * time.Millisecond, Factor: 1.5, Jitter: 1}

// overtaken reports whether a write failed because the ConfigMap is no longer as it was read.
func overtaken(err error) bool {
	return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) || apierrors.IsNotFound(err)
}

func (b *Store) write(ctx context.Context, name string, ours entry) error {
	version, err := b.put(ctx, ours, b.pages[name].resourceVersion)
	if err == nil {
		b.pages[name] = pageOf(ours, version)
	} else if overtaken(err) {
		err = retry.OnError(onConflict, overtaken, func() error { return b.writeMerged(ctx, name, ours) })
	}
	if err != nil {
		return fmt.Errorf("storing %s: %w", name, err)
	}
	return nil
}

// writeMerged reads what another writer has stored, and adds ours to it.
func (b *Store) writeMerged(ctx context.Context, name string, ours entry) error {
	known := b.pages[name]
	theirs, err := b.get(ctx, name)
	switch {
	case err != nil:
		return err
	case theirs.newer:
		b.pages[name] = theirs
		return nil
	case !theirs.usable:
		version, err := b.put(ctx, ours, theirs.resourceVersion)
		if err == nil {
			b.pages[name] = pageOf(ours, version)
		}
		return err
	}
	if merged, adds := merge(ours, theirs.entry); adds {
		if _, err := b.put(ctx, merged, theirs.resourceVersion); err != nil {
			return err
		}
	}
	// The caller has not seen their part. With the old version, its next write merges too.
	b.pages[name], b.behind = pageOf(ours, known.resourceVersion), true
	return nil
}

// put replaces a version of the entry's ConfigMap, or creates it if none is given.
func (b *Store) put(ctx context.Context, e entry, resourceVersion string) (string, error) {
	cm, err := e.encode(b.namespace)
	if err != nil {
		return "", err
	}
	if b.Writer != "" {
		cm.Annotations = map[string]string{WriterAnnotation: b.Writer}
	}
	if cm.ResourceVersion = resourceVersion; resourceVersion == "" {
		cm, err = b.configMaps.Create(ctx, cm, metav1.CreateOptions{})
	} else {
		cm, err = b.configMaps.Update(ctx, cm, metav1.UpdateOptions{})
	}
	if err != nil {
		return "", err
	}
	return cm.ResourceVersion, nil
}

// get returns a zero page if there is no such ConfigMap.
func (b *Store) get(ctx context.Context, name string) (page, error) {
	cm, err := b.configMaps.Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return page{}, nil
	} else if err != nil {
		return page{}, err
	}
	return b.open(ctx, cm), nil
}

// remove leaves a ConfigMap to which another writer has added what the caller has not seen.
func (b *Store) remove(ctx context.Context, name string) error {
	known := b.pages[name]
	version := known.resourceVersion
	err := retry.RetryOnConflict(onConflict, func() error {
		if version == "" {
			theirs, err := b.get(ctx, name)
			if err != nil || theirs.resourceVersion == "" {
				return err
			}
			if !theirs.usable || !covers(known.entry, theirs.entry) {
				b.behind = true
				return nil
			}
			version = theirs.resourceVersion
		}
		defer func() { version = "" }()
		return b.configMaps.Delete(ctx, name, *metav1.NewRVDeletionPrecondition(version))
	})
	if err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("removing %s: %w", name, err)
	}
	delete(b.pages, name)
	return nil
}
