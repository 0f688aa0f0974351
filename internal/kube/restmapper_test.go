package kube

import (
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
)

// slowDiscovery takes a second to answer, and always has one broken group.
type slowDiscovery struct {
	discovery.DiscoveryInterface
	asked atomic.Int32
}

func (s *slowDiscovery) ServerGroupsAndResources() ([]*metav1.APIGroup, []*metav1.APIResourceList, error) {
	s.asked.Add(1)
	time.Sleep(time.Second)
	group := func(name string, versions ...string) *metav1.APIGroup {
		g := &metav1.APIGroup{Name: name}
		for _, version := range versions {
			g.Versions = append(g.Versions, metav1.GroupVersionForDiscovery{GroupVersion: schema.GroupVersion{Group: name, Version: version}.String(), Version: version})
		}
		g.PreferredVersion = g.Versions[0]
		return g
	}
	resource := func(kind, plural, singular string, short ...string) metav1.APIResource {
		return metav1.APIResource{Kind: kind, Name: plural, SingularName: singular, ShortNames: short, Namespaced: true, Verbs: []string{"list", "watch"}}
	}
	widgets := resource("Widget", "widgets", "thing", "wd")
	return []*metav1.APIGroup{group("", "v1"), group("example.com", "v2", "v1"), group("broken.io", "v1")}, []*metav1.APIResourceList{
		{GroupVersion: "v1", APIResources: []metav1.APIResource{resource("Service", "services", "service", "svc"), resource("Service", "services/status", "")}},
		{GroupVersion: "example.com/v2", APIResources: []metav1.APIResource{widgets, resource("Service", "services", "service", "ksvc")}},
		{GroupVersion: "example.com/v1", APIResources: []metav1.APIResource{widgets, resource("Relic", "relics", "relic")}},
	}, &discovery.ErrGroupDiscoveryFailed{Groups: map[schema.GroupVersion]error{{Group: "broken.io", Version: "v1"}: errors.New("down")}}
}

func TestWhatTheRESTMapperFinds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		mapper := newRESTMapper(&slowDiscovery{})
		path := func(r Resource) string { return r.apiPath() + "/" + r.Path.Resource }
		check := func(what, want string, r Resource, err error) {
			if want == "" && !errors.Is(err, ErrNotServed) || want != "" && (err != nil || path(r) != want) {
				t.Errorf("%s: %s, %v; want %q", what, path(r), err, want)
			}
		}
		const services, relics, widgets = "/api/v1/services", "/apis/example.com/v1/relics", "/apis/example.com/v2/widgets"
		for typed, want := range map[string]string{
			"svc": services, "Service": services, "ksvc": "/apis/example.com/v2/services", "services.example.com": "/apis/example.com/v2/services",
			"wd": widgets, "Widget.Example.com": widgets, "thing": widgets, "relics": relics,
			"widgets.example": "", "wd.example": "", "widgetlist": "", "pets.broken.io": "", "": "",
		} {
			r, err := mapper.Named(schema.ParseGroupKind(typed))
			check(typed, want, r, err)
		}
		for kind, want := range map[[2]string]string{
			{"example.com/v1", "Widget"}: "/apis/example.com/v1/widgets", {"v1", "Service"}: services,
			{"example.com/v2", "Relic"}: "", {"v1", "service"}: "", {"v1", "ServiceList"}: "", {"", "Service"}: "", {}: "",
		} {
			r, err := mapper.Exact(schema.FromAPIVersionAndKind(kind[0], kind[1]))
			check(fmt.Sprint(kind), want, r, err)
		}
		resources, err := mapper.listable()
		var got []string
		for _, r := range resources {
			got = append(got, path(r))
		}
		if slices.Sort(got); err != nil || !slices.Equal(got, []string{services, relics, "/apis/example.com/v2/services", widgets}) {
			t.Errorf("listable: %v, %v", got, err)
		}
	})
}

func TestAKindKnownToBeMissingWaitsForNoRenewal(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := &slowDiscovery{}
		mapper, missing := newRESTMapper(server), schema.GroupKind{Kind: "Missing"}
		_, _ = mapper.Preferred(missing)
		time.Sleep(renewForOldMiss)
		for began := time.Now(); time.Since(began) < 2*time.Second; time.Sleep(100 * time.Millisecond) {
			asked := time.Now()
			if _, err := mapper.Preferred(missing); !errors.Is(err, ErrNotServed) || time.Since(asked) > 0 {
				t.Fatalf("%v after %v", err, time.Since(asked))
			}
		}
		if asked := server.asked.Load(); asked != 2 {
			t.Errorf("discovery was asked %d times, want 2", asked)
		}
	})
}
