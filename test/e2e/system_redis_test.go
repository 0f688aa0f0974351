//go:build e2e && systems

package e2e

import (
	"context"
	"errors"
	"path/filepath"
	"slices"
	"strings"
)

type redis struct{ *system }

func (r redis) run(ctx context.Context, host string, args ...string) ([]string, error) {
	return runClient(ctx, filepath.Join(r.programs(), "bin", "redis-cli"), append([]string{"-e", "--no-auth-warning", "-a", systemPassword, "-h", host}, args...)...)
}

func (r redis) setUp(ctx context.Context, _ string) error {
	for i := range 3 {
		info, err := r.run(ctx, r.host(i), "-p", "26379", "info", "sentinel")
		if !strings.Contains(strings.Join(info, " "), "slaves=2,sentinels=3") {
			return errors.Join(err, errors.New("the sentinels have not met"))
		}
	}
	return nil
}

func (r redis) write(ctx context.Context, host, key string) error {
	_, err := r.run(ctx, host, "set", key, "1")
	return err
}

// keys are those of the master that Sentinel names, which another may not know yet.
func (r redis) keys(ctx context.Context, host string) ([]string, error) {
	master, err := r.run(ctx, host, "-p", "26379", "sentinel", "get-master-addr-by-name", "mymaster")
	if len(master) == 0 || podOf(master[0]) != podOf(host) {
		return nil, errors.Join(err, errors.New("the writes do not go to Sentinel's master"))
	}
	return r.run(ctx, host, "keys", "*")
}

// roles counts the master and its connected replicas. Sentinel forgets nobody.
func (r redis) roles(ctx context.Context, host string) (string, int, error) {
	role, err := r.run(ctx, host, "role")
	if slices.Index(role, "master") != 0 {
		return "", 0, errors.Join(err, errors.New("not the master"))
	}
	return podOf(host), 1 + (len(role)-2)/3, nil
}
