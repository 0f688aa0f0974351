package config

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/client-go/util/jsonpath"
)

const maxJSONPathBytes = 256

// parseJSONPath accepts the expressions of kubectl whose cost is linear in the
// reply. Unions and recursive descent multiply it at every step.
func parseJSONPath(text string) (string, error) {
	text = strings.TrimSpace(text)
	if !strings.HasPrefix(text, "{") {
		text = "{." + strings.TrimPrefix(strings.TrimPrefix(text, "$"), ".") + "}"
	}
	if len(text) > maxJSONPathBytes {
		return "", tooLong(len(text), maxJSONPathBytes)
	}
	parsed, err := jsonpath.Parse("", text)
	if err != nil || len(parsed.Root.Nodes) != 1 || !linear(parsed.Root) {
		return "", fmt.Errorf(`%s is not a path of fields, indexes and filters; write one like "{.status.state}"`, quote(text))
	}
	return text, nil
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
