package hook

import (
	"context"
	"io"

	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"

	"teardown/config"
)

const (
	// sharedRequests is how many requests all namespaces together have in flight,
	// beyond the one that each can always make.
	sharedRequests = 128
	// requestsPerSecond paces a namespace, because each request also costs a read of its pod.
	requestsPerSecond = 50
)

// Cluster is what hooks need of the API server. Reads are uncached, and errors are the API's own.
type Cluster interface {
	// Pod returns a pod only if it is eligible for deletion.
	Pod(ctx context.Context, namespace, name string) (*corev1.Pod, error)
	AnyPod(ctx context.Context, namespace, name string) (*corev1.Pod, error)
	HookSecret(ctx context.Context, namespace string) (*corev1.Secret, error)
	Exec(ctx context.Context, namespace, name, container string, command []string, stdout io.Writer) error
}

// Pool bounds the hook requests of all namespaces.
type Pool struct {
	cluster         Cluster
	limits          config.Limits
	systemNamespace string
	shared          slots
}

// NewPool returns a Pool that has nothing running. The system namespace is the function's own.
func NewPool(cluster Cluster, limits config.Limits, systemNamespace string) *Pool {
	return &Pool{cluster: cluster, limits: limits, systemNamespace: systemNamespace, shared: make(slots, sharedRequests)}
}

// slots is a semaphore that a select can wait on.
type slots chan struct{}

// share is one namespace's part of the pool.
type share struct {
	pace                  *rate.Limiter
	quota, shared, backup slots
}

func (p *Pool) newShare() share {
	return share{
		pace:   rate.NewLimiter(requestsPerSecond, requestsPerSecond),
		quota:  make(slots, p.limits.MaxHookRequests),
		shared: p.shared,
		backup: make(slots, 1),
	}
}

// do runs request in its turn. The backup slot is the namespace's alone, so it
// makes progress even when other namespaces' hooks hang in all the shared ones.
func (s share) do(ctx context.Context, request func() error) error {
	select {
	case s.quota <- struct{}{}:
		defer func() { <-s.quota }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if err := s.pace.Wait(ctx); err != nil {
		return err
	}
	select {
	case s.shared <- struct{}{}:
		defer func() { <-s.shared }()
	case s.backup <- struct{}{}:
		defer func() { <-s.backup }()
	case <-ctx.Done():
		return ctx.Err()
	}
	return request()
}
