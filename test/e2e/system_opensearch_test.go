//go:build e2e && systems

package e2e

import (
	"context"
	"errors"
	"net/http"
)

// openSearch uses the plain port behind the manifest's TLS.
type openSearch struct{}

func (openSearch) call(ctx context.Context, host, method, path, body string, reply any) error {
	return callJSON(ctx, method, "http://"+host+":9201/"+path, body, reply)
}

func (o openSearch) setUp(ctx context.Context, host string) error {
	if err := o.call(ctx, host, http.MethodGet, "_cluster/health?wait_for_nodes=3&timeout=5s", "", nil); err != nil {
		return err
	}
	return o.call(ctx, host, http.MethodPut, "_template/logs", `{"index_patterns":["logs"],"settings":{"number_of_shards":3,"auto_expand_replicas":"0-1"}}`, nil)
}

func (o openSearch) write(ctx context.Context, host, key string) error {
	return o.call(ctx, host, http.MethodPut, "logs/_doc/"+key, "{}", nil)
}

func (o openSearch) keys(ctx context.Context, host string) (keys []string, _ error) {
	var found struct {
		Hits struct {
			Hits []struct {
				ID string `json:"_id"`
			}
		}
	}
	err := errors.Join(
		o.call(ctx, host, http.MethodGet, "_cluster/health?wait_for_status=green&timeout=5s", "", nil),
		o.call(ctx, host, http.MethodPost, "logs/_refresh", "", nil),
		o.call(ctx, host, http.MethodGet, "logs/_search?size=10000&_source=false&allow_partial_search_results=false", "", &found))
	for _, hit := range found.Hits.Hits {
		keys = append(keys, hit.ID)
	}
	return keys, err
}

func (o openSearch) roles(ctx context.Context, host string) (leader string, _ int, _ error) {
	var nodes []struct {
		Name    string
		Manager string `json:"cluster_manager"`
	}
	err := o.call(ctx, host, http.MethodGet, "_cat/nodes?format=json&h=name,cluster_manager", "", &nodes)
	for _, node := range nodes {
		if node.Manager == "*" {
			leader = node.Name
		}
	}
	return leader, len(nodes), err
}
