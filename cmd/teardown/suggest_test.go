package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// TestExamplesAreWhatSuggestPrints rewrites docs/examples if UPDATE_SCRIPTS is set.
func TestExamplesAreWhatSuggestPrints(t *testing.T) {
	t.Parallel()
	templates, _ := filepath.Glob(filepath.Join("..", "..", "internal", "cli", "suggest", "systems", "*.yaml"))
	if len(templates) == 0 {
		t.Fatal("no template was found")
	}
	run := func(args ...string) string {
		var stderr strings.Builder
		command := exec.CommandContext(t.Context(), "teardown", args...)
		command.Env, command.Stderr = []string{}, &stderr
		out, err := command.Output()
		if err != nil {
			t.Errorf("teardown %s: %v\n%s", args, err, &stderr)
		}
		return string(out)
	}
	for _, template := range templates {
		manifest := filepath.Join("..", "..", "test", "e2e", "testdata", "systems", filepath.Base(template))
		example := filepath.Join(docs, "examples", filepath.Base(template))
		got := run("suggest", "-f", manifest)
		if os.Getenv("UPDATE_SCRIPTS") != "" {
			if err := os.WriteFile(example, []byte(got), 0o600); err != nil {
				t.Fatal(err)
			}
		}
		if diff := cmp.Diff(readPage(t, example), got); diff != "" {
			t.Errorf("%s (-manual +got):\n%s", example, diff)
		}
		run("validate", "--strict", example)
		run("plan", "--strict", "-f", manifest, "--config", example)
	}
}

func TestSuggestReadsANamespace(t *testing.T) {
	t.Parallel()
	c := newCluster(t, `
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: bus, namespace: shop, uid: bus}
spec:
  replicas: 3
  template:
    metadata: {labels: {app: bus}}
    spec: {containers: [{name: main, image: "nats:2", ports: [{containerPort: 8222}]}]}
`)
	c.run("suggest").mustEnd(0, `namespace: "shop"`, "selector: app=bus", "port: 8222")
	c.mustHaveCalled()
	c.Forbid("GET shop/statefulsets")
	c.run("suggest").mustEnd(1, "!selector")
}
