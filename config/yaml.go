package config

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"teardown/internal/yamlalias"
)

// Bounds on a YAML value. They count an alias as what it stands for.
const (
	maxYAMLBytes = 256 << 10
	maxYAMLNodes = 50000
	maxYAMLDepth = 32
)

// node is a YAML value that knows the way to itself, so that an error can give
// its line and its field. The library's own decoder gives neither fix nor field.
type node struct {
	*yaml.Node
	field string
}

// fields says how to read each field of a mapping.
type fields map[string]func(node) error

// parseYAML returns the documents of text that are not empty, with no alias left in them, and their size.
func parseYAML(text string) (documents []node, _ yamlalias.Size, _ error) {
	aliases := yamlalias.Expander{Max: yamlalias.Size{Values: maxYAMLNodes, Bytes: maxYAMLBytes}, MaxDepth: maxYAMLDepth, Key: fold}
	if len(text) > maxYAMLBytes {
		return nil, aliases.Total, fmt.Errorf("it has %d bytes and the most is %d; split it over several ConfigMaps", len(text), maxYAMLBytes)
	}
	decoder := yaml.NewDecoder(strings.NewReader(text))
	for {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return documents, aliases.Total, nil
		} else if err != nil {
			return nil, aliases.Total, syntaxError(text, err)
		}
		if refusal, ok := errors.AsType[*yamlalias.ExpansionError](aliases.Expand(&document)); ok {
			return nil, aliases.Total, &Error{Line: refusal.Line, Err: refusal.Err}
		}
		if root := (node{Node: document.Content[0]}); !root.null() {
			documents = append(documents, root)
		}
	}
}

var yamlComplaint = regexp.MustCompile(`(?s)^yaml: (?:line (\d+): )?(.*)`)

func syntaxError(text string, err error) error {
	line, complaint := 0, err.Error()
	if match := yamlComplaint.FindStringSubmatch(complaint); match != nil {
		line, _ = strconv.Atoi(match[1]) // some complaints have no line
		complaint = match[2]
	}
	fix := `check the indentation, and quote any value that holds ": " or starts with a symbol`
	if strings.Contains(text, "\t") || strings.Contains(text, "\u00a0") {
		fix = "use plain spaces, not tabs or no-break spaces"
	}
	return &Error{Line: line, Err: fmt.Errorf("not YAML (%.100s); %s", complaint, fix)}
}

func (n node) child(value *yaml.Node, step string) node {
	return node{Node: value, field: strings.TrimPrefix(n.field+step, ".")}
}

// at stands for a field of n in an error, whether or not n has that field.
func (n node) at(field string) node { return n.child(n.Node, "."+field) }

func (n node) fail(err error) error { return &Error{Line: n.Line, Field: n.field, Err: err} }

func (n node) failf(format string, args ...any) error { return n.fail(fmt.Errorf(format, args...)) }

func (n node) null() bool { return n.Kind == yaml.ScalarNode && n.ShortTag() == "!!null" }

func (n node) text() (string, error) {
	switch {
	case n.Kind != yaml.ScalarNode:
		return "", n.failf(`it takes one line of text, not a list or a mapping; write labels as "app=db,role=primary", and quote text that starts with { or [`)
	case n.Style&yaml.TaggedStyle != 0 && !strings.HasPrefix(n.Tag, "!!"):
		return "", n.failf("YAML reads %s as a tag; put the value in quotes", quote(n.Tag))
	case n.null():
		return "", n.failf("it has no value; give one, or leave the field out")
	}
	return n.Value, nil
}

func (n node) list(fix string) ([]node, error) {
	if n.Kind != yaml.SequenceNode {
		return nil, n.failf("it is not a list; %s", fix)
	}
	items := make([]node, len(n.Content))
	for i, item := range n.Content {
		items[i] = n.child(item, fmt.Sprintf("[%d]", i))
	}
	return items, nil
}

// oneOrList returns the items of a list, and anything else as the only item.
func (n node) oneOrList() []node {
	if items, err := n.list(""); err == nil {
		return items
	}
	return []node{n}
}

// given says which fields of a mapping have a value.
type given map[string]bool

// refuse fails at the first field that is given.
func (n node) refuse(why string, unwanted given) error {
	for _, field := range slices.Sorted(maps.Keys(unwanted)) {
		if unwanted[field] {
			return n.at(field).fail(errors.New(why))
		}
	}
	return nil
}

// entry is one line of a mapping.
type entry struct {
	key   node
	value *yaml.Node
}

func (n node) entries() ([]entry, error) {
	if n.Kind != yaml.MappingNode {
		return nil, n.failf(`it is not a mapping; write "field: value", with a space after the colon`)
	}
	var entries []entry
	for pair := range slices.Chunk(n.Content, 2) {
		entries = append(entries, entry{key: n.child(pair[0], ""), value: pair[1]})
	}
	return entries, nil
}

// decode reads a mapping, and refuses a field that is unknown or repeated.
func (n node) decode(known fields) error {
	entries, err := n.entries()
	if err != nil {
		return err
	}
	names := slices.Sorted(maps.Keys(known))
	seen := map[string]int{}
	for _, e := range entries {
		name, err := oneOf(e.key.Value, "field", names...)
		if err != nil && n.Style&yaml.FlowStyle != 0 && n.child(e.value, "").null() {
			return e.key.failf("%s has no value; inside { }, quote any value that holds a comma, and put a space after each colon", quote(e.key.Value))
		} else if err != nil {
			return e.key.fail(err)
		}
		if line, repeated := seen[name]; repeated {
			return e.key.at(name).failf(`it is also on line %d; remove one, or start the next item with "- "`, line)
		}
		seen[name] = e.key.Line
		if err := known[name](n.child(e.value, "."+name)); err != nil {
			return err
		}
	}
	return nil
}

// scalar reads a field of one line into target.
func scalar[T any](target *T, parse func(string) (T, error)) func(node) error {
	return func(n node) error {
		text, err := n.text()
		if err != nil {
			return err
		}
		if *target, err = parse(text); err != nil {
			return n.fail(err)
		}
		return nil
	}
}

// jsonValue is Decode in linear time. The library compares each key with every other, and takes
// seconds on the 25,000 keys that a tenant may write.
func (n node) jsonValue() (value any, err error) {
	switch {
	case n.Kind == yaml.SequenceNode:
		list := make([]any, len(n.Content))
		for i := 0; i < len(list) && err == nil; i++ {
			list[i], err = n.child(n.Content[i], "").jsonValue()
		}
		return list, err
	case n.Kind == yaml.MappingNode:
		return n.jsonObject()
	case slices.Contains([]string{"!!null", "!!bool", "!!int", "!!float"}, n.ShortTag()) && n.Decode(&value) == nil:
		return value, nil
	default:
		return n.text()
	}
}

func (n node) jsonObject() (map[string]any, error) {
	entries, err := n.entries()
	if err != nil {
		return nil, err
	}
	object := map[string]any{}
	for _, e := range entries {
		key, err := e.key.text()
		if err != nil {
			return nil, err
		}
		if _, repeated := object[key]; repeated {
			return nil, e.key.failf("the key %s is given twice; remove one", quote(key))
		}
		if object[key], err = n.child(e.value, "").jsonValue(); err != nil {
			return nil, err
		}
	}
	return object, nil
}

// several reads one value, several with commas between them, or a YAML list of them.
func several[T comparable](target *[]T, parse func(string) (T, error)) func(node) error {
	return func(n node) error {
		for _, item := range n.oneOrList() {
			text, err := item.text()
			if err != nil {
				return err
			}
			for _, word := range words(text) {
				value, err := parse(word)
				if err != nil {
					return item.fail(err)
				}
				if !slices.Contains(*target, value) {
					*target = append(*target, value)
				}
			}
		}
		if len(*target) == 0 {
			return n.failf("it is empty; give a value, or leave the field out")
		}
		return nil
	}
}
