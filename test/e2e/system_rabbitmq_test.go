//go:build e2e && systems

package e2e

import (
	"context"
	"errors"
	"fmt"
	"net/http"
)

// rabbitMQ writes to a quorum queue on all nodes.
type rabbitMQ struct{ consumed []string }

func (*rabbitMQ) call(ctx context.Context, host, method, path, body string, reply any) error {
	return callJSON(ctx, method, "http://guest:guest@"+host+":15672/api/"+path, body, reply)
}

func (r *rabbitMQ) setUp(ctx context.Context, host string) error {
	var nodes []struct{ Running bool }
	if err := r.call(ctx, host, http.MethodGet, "nodes", "", &nodes); len(nodes) != 3 {
		return errors.Join(err, errors.New("the nodes have not met"))
	}
	return r.call(ctx, host, http.MethodPut, "queues/%2F/orders", `{"durable":true,"arguments":{"x-queue-type":"quorum"}}`, nil)
}

// write returns once the broker has confirmed the message.
func (r *rabbitMQ) write(ctx context.Context, host, key string) error {
	var reply struct{ Routed bool }
	body := fmt.Sprintf(`{"routing_key":"orders","payload":%q,"payload_encoding":"string","properties":{}}`, key)
	if err := r.call(ctx, host, http.MethodPost, "exchanges/%2F/amq.default/publish", body, &reply); err != nil || reply.Routed {
		return err
	}
	return errors.New("not routed")
}

func (r *rabbitMQ) keys(ctx context.Context, host string) ([]string, error) {
	const batch = 50
	for {
		var messages []struct{ Payload string }
		err := r.call(ctx, host, http.MethodPost, "queues/%2F/orders/get", fmt.Sprintf(`{"count":%d,"ackmode":"ack_requeue_false","encoding":"auto"}`, batch), &messages)
		for _, message := range messages {
			r.consumed = append(r.consumed, message.Payload)
		}
		if len(messages) < batch {
			return r.consumed, err
		}
	}
}

// roles counts the cluster's nodes or the queue's members, whichever are more.
func (r *rabbitMQ) roles(ctx context.Context, host string) (string, int, error) {
	var nodes []struct{ Name string }
	var queue struct {
		Leader  string
		Members []string
	}
	err := errors.Join(r.call(ctx, host, http.MethodGet, "nodes", "", &nodes), r.call(ctx, host, http.MethodGet, "queues/%2F/orders", "", &queue))
	return podOf(queue.Leader), max(len(nodes), len(queue.Members)), err
}
