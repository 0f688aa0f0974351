// Package record captures a namespace for a replay: its state, and then its
// changes, with nothing in either that a teardown does not look at.
package record

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/pager"

	"teardown/internal/cli/live"
	"teardown/internal/kube"
	"teardown/internal/ownership"
	"teardown/internal/planner"
	"teardown/internal/policy"
)

// Recorder has read a namespace's state, and can follow it from exactly there.
type Recorder struct {
	*live.Namespace
	// State is a List, as kubectl get prints one.
	State *unstructured.UnstructuredList

	streams []kube.Stream
	// gone are the owners that had been deleted before the recording began.
	gone []ownership.Ref
}

// Start reads the state.
func Start(ctx context.Context, namespace *live.Namespace) (*Recorder, error) {
	in, err := namespace.Read(ctx)
	if err != nil {
		return nil, err
	}
	r := &Recorder{Namespace: namespace, State: &unstructured.UnstructuredList{Object: map[string]any{"apiVersion": "v1", "kind": "List"}}}
	resources, err := r.RESTMapper.Served(r.survey(in))
	if err != nil {
		return nil, err
	}
	self, err := r.RESTMapper.Preferred(ownership.Namespace)
	if err != nil {
		return nil, err
	}
	var forbidden []string
	for _, resource := range append([]kube.Resource{self}, resources...) {
		if err := r.list(ctx, resource); apierrors.IsForbidden(err) {
			forbidden = append(forbidden, resource.Path.GroupResource().String())
		} else if err != nil {
			return nil, fmt.Errorf("listing %s: %w", resource.Path.GroupResource(), err)
		}
	}
	if len(forbidden) > 0 {
		r.Notes.Addf("You may not list %s, so their changes are not recorded.", strings.Join(forbidden, ", "))
	}
	r.addSelf(in.Graph.Namespace)
	return r, r.addPolicies(ctx)
}

// survey returns the kinds that bear on a teardown here, and notes the owners that are gone.
func (r *Recorder) survey(in planner.Input) []schema.GroupKind {
	kinds := slices.Concat([]schema.GroupKind{ownership.Pod, ownership.Service}, in.Kinds, in.Foreground)
	for _, o := range in.Graph.Objects() {
		for _, ref := range o.Owners {
			if !slices.Contains(kinds, ref.GroupKind()) {
				kinds = append(kinds, ref.GroupKind())
			}
			if _, absence := in.Graph.Owner(ref); absence == ownership.Gone && !slices.Contains(r.gone, ref) {
				r.gone = append(r.gone, ref)
			}
		}
	}
	return kinds
}

func (r *Recorder) list(ctx context.Context, resource kube.Resource) error {
	stream := kube.Stream{Resource: resource, Whole: true}
	if resource.Namespaced {
		stream.Namespace = r.Name
	}
	return pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		page, err := r.Dynamic.Resource(resource.Path).Namespace(stream.Namespace).List(ctx, options)
		if err == nil && page.GetContinue() == "" {
			stream.From = page.GetResourceVersion()
			r.streams = append(r.streams, stream)
		}
		return page, err
	}).EachListItem(ctx, metav1.ListOptions{}, func(item runtime.Object) error {
		if whole, ok := item.(*unstructured.Unstructured); ok && resource.Namespaced {
			r.State.Items = append(r.State.Items, *redact(whole))
		}
		return nil
	})
}

// addSelf adds the namespace from a get, which a tenant may make although not a list.
func (r *Recorder) addSelf(self *ownership.Object) {
	u := stub(self.Ref, "")
	if u.SetLabels(self.Labels); self.Terminating() {
		u.SetDeletionTimestamp(&metav1.Time{Time: self.Deletion})
	}
	r.State.Items = append(r.State.Items, *u)
}

// addPolicies adds the namespace's policy ConfigMaps and the cluster's, with their data.
func (r *Recorder) addPolicies(ctx context.Context) error {
	for _, namespace := range slices.Compact([]string{r.Name, r.Settings.SystemNamespace}) {
		configMaps, err := policy.Read(ctx, r.Client, namespace)
		if err != nil && !apierrors.IsForbidden(err) {
			return err
		}
		for i := range configMaps {
			configMaps[i].SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind("ConfigMap"))
			fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(&configMaps[i])
			if err != nil {
				return err
			}
			r.State.Items = append(r.State.Items, *redact(&unstructured.Unstructured{Object: fields}, []string{"data"}))
		}
	}
	return nil
}

// Follow calls emit, one call at a time, for each change since the state was read,
// until ctx ends. An owner that had gone by then comes first, as if it went just now:
// a state cannot show an absence.
func (r *Recorder) Follow(ctx context.Context, emit func(watch.EventType, runtime.Object) error) error {
	for _, ref := range r.gone {
		if err := emit(watch.Deleted, stub(ref, r.Name)); err != nil {
			return err
		}
	}
	streaming, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	var mu sync.Mutex
	var streams sync.WaitGroup
	for _, stream := range r.streams {
		streams.Go(func() {
			fail(r.Stream(streaming, stream, func(change watch.EventType, object runtime.Object) {
				whole, ok := object.(*unstructured.Unstructured)
				if !ok || (!stream.Resource.Namespaced && whole.GetName() != r.Name) {
					return
				}
				mu.Lock()
				defer mu.Unlock()
				if err := emit(change, redact(whole)); err != nil {
					fail(err)
				}
			}))
		})
	}
	streams.Wait()
	if ctx.Err() != nil {
		return nil
	}
	return context.Cause(streaming)
}

func stub(ref ownership.Ref, namespace string) *unstructured.Unstructured {
	u := &unstructured.Unstructured{}
	u.SetGroupVersionKind(ref.GroupVersionKind())
	u.SetNamespace(namespace)
	u.SetName(ref.Name)
	u.SetUID(ref.UID)
	return u
}
