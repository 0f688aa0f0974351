package main

import (
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"teardown/config"
	"teardown/test/harness"
)

// longest bounds one wait at scale, and so what a row that hangs takes from the run.
const longest = 4 * time.Minute

// fleet is an owner and its pods, on a simulated node.
type fleet struct {
	ns    *harness.Namespace
	owner *harness.Object
	pods  []*harness.Pod
}

// startFleet gives the pods to a ReplicaSet.
func startFleet(t *trial, ns *harness.Namespace, name string, size int) fleet {
	owner := harness.Workload{Name: name + "-owner"}.ReplicaSet()
	owner.Spec.Replicas = new(int32(0))
	return populate(t, ns, ns.Create(owner), name, size)
}

// startDatabase gives the pods to a StatefulSet, and so the gate holds them.
func startDatabase(t *trial, ns *harness.Namespace, name string, size int) fleet {
	owner := harness.Workload{Name: name + "-owner"}.StatefulSet()
	owner.Spec.Replicas = new(int32(0))
	return populate(t, ns, ns.Create(owner), name, size)
}

// populate creates the pods itself, since a controller and the scheduler would take many
// minutes over it. The owner is not their controller, and so leaves their number alone.
func populate(t *trial, ns *harness.Namespace, owner *harness.Object, name string, size int) fleet {
	workload := harness.Workload{Name: name, Image: harness.Image(t, "./test/workload")}
	var group errgroup.Group
	group.SetLimit(16)
	for i := range size {
		group.Go(func() error {
			pod := workload.Pod()
			pod.Name, pod.Spec.NodeName = fmt.Sprintf("%s-%d", name, i), fmt.Sprintf("node-%d", i%4)
			pod.OwnerReferences = []metav1.OwnerReference{harness.OwnerRef(owner)}
			_, err := ns.Client.CoreV1().Pods(ns.Name).Create(t.Context(), pod, metav1.CreateOptions{})
			return err
		})
	}
	harness.Check(t, group.Wait())
	return fleet{ns: ns, owner: owner, pods: ns.WaitPods(workload.Selector(), size)}
}

// timeDeletion deletes the owner, and times that until the last pod has been deleted.
func (f fleet) timeDeletion(t *trial) time.Duration {
	start := f.ns.Delete(f.owner)
	return lastDeleted(t, f.pods).Sub(start)
}

// getUnderWay deletes the owner, and waits until the function is well past its burst of requests.
func (f fleet) getUnderWay(t *trial) (start time.Time) {
	const pastBurst = 400
	start = f.ns.Delete(f.owner)
	harness.EventuallyWithin(t, longest, "the teardown to be under way", func() bool {
		return len(slices.DeleteFunc(slices.Clone(f.pods), (*harness.Pod).Terminating)) <= len(f.pods)-pastBurst
	})
	return start
}

func lastDeleted(t *trial, pods []*harness.Pod) time.Time {
	waitAll(t, "every pod to be deleted", pods, (*harness.Pod).Terminating)
	return latest(pods, (*harness.Pod).TerminatingSince)
}

func waitAll(t *trial, what string, pods []*harness.Pod, done func(*harness.Pod) bool) {
	harness.EventuallyWithin(t, longest, what, func() bool {
		return !slices.ContainsFunc(pods, func(p *harness.Pod) bool { return !done(p) })
	})
}

// settle waits until earlier work no longer occupies the cluster: its namespaces are gone, and the
// collector takes a small cascade promptly. A row calls it after its set-up, which passes that time.
func (t *trial) settle() {
	probe := harness.NewNamespace(t, config.Off, nil)
	t.awaitNamespacesGone()
	harness.EventuallyWithin(t, longest, "the collector to be idle", func() bool { return timeOnePod(t, probe) < time.Second })
	t.awaitQuiet()
}

func (t *trial) awaitNamespacesGone() {
	namespaces := t.client().CoreV1().Namespaces()
	harness.EventuallyWithin(t, longest, "deleted namespaces to go", func() bool {
		time.Sleep(200 * time.Millisecond)
		list, err := namespaces.List(t.Context(), metav1.ListOptions{FieldSelector: "status.phase=" + string(corev1.NamespaceTerminating)})
		harness.Check(t, err)
		return len(list.Items) == 0
	})
}

// timeOnePod times the deletion of a new owner of one pod.
func timeOnePod(t *trial, ns *harness.Namespace) time.Duration {
	return startFleet(t, ns, fmt.Sprint("one", time.Now().UnixNano()), 1).timeDeletion(t)
}
