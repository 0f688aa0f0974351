package main

import (
	"testing"

	"teardown/config"
)

func TestDeleteNowStopsItsOwnPodsAlone(t *testing.T) {
	t.Parallel()
	c := newCluster(t, setOf("db"), podOf("db-0"), podOf("db-1"), setOf("other"), podOf("other-0"), podOf("gone-0"))
	c.run("delete statefulset/db --now").mustEnd(0, "StatefulSet db deleted", "No pod is left")
	c.mustHaveCalled("delete db-0 with grace 1", "delete db-1 with grace 1")
	if set := c.Get("statefulsets/shop/db"); set != nil {
		t.Errorf("the StatefulSet is still there, with the finalizers %v", set.GetFinalizers())
	}
}

func TestDeleteWithGraceLeavesThePodsToARunningFunction(t *testing.T) {
	t.Parallel()
	c := newCluster(t, functionPod(noon), setOf("db"), podOf("db-0"), setOf("other"), podOf("other-0"))
	command := c.run("delete statefulset/db --grace 5m")
	command.await("StatefulSet db deleted")
	for pod, want := range map[string]string{"db-0": "5m", "other-0": ""} {
		if got := c.Get("pods/shop/" + pod).GetAnnotations()[config.GraceAnnotation]; got != want {
			t.Errorf("%s has the grace %q, want %q", pod, got, want)
		}
	}
	c.mustHaveCalled()
}

func TestDeleteWithGraceStandsInForAFunctionThatIsDown(t *testing.T) {
	t.Parallel()
	c := newCluster(t, setOf("db"), podOf("db-0"), setOf("other"), podOf("other-0"))
	c.run("delete statefulset/db --grace 5m").mustEnd(0)
	c.mustHaveCalled("delete db-0 with grace 300")
}

func TestDeleteThatIsRefusedChangesNothing(t *testing.T) {
	t.Parallel()
	c := newCluster(t, setOf("db", "annotations: {refuse-delete: always}"), podOf("db-0"), setOf("kept", "finalizers: [orphan]"), podOf("kept-0"))
	before := len(c.History(0))
	c.run("delete statefulset/db --now").mustEnd(1, "it is protected")
	c.run("delete statefulset/kept --now").mustEnd(1, "has the orphan finalizer")
	c.run("delete pod/db-0").mustEnd(1, "a pod's own delete is no teardown")
	c.run("delete statefulset/absent").mustEnd(1, "not found in namespace shop")
	if changes := c.History(before); len(changes) > 0 {
		t.Errorf("changed %v", changes[0].Object)
	}
}
