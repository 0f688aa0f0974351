package hook

import (
	"context"
	"fmt"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"teardown/config"
)

const (
	// secretFreshness lets a mended Secret take effect soon, without a read for each request.
	secretFreshness = 2 * time.Second
	readTimeout     = 10 * time.Second
)

// keyring holds a namespace's Secret in memory. It keeps the last copy that it
// saw, because an uninstall removes the Secret while the pods still need draining.
type keyring struct {
	cluster   Cluster
	namespace string

	mu     sync.Mutex
	secret Secret
	err    error
	readAt time.Time
}

// get returns a nil Secret and no error when there has never been one.
func (k *keyring) get(ctx context.Context) (Secret, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if time.Since(k.readAt) >= secretFreshness {
		k.read(ctx)
	}
	return k.secret, k.err
}

func (k *keyring) read(ctx context.Context) {
	bounded, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	secret, err := k.cluster.HookSecret(bounded, k.namespace)
	k.err = nil
	switch {
	case err == nil && secret != nil:
		k.secret = secret.Data
	case err != nil && !apierrors.IsNotFound(err) && k.secret == nil:
		k.err = readError{fmt.Errorf("reading the Secret %s: %w", config.HookSecret, err)}
	}
	if ctx.Err() == nil { // a caller that left must not spoil the next one's read
		k.readAt = time.Now()
	}
}
