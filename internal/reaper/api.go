package reaper

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	"teardown/config"
)

// API is one node's read-only access to the cluster.
type API struct {
	node     string
	server   *url.URL
	http     *http.Client
	metadata metadata.Interface
}

// NewAPI returns the API of the named node.
func NewAPI(cluster *rest.Config, node string) (*API, error) {
	server, _, serverErr := rest.DefaultServerUrlFor(cluster)
	client, clientErr := rest.HTTPClientFor(cluster)
	meta, metaErr := metadata.NewForConfig(cluster)
	if err := cmp.Or(serverErr, clientErr, metaErr); err != nil {
		return nil, fmt.Errorf("configuring the API client: %w", err)
	}
	return &API{node: node, server: server, http: client, metadata: meta}, nil
}

// pods lists and watches the metadata of the node's pods that may be running.
func (a *API) pods() cache.ListerWatcher {
	pods := a.metadata.Resource(schema.GroupVersionResource{Version: "v1", Resource: "pods"})
	selector := fields.AndSelectors(
		fields.OneTermEqualSelector("spec.nodeName", a.node),
		fields.OneTermNotEqualSelector("status.phase", "Succeeded"),
		fields.OneTermNotEqualSelector("status.phase", "Failed"),
	).String()
	return &cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			options.FieldSelector = selector
			return pods.List(ctx, options)
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			options.FieldSelector = selector
			return pods.Watch(ctx, options)
		},
	}
}

// modeAndTime reads a namespace's mode, uncached, and the API server's clock,
// rounded down. It speaks plain HTTP because client-go hides the Date header.
func (a *API) modeAndTime(ctx context.Context, name string) (config.Mode, time.Time, error) {
	address := a.server.JoinPath("api/v1/namespaces", name).String()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return config.Off, time.Time{}, fmt.Errorf("reading the namespace: %w", err)
	}
	request.Header.Set("Accept", "application/json")
	response, err := a.http.Do(request)
	if err != nil {
		return config.Off, time.Time{}, fmt.Errorf("reading the namespace: %w", err)
	}
	defer func() { _ = response.Body.Close() }()

	if response.StatusCode != http.StatusOK {
		return config.Off, time.Time{}, fmt.Errorf("reading the namespace: the API server answered %s", response.Status)
	}
	now, err := http.ParseTime(response.Header.Get("Date"))
	if err != nil {
		return config.Off, time.Time{}, fmt.Errorf("reading the API server's Date header: %w", err)
	}
	var namespace metav1.PartialObjectMetadata
	if err := json.NewDecoder(response.Body).Decode(&namespace); err != nil {
		return config.Off, time.Time{}, fmt.Errorf("decoding the namespace: %w", err)
	}
	return config.ModeOf(namespace.Labels), now, nil
}
