//go:build e2e

package e2e

import (
	"net/http"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"teardown/config"
	"teardown/test/harness"
)

func TestDeletedNamespace(t *testing.T) {
	t.Parallel()
	ns := knativeNamespace(t, harness.Policy{config.KeyTimeout: "10m"})
	startBystander(t, harness.NewNamespace(t, config.Enforce, nil))
	service := ns.Create(stubbornService("shop", 1).KnativeService())
	// The namespace controller goes by name and stops at the first held pod, so it never gets to these.
	ns.Create(harness.Workload{Name: "loose"}.Pod())
	ns.Create(harness.Workload{Name: "skipped", Labels: map[string]string{config.SkipLabel: "true"}}.StatefulSet())
	surroundings := []*harness.Object{
		ns.Create(&networkingv1.NetworkPolicy{ObjectMeta: metav1.ObjectMeta{Name: "db"}}),
		ns.Create(headlessService("db", labelled("app=db"))),
		ns.Create(&corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "db"}}),
	}
	db := createPausedDatabase(t, ns, 3)
	shop, unheld := serve(ns, service, 1), ns.WaitPods("app in (loose, skipped)", 2)

	ns.DeleteNamespace()

	ns.MustBeDeletedBy(harness.FunctionUser, 1, shop...)
	ns.MustBeDeletedBy(harness.FunctionUser, ownGrace, unheld...)
	ns.WaitDead(slices.Concat(shop, unheld)...)
	harness.Eventually(t, "the namespace controller to be refused the Secrets", func() bool {
		return slices.ContainsFunc(ns.Requests(), func(r harness.Request) bool {
			return r.User == harness.NamespaceControllerUser && r.Resource == "secrets" && r.Code >= http.StatusBadRequest
		})
	})
	ns.MustSurvive(db.pods[1:]...)
	db.end(db.pods[0])
	ns.WaitTerminating(db.pods[1])
	mustBeUntouched(t, ns, surroundings...)
	db.mustFinishInOrder()
	ns.WaitEvent("TeardownFinished", "StatefulSet db")
	ns.WaitNamespaceGone()
	waitNothingStored(t, ns)
	mustHaveNoReplacement(t, ns, "app=shop", shop)
}

func TestLabelTakenOffInMidDrain(t *testing.T) {
	t.Parallel()
	ns := harness.NewNamespace(t, config.Strict, harness.Policy{
		config.KeyForeground: "statefulsets",
		config.KeyRules: `
- name: db
  selector: app=db
  keep: {services: app=db}
  stages: [{name: all, order: reverse-ordinal, batch: 1}]`,
	})
	startBystander(t, ns)
	liveOwner := createBareOwner(ns, "other")
	liveService := ns.Create(headlessService("db-peers", labelled("app=db")))
	service := ns.Create(headlessService("db", labelled("app=db")))
	db := createPausedDatabase(t, ns, 3)
	awaitFinalizer(t, ns, config.ForegroundFinalizer, db.owner, liveOwner)
	awaitFinalizer(t, ns, config.KeepFinalizer, service, liveService)
	ns.Delete(service)
	db.begin()
	if len(ns.Records()) == 0 {
		t.Fatal("a drain is under way, but has no record")
	}

	ns.SetMode(config.Off)

	waitNothingStored(t, ns)
	ns.WaitGone(service)
	for _, object := range []*harness.Object{liveOwner, liveService} {
		if finalizers := ns.Current(object).GetFinalizers(); len(finalizers) > 0 {
			t.Errorf("%s still has the finalizers %v", object.GetName(), finalizers)
		}
	}
	ns.MustBeDeletedBy(harness.CollectorUser, pausedGrace, db.pods[1:]...)
	db.end(db.pods...)
	ns.WaitGone(db.owner)
	mustBeUntouched(t, ns, liveOwner, liveService)
}

// An uninstall removes the ConfigMap a moment before the workloads.
func TestDeletedPolicyStillGoverns(t *testing.T) {
	t.Parallel()
	ns := harness.NewNamespace(t, config.Enforce, harness.Policy{config.KeyStatefulSetOrder: "ordinal", config.KeyStatefulSetGrace: "45s"})
	ns.Create(rulesConfigMap("release", "- {name: cache, selector: app=cache, stages: [{name: all, grace: 17s}]}"))
	ns.Create(slowDatabase("db", 2).StatefulSet())
	ns.Create(harness.Workload{Name: "cache"}.Deployment())
	startBystander(t, ns)
	db, cache := ns.WaitPods("app=db", 2), ns.WaitPods("app=cache", 1)

	ns.Kubectl("delete", "configmap/"+config.PolicyName, "configmap/release", "statefulset/db", "deployment/cache")

	ns.MustGoInOrder(harness.OneByOne(db...)...)
	ns.MustBeDeletedBy(harness.FunctionUser, 45, db...)
	ns.MustBeDeletedBy(harness.FunctionUser, 17, cache...)
}

func TestBrokenNamespaceDelaysNoOther(t *testing.T) {
	t.Parallel()
	harness.Need(t, harness.Audit)
	broken := harness.NewNamespace(t, config.Strict, nil)
	broken.ForcePolicy(harness.Policy{"statefulset-ordre": "parallel"})
	healthy := harness.NewNamespace(t, config.Enforce, nil)
	stuck, owner := broken.Create(slowDatabase("db", 2).StatefulSet()), healthy.Create(slowDatabase("db", 2).StatefulSet())
	startBystander(t, healthy)
	held, pods := broken.WaitPods("app=db", 2), healthy.WaitPods("app=db", 2)
	lift := refuseDeletes(t, broken, "pods", "db-0", harness.FunctionUser)
	broken.Delete(stuck)
	broken.WaitEvent("DeleteRefused", "Pod/db-1", "protected by the test")

	healthy.Delete(owner)

	healthy.MustGoInOrder(pods[1:], pods[:1])
	mustHaveCompleted(t, healthy)
	broken.MustSurvive(held...)
	lift()
	broken.MustGoInOrder(held[1:], held[:1])
	waitNoRecord(t, broken)
}

func TestThePodsThatTheFunctionMayNotDeleteGoToTheCollectorInTurn(t *testing.T) {
	t.Parallel()
	harness.Need(t, harness.Audit)
	ns := harness.NewNamespace(t, config.Enforce, nil)
	set := ns.Create(slowDatabase("db", 2).StatefulSet())
	startBystander(t, ns)
	pods := ns.WaitPods("app=db", 2)
	refuseDeletes(t, ns, "pods", "db-0", harness.FunctionUser)

	ns.Delete(set)

	ns.WaitEvent("DeleteRefused", "Pod/db-1", "protected by the test")
	ns.MustGoInOrder(pods[1:], pods[:1])
	ns.MustBeDeletedBy(harness.CollectorUser, ownGrace, pods...)
	waitNoRecord(t, ns)
}
