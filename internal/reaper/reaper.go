// Package reaper enforces the deadlines of one node's terminating pods. The
// kubelet keeps the grace of a pod's first delete whatever the API says later,
// so only a kill through the container runtime can shorten it.
package reaper

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"

	"teardown/config"
)

const (
	// poll is the wait between two reads of the API server's clock in the last
	// second before a deadline. That clock is told in whole seconds.
	poll = 50 * time.Millisecond
	// resync is how soon a terminating pod is checked again with no event,
	// which catches a namespace that opted in meanwhile.
	resync = 30 * time.Second
	// reconcileTimeout keeps a hung API server or runtime from taking a worker for good.
	reconcileTimeout = 10 * time.Second
	workers          = 4
)

type reaper struct {
	api     *API
	runtime *Runtime
	log     *slog.Logger
	pods    cache.Indexer
	queue   workqueue.TypedRateLimitingInterface[string]
}

// Run kills the overdue pods of the API's node until ctx ends.
func Run(ctx context.Context, api *API, runtime *Runtime, log *slog.Logger) error {
	informer := cache.NewSharedIndexInformer(api.pods(), &metav1.PartialObjectMetadata{}, resync,
		cache.Indexers{cache.NamespaceIndex: cache.MetaNamespaceIndexFunc})
	r := &reaper{
		api: api, runtime: runtime, log: log,
		pods: informer.GetIndexer(),
		queue: workqueue.NewTypedRateLimitingQueue(
			workqueue.NewTypedItemExponentialFailureRateLimiter[string](poll, 5*time.Second)),
	}
	if _, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    r.event,
		UpdateFunc: func(_, pod any) { r.event(pod) },
	}); err != nil {
		return fmt.Errorf("watching pods: %w", err)
	}

	var running sync.WaitGroup
	for range workers {
		running.Go(func() { r.work(ctx) })
	}
	informer.RunWithContext(ctx)
	r.queue.ShutDown()
	running.Wait()
	return nil
}

func (r *reaper) event(object any) {
	if pod, ok := object.(*metav1.PartialObjectMetadata); ok && pod.DeletionTimestamp != nil {
		r.queue.Add(pod.Namespace)
	}
}

func (r *reaper) work(ctx context.Context) {
	for {
		namespace, shutDown := r.queue.Get()
		if shutDown {
			return
		}
		if err := r.reconcile(ctx, namespace); err != nil && ctx.Err() == nil {
			r.log.Warn("will try again", "namespace", namespace, "error", err)
			r.queue.AddRateLimited(namespace)
		} else {
			r.queue.Forget(namespace)
		}
		r.queue.Done(namespace)
	}
}

// reconcile kills a namespace's overdue pods and queues it for the next deadline.
// The mode and the time come from one fresh answer of the API server, so a
// reaper that is cut off kills nothing, and this node's clock is never read.
// The pods may come from a stale cache: a UID's deadline only ever comes closer.
func (r *reaper) reconcile(ctx context.Context, namespace string) error {
	ctx, cancel := context.WithTimeout(ctx, reconcileTimeout)
	defer cancel()

	pods, err := r.terminating(namespace)
	if err != nil || len(pods) == 0 {
		return err
	}
	mode, now, err := r.api.modeAndTime(ctx, namespace)
	if err != nil || !mode.Acts() {
		return err
	}
	var kills errgroup.Group
	for _, pod := range pods {
		if left := deadline(pod).Sub(now); left > 0 {
			// The server's clock may already be most of a second past now.
			r.queue.AddAfter(namespace, max(left-time.Second, poll))
			continue
		}
		kills.Go(func() error { return r.kill(ctx, pod) })
	}
	return kills.Wait()
}

func (r *reaper) terminating(namespace string) (pods []*metav1.PartialObjectMetadata, err error) {
	err = cache.ListAllByNamespace(r.pods, namespace, labels.Everything(), func(object any) {
		if pod := object.(*metav1.PartialObjectMetadata); pod.DeletionTimestamp != nil && !config.Skipped(pod.Labels) {
			pods = append(pods, pod)
		}
	})
	return pods, err
}

// deadline is when a terminating pod may be killed. The API rounds the moment
// down to a whole second, which is given back to a pod that has a real grace.
// A grace of one second is how "now" is written.
func deadline(pod *metav1.PartialObjectMetadata) time.Time {
	if grace := pod.DeletionGracePeriodSeconds; grace != nil && *grace <= 1 {
		return pod.DeletionTimestamp.Time
	}
	return pod.DeletionTimestamp.Add(time.Second)
}

func (r *reaper) kill(ctx context.Context, pod *metav1.PartialObjectMetadata) error {
	killed, err := r.runtime.kill(ctx, pod.UID)
	if err != nil {
		return fmt.Errorf("killing pod %s: %w", pod.Name, err)
	}
	if killed > 0 {
		r.log.Info("killed a pod past its deadline", "namespace", pod.Namespace, "pod", pod.Name,
			"uid", pod.UID, "deadline", pod.DeletionTimestamp.UTC(), "containers", killed)
	}
	return nil
}
