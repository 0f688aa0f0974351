// Package compat checks that what the last release's manual showed still works, and that what
// the release stored still opens. Edit testdata/manual only together with an upgrade step in
// the changelog, and testdata/v1 never.
package compat

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"

	"teardown/config"
	"teardown/function"
	"teardown/test/apiserver"
)

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// mustRun returns what a program printed.
func mustRun(t *testing.T, stdin, program string, args ...string) string {
	t.Helper()
	command := exec.CommandContext(t.Context(), program, args...)
	command.Stdin = strings.NewReader(stdin)
	output, err := command.CombinedOutput()
	if err != nil {
		t.Fatalf("%s %s: %v\n%s", filepath.Base(program), strings.Join(args, " "), err, output)
	}
	return string(output)
}

func TestPoliciesCommandsAndRecordings(t *testing.T) {
	t.Parallel()
	teardown := filepath.Join(t.TempDir(), "teardown")
	// Without cgo, as the images are built, so that it shares their cache.
	mustRun(t, "", "env", "CGO_ENABLED=0", "go", "build", "-buildvcs=false", "-ldflags=-s -w", "-o", teardown, "teardown/cmd/teardown")

	mustRun(t, "", teardown, "validate", "testdata/manual/policies.yaml")
	for line := range strings.Lines(read(t, "testdata/manual/commands.txt")) {
		// The flags are parsed before the help is printed, and no cluster is needed.
		mustRun(t, "", teardown, append(strings.Fields(line), "--help")...)
	}
	timeline := mustRun(t, "", teardown, "replay", "testdata/v1/etl.events.jsonl", "--state", "testdata/v1/etl.before.json", "--stop-time", "1s")
	if !regexp.MustCompile(`(?s) delete +Pod worker-0.* delete +Pod boss-0`).MatchString(timeline) {
		t.Errorf("the recording's workers do not go before its boss:\n%s", timeline)
	}
}

func TestChartValues(t *testing.T) {
	t.Parallel()
	if _, err := exec.LookPath("helm"); err != nil && os.Getenv("CI") == "" {
		t.Skip("needs helm, which `make unit` fetches")
	}
	for values := range strings.SplitSeq(read(t, "testdata/manual/values.yaml"), "---\n") {
		mustRun(t, values, "helm", "template", "teardown", "../../deploy/chart", "--namespace", "ops", "--kube-version", "1.30.0", "--values", "-")
	}
}

func TestTheFunctionCarriesOnFromAStoredRecord(t *testing.T) {
	t.Parallel()
	// As stored, the teardown would have timed out long ago.
	api := apiserver.Start(t, regexp.MustCompile(`"started":"[^"]+"`).ReplaceAllLiteralString(read(t, "testdata/v1/resumed.yaml"), `"started":"$NOW"`))
	settings := config.DefaultSettings()
	settings.Gate, settings.AllowHostNetworkHooks = config.GateNone, true // The pods are on loopback.
	f, err := function.New(t.Context(), settings, &rest.Config{Host: api.URL}, function.Options{})
	if err != nil {
		t.Fatal(err)
	}
	var running wait.Group
	t.Cleanup(running.Wait)
	running.StartWithContext(t.Context(), f.Run)

	const want = "delete db-2 with grace 45, " +
		"PUT db-1/drain?member=1, GET db-1/status, delete db-1 with grace 45, " +
		"PUT db-0/drain?member=0, GET db-0/status, delete db-0 with grace 45"
	if wait.PollUntilContextTimeout(t.Context(), 50*time.Millisecond, time.Minute, true, func(context.Context) (bool, error) {
		return api.CallsIn("resumed") == want, nil
	}) != nil {
		t.Errorf("the function did %q, want %q", api.CallsIn("resumed"), want)
	}
}
