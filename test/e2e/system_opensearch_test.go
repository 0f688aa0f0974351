//go:build e2e && systems

package e2e

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"

	"teardown/test/harness"
)

func TestExampleOpenSearch(t *testing.T) {
	withRuleAndWithout(t, func(t *testing.T, ruled bool) {
		prefix, programs := os.Getenv("OPENSEARCH_PREFIX"), fromDebian(t, "socat")
		if prefix == "" {
			t.Fatal("this test needs OpenSearch; run `make test-opensearch`")
		}
		programs["/opt/conda"] = prefix
		s := newSystem(t, "opensearch", ruled, programs)
		s.install()
		pods := s.members("opensearch", 3)
		first := apiOf(pods[0], "9200")
		openSearchHealth(t, first, 3)
		first.must(t, http.MethodPut, "/logs?wait_for_active_shards=all", `{"settings":{"number_of_shards":3,"number_of_replicas":0}}`, nil)
		writes := startClient(t, func(ctx context.Context, key string) error {
			return first.call(ctx, http.MethodPut, "/logs/_doc/"+key, "{}", nil)
		})

		pods = s.scaleIn("opensearch", pods, 2)
		if health := openSearchHealth(t, first, 2); health != map[bool]string{true: "green", false: "red"}[ruled] {
			t.Errorf("with two nodes, the index is %s", health)
		}
		s.scaleIn("opensearch", pods, 1)
		if !ruled {
			harness.Eventually(t, "the last node to have no cluster manager", func() bool {
				err := first.call(t.Context(), http.MethodGet, "/_cluster/health?cluster_manager_timeout=1s", "", nil)
				return err != nil && strings.Contains(err.Error(), "cluster_manager_not_discovered")
			})
			return
		}
		if health := openSearchHealth(t, first, 1); health != "green" {
			t.Errorf("with one node, the index is %s", health)
		}
		if strings.Contains(pods[0].Log()+pods[1].Log(), "to [RED]") {
			t.Error("the cluster was red on the way")
		}
		writes.awaitWrite()
		writes.stop()
		if writes.lost(openSearchIDs(t, first)) > 0 {
			t.Error("acknowledged writes were lost")
		}
	})
}

// openSearchHealth waits until the cluster has this many nodes.
func openSearchHealth(t *testing.T, node api, nodes int) string {
	t.Helper()
	var health struct{ Status string }
	node.must(t, http.MethodGet, fmt.Sprint("/_cluster/health?timeout=5s&wait_for_nodes=", nodes), "", &health)
	return health.Status
}

func openSearchIDs(t *testing.T, node api) (ids []string) {
	t.Helper()
	var found struct {
		Hits struct {
			Hits []struct {
				ID string `json:"_id"`
			}
		}
	}
	node.must(t, http.MethodPost, "/logs/_refresh", "", nil)
	node.must(t, http.MethodGet, "/logs/_search?size=10000&_source=false", "", &found)
	for _, hit := range found.Hits.Hits {
		ids = append(ids, hit.ID)
	}
	return ids
}
