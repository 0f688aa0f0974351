package manifest

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"teardown/internal/yamlalias"
)

// What the aliases of one file may add to the most that a text of its length can hold, and how deep it may nest with them.
const (
	maxAliasedValues = 250_000
	maxAliasedBytes  = 8 << 20
	maxDepth         = 1000
)

var errNotYAML = errors.New("not YAML")

// templateAction is a Go template's {{ }} outside quotes and comments.
var templateAction = regexp.MustCompile(`(?m)^[^"'#\n]*\{\{`)

const renderFirst = "{{ }} is a template's; render the file first, as with helm template"

// EachYAML calls do with each document of a text, as the value that JSON would give.
// An error starts with its line.
func EachYAML(text []byte, do func(value any, root *yaml.Node) error) error {
	aliases := yamlalias.Expander{Max: yamlalias.Size{Values: len(text) + maxAliasedValues, Bytes: len(text) + maxAliasedBytes}, MaxDepth: maxDepth}
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return syntaxError(text, err)
		}
		if err := aliases.Expand(&document); err != nil {
			return err
		}
		root := document.Content[0]
		value, err := valueOf(root)
		if err != nil {
			return err
		}
		if err := do(value, root); err != nil {
			return fmt.Errorf("line %d: %w", root.Line, err)
		}
	}
}

func syntaxError(text []byte, err error) error {
	cause := strings.Replace(strings.TrimPrefix(err.Error(), "yaml: "), "cannot start any token", "cannot start any token, such as a tab or a backtick", 1)
	if at := templateAction.FindIndex(text); at != nil {
		cause += fmt.Sprintf("; on line %d, %s", 1+bytes.Count(text[:at[1]], []byte("\n")), renderFirst)
	}
	return fmt.Errorf("%w: %s", errNotYAML, cause)
}

// valueOf stands in for the library's Decode, which compares each key with every other, and so
// takes 15 times as long on 25,000 keys. Like kubectl it makes every key a string, leaves dates
// as text, and lets the last of a repeated key stand.
func valueOf(node *yaml.Node) (_ any, err error) {
	switch node.Kind {
	case yaml.MappingNode:
		return mapping(node)
	case yaml.SequenceNode:
		items := make([]any, len(node.Content))
		for i := 0; i < len(items) && err == nil; i++ {
			items[i], err = valueOf(node.Content[i])
		}
		return items, err
	default:
		return scalar(node)
	}
}

func mapping(node *yaml.Node) (values map[string]any, err error) {
	values = make(map[string]any, len(node.Content)/2)
	for pair := range slices.Chunk(node.Content, 2) {
		key := pair[0]
		switch {
		case key.Kind == yaml.MappingNode && key.Style&node.Style&yaml.FlowStyle != 0:
			return nil, fmt.Errorf("line %d: %s", key.Line, renderFirst)
		case key.Kind != yaml.ScalarNode:
			return nil, fmt.Errorf("line %d: a key must be text", key.Line)
		}
		if values[key.Value], err = valueOf(pair[1]); err != nil {
			return nil, err
		}
	}
	return values, nil
}

func scalar(node *yaml.Node) (value any, _ error) {
	if tag := node.ShortTag(); tag == "!!str" || tag == "!!timestamp" {
		return node.Value, nil
	}
	if err := node.Decode(&value); err != nil {
		return nil, fmt.Errorf("line %d: %w", node.Line, err)
	}
	switch number := value.(type) {
	case int:
		return int64(number), nil
	case uint64:
		return float64(number), nil
	case float64:
		if math.IsInf(number, 0) || math.IsNaN(number) {
			return nil, fmt.Errorf("line %d: %s is not a number that Kubernetes takes", node.Line, node.Value)
		}
		// Helm prints a large whole number as 1e+06.
		if whole := int64(number); float64(whole) == number {
			return whole, nil
		}
	}
	return value, nil
}

// Fields indexes the values of the mapping at a path. It is empty if there is none, as in JSON.
func Fields(node *yaml.Node, path ...string) map[string]*yaml.Node {
	index := map[string]*yaml.Node{}
	if node != nil && node.Kind == yaml.MappingNode {
		for pair := range slices.Chunk(node.Content, 2) {
			index[pair[0].Value] = pair[1]
		}
	}
	if len(path) == 0 {
		return index
	}
	return Fields(index[path[0]], path[1:]...)
}

// TextOf gives a scalar of EachYAML as it was typed, since YAML would make 1.10 a number, and anything else as JSON.
func TextOf(node *yaml.Node) string {
	if node.Kind == yaml.ScalarNode {
		return node.Value
	}
	value, _ := valueOf(node)         // EachYAML has read it once
	encoded, _ := json.Marshal(value) // and as JSON would
	return string(encoded)
}
