package compat

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// facts are one-line statements of what the product was seen to do.
type facts map[string]bool

func (f facts) add(format string, args ...any) { f[fmt.Sprintf(format, args...)] = true }

// addValues states the value of each field of a document.
func (f facts) addValues(t *testing.T, prefix string, document any) {
	t.Helper()
	walk(t, document, true, func(path string, leaf any) {
		text, err := json.Marshal(leaf)
		must(t, err)
		f.add("%s %s = %s", prefix, path, text)
	})
}

// addTypes states only the type of each field, for a document of times or sentences.
func (f facts) addTypes(t *testing.T, prefix string, document any) {
	t.Helper()
	walk(t, document, false, func(path string, leaf any) { f.add("%s %s is a %T", prefix, path, leaf) })
}

// walk visits the scalars of a document's JSON. An item of a list goes by its name, if
// asked, and never by its index, so that a list may grow anywhere.
func walk(t *testing.T, document any, byName bool, visit func(path string, leaf any)) {
	t.Helper()
	var descend func(string, any)
	descend = func(path string, node any) {
		switch node := node.(type) {
		case nil:
		case map[string]any:
			for key, value := range node {
				descend(path+"."+key, value)
			}
		case []any:
			for _, item := range node {
				name := ""
				if fields, ok := item.(map[string]any); ok && byName {
					name, _ = fields["name"].(string)
				}
				descend(path+"["+name+"]", item)
			}
		default:
			visit(path, node)
		}
	}
	text, err := json.Marshal(document)
	must(t, err)
	descend("", decode[any](t, string(text))[0])
}

func releasedFile(class string) string { return filepath.Join("testdata", "released", class+".txt") }

// lost lists what was true of the release and is not among the facts.
func (f facts) lost(t *testing.T, class string) []string {
	t.Helper()
	released := strings.Split(strings.TrimSpace(read(t, releasedFile(class))), "\n")
	return slices.DeleteFunc(released, func(fact string) bool { return f[fact] })
}

// mustKeep requires every fact of the release.
func (f facts) mustKeep(t *testing.T, class string) {
	t.Helper()
	if *freeze {
		must(t, os.WriteFile(releasedFile(class), []byte(strings.Join(slices.Sorted(maps.Keys(f)), "\n")+"\n"), 0o600))
	}
	if lost := f.lost(t, class); len(lost) > 0 {
		t.Errorf("true of the release (%s), and no longer:\n%s", releasedFile(class), strings.Join(lost, "\n"))
	}
}
