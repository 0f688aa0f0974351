package yamlalias_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"go.yaml.in/yaml/v3"

	"teardown/internal/yamlalias"
)

func expand(t *testing.T, text string) (*yaml.Node, error) {
	t.Helper()
	var document yaml.Node
	if err := yaml.Unmarshal([]byte(text), &document); err != nil {
		t.Fatal(err)
	}
	return &document, (&yamlalias.Expander{Max: yamlalias.Size{Values: 100, Bytes: 100}, MaxDepth: 10}).Expand(&document)
}

func plain(node *yaml.Node) bool {
	for _, child := range node.Content {
		if !plain(child) {
			return false
		}
	}
	return node.Kind != yaml.AliasNode && node.Tag != "!!merge"
}

func TestAnExpandedTreeMeansWhatTheLibraryReads(t *testing.T) {
	for _, text := range []string{
		"[&a {x: 1}, *a, &k key, {*k : *a}]",
		"[&a {x: 1, y: 1}, {y: 2, <<: *a}, {<<: *a, y: 2}]",
		"[&a {x: 1}, &b {x: 2, y: 2}, {<<: [*a, *b]}]",
		"[&a {x: 1}, &b {<<: *a, y: 2}, {<<: *b, z: 3}, *b]",
		`{"<<": text}`,
	} {
		var want, got any
		tree, err := expand(t, text)
		if err != nil || !plain(tree) || tree.Decode(&got) != nil || yaml.Unmarshal([]byte(text), &want) != nil || !cmp.Equal(want, got) {
			t.Errorf("%s: %v (%v), want %v with no alias or merge left", text, got, err, want)
		}
	}
}

func TestRefusals(t *testing.T) {
	for text, want := range map[string]string{
		"&a [*a]":     "contains itself",
		"&a {<<: *a}": "contains itself",
		"\n{<<: [1]}": "line 2: << takes a mapping",
		"[&a [~, ~, ~, ~], " + strings.Repeat("*a,", 20) + "]": "more than 100 values",
		"[&a " + strings.Repeat("x", 40) + ", *a, *a]":         "100 bytes",
	} {
		if _, err := expand(t, text); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: %v, want %q", text, err, want)
		}
	}
}
