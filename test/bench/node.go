package main

import (
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"teardown/config"
	"teardown/test/harness"
)

// The rows of this file need a real node: they end when a process is dead.

// timeToDeath runs act once the node is quiet, and times it until the last process has ended.
func timeToDeath(ns *harness.Namespace, pods []*harness.Pod, act func()) time.Duration {
	return startTiming(ns, pods, act)()
}

// startTiming is timeToDeath for pods that will sit out a long grace, while other
// samples are taken.
func startTiming(ns *harness.Namespace, pods []*harness.Pod, act func()) (result func() time.Duration) {
	start := onceQuiet()
	act()
	return func() time.Duration {
		ns.WaitDead(pods...)
		return latest(pods, (*harness.Pod).Died).Sub(start)
	}
}

// onceQuiet is the time to start a sample. The kubelet works in ticks of a second, and each sample meets them at another point.
func onceQuiet() time.Time {
	time.Sleep(wait.Jitter(2*time.Second, 0.5))
	return time.Now()
}

// busyService is a Knative Service with a request in flight in each pod.
type busyService struct {
	ns      *harness.Namespace
	service *harness.Object
	pods    []*harness.Pod
}

func startBusyService(t *trial, mode config.Mode, replicas int32) busyService {
	ns := harness.NewNamespace(t, mode, nil)
	shop := harness.Workload{Name: "shop", Replicas: replicas, Grace: 30, Linger: harness.Forever}
	b := busyService{ns: ns, service: ns.Create(shop.KnativeService()), pods: ns.WaitPods(shop.Selector(), int(replicas))}
	ns.WaitReady(b.service)
	for _, pod := range b.pods {
		pod.HoldRequest()
	}
	return b
}

func (b busyService) deleteService() (timeToDeath func() time.Duration) {
	return startTiming(b.ns, b.pods, func() { b.ns.Delete(b.service) })
}

// deletePods deletes the pods themselves, all at once.
func (b busyService) deletePods(t *trial, grace int64) {
	var group errgroup.Group
	for _, pod := range b.pods {
		group.Go(func() error {
			return b.ns.Client.CoreV1().Pods(b.ns.Name).Delete(t.Context(), pod.Name, *metav1.NewDeleteOptions(grace))
		})
	}
	harness.Check(t, group.Wait())
}

// forbidReplacements keeps the node from being busy with new pods while the old ones die.
func (b busyService) forbidReplacements() {
	b.ns.Create(&corev1.ResourceQuota{
		ObjectMeta: metav1.ObjectMeta{Name: "no-pods"},
		Spec:       corev1.ResourceQuotaSpec{Hard: corev1.ResourceList{corev1.ResourcePods: resource.MustParse("0")}},
	})
}

func (t *trial) recordFloor(b busyService) {
	b.forbidReplacements()
	t.recordTime("the floor", timeToDeath(b.ns, b.pods, func() { b.deletePods(t, 1) }))
}

func knativeInFlight(replicas int32) func(*trial) {
	return func(t *trial) {
		// Stock takes half a minute, and never varies by much.
		if t.repeat == 0 {
			stockTime := startBusyService(t, config.Off, replicas).deleteService()
			defer func() { t.recordTime(stock, stockTime()) }()
		}
		ours, floor := startBusyService(t, config.Enforce, replicas), startBusyService(t, config.Off, replicas)
		t.inRotation(func() { t.recordTime(withFunction, ours.deleteService()()) }, func() { t.recordFloor(floor) })
	}
}

func orderedDrain(t *trial) {
	db := harness.Workload{Name: "db", Replicas: 10, Linger: 300 * time.Millisecond}
	var namespaces []*harness.Namespace
	prepare := func(name string, mode config.Mode, policy harness.Policy, act func(*harness.Namespace, *harness.Object)) func() {
		ns := harness.NewNamespace(t, mode, policy)
		set := db.StatefulSet()
		set.Spec.PodManagementPolicy = appsv1.OrderedReadyPodManagement
		owner := ns.Create(set)
		namespaces = append(namespaces, ns)
		return func() {
			pods := ns.WaitPods(db.Selector(), int(db.Replicas))
			t.recordTime(name, timeToDeath(ns, pods, func() { act(ns, owner) }))
			ns.MustGoInOrder(harness.OneByOne(harness.Reversed(pods)...)...)
			if policy != nil && slices.ContainsFunc(pods, func(p *harness.Pod) bool { return p.Noted("drain").IsZero() }) {
				t.Errorf("a pod went undrained")
			}
		}
	}
	scaleIn := func(ns *harness.Namespace, set *harness.Object) { ns.Patch(set, `{"spec": {"replicas": 0}}`) }
	hook := harness.Policy{config.KeyRules: "[{name: db, selector: app=db, stages: [{name: all, drain: {when: scale-to-zero, port: http, path: /drain}}]}]"}
	samples := []func(){
		prepare(withFunction+", deletion", config.Enforce, nil, func(ns *harness.Namespace, set *harness.Object) { ns.Delete(set) }),
		prepare(withFunction+", scale-in with a hook", config.Enforce, hook, scaleIn),
		prepare("stock scale-in", config.Off, nil, scaleIn),
	}
	for _, ns := range namespaces {
		ns.WaitPods(db.Selector(), int(db.Replicas))
	}
	t.inRotation(samples...)
}

func reaper(t *trial) {
	alreadyTerminating := func(mode config.Mode) func() time.Duration {
		b := startBusyService(t, mode, 1)
		b.forbidReplacements()
		b.deletePods(t, 30)
		return b.deleteService()
	}
	t.function.InstallWith("--set", "reaper.enabled=true")
	stockTime := alreadyTerminating(config.Off)
	t.recordTime("teardown with the reaper", startBusyService(t, config.Enforce, 1).deleteService()())
	t.recordTime("teardown with the reaper, pod already terminating", alreadyTerminating(config.Enforce)())
	t.recordFloor(startBusyService(t, config.Off, 1))
	t.recordTime("stock, pod already terminating", stockTime())
}
