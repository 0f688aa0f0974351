package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"sigs.k8s.io/yaml"

	"teardown/config"
)

// offline runs a command in this process, on files that are given by name and content.
func offline(tb testing.TB, line string, files map[string]string) func() (code int, output string) {
	tb.Helper()
	dir, args := tb.TempDir(), strings.Fields("teardown "+line)
	for i, arg := range args {
		if text, ok := files[arg]; ok {
			args[i] = filepath.Join(dir, arg)
			if err := os.WriteFile(args[i], []byte(text), 0o600); err != nil {
				tb.Fatal(err)
			}
		}
	}
	return func() (int, string) {
		var output strings.Builder
		root := newRootCommand(nil)
		root.SetOut(&output)
		root.SetErr(&output)
		return run(tb.Context(), root, args), output.String()
	}
}

func repeated(n int, format string) string {
	var text strings.Builder
	for i := range n {
		fmt.Fprintf(&text, format, i)
	}
	return text.String()
}

const (
	smallSet   = `{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: db}, spec: {template: {}}}`
	setDeleted = `{"specversion": "1.0", "id": "1", "source": "test", "type": "dev.knative.apiserver.ref.delete",
 "data": {"apiVersion": "apps/v1", "kind": "StatefulSet", "namespace": "shop", "name": "db"}}`
)

func TestAliasesAreBoundedInEveryFile(t *testing.T) {
	t.Parallel()
	long := strings.Repeat("x", 100_000)
	for name, bomb := range map[string]string{
		"a long value":    "- &a " + long + "\n- [" + strings.Repeat("*a,", 100) + "]",
		"a long key":      "- &a " + long + "\n- [" + strings.Repeat("{*a : 1},", 100) + "]",
		"merges":          "- &a {" + repeated(1000, "k%d: 1,") + "}\n- [" + strings.Repeat("{<<: *a},", 300) + "]",
		"its own content": "- &a [*a]",
	} {
		for _, line := range []string{"validate bomb", "plan -f bomb", "plan -f set --config bomb", "replay events --state bomb", "replay events --state set --expect bomb"} {
			code, output := offline(t, line, map[string]string{"bomb": bomb, "set": smallSet, "events": setDeleted})()
			if code != exitFailed || !strings.Contains(output, "alias") {
				t.Errorf("%s, with %s: exit code %d, %.200q", line, name, code, output)
			}
		}
	}
}

func TestPoliciesAreCountedByNamespace(t *testing.T) {
	t.Parallel()
	const rules = "---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: a%03d, namespace: shop, labels: {teardown.dev/rules: 'true'}}}\n"
	full, main := repeated(config.MaxSources, rules), "---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: config-teardown, namespace: shop}}\n"
	for _, line := range []string{"validate file", "plan -n shop -f file -f set"} {
		for file, want := range map[string]int{full + full: 0, full + strings.Replace(main, "shop", "other", 1): 0, full + main: exitFailed} {
			code, output := offline(t, line, map[string]string{"file": file, "set": smallSet})()
			if code != want || strings.Contains(output, "shop/a099: a namespace may have at most 100") != (want != 0) {
				t.Errorf("%s: exit code %d, want %d:\n%s", line, code, want, output)
			}
		}
	}
}

func TestControlCharactersAreEscapedAndKept(t *testing.T) {
	t.Parallel()
	const name = "db\x1b\x7f\u0085\u009b\ufffe"
	quoted, _ := json.Marshal(name)
	files := map[string]string{
		"set":    `{"apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": {"name": ` + string(quoted) + `}, "spec": {"template": {}}}`,
		"events": strings.Replace(setDeleted, `"db"`, string(quoted), 1),
	}
	for _, line := range []string{"plan -f set", "plan -f set -o json", "plan -f set -o yaml", "replay events --state set -o json", "replay events --state set -o yaml"} {
		if code, output := offline(t, line, files)(); code != 0 || strings.ContainsAny(output, name[2:]) {
			t.Errorf("%s: exit code %d, %q", line, code, output)
		}
	}
	for _, format := range []string{"json", "yaml"} {
		var plan struct{ Targets []struct{ Name string } }
		_, output := offline(t, "plan -f set -o "+format, files)()
		if err := yaml.Unmarshal([]byte(output), &plan); err != nil || plan.Targets[0].Name != name {
			t.Errorf("%s reads back as %q, %v", format, plan.Targets, err)
		}
	}
}

func TestASignalEndsAnOfflineCommand(t *testing.T) {
	t.Parallel()
	for _, line := range []string{"validate -", "plan -f -", "replay - --state absent"} {
		// A command that had caught the signal would wait for the rest of its input, and be killed.
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		t.Cleanup(cancel)
		command := exec.CommandContext(ctx, "teardown", strings.Fields(line)...)
		stdin, err := command.StdinPipe()
		if err != nil || command.Start() != nil {
			t.Fatalf("starting %s: %v", line, err)
		}
		// More than a pipe holds, so the command is at work by the time that this returns.
		_, _ = io.Copy(stdin, bytes.NewReader(make([]byte, 1<<20)))
		if err := command.Process.Signal(syscall.SIGTERM); err != nil {
			t.Fatal(err)
		}
		if err := command.Wait(); err == nil || err.Error() != "signal: terminated" {
			t.Errorf("%s ended with %v", line, err)
		}
	}
}

// bySize runs a benchmark at a size and at ten times that size.
func bySize(b *testing.B, size, wantCode int, prepare func(n int) (line string, files map[string]string)) {
	b.Helper()
	for _, n := range []int{size, 10 * size} {
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			line, files := prepare(n)
			command := offline(b, line, files)
			for b.Loop() {
				if code, output := command(); code != wantCode {
					b.Fatalf("exit code %d: %.500s", code, output)
				}
			}
		})
	}
}

func BenchmarkValidateKeys(b *testing.B) {
	bySize(b, 10_000, exitFailed, func(n int) (string, map[string]string) {
		return "validate file", map[string]string{"file": "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: config-teardown}\ndata:\n" + repeated(n, "  key%d: 1\n")}
	})
}

// BenchmarkPlanWorkloads has a rule that fails in every pod, and a misspelt label on each workload.
func BenchmarkPlanWorkloads(b *testing.B) {
	bySize(b, 500, 0, func(n int) (string, map[string]string) {
		return "plan -f sets -f policy", map[string]string{
			"policy": policyOf(`rules: "- {name: db, selector: app=db, stages: [{name: all, order: ordinal, drain: {port: htpp, path: /a}}]}"`),
			"sets": repeated(n, "---\n{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: db%d, labels: {teardown.dev/skp: x}},"+
				" spec: {replicas: 2, template: {metadata: {labels: {app: db}}, spec: {containers: [{name: db}]}}}}\n"),
		}
	})
}
