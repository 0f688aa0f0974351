package main

import (
	"testing"
	"time"
)

func TestStatusTellsAgeAndDeadline(t *testing.T) {
	t.Parallel()
	for want, event := range map[string]string{
		`18m +in 12m`:          deletionOf("db", 18*time.Minute).started(),
		`40m +10m ago`:         deletionOf("db", 40*time.Minute).started(),
		`<unknown> +<unknown>`: "",
	} {
		c := newCluster(t, podOf("db-0"), podOf("db-1", terminatingUntil(noon)), setOf("other"), podOf("other-0"), event)
		c.run("status").mustEnd(0, `^StatefulSet db +pods +2 +`+want, "!other", "No pod of the function is Ready")
		c.run("status statefulset/other").mustEnd(0, "No teardown is open")
		c.mustHaveCalled()
	}
}

func TestStatusSaysWhatATenantCannotSee(t *testing.T) {
	t.Parallel()
	c := newCluster(t, podOf("db-0"), podOf("db-1"), deletionOf("db", 14*time.Minute).started())
	c.Forbid("GET teardown-system/configmaps", "GET teardown-system/pods")
	c.run("status").mustEnd(0, `14m +in 16m`, "You may not read the cluster's default policy", "!No pod of the function")
	c.Forbid("GET shop/statefulsets")
	c.run("status").mustEnd(0, "No teardown is open", "Owners of the kind StatefulSet.apps cannot be read")
}

func TestWaitFollowsThePodsToTheEnd(t *testing.T) {
	t.Parallel()
	c := newCluster(t, podOf("db-0", terminatingUntil(noon.Add(time.Second))))
	wait := c.run("wait statefulset/db")
	wait.await("Pod db-0 terminating, with a grace of 30s")
	c.DropFinalizers("pods/shop/db-0")
	wait.mustEnd(0, "Pod db-0 gone\nNo pod is left")
}

func TestWaitFails(t *testing.T) {
	t.Parallel()
	c := newCluster(t, podOf("lost-0", terminatingUntil(noon.Add(-time.Minute))), podOf("held-0"), setOf("alive"), podOf("alive-0"))
	c.run("wait statefulset/lost").mustEnd(3, "1 pod outstayed the grace", "!gone")
	c.run("wait statefulset/alive").mustEnd(1, "StatefulSet alive has not been deleted")
	c.run("wait statefulset/held --timeout 50ms").mustEnd(1, "timed out after 50ms")
}

func TestWaitWarnsOfANameThatItCannotFind(t *testing.T) {
	t.Parallel()
	c := newCluster(t, setOf("db"), podOf("db-0"))
	c.run("wait statefulset/bd").mustEnd(0, "^Warning: There is no StatefulSet bd")
	c.run("wait").mustEnd(0, "!Warning")
}
