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

	"teardown/internal/ownership"
)

// pageSize bounds the memory that one page of whole pods takes.
const pageSize = 500

var namespaces = Resource{Kind: ownership.Namespace.WithVersion("v1"), Path: corev1.SchemeGroupVersion.WithResource("namespaces")}

// Namespace reads a namespace. It returns nil if there is none of that name.
func (c *Client) Namespace(ctx context.Context, name string) (*ownership.Object, error) {
	return c.get(ctx, namespaces, "", name)
}

// getByRef reads a reference's object, uncached, at the version that the reference
// gives and in the scope that discovery gives. Nil with no error means gone.
func (c *Client) getByRef(ctx context.Context, namespace string, ref ownership.Ref) (*ownership.Object, error) {
	resource, err := c.RESTMapper.Exact(ref.GroupVersionKind())
	if err != nil {
		return nil, err
	}
	o, err := c.get(ctx, resource, namespace, ref.Name)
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

// list reads all objects of a kind, consistently, and says where a watch should begin.
func (c *Client) list(ctx context.Context, resource Resource, namespace string) (objects []*ownership.Object, version string, err error) {
	options := metav1.ListOptions{Limit: pageSize}
	for {
		page, meta, err := c.listPage(ctx, resource, namespace, options)
		if err != nil {
			return nil, "", fmt.Errorf("listing %s: %w", resource.Path.GroupResource(), err)
		}
		objects = append(objects, page...)
		if options.Continue = meta.Continue; options.Continue == "" {
			return objects, meta.ResourceVersion, nil
		}
	}
}

func (c *Client) listPage(ctx context.Context, resource Resource, namespace string, options metav1.ListOptions) (page []*ownership.Object, _ metav1.ListMeta, _ error) {
	if resource.Kind.GroupKind() == ownership.Pod {
		pods, err := c.Core.Pods(namespace).List(ctx, options)
		if err != nil {
			return nil, metav1.ListMeta{}, err
		}
		for i := range pods.Items {
			page = append(page, ownership.NewPod(&pods.Items[i]))
		}
		return page, pods.ListMeta, nil
	}
	list, err := c.metadataOf(resource, namespace).List(ctx, options)
	if err != nil {
		return nil, metav1.ListMeta{}, err
	}
	for i := range list.Items {
		page = append(page, ownership.NewObject(resource.Kind, &list.Items[i]))
	}
	return page, list.ListMeta, nil
}

func (c *Client) watch(ctx context.Context, resource Resource, namespace, version string) (watch.Interface, error) {
	options := metav1.ListOptions{ResourceVersion: version}
	if resource.Kind.GroupKind() == ownership.Pod {
		return c.Watches.Core.Pods(namespace).Watch(ctx, options)
	}
	return c.Watches.metadataOf(resource, namespace).Watch(ctx, options)
}

// compact converts what a watch delivers. It returns nil for an error's Status.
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
