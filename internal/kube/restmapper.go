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
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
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

	preferred bool
	listable  bool
	// names are what kubectl accepts for it, in lower case.
	names []string
}

func (r Resource) apiPath() string {
	if r.Path.Group == "" {
		return "/api/" + r.Path.Version
	}
	return "/apis/" + r.Path.GroupVersion().String()
}

// RESTMapper remembers what discovery said.
type RESTMapper struct {
	discovery discovery.DiscoveryInterface
	// resources are in the server's order of priority. Readers never wait for a renewal.
	resources atomic.Pointer[[]Resource]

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
	return c.find(kind.String(), func(r *Resource) bool { return r.Kind == kind })
}

// Preferred finds a kind at its best version.
func (c *RESTMapper) Preferred(kind schema.GroupKind) (Resource, error) {
	return c.find(kind.String(), func(r *Resource) bool { return r.preferred && r.Kind.GroupKind() == kind })
}

// Named finds a kind as kubectl's TYPE[.GROUP] does: by kind, plural or short name.
func (c *RESTMapper) Named(typed schema.GroupKind) (Resource, error) {
	name, group := strings.ToLower(typed.Kind), strings.ToLower(typed.Group)
	return c.find(typed.String(), func(r *Resource) bool {
		return r.preferred && (group == "" || group == r.Kind.Group) && slices.Contains(r.names, name)
	})
}

func (c *RESTMapper) find(what string, match func(*Resource) bool) (Resource, error) {
	if r, ok := c.search(match); ok {
		return r, nil
	}
	if err := c.renewAfterMiss(what); err != nil {
		return Resource{}, err
	}
	if r, ok := c.search(match); ok {
		return r, nil
	}
	return Resource{}, fmt.Errorf("%s is %w", what, ErrNotServed)
}

func (c *RESTMapper) search(match func(*Resource) bool) (Resource, bool) {
	resources := c.known()
	for i := range resources {
		if match(&resources[i]) {
			return resources[i], true
		}
	}
	return Resource{}, false
}

func (c *RESTMapper) known() []Resource {
	if resources := c.resources.Load(); resources != nil {
		return *resources
	}
	return nil
}

// renewAfterMiss waits for discovery only the first time that something is missing.
// Without Knative every reconcile misses its kinds, and must not queue behind a renewal.
func (c *RESTMapper) renewAfterMiss(what string) error {
	c.mu.Lock()
	old, age := c.missed[what], time.Since(c.asked)
	ask := age >= renewForOldMiss || (!old && c.newMisses.Allow()) || c.known() == nil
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

func (c *RESTMapper) discover() error {
	// A group that fails, such as a broken aggregated API, is left out and so unreadable.
	_, lists, err := c.discovery.ServerGroupsAndResources()
	if err != nil && (!discovery.IsGroupDiscoveryFailedError(err) || len(lists) == 0) {
		return fmt.Errorf("discovering the cluster's kinds: %w", err)
	}
	var resources []Resource
	seen := map[schema.GroupKind]bool{}
	for _, list := range lists {
		version, err := schema.ParseGroupVersion(list.GroupVersion)
		if err != nil {
			continue
		}
		for _, r := range list.APIResources {
			if strings.Contains(r.Name, "/") {
				continue
			}
			kind := version.WithKind(r.Kind)
			resources = append(resources, Resource{
				Kind: kind, Path: version.WithResource(r.Name), Namespaced: r.Namespaced,
				// A group's versions come best first.
				preferred: !seen[kind.GroupKind()],
				listable:  slices.Contains(r.Verbs, "list") && slices.Contains(r.Verbs, "watch"),
				names:     append([]string{strings.ToLower(r.Kind), r.Name, r.SingularName}, r.ShortNames...),
			})
			seen[kind.GroupKind()] = true
		}
	}
	c.resources.Store(&resources)
	return nil
}
