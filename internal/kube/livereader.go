package kube

import (
	"context"
	"sync"

	"teardown/internal/ownership"
)

// liveReader gives the rule uncached facts, reading each at most once. It is made for
// one batch of deletes or one hook request, and then dropped.
type liveReader struct {
	namespace string
	// graph, if there is one, saves reads: what it found gone stays gone, and what
	// it found alive forbids the delete anyway.
	graph       *ownership.Graph
	terminating func() bool
	getByRef    func(ownership.Ref) (*ownership.Object, error)

	mu     sync.Mutex
	owners map[ownership.Ref]func() (*ownership.Object, error)
}

func (c *Client) liveReader(ctx context.Context, namespace string, graph *ownership.Graph) *liveReader {
	return &liveReader{
		namespace: namespace,
		graph:     graph,
		owners:    map[ownership.Ref]func() (*ownership.Object, error){},
		getByRef:  func(ref ownership.Ref) (*ownership.Object, error) { return c.getByRef(ctx, namespace, ref) },
		terminating: sync.OnceValue(func() bool {
			now, _ := c.Namespace(ctx, namespace)
			return now != nil && now.Terminating()
		}),
	}
}

// OwnersLetGo is ownership.OwnersLetGo on uncached reads. An owner that cannot be read has not.
func (c *Client) OwnersLetGo(ctx context.Context, namespace string, o *ownership.Object) bool {
	return ownership.OwnersLetGo(c.liveReader(ctx, namespace, nil), o)
}

func (r *liveReader) NamespaceTerminating() bool {
	return (r.graph == nil || r.graph.NamespaceTerminating()) && r.terminating()
}

func (r *liveReader) Owner(ref ownership.Ref) (*ownership.Object, ownership.Absence) {
	if r.graph != nil {
		if owner, absence := r.graph.Owner(ref); owner == nil || !owner.Terminating() {
			return owner, absence
		}
	}
	r.mu.Lock()
	if r.owners[ref] == nil {
		r.owners[ref] = sync.OnceValues(func() (*ownership.Object, error) { return r.getByRef(ref) })
	}
	read := r.owners[ref]
	r.mu.Unlock()
	switch owner, err := read(); {
	case err != nil:
		return nil, ownership.Unreadable
	case owner == nil:
		return nil, ownership.Gone
	default:
		return owner, 0
	}
}
