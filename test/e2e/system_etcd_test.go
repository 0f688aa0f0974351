//go:build e2e

package e2e

import (
	"context"
	"encoding/base64"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"teardown/test/harness"
)

func TestExampleEtcd(t *testing.T) {
	withRuleAndWithout(t, func(t *testing.T, ruled bool) {
		built := filepath.Join(os.Getenv("CLUSTER_CACHE"), "etcd")
		s := newSystem(t, "etcd", ruled, map[string]string{"/usr/bin/etcd": built + "/server", "/usr/bin/etcdctl": built + "/etcdctl"})
		s.install()
		pods := s.members("etcd", 5)
		writes := startClient(t, func(ctx context.Context, key string) error {
			ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
			defer cancel()
			body := fmt.Sprintf(`{"key":%q}`, base64.StdEncoding.EncodeToString([]byte(key)))
			return api("http://etcd-0.etcd."+s.Name+".svc.cluster.local:2379").call(ctx, http.MethodPost, "/v3/kv/put", body, nil)
		})

		pods = rollEtcd(s, pods)
		writes.awaitWrite()
		pods = reinstallEtcd(s, pods)
		writes.awaitWrite()

		// The hard case: the first member to go is the leader.
		makeEtcdLeader(t, pods, pods[4])
		pods = s.scaleIn("etcd", pods, 3)
		writes.awaitWrite()
		s.expect("three members are left", etcdMembers(t, pods[0]) == 3)
		pods = s.scaleIn("etcd", pods, 1)
		s.expect("one member is left", etcdMembers(t, pods[0]) == 1)
		if ruled {
			writes.awaitWrite()
		} else if apiOf(pods[0], "2379").call(t.Context(), http.MethodGet, "/readyz", "", nil) == nil {
			t.Error("one member of five still has quorum")
		}
		writes.stop()
		if writes.lost(etcdKeys(t, pods[0])) > 0 {
			t.Error("acknowledged writes were lost")
		}
	})
}

// rollEtcd replaces only the last member, to save time, and makes that one the leader first.
func rollEtcd(s *system, pods []*harness.Pod) []*harness.Pod {
	others, leader := pods[:4], pods[4]
	makeEtcdLeader(s.t, pods, leader)
	s.Kubectl("patch", "statefulset", "etcd", "--patch",
		`{"spec":{"updateStrategy":{"rollingUpdate":{"partition":4}},"template":{"metadata":{"labels":{"release":"next"}}}}}`)
	s.awaitDeath(leader)
	// A leader that gets SIGTERM tries to hand over by itself, and a follower says that it need not.
	s.expect("the member was a follower by its SIGTERM", strings.Contains(leader.Log(), "skipped leadership transfer; local server is not leader"))
	s.MustSurvive(others...)
	return s.WaitPods("app=etcd", len(pods))
}

func reinstallEtcd(s *system, pods []*harness.Pod) []*harness.Pod {
	t := s.t
	s.Kubectl("delete", "statefulset", "etcd")
	s.awaitDeath(pods...)
	snapshots, err := filepath.Glob(filepath.Join(s.volumes, "*", "final.db"))
	harness.Check(t, err)
	s.expect(fmt.Sprint("there is one snapshot in ", snapshots), len(snapshots) == 1)
	for _, snapshot := range snapshots {
		file, err := os.Stat(snapshot)
		harness.Check(t, err)
		if slices.ContainsFunc(pods, func(pod *harness.Pod) bool { return pod.Deletion().At.Before(file.ModTime()) }) {
			t.Error("a member was deleted before the snapshot was written")
		}
	}

	s.install("StatefulSet")
	pods = s.members("etcd", len(pods))
	if members := etcdMembers(t, pods[0]); members != len(pods) {
		t.Errorf("%d members came back, want %d", members, len(pods))
	}
	return pods
}

func makeEtcdLeader(t *testing.T, pods []*harness.Pod, leader *harness.Pod) {
	t.Helper()
	var status struct {
		Leader string `json:"leader"`
		Header struct {
			ID string `json:"member_id"`
		} `json:"header"`
	}
	harness.Eventually(t, leader.Name+" to lead", func() bool {
		apiOf(leader, "2379").must(t, http.MethodPost, "/v3/maintenance/status", "", &status)
		for _, pod := range pods {
			body := fmt.Sprintf(`{"targetID":%q}`, status.Header.ID)
			_ = apiOf(pod, "2379").call(t.Context(), http.MethodPost, "/v3/maintenance/transfer-leadership", body, nil) // all but the leader refuse
		}
		return status.Leader == status.Header.ID
	})
}

func etcdMembers(t *testing.T, pod *harness.Pod) int {
	t.Helper()
	var list struct{ Members []struct{ Name string } }
	apiOf(pod, "2379").must(t, http.MethodPost, "/v3/cluster/member/list", "", &list)
	return len(list.Members)
}

// etcdKeys reads the member's own copy, which needs no quorum.
func etcdKeys(t *testing.T, pod *harness.Pod) (keys []string) {
	t.Helper()
	var all struct{ KVs []struct{ Key []byte } }
	apiOf(pod, "2379").must(t, http.MethodPost, "/v3/kv/range", `{"key":"AA==","range_end":"AA==","serializable":true}`, &all)
	for _, pair := range all.KVs {
		keys = append(keys, string(pair.Key))
	}
	return keys
}
