package harness

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"
)

// podTracker remembers every pod that a namespace has had.
type podTracker struct {
	ns *Namespace
	// ctx ends when the namespace has been removed.
	ctx    context.Context
	cancel context.CancelFunc
	// mu also guards the state of each Pod.
	mu   sync.Mutex
	pods map[types.UID]*Pod
}

func trackPods(ns *Namespace) *podTracker {
	tracker := &podTracker{ns: ns, pods: map[types.UID]*Pod{}}
	tracker.ctx, tracker.cancel = context.WithCancel(lasting(ns.t))
	_, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: cache.NewListWatchFromClient(ns.Client.CoreV1().RESTClient(), "pods", ns.Name, fields.Everything()),
		ObjectType:    &corev1.Pod{},
		Handler: cache.ResourceEventHandlerFuncs{
			AddFunc:    func(object any) { tracker.observe(object, false) },
			DeleteFunc: func(object any) { tracker.observe(object, true) },
			UpdateFunc: func(old, object any) {
				// After a gap in the watch, a replacement arrives as an update.
				before, _ := old.(*corev1.Pod)
				if after, _ := object.(*corev1.Pod); before.UID != after.UID {
					tracker.observe(old, true)
				}
				tracker.observe(object, false)
			},
		},
	})
	go informer.RunWithContext(tracker.ctx)
	Eventually(ns.t, "the watch on pods to start", informer.HasSynced)
	return tracker
}

func (tr *podTracker) observe(object any, gone bool) {
	if tombstone, ok := object.(cache.DeletedFinalStateUnknown); ok {
		object = tombstone.Obj
	}
	latest, _ := object.(*corev1.Pod)
	now := time.Now()
	tr.mu.Lock()
	defer tr.mu.Unlock()
	pod := tr.pods[latest.UID]
	if pod == nil {
		pod = &Pod{Name: latest.Name, UID: latest.UID, tracker: tr, firstSeen: now}
		tr.pods[latest.UID] = pod
	}
	pod.latest = latest
	if !gone && latest.DeletionTimestamp == nil {
		pod.lastLiveVersion = latest.ResourceVersion
	}
	if pod.terminatingSince.IsZero() && (gone || latest.DeletionTimestamp != nil) {
		pod.terminatingSince, pod.firstGrace = now, latest.DeletionGracePeriodSeconds
	}
	if gone {
		pod.goneSince = now
	}
}

// close ends the tracking, and the processes that would otherwise sit out their grace.
func (tr *podTracker) close() {
	tr.cancel()
	if Has(tr.ns.t, Kubelet) {
		for _, pod := range tr.matching("", func(p *Pod) bool { return p.goneSince.IsZero() }) {
			killProcesses(pod.UID)
		}
	}
}

func (tr *podTracker) matching(selector string, keep func(*Pod) bool) []*Pod {
	tr.ns.t.Helper()
	parsed, err := labels.Parse(selector)
	Check(tr.ns.t, err)
	tr.mu.Lock()
	defer tr.mu.Unlock()
	var pods []*Pod
	for _, pod := range tr.pods {
		if parsed.Matches(labels.Set(pod.latest.Labels)) && keep(pod) {
			pods = append(pods, pod)
		}
	}
	return pods
}

// sortByName puts db-9 before db-10.
func sortByName(pods []*Pod) []*Pod {
	stem := func(p *Pod) string { return strings.TrimRight(p.Name, "0123456789") }
	slices.SortFunc(pods, func(a, b *Pod) int {
		return cmp.Or(cmp.Compare(stem(a), stem(b)), cmp.Compare(len(a.Name), len(b.Name)), cmp.Compare(a.Name, b.Name))
	})
	return pods
}

// WaitPods waits until exactly count pods match and are Ready, and from then on
// follows their processes and logs. They come in the order of their ordinals.
func (ns *Namespace) WaitPods(selector string, count int) []*Pod {
	ns.t.Helper()
	var pods []*Pod
	limit := Patience + time.Duration(count)*time.Second
	EventuallyWithin(ns.t, limit, fmt.Sprintf("%d Ready pods with %s", count, selector), func() bool {
		pods = ns.pods.matching(selector, func(p *Pod) bool { return p.terminatingSince.IsZero() && isReady(p.latest) })
		return len(pods) == count
	})
	for _, pod := range pods {
		pod.follow()
	}
	return sortByName(pods)
}

// PodsSeen names every pod that has ever matched, once for each UID.
func (ns *Namespace) PodsSeen(selector string) []string {
	ns.t.Helper()
	return Names(sortByName(ns.pods.matching(selector, func(*Pod) bool { return true })))
}

// Names names the pods.
func Names(pods []*Pod) []string {
	names := make([]string, len(pods))
	for i, pod := range pods {
		names[i] = pod.Name
	}
	return names
}

func isReady(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp == nil && slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}
