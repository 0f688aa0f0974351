//go:build e2e && systems

package e2e

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
)

type etcd struct{}

func (etcd) call(ctx context.Context, host, path, body string, reply any) error {
	return callJSON(ctx, http.MethodPost, "http://"+host+":2379/v3/"+path, body, reply)
}

func (e etcd) setUp(ctx context.Context, host string) error { return e.write(ctx, host, "first") }

func (e etcd) write(ctx context.Context, host, key string) error {
	return e.call(ctx, host, "kv/put", fmt.Sprintf(`{"key":%q}`, base64.StdEncoding.EncodeToString([]byte(key))), nil)
}

func (e etcd) keys(ctx context.Context, host string) (keys []string, _ error) {
	var all struct{ KVs []struct{ Key []byte } }
	err := e.call(ctx, host, "kv/range", `{"key":"AA==","range_end":"AA=="}`, &all)
	for _, pair := range all.KVs {
		keys = append(keys, string(pair.Key))
	}
	return keys, err
}

type etcdMembers struct {
	Members []struct {
		ID   json.Number
		Name string
	}
}

func (m etcdMembers) nameOf(id json.Number) string {
	for _, member := range m.Members {
		if member.ID == id {
			return member.Name
		}
	}
	return ""
}

func (e etcd) roles(ctx context.Context, host string) (string, int, error) {
	var list etcdMembers
	var status struct{ Leader json.Number }
	if err := e.call(ctx, host, "maintenance/status", "", &status); err != nil {
		return "", 0, err
	}
	err := e.call(ctx, host, "cluster/member/list", "", &list)
	return list.nameOf(status.Leader), len(list.Members), err
}

// etcdWithPassword uses etcdctl, which logs in by itself.
type etcdWithPassword struct{}

func (etcdWithPassword) run(ctx context.Context, host string, args ...string) ([]string, error) {
	return runClient(ctx, filepath.Join(os.Getenv("CLUSTER_CACHE"), "etcd", "etcdctl"),
		append([]string{"--endpoints=" + host + ":2379", "--user=root:" + systemPassword}, args...)...)
}

func (e etcdWithPassword) setUp(ctx context.Context, host string) error {
	_, _ = e.run(ctx, host, "user", "add", "root:"+systemPassword) // a second try fails here
	_, err := e.run(ctx, host, "auth", "enable")
	return err
}

func (e etcdWithPassword) write(ctx context.Context, host, key string) error {
	_, err := e.run(ctx, host, "put", key, "1")
	return err
}

func (e etcdWithPassword) keys(ctx context.Context, host string) ([]string, error) {
	return e.run(ctx, host, "get", "--prefix", "--keys-only", "key-")
}

func (e etcdWithPassword) roles(ctx context.Context, host string) (string, int, error) {
	var list etcdMembers
	var endpoints []struct{ Status struct{ Leader json.Number } }
	for command, reply := range map[string]any{"member list": &list, "endpoint status": &endpoints} {
		words, err := e.run(ctx, host, strings.Fields(command+" --write-out=json")...)
		if err == nil {
			err = json.Unmarshal([]byte(strings.Join(words, " ")), reply)
		}
		if err != nil {
			return "", 0, err
		}
	}
	return list.nameOf(endpoints[0].Status.Leader), len(list.Members), nil
}
