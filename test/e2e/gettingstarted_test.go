//go:build e2e && install

package e2e

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"teardown/test/harness"
)

// TestInstallByGettingStarted types each command of the page, and compares its output with the page's.
// Only the images differ from a reader's, since the test cluster reaches no registry.
func TestInstallByGettingStarted(t *testing.T) {
	install, _ := bareCluster(t)
	t.Cleanup(func() {
		install.helm("uninstall", "teardown", "--ignore-not-found", "--no-hooks", "--wait")
		harness.Kubectl(t, "delete", "namespace", "shop", "--ignore-not-found")
	})
	page, err := os.ReadFile(filepath.Join(harness.Root(), "docs", "getting-started.md"))
	harness.Check(t, err)
	reader := newTerminal(t)
	reader.save("ko", "#!/bin/sh\necho "+harness.Image(t, "./cmd/teardown"))
	workload := "image: " + harness.Image(t, "./test/workload")

	typed := 0
	for _, block := range pageBlock.FindAllStringSubmatch(string(page), -1) {
		language, title, text := block[1], block[2], block[3]
		switch {
		case title != "":
			reader.save(title, imageField.ReplaceAllLiteralString(text, workload))
		case language == "console":
			for _, step := range prompt.Split(text, -1)[1:] {
				command, output, _ := strings.Cut(step, "\n")
				reader.mustPrint(command, output)
				typed++
			}
		default:
			t.Fatalf("this block is neither a file nor a console, so it would go untested:\n%s", text)
		}
	}
	if typed == 0 {
		t.Error("the page has no commands")
	}
}

var (
	pageBlock  = regexp.MustCompile("(?ms)^```(\\w*)(?: title=(\\S+))?\n(.*?)^```$")
	imageField = regexp.MustCompile(`image: \S+`)
	prompt     = regexp.MustCompile(`(?m)^\$ `)
	// A reader types more slowly than the cluster acts, so a command that only reads is repeated until it matches.
	onlyReads = regexp.MustCompile(`^(kubectl -n \w+ get|teardown status) `)
	// Ages and the time that is left. A time that text follows, such as a grace, must match.
	elapsed = regexp.MustCompile(`(?m)\b(\d+[ms])+(  |$)`)
	// A line of three dots, as QuoteMeta writes it.
	leftOut = regexp.MustCompile(`(?m)^(\\\.){3}\n`)
	spaces  = regexp.MustCompile(` +`)
	// Only kubectl 1.34 and later name the namespace.
	fromNamespace = regexp.MustCompile(` from \S+ namespace`)
)

// terminal is a reader's shell at the top of the checkout. What the reader saves or installs goes to dir.
type terminal struct {
	t     *testing.T
	dir   string
	env   []string
	saved []string
}

func newTerminal(t *testing.T) *terminal {
	t.Helper()
	dir := t.TempDir()
	return &terminal{t: t, dir: dir, env: append(os.Environ(), "GOBIN="+dir, fmt.Sprintf("PATH=%s:%s", dir, os.Getenv("PATH")))}
}

func (r *terminal) save(name, text string) {
	r.t.Helper()
	path := filepath.Join(r.dir, name)
	harness.Check(r.t, os.WriteFile(path, []byte(text), 0o700))
	r.saved = append(r.saved, "-f "+name, "-f "+path)
}

func (r *terminal) run(command string) string {
	r.t.Helper()
	ctx, cancel := context.WithTimeout(r.t.Context(), 2*harness.Patience)
	defer cancel()
	cmd := exec.CommandContext(ctx, "bash", "-c", strings.NewReplacer(r.saved...).Replace(command))
	cmd.Dir, cmd.Env = harness.Root(), r.env
	out, err := cmd.CombinedOutput()
	if err != nil {
		r.t.Fatalf("$ %s\n%s%v", command, out, err)
	}
	return string(out)
}

func (r *terminal) mustPrint(command, want string) {
	r.t.Helper()
	pattern := regexp.MustCompile("^" + leftOut.ReplaceAllLiteralString(regexp.QuoteMeta(timeless(want)), `(.*\n)*`) + "$")
	got := r.run(command)
	first := got
	for deadline := time.Now().Add(harness.Patience); !pattern.MatchString(timeless(got)); got = r.run(command) {
		if !onlyReads.MatchString(command) || time.Now().After(deadline) {
			r.t.Errorf("$ %s\nprints:\n%sbut the page says:\n%s", command, first, want)
			return
		}
	}
	r.t.Logf("$ %s\n%s", command, got)
}

// timeless takes out of an output what differs from run to run, and the column widths that follow from it.
func timeless(output string) string {
	return spaces.ReplaceAllString(elapsed.ReplaceAllString(fromNamespace.ReplaceAllString(output, ""), "TIME$2"), " ")
}
