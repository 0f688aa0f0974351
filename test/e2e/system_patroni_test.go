//go:build e2e && systems

package e2e

import (
	"context"
	"fmt"
	"net/http"
)

type patroni struct{}

func (patroni) sql(ctx context.Context, host, statement string) ([]string, error) {
	return runClient(ctx, "psql", "--no-psqlrc", "--tuples-only", "--command", statement, "user=postgres target_session_attrs=read-write host="+host)
}

func (p patroni) setUp(ctx context.Context, host string) error {
	leader, _, err := p.roles(ctx, host)
	if err == nil {
		_, err = p.sql(ctx, leader+host[len(podOf(host)):], "create table if not exists writes (key text)")
	}
	return err
}

func (p patroni) write(ctx context.Context, host, key string) error {
	_, err := p.sql(ctx, host, fmt.Sprintf("insert into writes values ('%s')", key))
	return err
}

func (p patroni) keys(ctx context.Context, host string) ([]string, error) {
	return p.sql(ctx, host, "select key from writes")
}

func (patroni) roles(ctx context.Context, host string) (leader string, members int, _ error) {
	var cluster struct {
		Members []struct{ Name, Role, State string }
	}
	err := callJSON(ctx, http.MethodGet, "http://"+host+":8008/cluster", "", &cluster)
	for _, member := range cluster.Members {
		if member.Role == "leader" {
			leader = member.Name
		}
		if member.State == "running" || member.State == "streaming" {
			members++
		}
	}
	return leader, members, err
}
