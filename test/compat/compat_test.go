// Package compat fails when something that the last release offered goes or changes,
// and passes when something is added. README.md says how.
package compat

import (
	"bytes"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
)

const root = "../.."

var freeze = flag.Bool("freeze", false, "write the expectations; only for a copy of the released commit")

// bin is where the programs are built.
var bin string

func TestMain(m *testing.M) {
	var err error
	if bin, err = os.MkdirTemp("", "teardown-compat-"); err != nil {
		panic(err)
	}
	defer os.RemoveAll(bin)
	m.Run()
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	must(t, err)
	return string(text)
}

// dependOnSource looks at every file that a child process may build or render, since
// `go test` reuses a result until a file that the test itself looked at changes.
var dependOnSource = sync.OnceValue(func() error {
	return filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		if entry.IsDir() && (entry.Name() == ".git" || entry.Name() == "bin") {
			return filepath.SkipDir
		}
		_, err = os.Lstat(path)
		return err
	})
})

// goBuild builds without cgo, as the images are built, so that it shares their cache.
func goBuild(args ...string) error {
	cmd := exec.Command("go", append([]string{"build", "-buildvcs=false", "-ldflags=-s -w"}, args...)...) //nolint:noctx // It serves every test.
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0")
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%w\n%s", err, out)
	}
	return dependOnSource()
}

var buildPrograms = sync.OnceValue(func() error { return goBuild("-o", bin, "teardown/cmd/teardown", "teardown/cmd/reaper") })

// command prepares a built program with no variables but these, so it finds no cluster
// but the one that a test gives it.
func command(t *testing.T, env []string, program string, args ...string) *exec.Cmd {
	t.Helper()
	must(t, buildPrograms())
	cmd := exec.CommandContext(t.Context(), filepath.Join(bin, program), args...)
	cmd.Env = append([]string{"HOME=" + t.TempDir()}, env...)
	return cmd
}

// result is how a program ended.
type result struct {
	stdout, stderr string
	code           int
}

func run(t *testing.T, cmd *exec.Cmd) result {
	t.Helper()
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); !errors.As(err, new(*exec.ExitError)) {
		must(t, err)
	}
	return result{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

// teardown runs the command line, whose words have no spaces in them.
func teardown(t *testing.T, line string, env ...string) result {
	t.Helper()
	return run(t, command(t, env, "teardown", strings.Fields(line)...))
}

// output requires that the program succeeded.
func (r result) output(t *testing.T) string {
	t.Helper()
	if r.code != 0 {
		t.Fatalf("exit code %d\n%s%s", r.code, r.stdout, r.stderr)
	}
	return r.stdout
}

// decode reads a stream of JSON values.
func decode[T any](t *testing.T, text string) []T {
	t.Helper()
	var values []T
	for decoder := json.NewDecoder(strings.NewReader(text)); decoder.More(); {
		var value T
		must(t, decoder.Decode(&value))
		values = append(values, value)
	}
	return values
}
