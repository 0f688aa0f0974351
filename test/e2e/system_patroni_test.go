//go:build e2e && systems

package e2e

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"teardown/test/harness"
)

func TestExamplePatroni(t *testing.T) {
	withRuleAndWithout(t, func(t *testing.T, ruled bool) {
		s := newSystem(t, "patroni", ruled, fromDebian(t, "patroni"))
		s.install()
		leader, replicas := patroniRoles(t, s.members("patroni", 3))
		hosts := strings.ReplaceAll("patroni-0.*,patroni-1.*,patroni-2.*", "*", "patroni."+s.Name+".svc.cluster.local")
		sql := func(ctx context.Context, statement string) (string, error) {
			return runClient(ctx, "psql", "--no-psqlrc", "--tuples-only", "--command", statement,
				"user=postgres connect_timeout=2 target_session_attrs=read-write host="+hosts)
		}
		_, err := sql(t.Context(), "create table writes (key text)")
		harness.Check(t, err)
		writes := startClient(t, func(ctx context.Context, key string) error {
			_, err := sql(ctx, fmt.Sprintf("insert into writes values ('%s')", key))
			return err
		})

		s.evict(leader)
		s.MustSurvive(replicas...)
		evicted := leader
		leader, replicas = patroniRoles(t, s.members("patroni", 3))
		promoted := patroniLogged(leader, "promoted self to leader")
		s.expect("another member led before the eviction went through",
			leader.Name != evicted.Name && !promoted.IsZero() && promoted.Before(evicted.TerminatingSince()))
		writes.awaitWrite()
		writes.stop()
		keys, err := sql(t.Context(), "select key from writes")
		harness.Check(t, err)
		t.Logf("%s led, and now %s does", evicted.Name, leader.Name)
		if writes.lost(strings.Fields(keys)) > 0 && ruled {
			t.Error("acknowledged writes were lost")
		}

		s.Kubectl("delete", "statefulset", "patroni")
		s.awaitDeath(append(replicas, leader)...)
		if ruled {
			s.MustGoInOrder(replicas, []*harness.Pod{leader})
		} else {
			s.MustGoTogether(append(replicas, leader)...)
		}
		for _, replica := range replicas {
			if !patroniLogged(replica, "promoted self to leader").IsZero() {
				t.Errorf("%s was promoted during the deletion", replica.Name)
			}
		}
	})
}

// patroniRoles waits until one pod leads, and the others are its replicas.
func patroniRoles(t *testing.T, pods []*harness.Pod) (leader *harness.Pod, replicas []*harness.Pod) {
	t.Helper()
	harness.Eventually(t, "a leader with every replica streaming", func() bool {
		for i, pod := range pods {
			var member struct{ Replication []struct{ State string } }
			err := apiOf(pod, "8008").call(t.Context(), http.MethodGet, "/leader", "", &member)
			streaming := slices.DeleteFunc(member.Replication, func(r struct{ State string }) bool { return r.State != "streaming" })
			if err == nil && len(streaming) == len(pods)-1 {
				leader, replicas = pod, slices.Concat(pods[:i], pods[i+1:])
			}
		}
		return leader != nil
	})
	return leader, replicas
}

// patroniLogged is when Patroni first logged the text, or zero.
func patroniLogged(pod *harness.Pod, text string) time.Time {
	const layout = "2006-01-02 15:04:05,000"
	for line := range strings.Lines(pod.Log()) {
		if at, err := time.Parse(layout, line[:min(len(line), len(layout))]); err == nil && strings.Contains(line, text) {
			return at
		}
	}
	return time.Time{}
}
