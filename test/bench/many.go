package main

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"

	"teardown/config"
	"teardown/test/harness"
)

// This file works on many namespaces at once. A harness.Namespace has a watch of its own.

func (t *trial) client() kubernetes.Interface {
	rest := harness.RESTConfig(t)
	rest.ContentType = runtime.ContentTypeProtobuf
	client, err := kubernetes.NewForConfig(rest)
	harness.Check(t, err)
	return client
}

func numbered(prefix string, from, to int) (names []string) {
	for i := from; i < to; i++ {
		names = append(names, fmt.Sprint(prefix, "-", i))
	}
	return names
}

func unique(prefix string) string { return fmt.Sprintf("%s-%x", prefix, time.Now().UnixMilli()) }

// each calls do for the names, side by side.
func (t *trial) each(names []string, do func(ctx context.Context, name string) error) {
	group, ctx := errgroup.WithContext(t.Context())
	group.SetLimit(16)
	for _, name := range names {
		group.Go(func() error { return do(ctx, name) })
	}
	harness.Check(t, group.Wait())
}

func (t *trial) createNamespaces(names []string, mode config.Mode) {
	namespaces := t.client().CoreV1().Namespaces()
	t.each(names, func(ctx context.Context, name string) error {
		namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}
		if mode != config.Off {
			namespace.Labels = map[string]string{config.ModeLabel: string(mode)}
		}
		_, err := namespaces.Create(ctx, namespace, metav1.CreateOptions{})
		return err
	})
}

// databases is a StatefulSet of one name in each of some namespaces, and what became of their pods.
type databases struct {
	name       string
	namespaces []string
	size       int

	mu      sync.Mutex
	running map[cache.ObjectName]bool
	deleted map[cache.ObjectName]time.Time
}

func (t *trial) startDatabases(namespaces []string, size int) *databases {
	return t.startWorkloads(namespaces, size, "StatefulSet", nil)
}

// startWorkloads makes the pods itself, as populate does. They are on their host's network, which is loopback.
// The gate holds those of a StatefulSet, and not those of a ReplicaSet.
func (t *trial) startWorkloads(namespaces []string, size int, kind string, annotations map[string]string) *databases {
	d := &databases{name: unique("db"), namespaces: namespaces, size: size, running: map[cache.ObjectName]bool{}, deleted: map[cache.ObjectName]time.Time{}}
	client := t.client()
	d.follow(t, client)
	workload := harness.Workload{Name: d.name, Image: harness.Image(t, "./test/workload"), Labels: map[string]string{"role": "db"}, Annotations: annotations}
	t.each(namespaces, func(ctx context.Context, namespace string) error {
		// Its controller makes twenty a second.
		account := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: "default"}}
		if _, err := client.CoreV1().ServiceAccounts(namespace).Create(ctx, account, metav1.CreateOptions{}); err != nil && !apierrors.IsAlreadyExists(err) {
			return err
		}
		set, err := createOwner(ctx, client, namespace, d.ownerName(), kind)
		for i := 0; i < size && err == nil; i++ {
			pod := workload.Pod()
			pod.Name, pod.Spec.NodeName, pod.Spec.HostNetwork = fmt.Sprint(d.name, "-", i), fmt.Sprint("node-", i%4), true
			pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: appsv1.SchemeGroupVersion.String(), Kind: kind, Name: set.GetName(), UID: set.GetUID()}}
			_, err = client.CoreV1().Pods(namespace).Create(ctx, pod, metav1.CreateOptions{})
		}
		return err
	})
	d.await(t, "the pods to run", func() int { return len(d.running) })
	return d
}

func createOwner(ctx context.Context, client kubernetes.Interface, namespace, name, kind string) (metav1.Object, error) {
	if kind == "ReplicaSet" {
		set := harness.Workload{Name: name}.ReplicaSet()
		set.Spec.Replicas = new(int32(0))
		return client.AppsV1().ReplicaSets(namespace).Create(ctx, set, metav1.CreateOptions{})
	}
	set := harness.Workload{Name: name}.StatefulSet()
	set.Spec.Replicas = new(int32(0))
	return client.AppsV1().StatefulSets(namespace).Create(ctx, set, metav1.CreateOptions{})
}

func (d *databases) ownerName() string { return d.name + "-owner" }

func (d *databases) follow(t *trial, client kubernetes.Interface) {
	note := func(item any, gone bool) {
		name, _ := cache.DeletionHandlingObjectToName(item)
		pod, _ := item.(*corev1.Pod)
		d.mu.Lock()
		defer d.mu.Unlock()
		if !gone && pod.Status.Phase == corev1.PodRunning {
			d.running[name] = true
		}
		if d.deleted[name].IsZero() && (gone || pod.DeletionTimestamp != nil) {
			d.deleted[name] = time.Now()
		}
	}
	_, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: cache.NewFilteredListWatchFromClient(client.CoreV1().RESTClient(), "pods", metav1.NamespaceAll, func(o *metav1.ListOptions) { o.LabelSelector = "app=" + d.name }),
		ObjectType:    &corev1.Pod{},
		Handler: cache.ResourceEventHandlerFuncs{
			AddFunc:    func(item any) { note(item, false) },
			UpdateFunc: func(_, item any) { note(item, false) },
			DeleteFunc: func(item any) { note(item, true) },
		},
	})
	ctx, stop := context.WithCancel(t.Context())
	t.Cleanup(stop)
	go informer.RunWithContext(ctx)
}

func (d *databases) await(t *trial, what string, count func() int) {
	harness.EventuallyWithin(t, longest, what, func() bool {
		d.mu.Lock()
		defer d.mu.Unlock()
		return count() == d.size*len(d.namespaces)
	})
}

// deleteOwners returns the time just before it did.
func (d *databases) deleteOwners(t *trial, namespaces ...string) time.Time {
	apps, start := t.client().AppsV1(), time.Now()
	t.each(namespaces, func(ctx context.Context, namespace string) error {
		return apps.StatefulSets(namespace).Delete(ctx, d.ownerName(), metav1.DeleteOptions{})
	})
	return start
}

// deletes waits for every pod's delete, and returns the first in each namespace and the last of all.
func (d *databases) deletes(t *trial) (first map[string]time.Time, last time.Time) {
	d.await(t, "every pod to be deleted", func() int { return len(d.deleted) })
	d.mu.Lock()
	defer d.mu.Unlock()
	first = map[string]time.Time{}
	for pod, at := range d.deleted {
		if known, ok := first[pod.Namespace]; !ok || at.Before(known) {
			first[pod.Namespace] = at
		}
	}
	return first, slices.MaxFunc(slices.Collect(maps.Values(d.deleted)), time.Time.Compare)
}

func (d *databases) mustAllBeThere(t *trial) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if len(d.deleted) > 0 {
		t.Errorf("%d pods that had to stay were deleted", len(d.deleted))
	}
}

// deleteNamespaces returns the time just before it did.
func (t *trial) deleteNamespaces(names []string) time.Time {
	namespaces, start := t.client().CoreV1().Namespaces(), time.Now()
	t.each(names, func(ctx context.Context, name string) error {
		return namespaces.Delete(ctx, name, metav1.DeleteOptions{})
	})
	return start
}

func (t *trial) setPolicy(namespaces []string, key config.Key, value string) {
	core := t.client().CoreV1()
	t.each(namespaces, func(ctx context.Context, namespace string) error {
		policy := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: config.PolicyName}, Data: map[string]string{string(key): value}}
		_, err := core.ConfigMaps(namespace).Create(ctx, policy, metav1.CreateOptions{})
		return err
	})
}

// requestsSince returns what the function has asked of the API server.
func (t *trial) requestsSince(start time.Time) []harness.Request {
	return harness.Requests(t, func(r harness.Request) bool { return r.User == harness.FunctionUser && r.At.After(start) })
}
