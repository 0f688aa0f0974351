package live

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"

	"teardown/config"
	"teardown/internal/cli/term"
	"teardown/internal/kube"
	"teardown/internal/ownership"
	"teardown/internal/planner"
	"teardown/internal/reconciler"
)

// PollEvery covers what cannot be watched, or not with the caller's rights.
const PollEvery = time.Second

// ErrNoNamespace means that the namespace does not exist, or no longer does.
var ErrNoNamespace = errors.New("not found")

// Namespace is the reconciler.Storage of a command. One goroutine may use it at a time.
type Namespace struct {
	*Connection
	Name  string
	Cache *kube.Cache
	// Kinds are read besides those that pods and the policy lead to.
	Kinds []schema.GroupKind
	// AssumeMode, if set, may replace the mode that the namespace's label gives.
	AssumeMode func(config.Mode) config.Mode
	// Changed is signalled when a watched object changes.
	Changed chan struct{}

	// History is what the function's Events have said. Load brings it up to date.
	History History
	// Stored has the records that the last Load has read.
	Stored map[planner.TeardownKey]planner.Record
	// Notes say what the readings had to go without.
	Notes term.Notes
	// Unreadable are those of the notes that are about a kind whose pods the gate holds.
	Unreadable term.Notes
	// Refusals are those of the notes that are about a mistake in the policy.
	Refusals term.Notes

	loader *reconciler.Loader
}

// In returns a Namespace that has read nothing yet.
func (c *Connection) In(namespace string) *Namespace {
	return &Namespace{Connection: c, Name: namespace, Cache: c.NewCache(namespace, c.Settings.Kinds), Changed: make(chan struct{}, 1)}
}

// Read returns what the function would plan from.
func (n *Namespace) Read(ctx context.Context) (planner.Input, error) {
	self, err := n.readSelf(ctx)
	if err != nil {
		return planner.Input{}, err
	}
	n.loader = reconciler.NewLoader(n.Environment(), self, n.Cache)
	n.loader.Kinds, n.loader.ReadOnly = n.Kinds, true
	in, err := n.loader.Load(ctx)
	if err != nil {
		return planner.Input{}, err
	}
	if n.loader.Forbidden.Defaults {
		n.Notes.Addf("You may not read the cluster's default policy in %s, so the built-in defaults stand in for it.", n.Settings.SystemNamespace)
	}
	if n.loader.Forbidden.Policy {
		n.Notes.Addf("You may not list the ConfigMaps of %s, so its own policy is left out.", n.Name)
	}
	for _, warning := range n.loader.Warnings {
		n.Notes.Addf("%s", warning.Message)
		n.Refusals.Addf("%s", warning.Message)
	}
	if n.RecordsHidden() && slices.ContainsFunc(n.loader.Warnings, func(e planner.Event) bool { return e.Object.Kind == "ConfigMap" }) {
		n.Notes.Addf("The function may be following the last good copy of a refused ConfigMap, which you may not read.")
	}
	n.noteUnreadableOwners(in.Graph)
	return in, nil
}

// Load is Read, in the mode that is assumed, and with a record for each open teardown.
// Without one the planner would skip a teardown whose pods are all terminating.
func (n *Namespace) Load(ctx context.Context) (planner.Input, error) {
	in, err := n.Read(ctx)
	if err != nil {
		return in, err
	}
	n.Stored = map[planner.TeardownKey]planner.Record{}
	for i := range in.Records {
		n.Stored[in.Records[i].Key] = in.Records[i]
	}
	observed := in
	observed.Mode, in.Records = config.Observe, slices.Clone(in.Records)
	for _, record := range planner.Next(observed).Records {
		if _, stored := n.Stored[record.Key]; !stored {
			in.Records = append(in.Records, record)
		}
	}
	if n.AssumeMode != nil {
		in.Mode = n.AssumeMode(in.Mode)
	}
	if len(in.Records) > 0 || n.RecordsHidden() {
		err = n.ReadHistory(ctx, &n.History, n.Name, in.Graph.NamespaceTerminating())
	}
	if n.History.Forbidden && n.RecordsHidden() {
		n.Notes.Addf("You may not list the Events of %s, so deadlines may be unknown, and scale-ins, rollouts and evictions are not seen.", n.Name)
	}
	return in, err
}

// RecordsHidden reports whether the last Load had to go without the function's records.
func (n *Namespace) RecordsHidden() bool { return n.loader.Forbidden.Records }

// Hidden returns the open teardowns that a plan lacks for want of their records.
func (n *Namespace) Hidden(graph *ownership.Graph, plan *planner.Plan) []planner.Status {
	if !n.RecordsHidden() {
		return nil
	}
	return n.History.Held(graph, plan.Open)
}

// Reload has nothing to do for a command that stores nothing, since every Load reads the policy and the records.
func (*Namespace) Reload(_ context.Context, in planner.Input) (planner.Input, error) { return in, nil }

// Save stores nothing: the records are the function's.
func (*Namespace) Save(context.Context, *planner.Plan) error { return nil }

// SaveRecords replaces the records that the last Load has read, if the caller may. It returns state.ErrTaken if one has changed since.
func (n *Namespace) SaveRecords(ctx context.Context, records []planner.Record) error {
	if n.loader == nil || n.RecordsHidden() {
		return nil
	}
	return UnlessRefused(n.loader.Store.SaveTeardowns(ctx, records))
}

// UnlessRefused drops the error of a request that the caller may not make.
func UnlessRefused(err error) error {
	if kube.IsRefusal(err) {
		return nil
	}
	return err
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
			n.Notes.Addf("%s", text)
			if absence == ownership.Unreadable && planner.GateHolds(o, n.Settings.Kinds) {
				n.Unreadable.Addf("%s", text)
			}
		}
	}
}

// Watch keeps the cache current, and signals Changed.
func (n *Namespace) Watch(ctx context.Context) {
	n.Cache.Follow(ctx, func() {
		select {
		case n.Changed <- struct{}{}:
		default:
		}
	})
}

// Await returns after a signal or a time, whichever comes first.
func (c *Connection) Await(ctx context.Context, changed <-chan struct{}, most time.Duration) error {
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-changed:
	case <-c.Clock.After(most):
	}
	return nil
}

func (n *Namespace) readSelf(ctx context.Context) (*ownership.Object, error) {
	self, err := n.Namespace(ctx, n.Name)
	switch {
	case apierrors.IsForbidden(err):
		n.Notes.Addf("You may not read the namespace %s itself, so its mode is taken to be enforce.", n.Name)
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

// Get reads an object that a user has named, and fails if there is none. It also returns it whole.
func (n *Namespace) Get(ctx context.Context, ref ownership.Ref) (*ownership.Object, *unstructured.Unstructured, error) {
	objects, err := n.Objects(ref)
	if err != nil {
		return nil, nil, err
	}
	whole, err := objects.Get(ctx, ref.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) && ref.GroupKind() != ownership.Namespace {
		return nil, nil, fmt.Errorf("%s not found in namespace %s", ref, n.Name)
	} else if err != nil {
		return nil, nil, err
	}
	o, err := ownership.FromUnstructured(whole)
	return o, whole, err
}

// Objects is the API of a reference's kind, here or, for a Namespace, in the cluster.
func (n *Namespace) Objects(ref ownership.Ref) (dynamic.ResourceInterface, error) {
	resource, err := n.RESTMapper.Exact(ref.GroupVersionKind())
	if resource.Namespaced {
		return n.Dynamic.Resource(resource.Path).Namespace(n.Name), err
	}
	return n.Dynamic.Resource(resource.Path), err
}
