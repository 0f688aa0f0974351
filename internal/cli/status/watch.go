package status

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/types"

	"teardown/internal/cli/live"
	"teardown/internal/ownership"
	"teardown/internal/planner"
)

const (
	parallelNamespaces = 8
	// restBetween keeps a busy namespace from being read again for every change.
	restBetween = 200 * time.Millisecond
	// patience is how long a watch that once worked outlasts an API server that fails.
	patience = time.Minute
)

// Watcher reports on a scope, again and again.
type Watcher struct {
	cluster    *live.Connection
	scope      live.Scope
	namespaces map[string]*namespace
	changed    chan struct{}
}

// namespace is one that the scope has or had.
type namespace struct {
	*live.Namespace
	// graph is from the last reading, and nil unless the namespace is there.
	graph   *ownership.Graph
	deleted bool
	// seen has each teardown as it was first found.
	seen []planner.Status
}

// NewWatcher reads nothing yet.
func NewWatcher(c *live.Connection, scope live.Scope) *Watcher {
	w := &Watcher{cluster: c, scope: scope, namespaces: map[string]*namespace{}, changed: make(chan struct{}, 1)}
	w.scope.Pods = map[types.UID]bool{}
	maps.Copy(w.scope.Pods, scope.Pods)
	return w
}

// Watch calls show with a report now and after every change, until show says that
// it is done or ctx ends. A namespace that does not exist is an error only in the
// first report, and then only if it is not itself the scope's owner.
func (w *Watcher) Watch(ctx context.Context, show func(Report) (done bool, err error)) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	c, scope := w.cluster, w.scope
	var worked time.Time
	for {
		mustExist := worked.IsZero() && scope.Namespace != "" && (!scope.Whole() || scope.Owner.Name == "")
		report, err := w.report(ctx, mustExist)
		switch {
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case err == nil:
			worked = c.Clock.Now()
			if done, err := show(report); done || err != nil {
				return err
			}
		case c.Clock.Since(worked) > patience:
			return err
		}
		for _, n := range w.namespaces {
			if n.graph != nil {
				n.Watch(ctx)
			}
		}
		// An ended ctx is noticed after the next report.
		_ = c.Await(ctx, nil, restBetween)
		_ = c.Await(ctx, w.changed, live.PollEvery*time.Duration(1+len(w.namespaces)/parallelNamespaces))
	}
}

func (w *Watcher) report(ctx context.Context, mustExist bool) (Report, error) {
	names, err := w.list(ctx)
	if err != nil {
		return Report{}, err
	}
	parts := make([]Report, len(names))
	var group errgroup.Group
	group.SetLimit(parallelNamespaces)
	for i, name := range names {
		group.Go(func() (err error) {
			if parts[i], err = w.namespaces[name].read(ctx, w.scope); errors.Is(err, live.ErrNoNamespace) && !mustExist {
				return nil
			}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return Report{}, err
	}
	all := w.join(parts)
	if len(all.Teardowns) == 0 {
		return all, nil
	}
	function, err := w.cluster.Function(ctx)
	if function.Down() {
		all.Notes = append(all.Notes, "No pod of the function is Ready, so nothing carries these teardowns on. `teardown release` lets their pods go.")
	}
	return all, err
}

// list names the scope's namespaces, and stops watching any other.
func (w *Watcher) list(ctx context.Context) ([]string, error) {
	names, err := w.cluster.Names(ctx, w.scope.Namespace)
	if err != nil {
		return nil, err
	}
	for name, n := range w.namespaces {
		if !slices.Contains(names, name) {
			n.Cache.Reset()
			n.graph, n.deleted = nil, true
		}
	}
	for _, name := range names {
		if w.namespaces[name] == nil {
			w.namespaces[name] = &namespace{Namespace: w.cluster.In(name)}
			w.namespaces[name].Changed = w.changed
		}
	}
	return names, nil
}

func (w *Watcher) join(parts []Report) Report {
	all := Report{Teardowns: []OpenTeardown{}}
	for _, part := range parts {
		all.Teardowns, all.Spared = append(all.Teardowns, part.Teardowns...), append(all.Spared, part.Spared...)
		all.Owner, all.NotYetEligible = part.Owner, all.NotYetEligible+part.NotYetEligible
		for _, note := range part.Notes {
			all.Notes.Addf("%s", note)
		}
	}
	if !w.scope.Whole() {
		for _, t := range all.Teardowns {
			for _, pod := range t.Pods {
				w.scope.Pods[pod.UID] = true
			}
		}
	}
	return all
}
