package teardown

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// read returns the files that match, Go tests apart, by path.
func read(t *testing.T, patterns ...string) map[string]string {
	t.Helper()
	files := map[string]string{}
	for _, pattern := range patterns {
		paths, _ := filepath.Glob(pattern)
		for _, path := range slices.DeleteFunc(paths, func(path string) bool { return strings.HasSuffix(path, "_test.go") }) {
			data, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			files[filepath.ToSlash(path)] = string(data)
		}
	}
	return files
}

func manual(t *testing.T) map[string]string {
	t.Helper()
	return read(t, "*.md", "docs/*.md", "docs/*/*.md")
}

func find(text, pattern string) []string {
	var found []string
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		found = append(found, match[1])
	}
	return found
}

// A name is defined by a row of a table that has it in the first cell. The command line's own tests cover its flags.
func TestEveryNameIsDefinedOnce(t *testing.T) {
	for _, tt := range []struct{ page, code, pattern string }{
		{"docs/configuration.md", "config/policy.go", `\sKey = "([a-z-]+)"`},
		{"docs/environment.md", "config/limits.go", `envconfig:"(\w+)"`},
		{"docs/environment.md", "config/settings.go", `envconfig:"(\w+)"`},
		{"docs/observability.md", "internal/planner/report_event.go", `\sReason = "(\w+)"`},
		{"docs/observability.md", "internal/planner/record.go", `\sOutcome = "(\w+)"`},
		{"docs/observability.md", "internal/report/*.go", `"(teardown_\w+)"`},
		{"docs/observability.md", "internal/webhook/*.go", `"(teardown_\w+)"`},
		{"docs/observability.md", "function/*.go", `"(teardown_\w+)"`},
		{"docs/observability.md", "eventing/*.go", `= "(dev\.[a-z.]+\.(?:delete|update|ping|started|completed|failed))"`},
	} {
		var names, defined []string
		for _, code := range read(t, tt.code) {
			names = append(names, find(code, tt.pattern)...)
		}
		if len(names) == 0 {
			t.Errorf("%s has nothing like %s", tt.code, tt.pattern)
		}
		for _, cell := range find(manual(t)[tt.page], `(?m)^\|([^|]*)\|`) {
			defined = append(defined, find(cell, "`([^`]+)`")...)
		}
		for _, name := range names {
			if n := len(defined) - len(slices.DeleteFunc(slices.Clone(defined), func(d string) bool { return d == name })); n != 1 {
				t.Errorf("%s defines %s %d times, want once", tt.page, name, n)
			}
		}
	}
}

func TestLinksLeadSomewhereAndTheReadmeListsEveryPage(t *testing.T) {
	pages := manual(t)
	for page, text := range pages {
		if strings.HasPrefix(page, "docs/") && !strings.Contains(pages["README.md"], "("+page+")") {
			t.Errorf("the README does not list %s", page)
		}
		for _, link := range find(text, `\]\(([^):]+)\)`) {
			file, anchor, _ := strings.Cut(link, "#")
			target := page
			if file != "" {
				target = filepath.ToSlash(filepath.Join(filepath.Dir(page), file))
			}
			if _, err := os.Stat(target); err != nil || (anchor != "" && !slices.Contains(anchors(pages[target]), anchor)) {
				t.Errorf("%s links to %s, which does not exist", page, link)
			}
		}
	}
}

func anchors(page string) []string {
	headings := find(strings.ToLower(page), `(?m)^#+ (.+)$`)
	for i, heading := range headings {
		headings[i] = strings.ReplaceAll(regexp.MustCompile(`[^\w -]`).ReplaceAllString(heading, ""), " ", "-")
	}
	return headings
}
