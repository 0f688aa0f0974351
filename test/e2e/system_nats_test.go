//go:build e2e && systems

package e2e

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/http"
	"slices"
	"strings"
)

type nats struct{}

type natsReply struct {
	Error   *struct{ Description string }
	State   struct{ Subjects map[string]int }
	Cluster struct{ Leader string }
}

// request speaks just enough of the protocol for one answer from JetStream.
func (nats) request(ctx context.Context, host, subject, body string) (reply natsReply, _ error) {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", host+":4222")
	if err != nil {
		return reply, err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	inbox := "inbox." + conn.LocalAddr().String()
	_, _ = fmt.Fprintf(conn, "CONNECT {\"verbose\":false}\r\nSUB %s 1\r\nPUB %s %[1]s %[3]d\r\n%s\r\n", inbox, subject, len(body), body) // a failure shows in the reply
	for lines := bufio.NewReader(conn); ; {
		line, err := lines.ReadString('\n')
		if err != nil {
			return reply, err
		} else if !strings.HasPrefix(line, "MSG ") {
			continue
		}
		if err = json.NewDecoder(lines).Decode(&reply); reply.Error != nil {
			err = errors.New(reply.Error.Description)
		}
		return reply, err
	}
}

func (n nats) setUp(ctx context.Context, host string) error {
	_, err := n.request(ctx, host, "$JS.API.STREAM.CREATE.keys", `{"name":"keys","subjects":["keys.*"],"num_replicas":3}`)
	return err
}

func (n nats) write(ctx context.Context, host, key string) error {
	_, err := n.request(ctx, host, "keys."+key, "1")
	return err
}

func (n nats) keys(ctx context.Context, host string) ([]string, error) {
	info, err := n.request(ctx, host, "$JS.API.STREAM.INFO.keys", `{"subjects_filter":"keys.*"}`)
	keys := slices.Collect(maps.Keys(info.State.Subjects))
	for i := range keys {
		keys[i] = strings.TrimPrefix(keys[i], "keys.")
	}
	return keys, err
}

func (n nats) roles(ctx context.Context, host string) (string, int, error) {
	var jetStream struct {
		Meta struct {
			Size int `json:"cluster_size"`
		} `json:"meta_cluster"`
	}
	info, err := n.request(ctx, host, "$JS.API.STREAM.INFO.keys", "")
	err = errors.Join(err, callJSON(ctx, http.MethodGet, "http://"+host+":8222/jsz", "", &jetStream))
	return info.Cluster.Leader, jetStream.Meta.Size, err
}
