//go:build e2e

package e2e

import (
	"fmt"
	"net"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"teardown/config"
	"teardown/test/harness"
)

const keepDB = `[{name: db, selector: app=db, settle: 0s, keep: {services: app=db}, stages: [{name: all, order: reverse-ordinal, batch: 1}]}]`

func endpointSlices(ns *harness.Namespace, service string) []*harness.Object {
	return ns.List(discoveryv1.SchemeGroupVersion.WithKind("EndpointSlice"), discoveryv1.LabelServiceName+"="+service)
}

// keptDB is a paused set with a headless Service "db", and a Service "front" that has an address.
type keptDB struct {
	*pausedSet
	services []*harness.Object
}

func createKeptDB(t *testing.T, mode config.Mode, replicas int32) keptDB {
	t.Helper()
	ns := harness.NewNamespace(t, mode, harness.Policy{config.KeyRules: keepDB})
	front := headlessService("front", labelled("app=db"))
	front.Spec.ClusterIP, front.Spec.Ports = "", []corev1.ServicePort{{Port: 8080}}
	db := keptDB{services: []*harness.Object{ns.Create(headlessService("db", labelled("app=db"))), ns.Create(front)}}
	db.pausedSet = createPausedDatabase(t, ns, replicas)
	db.awaitLabels()
	db.awaitEndpoints(harness.Names(db.pods)...)
	return db
}

func (db keptDB) awaitLabels() {
	db.t.Helper()
	for _, service := range db.services {
		harness.Eventually(db.t, "the label to reach the slices of "+service.GetName(), func() bool {
			found := endpointSlices(db.ns, service.GetName())
			return len(found) > 0 && !slices.ContainsFunc(found, func(slice *harness.Object) bool {
				return slice.GetLabels()[config.KeepLabel] != string(service.GetUID())
			})
		})
	}
}

// awaitEndpoints waits until just these pods are ready endpoints of "front". Simulated pods have no address.
func (db keptDB) awaitEndpoints(pods ...string) {
	db.t.Helper()
	if !harness.Has(db.t, harness.Kubelet) {
		return
	}
	harness.Eventually(db.t, fmt.Sprint("the endpoints to be ", pods), func() bool {
		list, err := db.ns.Client.DiscoveryV1().EndpointSlices(db.ns.Name).List(db.t.Context(), metav1.ListOptions{LabelSelector: discoveryv1.LabelServiceName + "=front"})
		harness.Check(db.t, err)
		ready := sets.New[string]()
		for i := range list.Items {
			for _, endpoint := range list.Items[i].Endpoints {
				if *endpoint.Conditions.Ready {
					ready.Insert(endpoint.TargetRef.Name)
				}
			}
		}
		return ready.Equal(sets.New(pods...))
	})
}

// deleteInForeground returns once the drain has begun and the collector has tried the slices.
func (db keptDB) deleteInForeground() {
	db.t.Helper()
	db.ns.DeleteWith(db.owner, metav1.DeletePropagationForeground)
	db.ns.WaitTerminating(db.pods[0])
	for _, service := range db.services {
		db.ns.DeleteWith(service, metav1.DeletePropagationForeground)
		harness.Eventually(db.t, "the collector to try the slices of "+service.GetName(), func() bool {
			return slices.ContainsFunc(db.ns.Requests(), func(r harness.Request) bool {
				return r.User == harness.CollectorUser && r.Resource == "endpointslices" && strings.HasPrefix(r.Name, service.GetName()+"-")
			})
		})
	}
}

// mustReach has a pod look each name up in the cluster's DNS, and connect to it. Of
// simulated pods it can require only that the slices are there.
func (db keptDB) mustReach(from *harness.Pod, names ...string) {
	db.t.Helper()
	db.awaitLabels()
	if !harness.Has(db.t, harness.Kubelet) {
		return
	}
	for _, name := range names {
		url := fmt.Sprintf("http://%s/peer?name=%s.%s.svc.cluster.local.", net.JoinHostPort(from.Object().Status.PodIP, "8080"), name, db.ns.Name)
		harness.Eventually(db.t, from.Name+" to reach "+name, func() bool { return harness.Answers(db.t, url) })
	}
}

func (db keptDB) mustLoseItsServices() {
	db.t.Helper()
	db.ns.WaitGone(db.services...)
	for _, service := range db.services {
		if left := endpointSlices(db.ns, service.GetName()); len(left) > 0 {
			db.t.Errorf("%s outlasted its Service", left[0].GetName())
		}
	}
}

func TestKeptServiceKeepsItsEndpointsInTheForeground(t *testing.T) {
	t.Parallel()
	db := createKeptDB(t, config.Enforce, 3)
	ns, pods := db.ns, db.pods
	startBystander(t, ns)
	// An earlier release put on the finalizer alone.
	ns.Kubectl("label", "service", "db", config.KeepLabel+"-")
	harness.Eventually(t, "the label to be back", func() bool { return ns.Current(db.services[0]).GetLabels()[config.KeepLabel] != "" })
	db.awaitLabels()

	db.deleteInForeground()
	db.mustReach(pods[0], "db-0.db", "db-1.db", "front")
	db.end(pods[0])
	db.awaitEndpoints("db-0")
	db.mustReach(pods[1], "db-0.db", "front")
	db.mustFinishInOrder()

	db.mustLoseItsServices()
	for _, r := range ns.Deletes("endpointslices") {
		if r.User == harness.FunctionUser {
			return
		}
	}
	t.Error("the slices were left to the collector's next retry")
}

func TestOptingOutFreesAKeptServiceAndItsEndpoints(t *testing.T) {
	t.Parallel()
	db := createKeptDB(t, config.Enforce, 1)
	live := db.ns.Create(headlessService("live", labelled("app=db")))
	awaitFinalizer(t, db.ns, config.KeepFinalizer, live)
	db.deleteInForeground()

	db.ns.SetMode(config.Off)
	db.mustLoseItsServices()
	harness.Eventually(t, "the live Service to be as it was made", func() bool {
		now := db.ns.Current(live)
		return len(now.GetFinalizers()) == 0 && len(now.GetLabels()) == 1
	})
	mustBeUntouched(t, db.ns, live)
}

func TestTheLabelHoldsNothingInACopyOfAKeptService(t *testing.T) {
	t.Parallel()
	ns := harness.NewNamespace(t, config.Strict, nil)
	service := ns.Create(headlessService("copy", labelled(config.KeepLabel+"=the-originals-uid")))
	harness.Eventually(t, "its EndpointSlice", func() bool { return len(endpointSlices(ns, "copy")) > 0 })
	ns.DeleteWith(service, metav1.DeletePropagationForeground)
	ns.WaitGone(service)
}

func TestKeptEndpointsWhileTheFunctionIsDown(t *testing.T) {
	function := harness.Disrupt(t)
	resumed, released, live := createKeptDB(t, config.Strict, 2), createKeptDB(t, config.Strict, 2), createKeptDB(t, config.Strict, 1)
	resumed.deleteInForeground()
	released.deleteInForeground()

	function.Scale(0)
	resumed.mustReach(resumed.pods[0], "db-0.db", "front")

	// Its controller replaces a live Service's slices as ever.
	live.ns.Kubectl("patch", "service", "front", "--type=merge", `--patch={"spec":{"selector":{"app":"none"}}}`)
	live.awaitEndpoints()

	installer{t: t}.run(nil, harness.CLI(t), "release", "--yes", "--namespace="+released.ns.Name, "--kubeconfig="+harness.Kubeconfig(t))
	released.ns.MustBeDeletedBy(harness.AdminUser, pausedGrace, released.pods[1])
	released.mustLoseItsServices()

	function.Scale(harness.Replicas)
	resumed.mustReach(resumed.pods[0], "db-0.db", "front")
	resumed.mustFinishInOrder()
	resumed.mustLoseItsServices()
	mustBeUntouched(t, live.ns, live.services...)
	live.ns.MustSurvive(live.pods...)
}
