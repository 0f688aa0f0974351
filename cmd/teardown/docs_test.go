package main

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

var (
	docs      = filepath.Join("..", "..", "docs")
	codeBlock = regexp.MustCompile("(?ms)^```(\\w+)(?: title=(\\S+))?\n(.*?)^```$")
)

func readPage(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// TestExamplesInTheManual saves each block that has a title as a file, runs each
// console block for its output, and parses the commands that need a cluster.
func TestExamplesInTheManual(t *testing.T) {
	pages, _ := filepath.Glob(filepath.Join(docs, "*.md"))
	ran := 0
	for _, page := range pages {
		dir := t.TempDir()
		for _, block := range codeBlock.FindAllStringSubmatch(readPage(t, page), -1) {
			language, title, text := block[1], block[2], block[3]
			switch {
			case title != "":
				if err := os.WriteFile(filepath.Join(dir, title), []byte(text), 0o600); err != nil {
					t.Fatal(err)
				}
			case language == "console" && regexp.MustCompile(`^\$ teardown (validate|replay|plan .*-f) `).MatchString(text):
				ran++
				line, want, _ := strings.Cut(text, "\n")
				command := exec.CommandContext(t.Context(), "teardown", strings.Fields(line)[2:]...)
				command.Dir, command.Env = dir, []string{}
				got, _ := command.CombinedOutput() // the output shows a failure
				if diff := cmp.Diff(want, string(got)); diff != "" {
					t.Errorf("%s: %s (-manual +got):\n%s", page, line, diff)
				}
			case language == "sh":
				mustParse(t, text)
			}
		}
	}
	if ran == 0 {
		t.Error("no example was found")
	}
}

func TestExamplesInTheHelp(t *testing.T) {
	for _, command := range newRootCommand(nil).Commands() {
		if command.Name() != "prestop" {
			mustParse(t, command.Example)
		}
	}
}

// mustParse checks the teardown commands among some lines of shell.
func mustParse(t *testing.T, shell string) {
	t.Helper()
	for _, found := range regexp.MustCompile(`(?m)(?:^ *|\| |&& )teardown ([^|>#&\\\n]*)`).FindAllStringSubmatch(shell, -1) {
		command, args, err := newRootCommand(nil).Find(strings.Fields(found[1]))
		if err == nil {
			err = errors.Join(command.ParseFlags(args), command.ValidateArgs(command.Flags().Args()), command.ValidateRequiredFlags(), command.ValidateFlagGroups())
		}
		if err != nil {
			t.Errorf("teardown %s: %v", found[1], err)
		}
	}
}
