//go:build e2e && install

package e2e

import (
	"path/filepath"
	"strings"
	"testing"

	"teardown/test/harness"
)

// The chart is only rendered, against a node with MicroK8s' label.
func TestInstallFindsTheSocketOfMicroK8s(t *testing.T) {
	harness.Need(t, harness.Audit)
	harness.Kubectl(t, "label", "nodes", "--all", "microk8s.io/cluster=true")
	t.Cleanup(func() { harness.Kubectl(t, "label", "nodes", "--all", "microk8s.io/cluster-") })
	rendered := installer{t: t}.run(nil, "helm", "template", "teardown", filepath.Join(harness.Root(), "deploy", "chart"),
		"--dry-run=server", "--take-ownership", "--set", "reaper.enabled=true", "--show-only", "templates/reaper.yaml")
	if !strings.Contains(rendered, `"/var/snap/microk8s/common/run/containerd.sock"`) {
		t.Errorf("the reaper mounts another socket:\n%s", rendered)
	}
}
