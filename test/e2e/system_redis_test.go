//go:build e2e && systems

package e2e

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"teardown/test/harness"
)

func TestExampleRedis(t *testing.T) {
	withRuleAndWithout(t, func(t *testing.T, ruled bool) {
		s := newSystem(t, "redis", ruled, fromDebian(t, "redis-sentinel"))
		s.install()
		servers, sentinels := s.members("redis", 3), s.members("sentinel", 3)
		awaitSentinels(t, sentinels)
		session := &redisSession{system: s, sentinel: sentinels[0]}
		writes := startClient(t, session.write)

		s.evict(servers[0])
		s.expect("Sentinel had failed over before the master's SIGTERM", slices.ContainsFunc(sentinels, func(sentinel *harness.Pod) bool {
			switched := redisLogged(sentinel, "+switch-master")
			return !switched.IsZero() && switched.Before(redisLogged(servers[0], "User requested shutdown"))
		}))
		s.MustSurvive(slices.Concat(servers[1:], sentinels)...)
		servers = s.members("redis", 3)
		writes.awaitWrite()
		awaitSentinels(t, sentinels)
		writes.stop()
		master := session.master(t.Context())
		keys, err := runClient(t.Context(), "redis-cli", "-e", "-h", master, "keys", "*")
		harness.Check(t, err)
		t.Logf("the master is now %s", master)
		if writes.lost(strings.Fields(keys)) > 0 && ruled {
			t.Error("acknowledged writes were lost")
		}

		alarms := func() (n int) {
			for _, sentinel := range sentinels {
				n += strings.Count(sentinel.Log(), "+sdown master") + strings.Count(sentinel.Log(), "+try-failover")
			}
			return n
		}
		before := alarms()
		s.Kubectl("delete", "statefulset", "redis", "sentinel")
		s.awaitDeath(slices.Concat(servers, sentinels)...)
		if ruled {
			s.MustGoInOrder(sentinels, servers)
		}
		if alarms() > before {
			t.Error("a sentinel took the deletion for a failure")
		}
	})
}

// awaitSentinels waits until each knows the other two, and two replicas that are in step.
func awaitSentinels(t *testing.T, sentinels []*harness.Pod) {
	t.Helper()
	for _, sentinel := range sentinels {
		harness.Eventually(t, sentinel.Name+" to know the others, and both replicas", func() bool {
			info, _ := runClient(t.Context(), "redis-cli", "-h", sentinel.IP, "-p", "26379", "info", "sentinel")
			replicas, _ := runClient(t.Context(), "redis-cli", "-h", sentinel.IP, "-p", "26379", "sentinel", "replicas", "mymaster")
			return strings.Contains(info, "status=ok") && strings.Contains(info, "sentinels=3") &&
				strings.Count(replicas, "flags\nslave\n") == 2 && strings.Count(replicas, "master-link-status\nok") == 2
		})
	}
}

// redisLogged is when a server or a sentinel first logged the text, or zero.
func redisLogged(pod *harness.Pod, text string) time.Time {
	for line := range strings.Lines(pod.Log()) {
		if words := strings.Fields(line); strings.Contains(line, text) && len(words) > 5 {
			if at, err := time.Parse("02 Jan 2006 15:04:05.000", strings.Join(words[1:5], " ")); err == nil {
				return at
			}
		}
	}
	return time.Time{}
}

// redisSession keeps its connection until a write fails, as client libraries do, and only then asks Sentinel again.
type redisSession struct {
	system   *system
	sentinel *harness.Pod
	conn     net.Conn
}

func (r *redisSession) master(ctx context.Context) string {
	address, _ := runClient(ctx, "redis-cli", "-h", r.sentinel.IP, "-p", "26379", "sentinel", "get-master-addr-by-name", "mymaster")
	name, _, _ := strings.Cut(address, "\n")
	return name + "." + r.system.Name + ".svc.cluster.local"
}

func (r *redisSession) write(ctx context.Context, key string) (err error) {
	if r.conn == nil {
		dialer := net.Dialer{Timeout: time.Second}
		if r.conn, err = dialer.DialContext(ctx, "tcp", net.JoinHostPort(r.master(ctx), "6379")); err != nil {
			return err
		}
	}
	_ = r.conn.SetDeadline(time.Now().Add(5 * time.Second))
	_, _ = fmt.Fprintf(r.conn, "SET %s 1\r\n", key) // a failure shows in the reply
	if reply, _ := bufio.NewReader(r.conn).ReadString('\n'); reply != "+OK\r\n" {
		_ = r.conn.Close()
		r.conn = nil
		return errors.New("not acknowledged")
	}
	return nil
}
