package harness

// Kill sends SIGKILL to the pod's processes. With a pod that ignores SIGTERM it lets a
// test say when a drain takes its next step.
func (p *Pod) Kill() {
	p.tracker.ns.t.Helper()
	Need(p.tracker.ns.t, Kubelet)
	killProcesses(p.UID)
}
