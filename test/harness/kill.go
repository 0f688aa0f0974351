package harness

import (
	"slices"
	"syscall"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Kill sends SIGKILL to a deleted workload that ignores SIGTERM, which lets a test say when a drain takes
// its next step. It waits for the SIGTERM: until the kubelet has sent that, it restarts what dies.
func (p *Pod) Kill() {
	p.tracker.ns.t.Helper()
	Need(p.tracker.ns.t, Kubelet)
	Eventually(p.tracker.ns.t, p.Name+" to get SIGTERM", func() bool { return !p.Alive() || !p.Noted("sigterm").IsZero() })
	killProcesses(p.UID)
}

// LoseReplica ends the replica that has this IP as the loss of its node would: it says no
// goodbye, and is not restarted. It returns the time just before.
func (f *Function) LoseReplica(ip string) time.Time {
	t := f.t
	t.Helper()
	Need(t, Kubelet)
	pods := functionPods(t)
	i := slices.IndexFunc(pods, func(pod corev1.Pod) bool { return pod.Status.PodIP == ip })
	if i < 0 {
		t.Fatalf("no replica has the IP %q", ip)
	}
	saveFunctionLog(t)
	at := time.Now()
	for _, pid := range processesOf(pods[i].UID) {
		Check(t, syscall.Kill(pid, syscall.SIGSTOP))
	}
	Check(t, connect(t).client.CoreV1().Pods(SystemNamespace).Delete(lasting(t), pods[i].Name, *metav1.NewDeleteOptions(1)))
	return at
}
