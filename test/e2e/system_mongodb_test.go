//go:build e2e && systems

package e2e

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"

	"teardown/test/harness"
)

// mongoDB is the URL of testdata/systems/mongodb.js, since mongosh takes seconds to start.
type mongoDB string

func startMongoDBClient(s *system) database {
	port := harness.FreePort(s.t)
	node := exec.CommandContext(s.t.Context(), filepath.Join(s.programs(), "bin", "node"), filepath.Join("testdata", "systems", "mongodb.js"), port, systemPassword)
	node.Env, node.Stderr = []string{"NODE_PATH=" + filepath.Join(s.programs(), "lib/node_modules/mongosh/node_modules")}, os.Stderr
	harness.Check(s.t, node.Start())
	s.t.Cleanup(func() { _ = node.Wait() }) // the context has killed it
	return mongoDB("http://127.0.0.1:" + port)
}

func (m mongoDB) command(ctx context.Context, host, db, command string, reply any) error {
	return callJSON(ctx, http.MethodPost, fmt.Sprintf("%s/%s/%s", m, host, db), command, reply)
}

func (m mongoDB) setUp(ctx context.Context, host string) error { return m.write(ctx, host, "first") }

func (m mongoDB) write(ctx context.Context, host, key string) error {
	return m.command(ctx, host, "test", fmt.Sprintf(`{"insert":"writes","documents":[{"_id":%q}],"writeConcern":{"w":"majority"}}`, key), nil)
}

func (m mongoDB) keys(ctx context.Context, host string) ([]string, error) {
	var reply struct{ Values []string }
	err := m.command(ctx, host, "test", `{"distinct":"writes","key":"_id"}`, &reply)
	return reply.Values, err
}

func (m mongoDB) roles(ctx context.Context, host string) (string, int, error) {
	var hello struct {
		Primary string
		Hosts   []string
	}
	err := m.command(ctx, host, "admin", `{"hello":1}`, &hello)
	return podOf(hello.Primary), len(hello.Hosts), err
}
