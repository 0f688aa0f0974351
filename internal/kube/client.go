// Package kube is the way to the cluster: it reads a namespace into an ownership.Graph,
// and holds the one function that deletes.
package kube

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/dynamic"
	appsv1 "k8s.io/client-go/kubernetes/typed/apps/v1"
	authorizationv1 "k8s.io/client-go/kubernetes/typed/authorization/v1"
	corev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
)

const (
	// requestTimeout bounds every request but a watch. It begins after the wait for the rate limit.
	requestTimeout = 30 * time.Second
	// parallelRequests bounds the requests that one namespace has in flight.
	parallelRequests = 16
)

// Client talks to one cluster, within one request rate.
type Client struct {
	// Host is the API server's address.
	Host       string
	Core       corev1.CoreV1Interface
	Metadata   metadata.Interface
	Dynamic    dynamic.Interface
	RESTMapper *RESTMapper
	// Watches is the same client without the timeout, which would cut a watch short.
	Watches *Client

	config        *rest.Config
	apps          appsv1.AppsV1Interface
	authorization authorizationv1.AuthorizationV1Interface
}

// NewClient makes no request yet.
func NewClient(base *rest.Config, qps int) (*Client, error) {
	config := rest.CopyConfig(base)
	config.RateLimiter = newLimiter(qps)
	config.WarningHandler = rest.NoWarnings{}
	config.Timeout = cmp.Or(config.Timeout, requestTimeout)
	connection, err := rest.HTTPClientFor(config)
	if err != nil {
		return nil, fmt.Errorf("configuring the API client: %w", err)
	}
	client, clientErr := newClient(config, connection)
	watches, watchesErr := newClient(config, &http.Client{Transport: connection.Transport})
	groups, groupsErr := discovery.NewDiscoveryClientForConfigAndClient(config, connection)
	if err := errors.Join(clientErr, watchesErr, groupsErr); err != nil {
		return nil, fmt.Errorf("configuring the API client: %w", err)
	}
	client.Watches, client.RESTMapper = watches, newRESTMapper(groups)
	return client, nil
}

func newClient(config *rest.Config, connection *http.Client) (*Client, error) {
	typed := rest.CopyConfig(config)
	typed.ContentType = runtime.ContentTypeProtobuf
	core, coreErr := corev1.NewForConfigAndClient(typed, connection)
	apps, appsErr := appsv1.NewForConfigAndClient(typed, connection)
	authorization, authorizationErr := authorizationv1.NewForConfigAndClient(typed, connection)
	meta, metaErr := metadata.NewForConfigAndClient(config, connection)
	whole, wholeErr := dynamic.NewForConfigAndClient(config, connection)
	return &Client{Host: config.Host, Core: core, Metadata: meta, Dynamic: whole, config: config, apps: apps, authorization: authorization},
		errors.Join(coreErr, appsErr, authorizationErr, metaErr, wholeErr)
}
