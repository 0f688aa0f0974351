//go:build e2e && evictors

package e2e

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"teardown/config"
	"teardown/test/harness"
)

// simulatedDrains answers the eviction step of simulated pods, whose host network is loopback.
type simulatedDrains struct {
	port  int
	mu    sync.Mutex
	calls map[string]int
}

func startSimulatedDrains(t *testing.T) *simulatedDrains {
	t.Helper()
	if harness.Has(t, harness.Containers) {
		t.Fatal("this test needs several simulated nodes: use `make test-evictors`")
	}
	harness.Disrupt(t).SetEnv(map[string]string{"ALLOW_HOST_NETWORK_HOOKS": "true"})
	d := &simulatedDrains{calls: map[string]int{}}
	server := httptest.NewServer(d)
	t.Cleanup(server.Close)
	address, _ := server.Listener.Addr().(*net.TCPAddr)
	d.port = address.Port
	return d
}

func (d *simulatedDrains) ServeHTTP(_ http.ResponseWriter, r *http.Request) {
	time.Sleep(time.Second)
	d.mu.Lock()
	defer d.mu.Unlock()
	d.calls[r.URL.Path]++
}

// namespace drains so many pods of each workload at a time.
func (d *simulatedDrains) namespace(t *testing.T, mode config.Mode, batch int) *harness.Namespace {
	t.Helper()
	return harness.NewNamespace(t, mode, harness.Policy{config.KeyRules: fmt.Sprintf(`
- name: all
  selector: app
  groupBy: app
  stages: [{name: all, batch: %d, drain: {when: eviction, port: %d, path: /$(POD_NAMESPACE)/$(POD_NAME)}}]`, batch, d.port)})
}

func (d *simulatedDrains) mustHaveHad(t *testing.T, ns *harness.Namespace, want int, pods ...*harness.Pod) {
	t.Helper()
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, pod := range pods {
		if got := d.calls["/"+ns.Name+"/"+pod.Name]; got != want {
			t.Errorf("the step of %s was called %d times, want %d", pod.Name, got, want)
		}
	}
}

// onHostNetwork leaves out the ports, which would keep two pods off one node.
func onHostNetwork(spec *corev1.PodSpec) { spec.HostNetwork, spec.Containers[0].Ports = true, nil }

func TestEvictorKubectlDrainsAHundredPods(t *testing.T) {
	const node, workloads = "node-0", 25
	drains := startSimulatedDrains(t)
	others := []string{"node-1", "node-2", "node-3"}
	for name, mode := range map[string]config.Mode{"stock": config.Off, "enforce": config.Enforce} {
		t.Run(name, func(t *testing.T) {
			ns := drains.namespace(t, mode, 1)
			harness.Kubectl(t, append([]string{"cordon"}, others...)...)
			t.Cleanup(func() { harness.Kubectl(t, append([]string{"uncordon", node}, others...)...) })
			labels := map[string]string{"drained-by": ns.Name}
			for i := range workloads {
				set := harness.Workload{Name: fmt.Sprint("db", i), Replicas: 2, Labels: labels}.StatefulSet()
				deployment := harness.Workload{Name: fmt.Sprint("web", i), Replicas: 2, Labels: labels}.Deployment()
				onHostNetwork(&set.Spec.Template.Spec)
				onHostNetwork(&deployment.Spec.Template.Spec)
				ns.Create(set)
				ns.Create(deployment)
			}
			pods := ns.WaitPods("app", 4*workloads)
			harness.Kubectl(t, append([]string{"uncordon"}, others...)...)

			began := time.Now()
			ns.Kubectl("drain", node, "--pod-selector=drained-by="+ns.Name, "--timeout=10m")
			t.Logf("kubectl drain took %v", time.Since(began).Round(time.Second))
			if left := ns.Kubectl("get", "pods", "--field-selector=spec.nodeName="+node, "-o", "name"); left != "" {
				t.Errorf("kubectl drain has ended, and these are still on the node:\n%s", left)
			}
			waitNoRecord(t, ns)
			ns.MustSurvive(ns.WaitPods("app", len(pods))...)
			if evicted := len(ns.PodsSeen("app")) - 2*len(pods); evicted != 0 {
				t.Errorf("%d replacements were evicted", evicted)
			}
			if mode != config.Off {
				drains.mustHaveHad(t, ns, 1, pods...)
			}
		})
	}
}

func TestEvictorTheDeschedulerTakesAsManyPodsAsItWants(t *testing.T) {
	const replicas, wanted = 6, 2
	drains := startSimulatedDrains(t)
	besideStock(t, func(t *testing.T, mode config.Mode) {
		ns := drains.namespace(t, mode, replicas)
		deployment := harness.Workload{Name: "web", Replicas: replicas}.Deployment()
		onHostNetwork(&deployment.Spec.Template.Spec)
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
		drains.mustHaveHad(t, ns, 0, now...)
		if mode != config.Off {
			drains.mustHaveHad(t, ns, 1, evicted...)
		}
	})
}
