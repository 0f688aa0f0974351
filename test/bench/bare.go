package main

import (
	"context"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"

	"teardown/internal/policy"
	"teardown/test/harness"
)

// bareClient makes the requests that the function needs for a first delete, with its account and no limit on their rate.
type bareClient struct {
	kubernetes.Interface
	// Each fleet's pod is deleted on the deletion of its decoy. Its real owner lives, so the function leaves it alone.
	fleets []fleet
	decoys []*harness.Object
}

func startBareClient(t *trial, ns *harness.Namespace) bareClient {
	rest, err := clientcmd.BuildConfigFromFlags("", harness.KubeconfigFor(t, harness.SystemNamespace, "teardown"))
	harness.Check(t, err)
	rest.QPS = -1
	client, err := kubernetes.NewForConfig(rest)
	harness.Check(t, err)
	b := bareClient{Interface: client, fleets: startSmallFleets(t, ns, "bare")}
	for i := range b.fleets {
		b.decoys = append(b.decoys, startDatabase(t, ns, fmt.Sprint("decoy", i), 0).owner)
	}
	return b
}

func (b bareClient) timeDeletion(t *trial, i int) time.Duration {
	ctx, ns, decoy, pod := t.Context(), b.fleets[i].ns, b.decoys[i], b.fleets[i].pods[0]
	sets, pods := b.AppsV1().StatefulSets(ns.Name), b.CoreV1().Pods(ns.Name)
	changes, err := sets.Watch(ctx, metav1.ListOptions{FieldSelector: "metadata.name=" + decoy.GetName()})
	harness.Check(t, err)
	defer changes.Stop()
	<-changes.ResultChan()

	start := ns.Delete(decoy)
	for change := range changes.ResultChan() {
		if change.Type == watch.Deleted {
			break
		}
	}
	if _, err := sets.Get(ctx, decoy.GetName(), metav1.GetOptions{}); !apierrors.IsNotFound(err) {
		t.Fatalf("reading a deleted owner: %v", err)
	}
	current, err := pods.Get(ctx, pod.Name, metav1.GetOptions{})
	harness.Check(t, err)
	harness.Check(t, b.readPolicyAndState(ctx, ns.Name))
	harness.Check(t, pods.Delete(ctx, pod.Name, *metav1.NewRVDeletionPrecondition(current.ResourceVersion)))
	return lastDeleted(t, b.fleets[i].pods).Sub(start)
}

func (b bareClient) readPolicyAndState(ctx context.Context, namespace string) error {
	var group errgroup.Group
	list := func(namespace string, options metav1.ListOptions) {
		group.Go(func() error {
			_, err := b.CoreV1().ConfigMaps(namespace).List(ctx, options)
			return err
		})
	}
	list(harness.SystemNamespace, metav1.ListOptions{LabelSelector: "teardown.dev/namespace=" + namespace})
	for _, selection := range policy.Selections {
		list(namespace, selection)
		list(harness.SystemNamespace, selection)
	}
	return group.Wait()
}
