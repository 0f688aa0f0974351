package harness

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"teardown/config"
)

// Steps answers the eviction step of simulated pods, whose host network is loopback.
type Steps struct {
	port  int
	mu    sync.Mutex
	calls map[string]int
}

// AnswerSteps answers each call after a while.
func (f *Function) AnswerSteps(after time.Duration) *Steps {
	f.t.Helper()
	s := &Steps{calls: map[string]int{}}
	s.port = f.AnswerForPods(func(_ http.ResponseWriter, r *http.Request) {
		time.Sleep(after)
		s.mu.Lock()
		defer s.mu.Unlock()
		s.calls[r.URL.Path]++
	})
	return s
}

// AnswerForPods lets the function call simulated pods on their host's network, where the handler stands in for them all.
func (f *Function) AnswerForPods(handler http.HandlerFunc) (port int) {
	f.t.Helper()
	if Has(f.t, Containers) {
		f.t.Fatalf("this needs several simulated nodes: use NODES=kwok")
	}
	f.SetEnv(map[string]string{"ALLOW_HOST_NETWORK_HOOKS": "true"})
	server := httptest.NewServer(handler)
	f.t.Cleanup(server.Close)
	address, _ := server.Listener.Addr().(*net.TCPAddr)
	return address.Port
}

// Policy drains so many pods of each workload at a time.
func (s *Steps) Policy(batch int) Policy {
	return Policy{config.KeyRules: fmt.Sprintf(`
- name: all
  selector: app
  groupBy: app
  stages: [{name: all, batch: %d, drain: {when: eviction, port: %d, path: /$(POD_NAMESPACE)/$(POD_NAME)}}]`, batch, s.port)}
}

// MustHaveHad requires so many calls for each pod since it was last asked about.
func (s *Steps) MustHaveHad(ns *Namespace, want int, pods ...*Pod) {
	ns.t.Helper()
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, pod := range pods {
		path := "/" + ns.Name + "/" + pod.Name
		if got := s.calls[path]; got != want {
			ns.t.Errorf("the step of %s was called %d times, want %d", pod.Name, got, want)
		}
		delete(s.calls, path)
	}
}

// OnHostNetwork leaves out the ports, which would keep two pods off one node.
func OnHostNetwork(spec *corev1.PodSpec) { spec.HostNetwork, spec.Containers[0].Ports = true, nil }

// StopsInASecond returns the annotations of a simulated pod that takes as long to stop as a real one.
func StopsInASecond() map[string]string { return map[string]string{"example.com/stops-in": "1s"} }

// FullNode is a simulated node with all of a namespace's pods. The other nodes are cordoned.
type FullNode struct {
	// Pods are those on the node, and Apps their workloads' names.
	Pods []*Pod
	Apps []string

	ns *Namespace
	// nodes begins with the full one.
	nodes []string
}

// FillNode starts StatefulSets and Deployments of two pods each. A namesake that came at once
// could be taken for the evicted pod by a disruption budget, which would then wait two minutes for it.
func (ns *Namespace) FillNode(pods int) *FullNode {
	t := ns.t
	t.Helper()
	n := &FullNode{ns: ns, nodes: strings.Fields(Kubectl(t, "get", "nodes", "--output=name"))}
	t.Cleanup(func() { Kubectl(t, append([]string{"uncordon"}, n.nodes...)...) })
	Kubectl(t, append([]string{"cordon"}, n.nodes[1:]...)...)
	labels := map[string]string{"drained-by": ns.Name}
	for i := range pods / 4 {
		set := Workload{Name: fmt.Sprint("db", i), Replicas: 2, Labels: labels, Annotations: StopsInASecond()}.StatefulSet()
		deployment := Workload{Name: fmt.Sprint("web", i), Replicas: 2, Labels: labels, Annotations: StopsInASecond()}.Deployment()
		OnHostNetwork(&set.Spec.Template.Spec)
		OnHostNetwork(&deployment.Spec.Template.Spec)
		n.Apps = append(n.Apps, ns.Create(set).GetName(), ns.Create(deployment).GetName())
	}
	n.Pods = ns.WaitPods("app", pods)
	return n
}

// Drain runs kubectl drain, which must evict each pod and none of their replacements. Those fill the
// next node. It returns how long kubectl took, and how many evictions it asked for.
func (n *FullNode) Drain() (took time.Duration, evictions int) {
	ns, t := n.ns, n.ns.t
	t.Helper()
	Kubectl(t, "uncordon", n.nodes[1])
	seen, began := len(ns.PodsSeen("app")), time.Now()
	out := ns.Kubectl("drain", n.nodes[0], "--pod-selector=drained-by="+ns.Name, "--timeout=3m")
	took = time.Since(began)
	if left := ns.Kubectl("get", "pods", "--field-selector=spec.nodeName="+strings.TrimPrefix(n.nodes[0], "node/"), "--output=name"); left != "" {
		t.Errorf("kubectl drain has ended, and these are still on the node:\n%s", left)
	}
	Eventually(t, "the records of "+ns.Name+" to go", func() bool { return len(ns.Records()) == 0 })
	n.Pods, n.nodes = ns.WaitPods("app", len(n.Pods)), slices.Concat(n.nodes[1:], n.nodes[:1])
	ns.MustSurvive(n.Pods...)
	if evicted := len(ns.PodsSeen("app")) - seen - len(n.Pods); evicted != 0 {
		t.Errorf("%d replacements were evicted", evicted)
	}
	return took, strings.Count(out, "evicting pod ")
}
