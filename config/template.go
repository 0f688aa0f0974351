package config

import (
	"regexp"
	"strings"
)

// Template is text in which $(NAME) stands for a Variable, as in a container's
// args. Helm leaves that form alone. $$(NAME) is the text $(NAME) itself.
type Template string

// Variable is a fact about a pod that a Template can use.
type Variable string

// The variables.
const (
	PodName      Variable = "POD_NAME"
	PodNamespace Variable = "POD_NAMESPACE"
	PodOrdinal   Variable = "POD_ORDINAL"
)

var reference = regexp.MustCompile(`\$?\$\([\w-]+\)`)

// Expand replaces each variable with its value, which the caller escapes.
func (t Template) Expand(value func(Variable) (string, error)) (string, error) {
	var failure error
	text := reference.ReplaceAllStringFunc(string(t), func(match string) string {
		if strings.HasPrefix(match, "$$") {
			return match[1:]
		}
		variable, err := oneOf(strings.Trim(match, "$()"), "variable", PodName, PodNamespace, PodOrdinal)
		if err == nil {
			match, err = value(variable)
		}
		if failure == nil {
			failure = err
		}
		return match
	})
	return text, failure
}

// sample expands the template for a check of its form.
func (t Template) sample() (string, error) {
	return t.Expand(func(Variable) (string, error) { return "0", nil })
}
