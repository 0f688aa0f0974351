package harness

// Kill sends SIGKILL to a deleted workload that ignores SIGTERM, which lets a test say when a drain takes
// its next step. It waits for the SIGTERM: until the kubelet has sent that, it restarts what dies.
func (p *Pod) Kill() {
	p.tracker.ns.t.Helper()
	Need(p.tracker.ns.t, Kubelet)
	Eventually(p.tracker.ns.t, p.Name+" to get SIGTERM", func() bool { return !p.Alive() || !p.Noted("sigterm").IsZero() })
	killProcesses(p.UID)
}
