package reconciler

import (
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/clock"

	"teardown/config"
	"teardown/internal/kube"
	"teardown/internal/ownership"
	"teardown/internal/planner"
	"teardown/internal/policy"
	"teardown/internal/state"
	"teardown/test/apiserver"
)

// emptyCluster has no object other than the policy of "shop".
func emptyCluster(t *testing.T, keys map[string]string) *kube.Client {
	t.Helper()
	api := apiserver.New(t, "")
	if _, err := api.Core().ConfigMaps("shop").Create(t.Context(), &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: config.PolicyName}, Data: keys}, metav1.CreateOptions{}); err != nil {
		t.Fatal(err)
	}
	client, err := kube.NewClient(api.Config(), 100)
	if err != nil {
		t.Fatal(err)
	}
	return client
}

func newLoader(client *kube.Client, namespace *ownership.Object) *Loader {
	settings := config.DefaultSettings()
	env := Environment{Settings: settings, Client: client, Defaults: policy.NewDefaults(client, settings, clock.RealClock{}), Clock: clock.RealClock{}}
	l := NewLoader(env, namespace, client.NewCache(namespace.Name, settings.Kinds))
	return l
}

// The graph has an eligible pod that the cluster no longer has, so the plan tells which was used.
func TestReloadKeepsTheGraphOnlyIfItCanServe(t *testing.T) {
	drainOf := func(name string) []planner.Record {
		return []planner.Record{{Key: planner.TeardownKey("owner/" + name), Subject: ownership.Ref{APIVersion: "apps/v1", Kind: "StatefulSet", Name: name}, Stored: true,
			Pods: map[types.UID]planner.Member{types.UID(name): {Phase: planner.Waiting}}}}
	}
	for name, tt := range map[string]struct {
		foreground string
		stored     []planner.Record
		wantDelete bool
	}{
		"the policy only sets a grace":      {wantDelete: true},
		"the policy needs another kind":     {foreground: "services"},
		"another replica has begun a drain": {stored: drainOf("other")},
	} {
		t.Run(name, func(t *testing.T) {
			namespace := &ownership.Object{Ref: ownership.Ref{Name: "shop", UID: "shop"}, Labels: map[string]string{config.ModeLabel: string(config.Enforce)}}
			owner := ownership.Ref{APIVersion: "apps/v1", Kind: "StatefulSet", Name: "db", UID: "db"}
			pod := &ownership.Object{Ref: ownership.Ref{APIVersion: "v1", Kind: "Pod", Name: "db-0", UID: "db-0"}, Owners: []ownership.Ref{owner}, MayRun: true, Grace: 60}
			graph := ownership.NewGraph(namespace, []*ownership.Object{pod}, map[ownership.Ref]ownership.Absence{owner: ownership.Gone})
			r := newLoader(emptyCluster(t, map[string]string{
				string(config.KeyStatefulSetGrace): "7s", string(config.KeyForeground): tt.foreground,
			}), namespace)
			// With this one open, another StatefulSet's record adds no kind to read.
			r.stored.Teardowns, r.matched = drainOf("cache"), new(drainOf("cache"))
			if err := state.NewStore(r.Client.Core.ConfigMaps(r.Settings.SystemNamespace), "shop", "shop").SaveTeardowns(t.Context(), tt.stored); err != nil {
				t.Fatal(err)
			}

			d, err := (&Reconciler{Source: r, Clock: r.Clock}).replan(t.Context(), Decision{Input: planner.Input{Graph: graph}}, true)

			switch {
			case err != nil:
				t.Fatal(err)
			case !tt.wantDelete:
				if len(d.Deletes) > 0 {
					t.Errorf("planned %v from the old graph", d.Deletes)
				}
			case len(d.Deletes) != 1 || d.Deletes[0].Grace != config.GraceOf(7*time.Second):
				t.Errorf("planned %v, want db-0 with the new grace of 7s", d.Deletes)
			}
		})
	}
}

// Nothing watches here, so the cache lags for good. A pod that seems never to have started would go undrained.
func TestARequestIsNotJudgedByAnOlderPodThanItsCallerSaw(t *testing.T) {
	const pod = "{apiVersion: v1, kind: Pod, metadata: {namespace: shop, name: db-0, labels: {step: %q}}}"
	api := apiserver.New(t, fmt.Sprintf(pod, "first"))
	client, err := kube.NewClient(api.Config(), 100)
	if err != nil {
		t.Fatal(err)
	}
	l := newLoader(client, &ownership.Object{Ref: ownership.Ref{Name: "shop", UID: "shop"}, Labels: map[string]string{config.ModeLabel: string(config.Enforce)}})
	request := func() planner.Request {
		o := api.Get("pods/shop/db-0")
		return planner.Request{UID: o.GetUID(), By: planner.ByController, ResourceVersion: o.GetResourceVersion()}
	}
	judges := func(r planner.Request, want string) {
		t.Helper()
		l.Requests = []planner.Request{r}
		in, err := l.Load(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		if got := in.Graph.Object(r.UID).Labels["step"]; got != want {
			t.Errorf("the request for version %s is judged by the %s pod, want the %s", r.ResourceVersion, got, want)
		}
	}
	first := request()
	judges(first, "first")
	api.Apply(fmt.Sprintf(pod, "second"))
	judges(request(), "second")
	api.Apply(fmt.Sprintf(pod, "third"))
	judges(first, "second")
}
