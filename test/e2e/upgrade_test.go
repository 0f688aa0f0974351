//go:build e2e && upgrade

package e2e

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"teardown/config"
	"teardown/test/harness"
)

// The releases, by their commits.
const (
	// releaseWithoutWebhook holds deletions alone, with an admission policy.
	releaseWithoutWebhook = "c0ce342"
	lastRelease           = "dc219c5"
)

// upgradePath is one way to install the release, and to go from it to the working tree.
type upgradePath struct {
	name    string
	install func(installer, harness.Release)
	upgrade func(installer)
}

var upgradePaths = []upgradePath{
	{
		name: "kubectl",
		install: func(i installer, release harness.Release) {
			objects := withoutKinds(harness.Objects(i.t, release.Manifest), "Namespace")
			// Applying prunes nothing, and no later test may meet what only the release has.
			i.t.Cleanup(func() { i.remove(objects) })
			i.apply(objects)
		},
		upgrade: func(i installer) { i.apply(i.standalone) },
	},
	{
		name: "helm",
		install: func(i installer, release harness.Release) {
			i.helmInstall(release.Chart, "--set", "image="+release.Image)
		},
		upgrade: func(i installer) {
			i.helm("upgrade", "teardown", filepath.Join(harness.Root(), "deploy", "chart"), "--wait", "--set", "image="+harness.Image(i.t, "./cmd/teardown"))
		},
	},
}

// onEachUpgradePath runs a test on a cluster that has the release alone. upgrade returns
// once the working tree's function is the only one.
func onEachUpgradePath(t *testing.T, commit string, test func(t *testing.T, function *harness.Function, upgrade func())) {
	t.Helper()
	release := harness.BuildRelease(t, commit)
	for _, path := range upgradePaths {
		t.Run(path.name, func(t *testing.T) {
			install, function := bareCluster(t)
			mustRun := func(image string) {
				t.Helper()
				function.WaitReady()
				mustRunImage(t, install, image)
			}
			path.install(install, release)
			mustRun(release.Image)
			test(t, function, func() {
				path.upgrade(install)
				mustRun(harness.Image(t, "./cmd/teardown"))
			})
		})
	}
}

func TestUpgradeInTheMiddleOfEachKindOfDrain(t *testing.T) {
	onEachUpgradePath(t, lastRelease, func(t *testing.T, _ *harness.Function, upgrade func()) {
		paused := []func(){pauseInMidDeletion(t), pauseInMidScaleIn(t), pauseInMidEviction(t)}
		upgrade()
		for _, mustFinish := range paused {
			mustFinish()
		}
		if validated := harness.Kubectl(t, "get", "validatingwebhookconfiguration", config.GateName, "-o", "jsonpath={.webhooks[*].rules[*].resources}"); strings.Contains(validated, "eviction") {
			t.Errorf("evictions still go to the validating webhook too: %s", validated)
		}
	})
}

// twoSteps has a step that is over before the upgrade, and one that goes on across it.
func twoSteps(reason config.Reason) harness.Policy {
	return harness.Policy{config.KeyRules: fmt.Sprintf(`
- name: db
  selector: app=db
  stages:
    - name: all
      order: reverse-ordinal
      batch: 1
      drain:
        - {when: %[1]s, port: http, path: /note/first}
        - {when: %[1]s, port: http, path: /note/%[1]s, until: {path: /value/drained}}
`, reason)}
}

func mustFinishTwoSteps(t *testing.T, ns *harness.Namespace, reason config.Reason, pods ...*harness.Pod) {
	t.Helper()
	ns.MustSurvive(pods...)
	finish(t, ns, config.Enforce, pods...)
	mustNote(t, pods, "first", string(reason), "sigterm")
	if times := timesNoted("first", pods...); times != len(pods) {
		t.Errorf("the first step of the %s ran %d times in %d pods", reason, times, len(pods))
	}
	waitNoRecord(t, ns)
}

// pauseInMidDeletion has one pod draining and two held.
func pauseInMidDeletion(t *testing.T) (mustFinish func()) {
	t.Helper()
	ns := harness.NewNamespace(t, config.Enforce, twoSteps(config.ReasonDelete))
	startBystander(t, ns)
	owner, pods := startMembers(t, ns, 3)
	ns.Delete(owner)
	awaitNote(t, "delete", pods[2])
	// From here on only the release's record knows the order and the steps.
	ns.SetPolicy(harness.Policy{config.KeyStatefulSetOrder: "parallel"})
	return func() {
		t.Helper()
		mustBeSpared(t, ns, pods[:2]...)
		mustFinishTwoSteps(t, ns, config.ReasonDelete, harness.Reversed(pods)...)
		ns.MustGoInOrder(harness.OneByOne(harness.Reversed(pods)...)...)
		ns.WaitEvent("TeardownFinished", "rule db", "(completed)", "3 pods")
	}
}

// pauseInMidScaleIn has one surplus pod draining and one waiting.
func pauseInMidScaleIn(t *testing.T) (mustFinish func()) {
	t.Helper()
	ns := harness.NewNamespace(t, config.Enforce, twoSteps(config.ReasonScaleIn))
	owner := ns.Create(memberWorkload(3).Deployment())
	pods := ns.WaitPods("app=db", 3)
	ns.Patch(owner, `{"spec": {"replicas": 1}}`)
	first, others := awaitDraining(t, config.ReasonScaleIn, 1, pods)
	return func() {
		t.Helper()
		mustBeSpared(t, ns, others...)
		ns.MustSurvive(first...)
		finish(t, ns, config.Enforce, first...)
		second, staying := awaitDraining(t, config.ReasonScaleIn, 1, others)
		mustFinishTwoSteps(t, ns, config.ReasonScaleIn, second...)
		if times := timesNoted("first", first...); times != 1 {
			t.Errorf("a step that was over before the upgrade ran %d times", times)
		}
		mustBeSpared(t, ns, staying...)
		mustHaveNoReplacement(t, ns, "app=db", pods)
	}
}

// pauseInMidEviction has one pod draining and one waiting. The release refuses both evictions, and nobody asks again.
func pauseInMidEviction(t *testing.T) (mustFinish func()) {
	t.Helper()
	ns := harness.NewNamespace(t, config.Enforce, twoSteps(config.ReasonEviction))
	_, pods := startMembers(t, ns, 3)
	mustRefuseEviction(t, ns, pods[0])
	awaitNote(t, "eviction", pods[0])
	mustRefuseEviction(t, ns, pods[1])
	return func() {
		t.Helper()
		mustFinishTwoSteps(t, ns, config.ReasonEviction, pods[0])
		mustBeSpared(t, ns, pods[1:]...)
		harness.Eventually(t, "the new answer to an eviction", func() bool { return evictOnce(t, ns, pods[1].Name, metav1.DeleteOptions{}) == nil })
		mustFinishTwoSteps(t, ns, config.ReasonEviction, pods[1])
		mustBeSpared(t, ns, pods[2])
	}
}

func TestUpgradeFromTheReleaseWithoutAWebhook(t *testing.T) {
	onEachUpgradePath(t, releaseWithoutWebhook, func(t *testing.T, function *harness.Function, upgrade func()) {
		drains := []pausedDrain{pauseInMidDrain(t, config.Enforce), pauseInMidDrain(t, config.Strict)}
		enforce, strict := drains[0].ns, drains[1].ns
		// The manual's step: enforce is open from the old gate's end until the new pod is Ready.
		enforce.SetMode(config.Strict)
		upgrade()
		for _, drain := range drains {
			drain.ns.MustSurvive(drain.db...)
			drain.resume()
		}
		// Not sooner: in enforce, a pod that the function is refused is left to the collector.
		enforce.WaitTerminating(drains[0].db[0])
		enforce.SetMode(config.Enforce)
		for _, drain := range drains {
			drain.mustFinishInOrder(t)
		}
		mustHaveOnlyTheNewGate(t, function, enforce, strict)
	})
}

func mustHaveOnlyTheNewGate(t *testing.T, function *harness.Function, enforce, strict *harness.Namespace) {
	t.Helper()
	// Applying leaves the release's binding for enforce. Its paramRef means nothing without a paramKind, and it must hold nothing.
	parameters := harness.Kubectl(t, "get", "validatingadmissionpolicies", "-o", "jsonpath={.items[*].spec.paramKind}")
	if parameters != "" {
		t.Errorf("parameters are left: %s", parameters)
	}
	unheld, held := enforce.WaitPods("app=bystander", 1)[0], strict.WaitPods("app=bystander", 1)[0]
	ask := dryDelete(t, harness.CollectorUser, enforce.Name, unheld.Name)
	harness.Eventually(t, "the webhook to be what holds enforce", func() bool { return apierrors.IsTooManyRequests(ask()) })

	function.Scale(0)
	waitForGate(t, enforce, unheld, false)
	waitForGate(t, strict, held, true)
}

// pausedDrain is a teardown whose first stage is over. In its second, the first pod has
// drained and cannot be deleted until resume is called, and the others are held.
type pausedDrain struct {
	ns *harness.Namespace
	// front and db are in the order in which they must go.
	front, db []*harness.Pod
	resume    func()
}

func pauseInMidDrain(t *testing.T, mode config.Mode) pausedDrain {
	t.Helper()
	ns := harness.NewNamespace(t, mode, harness.Policy{config.KeyRules: `
- name: shop
  selector: app in (front, db)
  settle: 1m
  stages:
    - name: front
      selector: app=front
      drain: {port: http, path: /drain}
    - name: db
      order: reverse-ordinal
      grace: 45s
      drain: {port: http, path: /drain, until: {path: /status, jsonPath: "{.state}", equals: idle}}
`})
	front := harness.Workload{Name: "front", Grace: 600, Linger: harness.Forever}
	db := harness.Workload{Name: "db", Replicas: 3, Linger: time.Second, Env: map[string]string{"DRAIN_TAKES": "500ms"}}
	frontSet, dbSet := ns.Create(front.StatefulSet()), ns.Create(db.StatefulSet())
	startBystander(t, ns)
	d := pausedDrain{ns: ns, front: ns.WaitPods(front.Selector(), 1), db: harness.Reversed(ns.WaitPods(db.Selector(), 3))}
	waitForGate(t, ns, d.db[0], true)

	ns.Delete(frontSet)
	ns.Delete(dbSet)
	ns.WaitTerminating(d.front...)
	d.resume = refuseDeletes(t, ns, "pods", d.db[0].Name, harness.FunctionUser)
	d.front[0].Kill()
	ns.WaitEvent("DeleteRefused", d.db[0].Name)
	mustNote(t, d.db[:1], "drain", "idle")
	mustNeverNote(t, "drain", d.db[1:]...)

	// From here on only the release's record knows the order, the hook and the grace.
	ns.SetPolicy(harness.Policy{config.KeyStatefulSetOrder: "parallel"})
	return d
}

func (d pausedDrain) mustFinishInOrder(t *testing.T) {
	t.Helper()
	all := slices.Concat(d.front, d.db)
	d.ns.MustGoInOrder(harness.OneByOne(all...)...)
	d.ns.MustBeDeletedBy(harness.FunctionUser, 45, d.db...)
	mustNote(t, d.db, "drain", "idle", "sigterm")
	for i, pod := range d.db[1:] {
		if before := d.db[i]; pod.Noted("drain").Before(before.Noted("exit")) {
			t.Errorf("%s was drained while %s still ran", pod.Name, before.Name)
		}
	}
	for _, pod := range all {
		if calls := strings.Count(pod.Log(), " drain\n"); calls != 1 {
			t.Errorf("the hook of %s was called %d times, want once", pod.Name, calls)
		}
	}
	d.ns.WaitEvent("TeardownFinished", "rule shop", "(completed)", fmt.Sprint(len(all), " pods"))
	if started := d.ns.Events("TeardownStarted"); len(started) != 1 {
		t.Errorf("%d teardowns were started, want the release's alone", len(started))
	}
	harness.Eventually(t, "the record to go", func() bool { return len(d.ns.Records()) == 0 })
}
