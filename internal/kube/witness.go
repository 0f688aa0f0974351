package kube

import (
	"context"
	"sync"

	"teardown/internal/doom"
)

// witness gives the rule uncached facts, reading each at most once. It is made for
// one batch of deletes or one hook request, and then dropped.
type witness struct {
	namespace string
	// graph, if there is one, saves reads: what it found gone stays gone, and what
	// it found alive forbids the delete anyway.
	graph       *doom.Graph
	terminating func() bool
	lookUp      func(doom.Ref) (*doom.Object, error)

	mu     sync.Mutex
	owners map[doom.Ref]func() (*doom.Object, error)
}

func (c *Client) witness(ctx context.Context, namespace string, graph *doom.Graph) *witness {
	return &witness{
		namespace: namespace,
		graph:     graph,
		owners:    map[doom.Ref]func() (*doom.Object, error){},
		lookUp:    func(ref doom.Ref) (*doom.Object, error) { return c.lookUp(ctx, namespace, ref) },
		terminating: sync.OnceValue(func() bool {
			now, _ := c.Namespace(ctx, namespace)
			return now != nil && now.Terminating()
		}),
	}
}

func (w *witness) NamespaceTerminating() bool {
	return (w.graph == nil || w.graph.NamespaceTerminating()) && w.terminating()
}

func (w *witness) Owner(ref doom.Ref) (*doom.Object, doom.Absence) {
	if w.graph != nil {
		if owner, absence := w.graph.Owner(ref); owner == nil || !owner.Terminating() {
			return owner, absence
		}
	}
	w.mu.Lock()
	if w.owners[ref] == nil {
		w.owners[ref] = sync.OnceValues(func() (*doom.Object, error) { return w.lookUp(ref) })
	}
	read := w.owners[ref]
	w.mu.Unlock()
	switch owner, err := read(); {
	case err != nil:
		return nil, doom.Unreadable
	case owner == nil:
		return nil, doom.Gone
	default:
		return owner, 0
	}
}
