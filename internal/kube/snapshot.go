package kube

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/rest"

	"teardown/config"
	"teardown/internal/ownership"
)

// maxRounds bounds the rounds of requests in one snapshot. Each follows the owner
// chains one kind further up; what lies beyond counts as unreadable, and so alive.
const maxRounds = 32

// snapshot is one reading in progress.
type snapshot struct {
	*Cache
	kinds   map[schema.GroupKind]bool
	objects map[types.UID]*ownership.Object
	// found are owners that no list has: of a kind that cannot be listed, or too new.
	found  map[types.UID]*ownership.Object
	absent map[ownership.Ref]ownership.Absence
	// unsettled is set when a round has learnt something that calls for another.
	unsettled atomic.Bool
}

// Snapshot reads the namespace's pods, all else that the gate can hold, the extra
// kinds, and the owners of them all. While watching it costs a request only for an
// owner that has newly gone.
func (c *Cache) Snapshot(ctx context.Context, namespace *ownership.Object, extra []schema.GroupKind) (*ownership.Graph, error) {
	s := &snapshot{Cache: c, kinds: map[schema.GroupKind]bool{}, found: map[types.UID]*ownership.Object{}, absent: map[ownership.Ref]ownership.Absence{}}
	// Not afterwards, when a slow snapshot would forget what it has missed.
	c.unlistable.GC()
	c.ungettable.GC()
	s.want(ownership.Pod, ownership.Route, ownership.Configuration)
	s.want(extra...)
	for range maxRounds {
		done, err := s.round(ctx)
		if err != nil {
			return nil, err
		}
		if done {
			break
		}
	}
	s.readSelectors(ctx)
	s.prune()
	c.size = len(s.objects)
	return ownership.NewGraph(namespace, slices.AppendSeq(make([]*ownership.Object, 0, c.size), maps.Values(s.objects)), s.absent), nil
}

func (s *snapshot) want(kinds ...schema.GroupKind) {
	for _, kind := range kinds {
		s.kinds[kind] = true
	}
}

// round reads what the objects so far refer to, and reports whether nothing was left to read.
func (s *snapshot) round(ctx context.Context) (done bool, err error) {
	if err := s.load(ctx, s.kinds); err != nil {
		return false, err
	}
	s.objects = make(map[types.UID]*ownership.Object, s.size)
	maps.Copy(s.objects, s.found)
	for _, k := range s.byKind {
		k.copyInto(s.objects)
	}
	before := len(s.kinds)
	references, awaited := s.survey()
	if !awaited {
		s.listable = nil
	} else if s.listable == nil {
		if s.listable, err = s.client.listableKinds(ctx, s.namespace); err != nil {
			return false, err
		}
	}
	s.want(s.listable...)
	for kind := range s.kinds {
		// A kind that is current already is among the objects, and needs no new round.
		if k := s.byKind[kind]; len(s.kinds) > before && (k == nil || k.stale.Load()) {
			return false, nil
		}
	}
	s.unsettled.Store(false)
	err = each(s.unresolved(references), func(ref ownership.Ref) error { return s.resolve(ctx, ref, references[ref]) })
	if err == nil {
		err = s.checkWaitingOwners(ctx, references)
	}
	return !s.unsettled.Load(), err
}

// checkWaitingOwners does for an owner that only our finalizer keeps what resolve does for one that is gone.
func (s *snapshot) checkWaitingOwners(ctx context.Context, references map[ownership.Ref]*ownership.Object) error {
	for ref, dependent := range references {
		if o := s.objects[ref.UID]; o != nil && dependent != nil && o.WaitsOnlyForUs() && !s.notOrphaning[ref.UID] {
			if err := s.checkNotOrphaned(ctx, ref, dependent); err != nil {
				return err
			}
			s.notOrphaning[ref.UID] = true
		}
	}
	return nil
}

// survey returns every reference with one object that holds it, and whether any
// owner waits for its descendants. It wants the kinds that they lead to.
func (s *snapshot) survey() (references map[ownership.Ref]*ownership.Object, awaited bool) {
	references = map[ownership.Ref]*ownership.Object{}
	knative := false
	for _, o := range s.objects {
		for _, ref := range o.Owners {
			references[ref] = o
		}
		if service, ok := ownership.KnativeServiceOf(o); ok {
			knative = true
			if references[service] == nil {
				references[service] = nil
			}
		}
		// It tells whether the Deployment was deleted or only its ReplicaSet, once that is gone.
		if o.IsPod() && o.Labels[appsv1.DefaultDeploymentUniqueLabelKey] != "" {
			s.want(ownership.Deployment)
		}
		awaited = awaited || awaitsDescendants(o)
	}
	for ref := range references {
		s.want(ref.GroupKind())
	}
	if knative {
		// A Service that has scaled to zero has no pod that would lead up to these.
		s.want(ownership.KnativeTree...)
	}
	return references, awaited
}

func awaitsDescendants(o *ownership.Object) bool {
	return o.Terminating() && o.HasFinalizer(config.ForegroundFinalizer)
}

// unresolved settles the references that need no request, and returns the rest.
func (s *snapshot) unresolved(references map[ownership.Ref]*ownership.Object) []ownership.Ref {
	var open []ownership.Ref
	served := map[schema.GroupVersionKind]bool{}
	for ref := range references {
		kind := ref.GroupVersionKind()
		if _, asked := served[kind]; !asked {
			_, err := s.client.RESTMapper.Exact(kind)
			served[kind] = err == nil
		}
		o := s.objects[ref.UID]
		switch {
		case s.absent[ref] != 0:
		case s.gone[ref]:
			s.absent[ref] = ownership.Gone
		case !served[kind]:
			s.absent[ref] = ownership.Unserved
		case !addressable(ref):
			s.absent[ref] = ownership.Unreadable
		case o != nil && o.SameName(ref):
		case s.ungettable.IsInBackOffSinceUpdate(kind.GroupKind().String(), time.Now()):
			s.absent[ref] = ownership.Unreadable
		default:
			open = append(open, ref)
		}
	}
	return open
}

// addressable reports whether a reference's name can be put in a path. The API does
// not check, and one that cannot must not fail the reads of a whole kind.
func addressable(ref ownership.Ref) bool {
	return ref.Name != "" && len(rest.IsValidPathSegmentName(ref.Name)) == 0 && len(ref.Name) <= validation.DNS1123SubdomainMaxLength
}

// resolve asks the API server about an owner that the lists lack. Only this proves it gone.
func (s *snapshot) resolve(ctx context.Context, ref ownership.Ref, dependent *ownership.Object) error {
	owner, err := s.client.getByRef(ctx, s.namespace, ref)
	// Serving's webhook lets no Knative Service be orphaned.
	if err == nil && owner == nil && dependent != nil && ref.GroupKind() != ownership.KnativeService {
		if err := s.checkNotOrphaned(ctx, ref, dependent); err != nil {
			return err
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case owner != nil:
		s.found[owner.UID] = owner
		s.unsettled.Store(true)
	case err == nil:
		s.gone[ref], s.absent[ref] = true, ownership.Gone
	case s.essential(ref.GroupKind(), err):
		return err
	default:
		s.absent[ref] = ownership.Unreadable
		s.ungettable.Next(ref.GroupKind().String(), time.Now())
	}
	return nil
}

// checkNotOrphaned keeps a stale list from announcing a teardown. An orphaning
// strips every dependent before the owner goes, so reading one of them now tells.
// The deletes would be safe without this, by their preconditions.
func (s *snapshot) checkNotOrphaned(ctx context.Context, owner ownership.Ref, dependent *ownership.Object) error {
	now, err := s.client.getByRef(ctx, s.namespace, dependent.Ref)
	if err != nil && s.essential(dependent.GroupKind(), err) {
		return err
	}
	if now != nil && !slices.Contains(now.Owners, owner) {
		s.Expire()
		s.unsettled.Store(true)
	}
	return nil
}

// readSelectors fetches spec.selector for the owners that wait for descendants. It
// only serves to name what is left behind, so a failure costs no more than that.
func (s *snapshot) readSelectors(ctx context.Context) {
	for uid, o := range s.objects {
		if !awaitsDescendants(o) {
			continue
		}
		if _, read := s.selectors[uid]; !read {
			s.selectors[uid], _ = s.client.selector(ctx, s.namespace, o.Ref)
		}
		with := *o
		with.Selector = s.selectors[uid]
		s.objects[uid] = &with
	}
}

func (c *Client) selector(ctx context.Context, namespace string, ref ownership.Ref) (labels.Selector, error) {
	resource, err := c.RESTMapper.Exact(ref.GroupVersionKind())
	if err != nil {
		return nil, err
	}
	whole, err := c.Dynamic.Resource(resource.Path).Namespace(namespace).Get(ctx, ref.Name, metav1.GetOptions{})
	if err != nil {
		return nil, fmt.Errorf("reading %s: %w", ref, err)
	}
	o, err := ownership.FromUnstructured(whole)
	if err != nil {
		return nil, err
	}
	return o.Selector, nil
}

// prune forgets what this snapshot had no use for, so that a cache can live long.
func (s *snapshot) prune() {
	for kind := range s.byKind {
		if !s.kinds[kind] {
			s.drop(kind)
		}
	}
	maps.DeleteFunc(s.gone, func(ref ownership.Ref, _ bool) bool { return s.absent[ref] != ownership.Gone })
	maps.DeleteFunc(s.selectors, func(uid types.UID, _ labels.Selector) bool { return s.objects[uid] == nil })
	maps.DeleteFunc(s.notOrphaning, func(uid types.UID, _ bool) bool { return s.objects[uid] == nil })
}
