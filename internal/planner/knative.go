package planner

import (
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"teardown/config"
	"teardown/internal/ownership"
)

// service is a Knative Service that has been deleted, or whose namespace has.
type service struct {
	ref ownership.Ref
	// objects are its Route and the levels above its pods that are still to be deleted.
	objects []*ownership.Object
	// podsToDelete is set while one of its pods has not been deleted.
	podsToDelete bool
	// skip and grace are its overrides.
	skip  bool
	grace *config.Grace
}

// findServices gathers the deleted Knative Services, those without pods included.
// The pods of a retired revision belong to none, since their Service lives.
func (p *planning) findServices() {
	p.services = map[types.UID]*service{}
	for _, o := range p.Graph.Objects() {
		if !p.cascade.WillBeDeleted(o) {
			continue
		}
		ref, ok := p.deletedServiceOf(o)
		if !ok {
			continue
		}
		s := p.services[ref.UID]
		if s == nil {
			s = &service{ref: ref}
			p.services[ref.UID] = s
			if itself, _ := p.Graph.Owner(ref); itself != nil {
				p.readOverrides(s, itself)
			}
		}
		if o.GroupKind() == ownership.Route && p.Graph.Object(ref.UID) == nil {
			// Serving copies a Service's metadata to its Route, which outlasts it.
			p.readOverrides(s, o)
		}
		switch {
		case o.Terminating():
		case o.IsPod():
			s.podsToDelete = s.podsToDelete || !config.Skipped(o.Labels)
		case !p.Graph.NamespaceTerminating():
			s.objects = append(s.objects, o)
		}
	}
}

func (p *planning) deletedServiceOf(o *ownership.Object) (ownership.Ref, bool) {
	kind := o.GroupKind()
	if !o.IsPod() && !slices.Contains(ownership.KnativeTree, kind) {
		return ownership.Ref{}, false
	}
	ref, ok := ownership.KnativeServiceOf(o)
	if ok && (p.Graph.NamespaceTerminating() || p.cascade.LetsGo(ref)) {
		return ref, true
	}
	if len(o.Owners) > 0 && (kind == ownership.Route || kind == ownership.Configuration) {
		// The gate holds these under any workload, and so someone has to delete them.
		return o.Owners[0], true
	}
	return ownership.Ref{}, false
}

func (p *planning) serviceOf(pod *ownership.Object) *service {
	if ref, ok := ownership.KnativeServiceOf(pod); ok {
		return p.services[ref.UID]
	}
	return nil
}

func (p *planning) readOverrides(s *service, from *ownership.Object) {
	s.skip = config.Skipped(from.Labels)
	s.grace = p.graceOverride(from, s.ref)
	if s.skip {
		s.grace = &config.Grace{}
	}
}

// takeDownService deletes a Knative Service's tree, and its Route last: without the
// Route the autoscaler scales the revision down, and pods get their full grace.
func (p *planning) takeDownService(t *teardown) {
	routeWaits := t.service.podsToDelete
	for _, o := range t.service.objects {
		if o.GroupKind() != ownership.Route {
			routeWaits = routeWaits || !p.Refused[o.UID]
			p.deleteOwner(t, o)
		}
	}
	for _, o := range t.service.objects {
		if o.GroupKind() == ownership.Route && (!routeWaits || t.Aborted != "") {
			p.deleteOwner(t, o)
		}
	}
}

func (t *teardown) serviceObjects() []*ownership.Object {
	if t.service == nil {
		return nil
	}
	return t.service.objects
}
