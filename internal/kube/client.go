// Package kube is the way to the cluster: it reads a namespace into a ownership.Graph,
// and holds the one function that deletes.
package kube

import (
	"errors"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/dynamic"
	authorizationv1 "k8s.io/client-go/kubernetes/typed/authorization/v1"
	corev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
)

const (
	// requestTimeout bounds every request but a watch, its wait for the rate limit included.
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
	RESTMapper *RESTMapper

	dynamic       dynamic.Interface
	authorization authorizationv1.AuthorizationV1Interface
}

// NewClient makes no request yet.
func NewClient(base *rest.Config, qps int) (*Client, error) {
	config := rest.CopyConfig(base)
	config.RateLimiter = newLimiter(qps)
	config.WarningHandler = rest.NoWarnings{}
	connection, err := rest.HTTPClientFor(config)
	if err != nil {
		return nil, fmt.Errorf("configuring the API client: %w", err)
	}
	typed := rest.CopyConfig(config)
	typed.ContentType = runtime.ContentTypeProtobuf
	// Discovery takes no context, so its timeout has to be the connection's.
	bounded := *connection
	bounded.Timeout = requestTimeout

	core, coreErr := corev1.NewForConfigAndClient(typed, connection)
	authorization, authorizationErr := authorizationv1.NewForConfigAndClient(typed, connection)
	meta, metaErr := metadata.NewForConfigAndClient(config, connection)
	whole, wholeErr := dynamic.NewForConfigAndClient(config, connection)
	groups, groupsErr := discovery.NewDiscoveryClientForConfigAndClient(config, &bounded)
	if err := errors.Join(coreErr, authorizationErr, metaErr, wholeErr, groupsErr); err != nil {
		return nil, fmt.Errorf("configuring the API client: %w", err)
	}
	return &Client{Host: config.Host, Core: core, Metadata: meta, RESTMapper: newRESTMapper(groups), dynamic: whole, authorization: authorization}, nil
}
