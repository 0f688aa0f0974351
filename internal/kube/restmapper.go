package kube

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"
	"golang.org/x/time/rate"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/restmapper"
)

const (
	// A kind that is missing may have just been installed, so a miss renews the
	// mapper: at once for a new miss, within a rate that made-up kinds cannot
	// exceed, and seldom for one that has been seen before.
	newMissesASecond = 1
	newMissBurst     = 20
	renewForOldMiss  = 15 * time.Second
	maxMisses        = 1000
)

// ErrNotServed means that the cluster has no such kind, or not at that version.
var ErrNotServed = errors.New("not served by this cluster")

// Resource is a kind at one version, and where the API serves it.
type Resource struct {
	Kind       schema.GroupVersionKind
	Path       schema.GroupVersionResource
	Namespaced bool
	listable   bool
}

func (r Resource) apiPath() string {
	if r.Path.Group == "" {
		return "/api/" + r.Path.Version
	}
	return "/apis/" + r.Path.GroupVersion().String()
}

// RESTMapper decides when to renew client-go's mapper. The deferred mapper does not see a kind
// that is installed later until it is Reset, and then every reader waits: 30 to 50 ms with 1,000
// kinds, on loopback. Without Knative every reconcile has a miss, and any tenant can make one.
type RESTMapper struct {
	discovery discovery.DiscoveryInterface
	latest    atomic.Pointer[discovered]

	renewals  singleflight.Group
	newMisses *rate.Limiter

	mu     sync.Mutex
	asked  time.Time
	missed map[string]bool
}

func newRESTMapper(discovery discovery.DiscoveryInterface) *RESTMapper {
	return &RESTMapper{discovery: discovery, newMisses: rate.NewLimiter(newMissesASecond, newMissBurst)}
}

// Exact finds a kind at the version that an owner reference gives.
func (c *RESTMapper) Exact(kind schema.GroupVersionKind) (Resource, error) {
	return c.find(kind.String(), func(d *discovered) (Resource, bool) {
		r := d.mapping(kind.GroupKind(), kind.Version)
		return r, r.Kind == kind && kind.Kind != ""
	})
}

// Preferred finds a kind at its best version.
func (c *RESTMapper) Preferred(kind schema.GroupKind) (Resource, error) {
	return c.find(kind.String(), func(d *discovered) (Resource, bool) {
		r := d.mapping(kind)
		return r, r.Kind.GroupKind() == kind && kind.Kind != ""
	})
}

// Named finds a kind as kubectl's TYPE[.GROUP] does: by kind, plural or short name.
// The start of a group's name will not do, since it could come to mean another group.
func (c *RESTMapper) Named(typed schema.GroupKind) (Resource, error) {
	name, group := strings.ToLower(typed.Kind), strings.ToLower(typed.Group)
	return c.find(typed.String(), func(d *discovered) (Resource, bool) {
		kinds, _ := d.mapper.KindsFor(schema.GroupVersionResource{Group: group, Resource: name})
		for _, kind := range append(kinds, schema.GroupVersionKind{Group: group, Kind: name}) {
			if r := d.mapping(kind.GroupKind()); !r.Kind.Empty() && (group == "" || group == kind.Group) {
				return r, true
			}
		}
		return Resource{}, false
	})
}

// listable renews the mapper, and returns the kinds that can be listed in a namespace.
func (c *RESTMapper) listable() (resources []Resource, err error) {
	if err := c.renew(); err != nil {
		return nil, err
	}
	d := c.latest.Load()
	for _, r := range d.resources {
		if r.Namespaced && r.listable && r == d.mapping(r.Kind.GroupKind()) {
			resources = append(resources, r)
		}
	}
	return resources, nil
}

func (c *RESTMapper) find(what string, search func(*discovered) (Resource, bool)) (Resource, error) {
	if d := c.latest.Load(); d != nil {
		if r, ok := search(d); ok {
			return r, nil
		}
	}
	if err := c.renewAfterMiss(what); err != nil {
		return Resource{}, err
	}
	if r, ok := search(c.latest.Load()); ok {
		return r, nil
	}
	return Resource{}, fmt.Errorf("%s is %w", what, ErrNotServed)
}

// renewAfterMiss waits for discovery only the first time that something is missing.
// Without Knative every reconcile misses its kinds, and must not queue behind a renewal.
func (c *RESTMapper) renewAfterMiss(what string) error {
	c.mu.Lock()
	old, age := c.missed[what], time.Since(c.asked)
	ask := age >= renewForOldMiss || (!old && c.newMisses.Allow()) || c.latest.Load() == nil
	if ask {
		c.asked = time.Now()
	}
	c.mu.Unlock()
	switch {
	case !ask:
		return nil
	case old:
		// If this fails, what is known stays, and a later miss asks again.
		go func() { _ = c.renew() }()
		return nil
	}
	if err := c.renew(); err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.missed == nil || len(c.missed) >= maxMisses {
		c.missed = map[string]bool{}
	}
	c.missed[what] = true
	return nil
}

// renew asks discovery again. Callers that arrive together share one answer.
func (c *RESTMapper) renew() error {
	_, err, _ := c.renewals.Do("", func() (any, error) { return nil, c.discover() }) //nolint:nilnil // There is no value to share.
	return err
}

func (c *RESTMapper) discover() (err error) {
	d := &discovered{resources: map[schema.GroupVersionResource]Resource{}}
	// A group that fails, such as a broken aggregated API, is left out and so unreadable.
	d.groups, d.lists, err = c.discovery.ServerGroupsAndResources()
	if err != nil && (!discovery.IsGroupDiscoveryFailedError(err) || len(d.lists) == 0) {
		return fmt.Errorf("discovering the cluster's kinds: %w", err)
	}
	groups, _ := restmapper.GetAPIGroupResources(d) // d returns no error.
	d.mapper = restmapper.NewShortcutExpander(restmapper.NewDiscoveryRESTMapper(groups), d, nil)
	for _, list := range d.lists {
		version, _ := schema.ParseGroupVersion(list.GroupVersion)
		for _, r := range list.APIResources {
			path := version.WithResource(r.Name)
			d.resources[path] = Resource{version.WithKind(r.Kind), path, r.Namespaced, slices.Contains(r.Verbs, "list") && slices.Contains(r.Verbs, "watch")}
		}
	}
	c.latest.Store(d)
	return nil
}

// discovered is one answer of discovery. It stands in for the server, which
// client-go's mapper would ask again for every short name.
type discovered struct {
	discovery.DiscoveryInterface
	groups    []*metav1.APIGroup
	lists     []*metav1.APIResourceList
	mapper    meta.RESTMapper
	resources map[schema.GroupVersionResource]Resource
}

func (d *discovered) ServerGroupsAndResources() ([]*metav1.APIGroup, []*metav1.APIResourceList, error) {
	return d.groups, d.lists, nil
}

// mapping is empty for a kind that is not served, or that the mapper only guesses, such as PodList.
func (d *discovered) mapping(kind schema.GroupKind, version ...string) Resource {
	if mapping, err := d.mapper.RESTMapping(kind, version...); err == nil {
		return d.resources[mapping.Resource]
	}
	return Resource{}
}
