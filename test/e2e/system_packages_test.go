//go:build e2e && systems

package e2e

import (
	"context"
	"os"
	"os/exec"
	"strings"
	"testing"
)

// fromDebian lends pods the node's own programs, of which the named one must be installed.
func fromDebian(t *testing.T, program string) map[string]string {
	t.Helper()
	if _, err := exec.LookPath(program); err != nil {
		t.Fatalf("%v; test/systems.mk names the packages to install", err)
	}
	paths := map[string]string{}
	for _, path := range []string{"/usr", "/bin", "/lib", "/lib64", "/etc/alternatives", "/etc/passwd"} {
		if _, err := os.Stat(path); err == nil {
			paths[path] = path
		}
	}
	return paths
}

// runClient runs a system's own command-line client beside the test.
func runClient(ctx context.Context, program string, args ...string) (string, error) {
	out, err := exec.CommandContext(ctx, program, args...).Output()
	return strings.TrimSpace(string(out)), err
}
