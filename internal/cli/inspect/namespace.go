package inspect

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"

	"teardown/config"
	"teardown/internal/kube"
	"teardown/internal/ownership"
	"teardown/internal/planner"
	"teardown/internal/policy"
	"teardown/internal/state"
)

const (
	policyMaxAge = 10 * time.Second
	// pollEvery covers what cannot be watched, or not with the caller's rights.
	pollEvery = time.Second
)

// ErrNoNamespace means that the namespace does not exist, or no longer does.
var ErrNoNamespace = errors.New("not found")

// Namespace reads one namespace, again and again. One goroutine may use it at a time.
type Namespace struct {
	*Cluster
	Name  string
	Cache *kube.Cache
	// Store and Stored are the function's state. Store is nil if the caller may not read it.
	Store  *state.Store
	Stored state.State
	// Notes say what the readings had to go without.
	Notes []string
	// Unreadable are those of the notes that are about a kind whose pods the gate holds.
	Unreadable []string

	changed    chan struct{}
	policyRead time.Time
	policy     config.Policy
	foreground []schema.GroupKind
}

// In returns a reader that has read nothing yet.
func (c *Cluster) In(namespace string) *Namespace {
	return &Namespace{Cluster: c, Name: namespace, Cache: c.NewCache(namespace, c.Settings.Kinds), changed: make(chan struct{}, 1)}
}

// Read returns what the function would plan from, with the extra kinds in the graph.
func (n *Namespace) Read(ctx context.Context, extra ...schema.GroupKind) (planner.Input, error) {
	self, err := n.readSelf(ctx)
	if err != nil {
		return planner.Input{}, err
	}
	n.Store = n.store(self.Ref)
	if n.Stored, err = n.Store.Load(ctx); apierrors.IsForbidden(err) {
		n.Store = nil
	} else if err != nil {
		return planner.Input{}, err
	}
	if time.Since(n.policyRead) > policyMaxAge {
		if err := n.readPolicy(ctx, self); err != nil {
			return planner.Input{}, err
		}
	}
	graph, err := n.Cache.Snapshot(ctx, self, slices.Concat(extra, planner.FinalizerKinds(n.policy, n.foreground), n.Stored.Finalized, planner.KindsToRead(n.Stored.Teardowns)))
	if err != nil {
		return planner.Input{}, err
	}
	n.noteUnreadableOwners(graph)
	return planner.Input{
		Now: time.Now(), Graph: graph, Mode: config.ModeOf(self.Labels),
		Policy: n.policy, Foreground: n.foreground, Kinds: n.Settings.Kinds, Records: n.Stored.Teardowns,
	}, nil
}

// noteUnreadableOwners keeps a lack of rights from passing for a lack of teardowns.
func (n *Namespace) noteUnreadableOwners(graph *ownership.Graph) {
	for _, o := range graph.Objects() {
		for _, ref := range o.Owners {
			_, absence := graph.Owner(ref)
			if !absence.Unknown() {
				continue
			}
			text := fmt.Sprintf("Owners of the kind %s cannot be read in %s, so they count as alive, and any teardown of theirs is missed.", ref.GroupKind(), n.Name)
			n.note("%s", text)
			if absence == ownership.Unreadable && planner.GateHolds(o, n.Settings.Kinds) && !slices.Contains(n.Unreadable, text) {
				n.Unreadable = append(n.Unreadable, text)
			}
		}
	}
}

// Await returns when a new Read may differ from the last.
func (n *Namespace) Await(ctx context.Context) error {
	n.follow(ctx)
	return await(ctx, n.changed, pollEvery)
}

func (n *Namespace) follow(ctx context.Context) {
	n.Cache.Follow(ctx, func() {
		select {
		case n.changed <- struct{}{}:
		default:
		}
	})
}

func await(ctx context.Context, changed <-chan struct{}, most time.Duration) error {
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-changed:
	case <-time.After(most):
	}
	return nil
}

func (n *Namespace) readSelf(ctx context.Context) (*ownership.Object, error) {
	self, err := n.Namespace(ctx, n.Name)
	switch {
	case apierrors.IsForbidden(err):
		n.note("You may not read the namespace %s itself, so its mode is taken to be enforce.", n.Name)
		return &ownership.Object{
			Ref:    ownership.Ref{APIVersion: "v1", Kind: ownership.Namespace.Kind, Name: n.Name},
			Labels: map[string]string{config.ModeLabel: string(config.Enforce)},
		}, nil
	case err == nil && self == nil:
		return nil, fmt.Errorf("namespace %q %w", n.Name, ErrNoNamespace)
	default:
		return self, err
	}
}

func (n *Namespace) readPolicy(ctx context.Context, self *ownership.Object) error {
	defaults, err := n.defaults()
	if apierrors.IsForbidden(err) {
		n.note("You may not read the cluster's default policy in %s, so the built-in defaults stand in for it.", n.Settings.SystemNamespace)
	} else if err != nil {
		return err
	}
	configMaps, err := policy.Read(ctx, n.Client, n.Name)
	if apierrors.IsForbidden(err) {
		n.note("You may not list the ConfigMaps of %s, so its own policy is left out.", n.Name)
	} else if err != nil {
		return err
	}
	own := policy.Merge(configMaps, n.Stored.Policies, n.Settings.Limits, time.Now())
	n.policy = policy.Resolve(defaults, own, n.Settings.Limits)
	foreground, events, err := policy.ForegroundKinds(n.RESTMapper, n.policy, self.Ref)
	if err != nil {
		return err
	}
	for _, event := range slices.Concat(defaults.Refusals, own.Refusals, events) {
		n.note("%s", event.Message)
	}
	n.foreground, n.policyRead = foreground, time.Now()
	return nil
}

func (n *Namespace) note(format string, args ...any) {
	if text := fmt.Sprintf(format, args...); !slices.Contains(n.Notes, text) {
		n.Notes = append(n.Notes, text)
	}
}

// Get reads the whole of an object that a user has named, and fails if there is none.
func (n *Namespace) Get(ctx context.Context, ref ownership.Ref) (*ownership.Object, error) {
	objects, err := n.Objects(ref)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, RequestTimeout)
	defer cancel()
	u, err := objects.Get(ctx, ref.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) && ref.GroupKind() != ownership.Namespace {
		return nil, fmt.Errorf("%s not found in namespace %s", ref, n.Name)
	} else if err != nil {
		return nil, err
	}
	return ownership.FromUnstructured(u)
}

// Objects is the API of a reference's kind, here or, for a Namespace, in the cluster.
func (n *Namespace) Objects(ref ownership.Ref) (dynamic.ResourceInterface, error) {
	resource, err := n.RESTMapper.Exact(ref.GroupVersionKind())
	if resource.Namespaced {
		return n.Dynamic.Resource(resource.Path).Namespace(n.Name), err
	}
	return n.Dynamic.Resource(resource.Path), err
}
