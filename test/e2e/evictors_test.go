//go:build e2e && evictors

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"teardown/config"
	"teardown/test/harness"
)

func TestEvictorKubectlDrainsAHundredPods(t *testing.T) {
	steps := harness.Disrupt(t).AnswerSteps(time.Second)
	for name, mode := range map[string]config.Mode{"stock": config.Off, "enforce": config.Enforce} {
		t.Run(name, func(t *testing.T) {
			ns := harness.NewNamespace(t, mode, steps.Policy(1))
			node := ns.FillNode(100)
			pods := node.Pods

			node.Drain()

			if mode != config.Off {
				steps.MustHaveHad(ns, 1, pods...)
			}
		})
	}
}

func TestEvictorTheDeschedulerTakesAsManyPodsAsItWants(t *testing.T) {
	const replicas, wanted = 6, 2
	steps := harness.Disrupt(t).AnswerSteps(time.Second)
	besideStock(t, func(t *testing.T, mode config.Mode) {
		ns := harness.NewNamespace(t, mode, steps.Policy(replicas))
		deployment := harness.Workload{Name: "web", Replicas: replicas}.Deployment()
		harness.OnHostNetwork(&deployment.Spec.Template.Spec)
		ns.Create(deployment)
		pods := ns.WaitPods("app", replicas)
		ns.MustSurvive(pods...)

		directory := t.TempDir()
		policy := filepath.Join(directory, "policy.yaml")
		harness.Check(t, os.WriteFile(policy, fmt.Appendf(nil, `
apiVersion: descheduler/v1alpha2
kind: DeschedulerPolicy
maxNoOfPodsToEvictPerNamespace: %d
profiles:
  - name: old-pods
    pluginConfig: [{name: PodLifeTime, args: {maxPodLifeTimeSeconds: 0, namespaces: {include: [%s]}}}]
    plugins: {deschedule: {enabled: [PodLifeTime]}}
`, wanted, ns.Name), 0o600))
		installer{t: t}.run(nil, filepath.Join(os.Getenv("CLUSTER_CACHE"), "descheduler", "descheduler"), "--policy-config-file", policy,
			"--kubeconfig", harness.Kubeconfig(t), "--bind-address=127.0.0.1", "--secure-port", harness.FreePort(t), "--cert-dir", directory)

		waitNoRecord(t, ns)
		harness.Eventually(t, "the replacements", func() bool { return len(ns.PodsSeen("app")) >= replicas+wanted })
		now := ns.WaitPods("app", replicas)
		ns.MustSurvive(now...)
		evicted := slices.DeleteFunc(slices.Clone(pods), func(pod *harness.Pod) bool { return slices.Contains(now, pod) })
		t.Logf("%d of %d pods were evicted", len(evicted), replicas)
		if len(evicted) != wanted {
			t.Errorf("the descheduler wanted %d", wanted)
		}
		steps.MustHaveHad(ns, 0, now...)
		if mode != config.Off {
			steps.MustHaveHad(ns, 1, evicted...)
		}
	})
}
