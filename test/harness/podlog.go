package harness

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"math"
	"os"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// Log is the output of the pod's first container. It outlasts the pod.
func (p *Pod) Log() string { return p.readLog() }

// Noted is when the workload first logged what, such as "sigterm", or zero.
func (p *Pod) Noted(what string) time.Time {
	for line := range strings.Lines(p.Log()) {
		stamp, text, _ := strings.Cut(strings.TrimSpace(line), " ")
		if at, err := time.Parse(time.RFC3339Nano, stamp); err == nil && text == what {
			return at
		}
	}
	return time.Time{}
}

func isWorkload(image string) bool { return strings.Contains(image, "/workload") }

// openLog holds the runtime's log file open, which keeps it readable once the kubelet
// has removed it.
func (p *Pod) openLog() func() string {
	ns, pod := p.tracker.ns, p.Object()
	ns.t.Helper()
	container, restarts := pod.Spec.Containers[0].Name, int32(0)
	for _, status := range pod.Status.ContainerStatuses {
		if status.Name == container {
			restarts = status.RestartCount
		}
	}
	file, err := os.Open(fmt.Sprintf("/var/log/pods/%s_%s_%s/%s/%d.log", ns.Name, p.Name, p.UID, container, restarts))
	Check(ns.t, err)
	context.AfterFunc(p.tracker.ctx, func() { _ = file.Close() })

	return func() string {
		raw, _ := io.ReadAll(io.NewSectionReader(file, 0, math.MaxInt64))
		var log strings.Builder
		for line := range strings.Lines(string(raw)) {
			// The runtime writes: time, stream, tag, text.
			if fields := strings.SplitN(line, " ", 4); len(fields) == 4 {
				log.WriteString(fields[3])
			}
		}
		return log.String()
	}
}

// streamLog follows the log through the API, for a node that is elsewhere.
func (p *Pod) streamLog() func() string {
	ns := p.tracker.ns
	ns.t.Helper()
	options := &corev1.PodLogOptions{Container: p.Object().Spec.Containers[0].Name, Follow: true}
	stream, err := ns.Client.CoreV1().Pods(ns.Name).GetLogs(p.Name, options).Stream(p.tracker.ctx)
	Check(ns.t, err)

	var (
		mu  sync.Mutex
		log strings.Builder
	)
	go func() {
		defer stream.Close()
		for lines := bufio.NewScanner(stream); lines.Scan(); {
			mu.Lock()
			log.WriteString(lines.Text() + "\n")
			mu.Unlock()
		}
	}()
	return func() string {
		mu.Lock()
		defer mu.Unlock()
		return log.String()
	}
}
