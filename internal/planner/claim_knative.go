package planner

import (
	"slices"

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
func (c *claims) findServices() {
	for _, o := range c.Graph.Objects() {
		if !c.cascade.WillBeDeleted(o) {
			continue
		}
		ref, ok := c.deletedServiceOf(o)
		if !ok {
			continue
		}
		s := c.services[ref.UID]
		if s == nil {
			s = &service{ref: ref}
			c.services[ref.UID] = s
			if itself, _ := c.Graph.Owner(ref); itself != nil {
				c.readOverrides(s, itself)
			}
		}
		if o.GroupKind() == ownership.Route && c.Graph.Object(ref.UID) == nil {
			// Serving copies a Service's metadata to its Route, which outlasts it.
			c.readOverrides(s, o)
		}
		switch {
		case o.Terminating():
		case o.IsPod():
			s.podsToDelete = s.podsToDelete || !config.Skipped(o.Labels)
		case !c.Graph.NamespaceTerminating():
			s.objects = append(s.objects, o)
		}
	}
}

func (c *claims) deletedServiceOf(o *ownership.Object) (ownership.Ref, bool) {
	kind := o.GroupKind()
	if !o.IsPod() && !slices.Contains(ownership.KnativeTree, kind) {
		return ownership.Ref{}, false
	}
	ref, ok := ownership.KnativeServiceOf(o)
	if ok && (c.Graph.NamespaceTerminating() || c.cascade.LetsGo(ref)) {
		return ref, true
	}
	if len(o.Owners) > 0 && (kind == ownership.Route || kind == ownership.Configuration) {
		// The gate holds these under any workload, and so someone has to delete them.
		return o.Owners[0], true
	}
	return ownership.Ref{}, false
}

func (c *claims) serviceOf(pod *ownership.Object) *service {
	if ref, ok := ownership.KnativeServiceOf(pod); ok {
		return c.services[ref.UID]
	}
	return nil
}

func (c *claims) readOverrides(s *service, from *ownership.Object) {
	s.skip = config.Skipped(from.Labels)
	s.grace = c.graceOverride(from, s.ref)
	if s.skip {
		s.grace = &config.Grace{}
	}
}

func (g *group) serviceObjects() []*ownership.Object {
	if g.service == nil {
		return nil
	}
	return g.service.objects
}
