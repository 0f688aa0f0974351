//go:build e2e && systems

package e2e

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"teardown/internal/planner"
	"teardown/test/harness"
)

// software has a manifest of three pods in testdata/systems. With "-parallel" after its name, they start together.
type software struct {
	name string
	// folder, in the cluster's cache, has its programs.
	folder string
	// stay is how many pods the scale-in leaves, and members how many the cluster should then list.
	stay, members int
	connect       func(*system) database
}

// database speaks to the member at a host.
type database interface {
	// setUp fails until the cluster has formed.
	setUp(ctx context.Context, host string) error
	write(ctx context.Context, host, key string) error
	keys(ctx context.Context, host string) ([]string, error)
	// roles returns the name of the leader's pod, and how many members the cluster lists.
	roles(ctx context.Context, host string) (leader string, members int, _ error)
}

var softwares = []software{
	{"etcd", "etcd", 1, 1, func(*system) database { return etcd{} }},
	{"etcd-password", "etcd", 1, 1, func(*system) database { return etcdWithPassword{} }},
	{"nats", "nats", 2, 3, func(*system) database { return nats{} }},
	{"redis", "systems/redis", 2, 2, func(s *system) database { return redis{s} }},
	{"patroni", "", 1, 1, func(*system) database { return patroni{} }},
	{"patroni-parallel", "", 1, 1, func(*system) database { return patroni{} }},
	{"mongodb", "systems/mongodb", 1, 1, startMongoDBClient},
	{"rabbitmq", "systems/rabbitmq", 1, 1, func(*system) database { return &rabbitMQ{} }},
	{"opensearch", "systems/opensearch", 1, 1, func(*system) database { return openSearch{} }},
}

// A scenario returns the pods that it stopped, once the set has settled. RUN may leave any out.
var scenarios = []struct {
	name string
	// drains is whether every rule has steps for it.
	drains bool
	run    func(s *system, pods []*harness.Pod, leader *harness.Pod) []*harness.Pod
}{
	{"rollout", true, func(s *system, pods []*harness.Pod, _ *harness.Pod) []*harness.Pod {
		s.Kubectl("rollout", "restart", "statefulset", s.set.Name)
		return s.replaced(pods...)
	}},
	{"eviction", true, func(s *system, _ []*harness.Pod, leader *harness.Pod) []*harness.Pod {
		s.evict(leader)
		return s.replaced(leader)
	}},
	{"pause", false, func(s *system, pods []*harness.Pod, _ *harness.Pod) []*harness.Pod {
		s.scale(0, pods)
		s.scale(len(pods), nil)
		return s.replaced(pods...)
	}},
	{"deletion", false, func(s *system, pods []*harness.Pod, _ *harness.Pod) []*harness.Pod {
		s.Kubectl("delete", "statefulset", s.set.Name)
		s.awaitDeath(pods...)
		if s.ruled {
			s.MustGoInOrder(harness.OneByOne(slices.SortedFunc(slices.Values(pods), func(a, b *harness.Pod) int { return a.Died().Compare(b.Died()) })...)...)
		}
		if snapshots, _ := filepath.Glob(filepath.Join(s.volumes, "*", "final.db")); s.ruled && s.folder == "etcd" && len(snapshots) != 1 {
			s.t.Errorf("the snapshots are %v, want one", snapshots)
		}
		s.Create(s.set.DeepCopy())
		return s.replaced(pods...)
	}},
	{"scale-in", true, func(s *system, pods []*harness.Pod, _ *harness.Pod) []*harness.Pod {
		s.scale(s.stay, pods[s.stay:])
		return pods[s.stay:]
	}},
}

// TestSystem runs each rule as `teardown suggest` prints it. The run on stock Kubernetes is for comparison, and only reports.
func TestSystem(t *testing.T) {
	harness.Need(t, harness.Kubelet)
	for _, software := range softwares {
		t.Run(software.name, func(t *testing.T) {
			for name, ruled := range map[string]bool{"rule": true, "stock": false} {
				t.Run(name, func(t *testing.T) {
					t.Parallel()
					runScenarios(t, newSystem(t, software, ruled))
				})
			}
		})
	}
}

func runScenarios(t *testing.T, s *system) {
	s.awaitReady()
	db := s.connect(s)
	harness.Check(t, s.retry(systemPatience, func(ctx context.Context) error { return db.setUp(ctx, s.host(0)) }))
	writer := startWriter(t, s, db)
	for _, scenario := range scenarios {
		passed := t.Run(scenario.name, func(t *testing.T) {
			pods := s.awaitReady()
			leader := -1
			harness.Check(t, s.retry(systemPatience, func(ctx context.Context) error {
				name, members, err := db.roles(ctx, writer.host())
				if leader = slices.Index(harness.Names(pods), name); err == nil && (leader < 0 || members != len(pods)) {
					err = fmt.Errorf("%q leads %d members", name, members)
				}
				return err
			}))
			writer.reset()
			began := time.Now()

			stopped := scenario.run(s, pods, pods[leader])

			took := time.Since(began).Round(time.Second)
			s.MustSurvive(slices.DeleteFunc(slices.Clone(pods), func(pod *harness.Pod) bool { return slices.Contains(stopped, pod) })...)
			want := len(pods)
			if scenario.name == "scale-in" {
				want = s.members
			}
			result := writer.measure(want)
			t.Logf("%s led; it took %v; %s", pods[leader].Name, took, result)
			if s.ruled && (!result.writable || result.lost != 0 || result.members != want) {
				t.Errorf("want writes to go on, none to be lost, and %d members", want)
			}
			if s.ruled && scenario.drains {
				s.mustHaveDrained(t, stopped)
			}
		})
		if !passed {
			return
		}
	}
}

func (s *system) mustHaveDrained(t *testing.T, pods []*harness.Pod) {
	t.Helper()
	for _, pod := range pods {
		about := func(event corev1.Event) bool { return event.InvolvedObject.UID == pod.UID }
		for _, failure := range s.Events(string(planner.HookFailed)) {
			if about(failure) {
				t.Log(failure.Message)
			}
		}
		harness.Eventually(t, pod.Name+" to have an Event that it drained", func() bool {
			return slices.ContainsFunc(s.Events(string(planner.Drained)), about)
		})
	}
}
