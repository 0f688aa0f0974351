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
	lookUp      func(ownership.Ref) (*ownership.Object, error)

	mu     sync.Mutex
	owners map[ownership.Ref]func() (*ownership.Object, error)
}

func (c *Client) liveReader(ctx context.Context, namespace string, graph *ownership.Graph) *liveReader {
	return &liveReader{
		namespace: namespace,
		graph:     graph,
		owners:    map[ownership.Ref]func() (*ownership.Object, error){},
		lookUp:    func(ref ownership.Ref) (*ownership.Object, error) { return c.lookUp(ctx, namespace, ref) },
		terminating: sync.OnceValue(func() bool {
			now, _ := c.Namespace(ctx, namespace)
			return now != nil && now.Terminating()
		}),
	}
}

func (w *liveReader) NamespaceTerminating() bool {
	return (w.graph == nil || w.graph.NamespaceTerminating()) && w.terminating()
}

func (w *liveReader) Owner(ref ownership.Ref) (*ownership.Object, ownership.Absence) {
	if w.graph != nil {
		if owner, absence := w.graph.Owner(ref); owner == nil || !owner.Terminating() {
			return owner, absence
		}
	}
	w.mu.Lock()
	if w.owners[ref] == nil {
		w.owners[ref] = sync.OnceValues(func() (*ownership.Object, error) { return w.lookUp(ref) })
	}
	read := w.owners[ref]
	w.mu.Unlock()
	switch owner, err := read(); {
	case err != nil:
		return nil, ownership.Unreadable
	case owner == nil:
		return nil, ownership.Gone
	default:
		return owner, 0
	}
}
