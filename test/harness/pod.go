package harness

import (
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
)

// auditLag is more than passes between a delete's effect and its audit entry.
const auditLag = 3 * time.Second

// Pod is one pod, known by its UID, from its creation to after its end.
type Pod struct {
	Name string
	UID  types.UID
	IP   string

	tracker  *podTracker
	followed sync.Once
	readLog  func() string

	// As the watch saw them.
	latest                                 *corev1.Pod
	firstSeen, terminatingSince, goneSince time.Time
	firstGrace                             *int64
	lastLiveVersion                        string

	// As /proc showed them: the death lies between the two. Zero without a real node.
	lastAlive, foundDead time.Time
}

func (p *Pod) follow() {
	t := p.tracker.ns.t
	t.Helper()
	p.followed.Do(func() {
		p.IP = p.Object().Status.PodIP
		switch c := connect(t); {
		case c.simulated:
			p.readLog = func() string { return "" }
			return
		case c.features[Kubelet]:
			p.followProcesses()
			p.readLog = p.openLog()
		default:
			p.readLog = p.streamLog()
		}
		// Until then it has no handler for SIGTERM, and no open port.
		if isWorkload(p.Object().Spec.Containers[0].Image) {
			Eventually(t, p.Name+" to start", func() bool { return !p.Noted("start").IsZero() })
		}
	})
}

func (p *Pod) read(field *time.Time) time.Time {
	p.tracker.mu.Lock()
	defer p.tracker.mu.Unlock()
	return *field
}

// Object is the pod as the API last showed it. It must not be changed.
func (p *Pod) Object() *corev1.Pod {
	p.tracker.mu.Lock()
	defer p.tracker.mu.Unlock()
	return p.latest
}

// Died is when the last of the processes that WaitPods found had ended, or zero. Without
// the test cluster's node it is when the pod left the API.
func (p *Pod) Died() time.Time {
	if p.read(&p.lastAlive).IsZero() {
		return p.read(&p.goneSince)
	}
	return p.read(&p.foundDead)
}

// Alive reports whether the pod has yet to die.
func (p *Pod) Alive() bool { return p.Died().IsZero() }

// Gone reports whether the pod has left the API.
func (p *Pod) Gone() bool { return !p.read(&p.goneSince).IsZero() }

// TerminatingSince is when the watch showed the pod's first delete, or zero.
func (p *Pod) TerminatingSince() time.Time { return p.read(&p.terminatingSince) }

// Terminating reports whether the pod has been deleted, be it gone by now or not.
func (p *Pod) Terminating() bool { return !p.TerminatingSince().IsZero() }

// Deletion waits for the pod's first delete, the one that counts. Grace is the one
// that took effect. Without an audit log, At is late and User is empty.
func (p *Pod) Deletion() Request {
	ns := p.tracker.ns
	ns.t.Helper()
	ns.WaitTerminating(p)
	deletion := Request{At: p.TerminatingSince(), Verb: "delete", Resource: "pods", Name: p.Name}
	if Has(ns.t, Audit) {
		deletion = p.firstDelete()
	}
	switch {
	case deletion.Grace != nil:
	case connect(ns.t).simulated:
		// The node's own delete follows at once, and after a gap in the watch is all that shows.
		deletion.Grace = p.Object().Spec.TerminationGracePeriodSeconds
	default:
		deletion.Grace = p.firstGrace
	}
	return deletion
}

// firstDelete is not always the first to arrive. A delete that the gate refuses is judged
// again if the pod has changed meanwhile, and passes if that change was another delete.
// Only the one whose precondition names the last live version can have made that change.
// The function's delete for a controller names no version, so it counts if the two overlap.
func (p *Pod) firstDelete() Request {
	ns := p.tracker.ns
	ns.t.Helper()
	var deletes []Request
	Eventually(ns.t, "the audit entry of the delete of "+p.Name, func() bool {
		deletes = slices.DeleteFunc(ns.Deletes("pods"), func(r Request) bool { return (r.Name != p.Name && r.Name != "") || !r.At.After(p.firstSeen) })
		// An entry follows its reply, so a controller's may be written ahead of the one that overtook it.
		return len(deletes) > 0 && (!strings.HasPrefix(deletes[0].User, controllerPrefix) || len(deletes) > 1 || time.Since(p.TerminatingSince()) > auditLag)
	})
	return deletes[max(0, slices.IndexFunc(deletes, func(r Request) bool {
		return r.IfVersion == p.lastLiveVersion || (r.User == FunctionUser && r.IfVersion == "" && r.At.Before(deletes[0].Answered))
	}))]
}

// HoldRequest leaves a request in flight in the pod, through Knative's sidecar if it
// has one, and returns once the workload has it.
func (p *Pod) HoldRequest() {
	ns := p.tracker.ns
	ns.t.Helper()
	port := "8080"
	if slices.ContainsFunc(p.Object().Spec.Containers, func(c corev1.Container) bool { return c.Name == "queue-proxy" }) {
		port = "8012"
	}
	request := ns.Client.CoreV1().Pods(ns.Name).ProxyGet("http", p.Name, port, "sleep", map[string]string{"for": Forever.String()})
	go func() { _, _ = request.DoRaw(p.tracker.ctx) }()
	Eventually(ns.t, "a request to reach "+p.Name, func() bool { return !p.Noted("request").IsZero() })
}
