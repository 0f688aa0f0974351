// Package yamlalias rids a YAML tree of its aliases and merges, within limits. The library
// bounds how many aliases there are but not their size, and only when it decodes into
// values, which have no line numbers.
package yamlalias

import (
	"errors"
	"fmt"
	"slices"

	"go.yaml.in/yaml/v3"
)

// Size is that of a tree in which each alias counts as what it stands for. Keys are values too.
type Size struct{ Values, Bytes int }

// Expander expands the documents of one text, which share its limits.
type Expander struct {
	Max      Size
	MaxDepth int
	// Key gives the form in which two keys are the same key. Nil compares them as written.
	Key func(string) string
	// Total is the size of all that has been expanded.
	Total Size
}

// ExpansionError is why a tree was not expanded, and its line.
type ExpansionError struct {
	Line int
	Err  error
}

func (e *ExpansionError) Error() string { return fmt.Sprintf("line %d: %v", e.Line, e.Err) }

// Expand changes a tree in place. An anchor's node then appears wherever its aliases did.
func (e *Expander) Expand(document *yaml.Node) error { return e.expand(document, 0) }

func (e *Expander) expand(node *yaml.Node, depth int) error {
	e.Total.Values++
	e.Total.Bytes += len(node.Value)
	switch {
	case depth > e.MaxDepth:
		return &ExpansionError{node.Line, fmt.Errorf("it nests more than %d levels deep, or an alias contains itself; flatten it", e.MaxDepth)}
	case e.Total.Values > e.Max.Values || e.Total.Bytes > e.Max.Bytes:
		return &ExpansionError{node.Line, fmt.Errorf("with its aliases expanded it has more than %d values or %d bytes; split it up", e.Max.Values, e.Max.Bytes)}
	}
	for i, child := range node.Content {
		if child.Kind == yaml.AliasNode {
			node.Content[i] = child.Alias
		}
		if err := e.expand(node.Content[i], depth+1); err != nil {
			return err
		}
	}
	if node.Kind == yaml.MappingNode && slices.ContainsFunc(node.Content, isMerge) {
		return e.merge(node)
	}
	return nil
}

func isMerge(key *yaml.Node) bool { return key.Tag == "!!merge" }

// merge leaves a mapping its own entries, followed by those of its "<<" that it lacks.
func (e *Expander) merge(mapping *yaml.Node) error {
	var entries, bases []*yaml.Node
	taken := map[string]bool{}
	for pair := range slices.Chunk(mapping.Content, 2) {
		switch {
		case !isMerge(pair[0]):
			entries, taken[e.key(pair[0])] = append(entries, pair...), true
		case pair[1].Kind == yaml.SequenceNode:
			bases = append(bases, pair[1].Content...)
		default:
			bases = append(bases, pair[1])
		}
	}
	for _, base := range bases {
		if base.Kind != yaml.MappingNode {
			return &ExpansionError{mapping.Line, errors.New("<< takes a mapping, or a list of them")}
		}
		for pair := range slices.Chunk(base.Content, 2) {
			if key := e.key(pair[0]); !taken[key] {
				entries, taken[key] = append(entries, pair...), true
			}
		}
	}
	mapping.Content = entries
	return nil
}

func (e *Expander) key(node *yaml.Node) string {
	if e.Key == nil {
		return node.Value
	}
	return e.Key(node.Value)
}
