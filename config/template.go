package config

import (
	"maps"
	"regexp"
	"slices"
	"strings"
)

// Template is text in which $(NAME) stands for a Variable, as in a container's
// args. Helm leaves that form alone. $$(NAME) is the text $(NAME) itself.
type Template string

// Variable is a fact about a pod that a Template can use, or the name of a captured value.
type Variable string

// The variables that need no capture.
const (
	PodName      Variable = "POD_NAME"
	PodNamespace Variable = "POD_NAMESPACE"
	PodOrdinal   Variable = "POD_ORDINAL"
	PodIP        Variable = "POD_IP"
	PeerName     Variable = "PEER_NAME"
	PeerIP       Variable = "PEER_IP"
)

var builtIn = []Variable{PodName, PodNamespace, PodOrdinal, PodIP, PeerName, PeerIP}

// Values are what steps have captured. They come from a pod, and belong in no log or Event.
type Values map[Variable]string

var reference = regexp.MustCompile(`\$?\$\([\w-]+\)`)

// Expand replaces each built-in or captured variable with its value, which the caller escapes.
func (t Template) Expand(captured []Variable, value func(Variable) (string, error)) (string, error) {
	var failure error
	known := slices.Concat(builtIn, captured)
	text := reference.ReplaceAllStringFunc(string(t), func(match string) string {
		if strings.HasPrefix(match, "$$") {
			return match[1:]
		}
		variable, err := oneOf(strings.Trim(match, "$()"), "variable", known...)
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

// Known makes plain text of each $(NAME) that is no variable, and names those. A reply may well hold such text, so equals may too.
func (t Template) Known(captured []Variable) (_ Template, unknown []string) {
	return Template(reference.ReplaceAllStringFunc(string(t), func(match string) string {
		if _, err := oneOf(strings.Trim(match, "$()"), "variable", slices.Concat(builtIn, captured)...); err == nil || strings.HasPrefix(match, "$$") {
			return match
		}
		unknown = append(unknown, match)
		return "$" + match
	})), unknown
}

// uses reports whether the template has one of these built-in variables.
func (t Template) uses(variables ...Variable) (found bool) {
	_, _ = t.Expand(nil, func(variable Variable) (string, error) { // it fails on a captured name, and goes on
		found = found || slices.Contains(variables, variable)
		return "", nil
	})
	return found
}

// scope is what the templates of one list of steps may use, as far as it has been read.
type scope struct {
	// captured has, for each name, the reasons under which a step captures it.
	captured map[Variable][]Reason
	// used lists the captured names that have been met since the last check.
	used []Variable
}

func (s *scope) names() []Variable { return slices.Sorted(maps.Keys(s.captured)) }

// sample expands a template for a check of its form.
func (s *scope) sample(t Template) (string, error) {
	return t.Expand(s.names(), func(variable Variable) (string, error) {
		if _, captured := s.captured[variable]; captured {
			s.used = append(s.used, variable)
		}
		return "0", nil
	})
}
