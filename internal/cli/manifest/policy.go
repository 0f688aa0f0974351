package manifest

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation"

	"teardown/config"
	"teardown/internal/policy"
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

// Title names the object in a sentence.
func (o Manifest) Title() string {
	return o.GetKind() + " " + config.Source{Namespace: o.GetNamespace(), Name: o.GetName()}.String()
}

// Checked is a policy ConfigMap, and what the function would make of it.
type Checked struct {
	Manifest
	// Document means nothing if there are mistakes.
	Document *config.Document
	Mistakes []Mistake
	source   config.Source
}

// Check runs the function's own checks on the policies among the objects, after those that
// the API server would make first. One that names no namespace is taken to be in home.
func Check(objects []Manifest, home string, limits config.Limits) (all []Checked) {
	// The last of a name stands, as it would after kubectl apply.
	valid := map[string]map[string]int{}
	for _, o := range objects {
		if !o.IsPolicy() {
			continue
		}
		all = append(all, o.check(limits))
		if namespace := cmp.Or(o.GetNamespace(), home); len(all[len(all)-1].Mistakes) == 0 {
			if valid[namespace] == nil {
				valid[namespace] = map[string]int{}
			}
			valid[namespace][o.GetName()] = len(all) - 1
		}
	}
	for _, byName := range valid {
		var together []policy.ConfigMap
		for _, name := range slices.Sorted(maps.Keys(byName)) {
			cm := policy.ConfigMap{Source: all[byName[name]].source}
			if name == config.PolicyName {
				together = slices.Insert(together, 0, cm)
			} else {
				together = append(together, cm)
			}
		}
		for _, refusal := range policy.Merge(together, nil, limits, time.Time{}).Refusals {
			refused := &all[byName[refusal.Object.Name]]
			_, cause, _ := strings.Cut(refusal.Message, ": ")
			refused.refuse(refused.node, "%s", cause)
		}
	}
	return all
}

func (o Manifest) check(limits config.Limits) Checked {
	c := Checked{Manifest: o, source: config.Source{Namespace: o.GetNamespace(), Name: o.GetName(), Data: map[string]string{}}}
	c.checkShape()
	c.readData()
	var err error
	c.Document, err = config.Parse(c.source, limits)
	causes := []error{err}
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		causes = joined.Unwrap()
	}
	for _, cause := range causes {
		if cause != nil {
			c.refuse(&yaml.Node{Line: o.lineOf(cause)}, "%v", cause)
		}
	}
	slices.SortStableFunc(c.Mistakes, func(a, b Mistake) int { return a.Line - b.Line })
	return c
}

var metadataFields = []string{
	"name", "generateName", "namespace", "selfLink", "uid", "resourceVersion", "generation", "creationTimestamp",
	"deletionTimestamp", "deletionGracePeriodSeconds", "labels", "annotations", "ownerReferences", "finalizers", "managedFields",
}

func (c *Checked) checkShape() {
	label, _, _ := unstructured.NestedFieldNoCopy(c.Object, "metadata", "labels", config.RulesLabel)
	if _, text := label.(string); label != nil && (!text || (label != "true" && c.GetName() != config.PolicyName)) {
		c.refuse(Fields(c.node, "metadata", "labels")[config.RulesLabel], `the label %s must be exactly "true", in quotes`, config.RulesLabel)
	}
	top := Fields(c.node)
	for _, field := range slices.Sorted(maps.Keys(c.Object)) {
		if !slices.Contains([]string{"apiVersion", "kind", "metadata", "data", "binaryData", "immutable"}, field) {
			c.refuse(top[field], "a ConfigMap has no field %.60q; the policy's keys go under data", field)
		}
	}
	metadata, _ := c.Object["metadata"].(map[string]any)
	nodes := Fields(c.node, "metadata")
	if name := c.GetName(); len(validation.IsDNS1123Subdomain(name)) > 0 && (name != "" || c.GetGenerateName() == "") {
		c.refuse(cmp.Or(nodes["name"], top["metadata"]), `the API server needs a metadata.name of lower-case letters, digits, "-" and "."`)
	}
	for _, field := range slices.Sorted(maps.Keys(metadata)) {
		if !slices.Contains(metadataFields, field) {
			c.refuse(nodes[field], "a ConfigMap has no field metadata.%.60s; check its indentation", field)
		}
	}
	if binary, _ := c.Object["binaryData"].(map[string]any); len(binary) > 0 {
		c.refuse(top["binaryData"], "%s", BinaryData(slices.Collect(maps.Keys(binary))))
	}
}

func (c *Checked) readData() {
	data, ok := c.Object["data"].(map[string]any)
	if !ok && c.Object["data"] != nil {
		c.refuse(Fields(c.node)["data"], "data must be a map of keys to strings")
	}
	nodes := Fields(c.node, "data")
	for _, key := range slices.Sorted(maps.Keys(data)) {
		switch value := data[key].(type) {
		case nil:
			c.source.Data[key] = ""
		case string:
			c.source.Data[key] = value
		case []any, map[string]any:
			c.refuse(nodes[key], `%.60s: the API server takes only strings here; put "|" after the key's colon`, key)
		default:
			c.source.Data[key] = fmt.Sprint(value)
			c.refuse(nodes[key], "%.60s: the API server takes only strings here; write %q, in quotes", key, c.source.Data[key])
		}
	}
}

// lineOf turns a line within a key's value into one of the file.
func (o Manifest) lineOf(cause error) int {
	data := Fields(o.node)["data"]
	mistake, ok := errors.AsType[*config.Error](cause)
	if !ok || data == nil {
		return line(o.node)
	}
	value, message := Fields(data)[string(mistake.Key)], cause.Error()
	for i := 0; value == nil && i < len(data.Content); i += 2 {
		// The error about an unknown key starts with that key, in quotes.
		if strings.Contains(message, "key "+strconv.Quote(data.Content[i].Value)) {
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

func (c *Checked) refuse(at *yaml.Node, format string, args ...any) {
	c.Mistakes = append(c.Mistakes, Mistake{File: c.File, Line: line(at), Object: c.Title(), Message: fmt.Sprintf(format, args...)})
}

// BinaryData says what is wrong with a policy that has these keys there.
func BinaryData(keys []string) string {
	return fmt.Sprintf("%.60q is under binaryData, which is not read; kubectl puts a file there that is not UTF-8, so save it as that", slices.Min(keys))
}
