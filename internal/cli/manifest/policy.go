package manifest

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"teardown/config"
)

// Mistake is one thing wrong with an object of a file.
type Mistake struct { //nolint:errname // It is the word that validate prints.
	File string `json:"file"`
	// Line is 0 in a JSON file.
	Line    int    `json:"line,omitempty"`
	Object  string `json:"object"`
	Message string `json:"message"`
}

func (m Mistake) Error() string {
	if m.Line == 0 {
		return fmt.Sprintf("%s: %s: %s", m.File, m.Object, m.Message)
	}
	return fmt.Sprintf("%s:%d: %s: %s", m.File, m.Line, m.Object, m.Message)
}

// ErrNoPolicy says what a file has to hold to be a policy.
var ErrNoPolicy = fmt.Errorf("no policy found: it is a ConfigMap named %s, or one labelled %s: \"true\"", config.PolicyName, config.RulesLabel)

func (o Manifest) isConfigMap() bool { return o.GetAPIVersion() == "v1" && o.GetKind() == "ConfigMap" }

// IsPolicy reports whether the function would read the object as a policy, or
// whether it has the label and so was meant to be one.
func (o Manifest) IsPolicy() bool {
	label, _, _ := unstructured.NestedFieldNoCopy(o.Object, "metadata", "labels", config.RulesLabel)
	return o.isConfigMap() && (o.GetName() == config.PolicyName || (label != nil && label != "false"))
}

// LooksLikePolicy reports whether a ConfigMap that is no policy may have been meant as one.
func (o Manifest) LooksLikePolicy() bool {
	const typos = 2
	return o.isConfigMap() && !o.IsPolicy() && len(o.GetName()) < 2*len(config.PolicyName) &&
		(o.GetName() == "teardown-config" || levenshtein.ComputeDistance(o.GetName(), config.PolicyName) <= typos)
}

// Title names the object in a sentence.
func (o Manifest) Title() string {
	return o.GetKind() + " " + config.Source{Namespace: o.GetNamespace(), Name: o.GetName()}.String()
}

// Policy runs the function's own check, after those that the API server would make first.
func (o Manifest) Policy(limits config.Limits) (*config.Document, []Mistake) {
	source, mistakes := o.source()
	document, err := config.Parse(source, limits)
	causes := []error{err}
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		causes = joined.Unwrap()
	}
	for _, cause := range causes {
		if cause != nil {
			mistakes = append(mistakes, o.mistake(o.lineOf(cause), "%v", cause))
		}
	}
	slices.SortStableFunc(mistakes, func(a, b Mistake) int { return a.Line - b.Line })
	return document, mistakes
}

func (o Manifest) source() (source config.Source, mistakes []Mistake) {
	source = config.Source{Namespace: o.GetNamespace(), Name: o.GetName(), Data: map[string]string{}}
	label, _, _ := unstructured.NestedFieldNoCopy(o.Object, "metadata", "labels", config.RulesLabel)
	if _, text := label.(string); label != nil && (!text || (label != "true" && source.Name != config.PolicyName)) {
		mistakes = append(mistakes, o.mistake(line(child(child(child(o.node, "metadata"), "labels"), config.RulesLabel)),
			`the label %s must be exactly "true", in quotes`, config.RulesLabel))
	}
	for _, field := range slices.Sorted(maps.Keys(o.Object)) {
		if !slices.Contains([]string{"apiVersion", "kind", "metadata", "data", "binaryData", "immutable"}, field) {
			mistakes = append(mistakes, o.mistake(line(child(o.node, field)), "a ConfigMap has no field %.60q; the policy's keys go under data", field))
		}
	}
	data, ok := o.Object["data"].(map[string]any)
	if !ok && o.Object["data"] != nil {
		mistakes = append(mistakes, o.mistake(line(child(o.node, "data")), "data must be a map of keys to strings"))
	}
	for _, key := range slices.Sorted(maps.Keys(data)) {
		at := line(child(child(o.node, "data"), key))
		switch value := data[key].(type) {
		case nil:
			source.Data[key] = ""
		case string:
			source.Data[key] = value
		case []any, map[string]any:
			mistakes = append(mistakes, o.mistake(at, `%.60s: the API server takes only strings here; put "|" after the key's colon`, key))
		default:
			source.Data[key] = fmt.Sprint(value)
			mistakes = append(mistakes, o.mistake(at, "%.60s: the API server takes only strings here; write %q, in quotes", key, source.Data[key]))
		}
	}
	return source, mistakes
}

// lineOf turns a line within a key's value into one of the file.
func (o Manifest) lineOf(cause error) int {
	data := child(o.node, "data")
	mistake, ok := errors.AsType[*config.Error](cause)
	if !ok || data == nil {
		return line(o.node)
	}
	value := child(data, string(mistake.Key))
	for i := 0; value == nil && i < len(data.Content); i += 2 {
		// The error about an unknown key starts with that key, in quotes.
		if strings.Contains(cause.Error(), fmt.Sprintf("key %q", data.Content[i].Value)) {
			return data.Content[i].Line
		}
	}
	switch {
	case value == nil:
		return data.Line
	case value.Style == yaml.LiteralStyle:
		return value.Line + mistake.Line
	default:
		return value.Line
	}
}

func line(node *yaml.Node) int {
	if node == nil {
		return 0
	}
	return node.Line
}

func (o Manifest) mistake(line int, format string, args ...any) Mistake {
	return Mistake{File: o.File, Line: line, Object: o.Title(), Message: fmt.Sprintf(format, args...)}
}
