package hook

import (
	"context"
	"fmt"
	"maps"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"teardown/config"
)

const (
	// secretFreshness lets a fixed Secret take effect soon, without a read for each request.
	secretFreshness = 2 * time.Second
	readTimeout     = 10 * time.Second
)

// keyring holds a namespace's Secret in memory. Each open teardown keeps the last
// copy read since it began, because an uninstall removes the Secret while the pods
// still need draining. No teardown gets a copy from before its time.
type keyring struct {
	cluster   Cluster
	namespace string

	// reading makes callers that arrive together share one read.
	reading sync.Mutex

	mu     sync.Mutex
	copies map[teardown]secretCopy
}

type secretCopy struct {
	secret Secret
	err    error
	readAt time.Time
}

// keep drops the copies of all other teardowns, and returns those that are new.
func (k *keyring) keep(open []teardown) (begun []teardown) {
	k.mu.Lock()
	defer k.mu.Unlock()
	copies := make(map[teardown]secretCopy, len(open))
	for _, t := range open {
		held, known := k.copies[t]
		if copies[t] = held; !known {
			begun = append(begun, t)
		}
	}
	k.copies = copies
	return begun
}

// get returns a nil Secret and no error when the teardown has never seen one.
func (k *keyring) get(ctx context.Context, of teardown) (Secret, error) {
	k.reading.Lock()
	defer k.reading.Unlock()
	if time.Since(k.copyOf(of).readAt) >= secretFreshness {
		k.read(ctx)
	}
	held := k.copyOf(of)
	return held.secret, held.err
}

func (k *keyring) copyOf(of teardown) secretCopy {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.copies[of]
}

// read serves the teardowns that are open both before and after it.
func (k *keyring) read(ctx context.Context) {
	k.mu.Lock()
	before := maps.Clone(k.copies)
	k.mu.Unlock()

	bounded, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	secret, err := k.cluster.HookSecret(bounded, k.namespace)

	k.mu.Lock()
	defer k.mu.Unlock()
	for t, held := range before {
		if _, open := k.copies[t]; !open {
			continue
		}
		held.err = nil
		switch {
		case err == nil && secret != nil:
			held.secret = secret.Data
		case err != nil && !apierrors.IsNotFound(err) && held.secret == nil:
			held.err = readError{fmt.Errorf("reading the Secret %s: %w", config.HookSecret, err)}
		}
		if ctx.Err() == nil { // a caller that left must not spoil the next one's read
			held.readAt = time.Now()
		}
		k.copies[t] = held
	}
}
