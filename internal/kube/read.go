package kube

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/tools/pager"

	"teardown/internal/ownership"
)

var namespaces = Resource{Kind: ownership.Namespace.WithVersion("v1"), Path: corev1.SchemeGroupVersion.WithResource("namespaces")}

// Namespace reads a namespace. It returns nil if there is none of that name.
func (c *Client) Namespace(ctx context.Context, name string) (*ownership.Object, error) {
	return c.get(ctx, namespaces, "", name)
}

// Find reads the object of a name, uncached, at the version that the reference gives
// and in the scope that discovery gives. It returns nil if there is none.
func (c *Client) Find(ctx context.Context, namespace string, ref ownership.Ref) (*ownership.Object, error) {
	resource, err := c.RESTMapper.Exact(ref.GroupVersionKind())
	if err != nil {
		return nil, err
	}
	return c.get(ctx, resource, namespace, ref.Name)
}

// getByRef is Find for the reference's own UID. Nil with no error means gone.
func (c *Client) getByRef(ctx context.Context, namespace string, ref ownership.Ref) (*ownership.Object, error) {
	o, err := c.Find(ctx, namespace, ref)
	if o != nil && o.UID != ref.UID {
		o = nil
	}
	return o, err
}

func (c *Client) get(ctx context.Context, resource Resource, namespace, name string) (o *ownership.Object, err error) {
	meta, err := c.metadataOf(resource, namespace).Get(ctx, name, metav1.GetOptions{})
	if err == nil {
		o = ownership.NewObject(resource.Kind, meta)
	} else if !isMissing(err, name) {
		return nil, fmt.Errorf("reading %s %q: %w", resource.Kind.Kind, name, err)
	}
	return o, nil
}

// isMissing tells the API server's "no object of this name" from every other 404,
// such as that of a path it does not serve, or of a proxy in between.
func isMissing(err error, name string) bool {
	var status apierrors.APIStatus
	if !apierrors.IsNotFound(err) || !errors.As(err, &status) {
		return false
	}
	details := status.Status().Details
	return details != nil && details.Name == name && !slices.ContainsFunc(details.Causes, func(cause metav1.StatusCause) bool {
		return cause.Type == metav1.CauseTypeUnexpectedServerResponse
	})
}

func (c *Client) metadataOf(resource Resource, namespace string) metadata.ResourceInterface {
	if resource.Namespaced {
		return c.Metadata.Resource(resource.Path).Namespace(namespace)
	}
	return c.Metadata.Resource(resource.Path)
}

// list passes on all objects of a kind, read consistently, and says where a watch should begin.
func (c *Client) list(ctx context.Context, resource Resource, namespace string, found func(namespace string, o *ownership.Object)) (version string, err error) {
	pages := pager.New(func(ctx context.Context, options metav1.ListOptions) (page runtime.Object, err error) {
		if resource.Kind.GroupKind() == ownership.Pod {
			page, err = c.Core.Pods(namespace).List(ctx, options)
		} else {
			page, err = c.metadataOf(resource, namespace).List(ctx, options)
		}
		if err == nil {
			version = page.(metav1.ListInterface).GetResourceVersion()
		}
		return page, err
	})
	// A page of whole pods takes megabytes, so none is read ahead.
	pages.PageBufferSize = 0
	err = pages.EachListItem(ctx, metav1.ListOptions{}, func(item runtime.Object) error {
		found(item.(metav1.Object).GetNamespace(), compact(resource, item))
		return nil
	})
	if err != nil {
		return "", fmt.Errorf("listing %s: %w", resource.Path.GroupResource(), err)
	}
	return version, nil
}

func (c *Client) watch(ctx context.Context, resource Resource, namespace, version string) (watch.Interface, error) {
	options := metav1.ListOptions{ResourceVersion: version}
	if resource.Kind.GroupKind() == ownership.Pod {
		return c.Watches.Core.Pods(namespace).Watch(ctx, options)
	}
	return c.Watches.metadataOf(resource, namespace).Watch(ctx, options)
}

// compact converts what a list or a watch delivers. It returns nil for an error's Status.
func compact(resource Resource, delivered runtime.Object) *ownership.Object {
	switch o := delivered.(type) {
	case *corev1.Pod:
		return ownership.NewPod(o)
	case *metav1.PartialObjectMetadata:
		return ownership.NewObject(resource.Kind, o)
	default:
		return nil
	}
}
