package harness

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"k8s.io/apimachinery/pkg/types"
)

// deathResolution bounds how late a process's end is seen.
const deathResolution = 10 * time.Millisecond

// processesOf finds a pod's processes by their cgroup, without the sandbox's.
func processesOf(pod types.UID) []int {
	var pids []int
	dirs, _ := filepath.Glob("/proc/[0-9]*")
	for _, dir := range dirs {
		cgroup, _ := os.ReadFile(dir + "/cgroup")
		if !strings.Contains(string(cgroup), "/pod"+string(pod)) {
			continue
		}
		command, _ := os.ReadFile(dir + "/cmdline")
		if pid, err := strconv.Atoi(filepath.Base(dir)); err == nil && !strings.HasPrefix(string(command), "/ko-app/pause") {
			pids = append(pids, pid)
		}
	}
	return pids
}

func killProcesses(pod types.UID) {
	for _, pid := range processesOf(pod) {
		_ = syscall.Kill(pid, syscall.SIGKILL)
	}
}

// followProcesses notes when the pod's present processes have all ended.
func (p *Pod) followProcesses() {
	tracker := p.tracker
	tracker.ns.t.Helper()
	stamp := func(field *time.Time, at time.Time) {
		tracker.mu.Lock()
		defer tracker.mu.Unlock()
		*field = at
	}
	stamp(&p.lastAlive, time.Now())
	pids := processesOf(p.UID)
	if len(pids) == 0 {
		tracker.ns.t.Fatalf("%s is Ready, but has no process", p.Name)
	}
	go func() {
		for ; tracker.ctx.Err() == nil; time.Sleep(deathResolution) {
			before := time.Now()
			if !slices.ContainsFunc(pids, func(pid int) bool { return syscall.Kill(pid, 0) == nil }) {
				stamp(&p.foundDead, time.Now())
				return
			}
			stamp(&p.lastAlive, before)
		}
	}()
}
