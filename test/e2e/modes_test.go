//go:build e2e

package e2e

import (
	"testing"

	"teardown/config"
	"teardown/test/harness"
)

func TestModesThatDoNotAct(t *testing.T) {
	t.Parallel()
	for name, mode := range map[string]config.Mode{"unlabelled": config.Off, "misspelt": "enforced", "observe": config.Observe} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ns := harness.NewNamespace(t, mode, harness.Policy{config.KeyStatefulSetGrace: "1s"})
			owner := ns.Create(harness.Workload{Name: "db", Replicas: 2, Linger: harness.Forever}.StatefulSet())
			startBystander(t, ns)
			pods := ns.WaitPods("app=db", 2)

			ns.Delete(owner)

			ns.MustBeDeletedBy(harness.CollectorUser, ownGrace, pods...)
			ns.MustGoTogether(pods...)
			if mode != config.Observe {
				if events := ns.Events(""); len(events) > 0 {
					t.Errorf("the function wrote Events where it was not asked in: %v", events)
				}
			} else if harness.Has(t, harness.Containers) { // A simulated pod is gone before it can be reported.
				ns.WaitEvent("WouldTearDown", "db")
			}
			mustNotHaveDeleted(t, ns, "")
		})
	}
}

func TestPolicyReloadsAndATypoKeepsTheLastGoodOne(t *testing.T) {
	t.Parallel()
	ns := harness.NewNamespace(t, config.Enforce, harness.Policy{config.KeyStatefulSetGrace: "21s"})
	startBystander(t, ns)
	mustGoWithGrace := func(name string, grace int64) {
		t.Helper()
		workload := harness.Workload{Name: name}
		owner := ns.Create(workload.StatefulSet())
		pods := ns.WaitPods(workload.Selector(), 1)
		ns.Delete(owner)
		ns.MustBeDeletedBy(harness.FunctionUser, grace, pods...)
	}
	mustGoWithGrace("first", 21)

	ns.SetPolicy(harness.Policy{config.KeyStatefulSetGrace: "22s"})
	mustGoWithGrace("second", 22)

	ns.ForcePolicy(harness.Policy{config.KeyStatefulSetGrace: "23s", "statefulset-bacth": "2"})
	ns.WaitEvent("PolicyRefused", "statefulset-bacth", string(config.KeyStatefulSetBatch))
	mustGoWithGrace("third", 22)
}

func TestRefusedFirstPolicyShortensNoGrace(t *testing.T) {
	t.Parallel()
	ns := knativeNamespace(t, nil)
	ns.ForcePolicy(harness.Policy{"service-grace": "pod"})
	service := ns.Create(stubbornService("shop", 1).KnativeService())
	startBystander(t, ns)
	pods := serve(ns, service, 1)
	ns.WaitEvent("PolicyRefused", string(config.KeyServiceGrace))

	ns.Delete(service)

	ns.MustBeDeletedBy(harness.FunctionUser, knativeGrace, pods...)
}

func TestOverridesOnPods(t *testing.T) {
	t.Parallel()
	ns := harness.NewNamespace(t, config.Enforce, nil)
	withGrace := func(text string) map[string]string { return map[string]string{config.GraceAnnotation: text} }
	owners := []*harness.Object{
		ns.Create(harness.Workload{Name: "annotated", Annotations: withGrace("9")}.StatefulSet()),
		ns.Create(harness.Workload{Name: "mistyped", Annotations: withGrace("soon")}.StatefulSet()),
		ns.Create(harness.Workload{Name: "skipped", Annotations: withGrace("9"), Labels: map[string]string{config.SkipLabel: "true"}}.StatefulSet()),
	}
	startBystander(t, ns)
	pods := ns.WaitPods("app!=bystander", 3)

	for _, owner := range owners {
		ns.Delete(owner)
	}

	ns.MustBeDeletedBy(harness.FunctionUser, 9, pods[0])
	ns.MustBeDeletedBy(harness.FunctionUser, ownGrace, pods[1])
	ns.WaitEvent("InvalidOverride", "mistyped")
	// Left to Kubernetes, it goes with its own grace whoever is first to delete it.
	if got := pods[2].Deletion(); *got.Grace != ownGrace {
		t.Errorf("the skipped pod must keep its own grace, but got: %v", got)
	}
}
