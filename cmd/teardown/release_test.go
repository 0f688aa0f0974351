package main

import (
	"strings"
	"testing"
)

func TestReleaseAsksAndKeepsToItsScope(t *testing.T) {
	t.Parallel()
	c := newCluster(t, podOf("db-0"), podOf("db-1"), podOf("queue-0"), setOf("alive"), podOf("alive-0"))
	c.start("release statefulset/db", "\n").mustEnd(1, "end the teardown of StatefulSet db, which holds 2 pods", "nothing was released", "!queue")
	c.mustHaveCalled()
	c.start("release statefulset/db", "y\n").mustEnd(0, "!Warning")
	c.mustHaveCalled("delete db-0 with grace 30", "delete db-1 with grace 30")
	c.run("release --yes").mustEnd(0, "Pod queue-0 deleted", "Warning: the teardown of StatefulSet queue in shop had not finished.* undrained", "!alive")
	c.run("release").mustEnd(0, "Nothing is held")
	c.mustHaveCalled("delete db-0 with grace 30", "delete db-1 with grace 30", "delete queue-0 with grace 30")
}

func TestReleaseTellsOfATeardownWhosePodsTheFunctionDeletesFirst(t *testing.T) {
	t.Parallel()
	c := newCluster(t, podOf("db-0", "annotations: {overtaken: always}"), setOf("alive"), podOf("alive-0"))
	c.start("release", "y\n").mustEnd(0, "^teardown of StatefulSet db released", "!Nothing is held", "!deleted")
	c.mustHaveCalled("delete db-0 with grace 30")
}

// The uninstall Job may start before the collector has reached the function's own pod.
func TestReleaseFindsNoTeardownInTheFunctionsNamespace(t *testing.T) {
	t.Parallel()
	c := newCluster(t, `{apiVersion: v1, kind: Namespace, metadata: {name: teardown-system}}`,
		strings.ReplaceAll(podOf("function-0"), "shop", "teardown-system"))
	c.run("release --namespace teardown-system --yes").mustEnd(0, "Nothing is held", "!Warning")
	c.mustHaveCalled()
}

func TestReleaseGoesOnPastARefusal(t *testing.T) {
	t.Parallel()
	c := newCluster(t, podOf("db-0"), podOf("db-1", "annotations: {refuse-delete: always}"))
	c.run("release --yes").mustEnd(1, "Pod db-0 deleted", "deleting Pod db-1 in shop: .*it is protected")
}

func TestReleaseAsksAboutHeldEndpointSlices(t *testing.T) {
	t.Parallel()
	slice := func(service string) string {
		return `{apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, metadata: {namespace: shop, name: ` + service + `-x, labels: {teardown.dev/keep: shop-` + service + `},
 ownerReferences: [{apiVersion: v1, kind: Service, name: ` + service + `, uid: shop-` + service + `}]}}`
	}
	c := newCluster(t, slice("deleted"), slice("alive"), `{apiVersion: v1, kind: Service, metadata: {namespace: shop, name: alive}}`)
	c.start("release", "y\n").mustEnd(0, "delete EndpointSlice deleted-x, whose Service", "EndpointSlice deleted-x deleted", "!Nothing is held", "!alive")
	if c.Get("endpointslices/shop/deleted-x") != nil || c.Get("endpointslices/shop/alive-x") == nil {
		t.Error("want the slice of the deleted Service gone, and the other one there")
	}
}
