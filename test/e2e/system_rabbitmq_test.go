//go:build e2e && systems

package e2e

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"teardown/config"
	"teardown/test/harness"
)

const (
	// quorumWait is what the usual preStop command logs as it begins.
	quorumWait = "Will wait for a quorum + 1 of nodes"
	// rabbitGrace is the grace in testdata/systems/rabbitmq.yaml.
	rabbitGrace = 3600
)

func TestExampleRabbitMQScaleIn(t *testing.T) {
	withRuleAndWithout(t, func(t *testing.T, ruled bool) {
		s := newSystem(t, "rabbitmq", ruled, fromDebian(t, "rabbitmq-server"))
		pods := startRabbitMQ(s)
		first := rabbitAPI(pods[0])
		if !ruled {
			s.Kubectl("scale", "statefulset", "rabbitmq", "--replicas=2")
			s.awaitDeath(pods[2])
			awaitQueue(t, first, "orders", 3, 2)
			s.Kubectl("scale", "statefulset", "rabbitmq", "--replicas=1")
			mustHangInPreStop(t, pods[1])
			return
		}
		// This queue's only member is on the first node to go.
		declareQueue(t, pods[2], "lonely", 1)
		awaitQueue(t, first, "lonely", 1, 1)
		harness.Check(t, publish(t.Context(), first, "lonely", "only"))
		writes := startClient(t, func(ctx context.Context, key string) error { return publish(ctx, first, "orders", key) })

		pods = s.scaleIn("rabbitmq", pods, 2)
		awaitQueue(t, first, "orders", 2, 2)
		s.scaleIn("rabbitmq", pods, 1)
		awaitQueue(t, first, "orders", 1, 1)
		writes.awaitWrite()
		writes.stop()
		if writes.lost(consume(t, first, "orders")) > 0 || !slices.Equal(consume(t, first, "lonely"), []string{"only"}) {
			t.Error("confirmed messages were lost")
		}
		var nodes []struct{ Name string }
		if first.must(t, http.MethodGet, "/api/nodes", "", &nodes); len(nodes) != 1 {
			t.Errorf("the cluster has the nodes %v, want one", nodes)
		}
	})
}

func TestExampleRabbitMQDeletion(t *testing.T) {
	withRuleAndWithout(t, func(t *testing.T, ruled bool) {
		s := newSystem(t, "rabbitmq", ruled, fromDebian(t, "rabbitmq-server"))
		pods := startRabbitMQ(s)
		harness.Check(t, publish(t.Context(), rabbitAPI(pods[0]), "orders", "kept"))
		s.Kubectl("delete", "statefulset", "rabbitmq")
		if !ruled {
			s.WaitTerminating(pods...)
			s.MustBeDeletedBy(harness.CollectorUser, rabbitGrace, pods...)
			// Each node's check races with the others' stops, so whether one hangs is only reported.
			time.Sleep(time.Minute)
			t.Logf("still running a minute later: %v", harness.Names(slices.DeleteFunc(slices.Clone(pods), func(pod *harness.Pod) bool { return !pod.Alive() })))
			return
		}
		s.awaitDeath(pods...)
		s.MustGoInOrder(harness.OneByOne(harness.Reversed(pods)...)...)

		s.install("StatefulSet")
		first := rabbitAPI(s.members("rabbitmq", 3)[0])
		awaitQueue(t, first, "orders", 3, 3)
		if got := consume(t, first, "orders"); !slices.Equal(got, []string{"kept"}) {
			t.Errorf("the queue came back with %q", got)
		}
	})
}

func TestExampleRabbitMQHangsUnderTheDefaultOrder(t *testing.T) {
	t.Parallel()
	harness.Need(t, harness.Kubelet)
	s := newSystem(t, "rabbitmq", false, fromDebian(t, "rabbitmq-server"))
	s.SetMode(config.Enforce)
	pods := startRabbitMQ(s)
	s.Kubectl("delete", "statefulset", "rabbitmq")
	s.awaitDeath(pods[2])
	mustHangInPreStop(t, pods[1])
	s.MustSurvive(pods[0])
}

// startRabbitMQ starts three nodes, with the quorum queue "orders" on all of them.
func startRabbitMQ(s *system) []*harness.Pod {
	s.t.Helper()
	s.install()
	pods := s.members("rabbitmq", 3)
	declareQueue(s.t, pods[0], "orders", 3)
	awaitQueue(s.t, rabbitAPI(pods[0]), "orders", 3, 3)
	return pods
}

func mustHangInPreStop(t *testing.T, pod *harness.Pod) {
	t.Helper()
	harness.Eventually(t, pod.Name+" to wait for quorum", func() bool { return strings.Contains(pod.Log(), quorumWait) })
	harness.Consistently(t, 30*time.Second, pod.Name+" hangs in its preStop command", func() bool {
		return pod.Alive() && !strings.Contains(pod.Log(), "maintenance mode")
	})
}

func rabbitAPI(pod *harness.Pod) api {
	return api(strings.Replace(string(apiOf(pod, "15672")), "//", "//guest:guest@", 1))
}

func declareQueue(t *testing.T, pod *harness.Pod, name string, members int) {
	t.Helper()
	body := fmt.Sprintf(`{"durable":true,"arguments":{"x-queue-type":"quorum","x-quorum-initial-group-size":%d}}`, members)
	rabbitAPI(pod).must(t, http.MethodPut, "/api/queues/%2F/"+name, body, nil)
}

func awaitQueue(t *testing.T, node api, name string, members, online int) {
	t.Helper()
	harness.Eventually(t, fmt.Sprintf("the queue %s to have %d members, %d of them online", name, members, online), func() bool {
		var queue struct{ Members, Online []string }
		node.must(t, http.MethodGet, "/api/queues/%2F/"+name, "", &queue)
		return len(queue.Members) == members && len(queue.Online) == online
	})
}

// publish returns once the broker has confirmed the message.
func publish(ctx context.Context, node api, queue, text string) error {
	var reply struct{ Routed bool }
	body := fmt.Sprintf(`{"routing_key":%q,"payload":%q,"payload_encoding":"string","properties":{}}`, queue, text)
	if err := node.call(ctx, http.MethodPost, "/api/exchanges/%2F/amq.default/publish", body, &reply); err != nil || reply.Routed {
		return err
	}
	return errors.New("not routed")
}

func consume(t *testing.T, node api, queue string) (texts []string) {
	t.Helper()
	for {
		var messages []struct{ Payload string }
		node.must(t, http.MethodPost, "/api/queues/%2F/"+queue+"/get", `{"count":50,"ackmode":"ack_requeue_false","encoding":"auto"}`, &messages)
		if len(messages) == 0 {
			return texts
		}
		for _, message := range messages {
			texts = append(texts, message.Payload)
		}
	}
}
