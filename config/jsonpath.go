package config

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"k8s.io/client-go/util/jsonpath"
)

const maxJSONPathBytes = 256

// root matches the $ and the dot with which a path may start, and captures a variable's $ in their place.
var root = regexp.MustCompile(`^(?:(\$\()|\$?\.?)`)

func (s *scope) parseJSONPath(text string) (Template, error) {
	text = strings.TrimSpace(text)
	if !strings.HasPrefix(text, "{") {
		text = "{." + root.ReplaceAllString(text, "$1") + "}"
	}
	if len(text) > maxJSONPathBytes {
		return "", tooLong(len(text), maxJSONPathBytes)
	}
	sample, err := s.sample(Template(text))
	if err == nil && !IsJSONPath(sample) {
		err = fmt.Errorf(`%s is not a path of fields, indexes and filters; write one like "{.status.state}"`, quote(text))
	}
	return Template(text), err
}

// IsJSONPath accepts the expressions of kubectl whose cost is linear in the
// reply. Unions and recursive descent multiply it at every step.
func IsJSONPath(text string) bool {
	parsed, err := jsonpath.Parse("", text)
	return err == nil && len(parsed.Root.Nodes) == 1 && linear(parsed.Root)
}

func linear(step jsonpath.Node) bool {
	switch step := step.(type) {
	case *jsonpath.ListNode:
		return !slices.ContainsFunc(step.Nodes, func(inner jsonpath.Node) bool { return !linear(inner) })
	case *jsonpath.FilterNode:
		return linear(step.Left) && linear(step.Right)
	case *jsonpath.RecursiveNode, *jsonpath.UnionNode, *jsonpath.IdentifierNode:
		return false
	default:
		return true
	}
}
