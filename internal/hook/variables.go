package hook

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"teardown/config"
	"teardown/internal/ownership"
)

// ErrNotCaptured is the failure of a step that lacks a value.
var ErrNotCaptured = errors.New("it uses a value that was not captured, because an earlier step did not finish")

func verbatim(text string) string { return text }

// expand fills in a template's variables, each escaped for where it lands.
func (a attempt) expand(template config.Template, escape func(string) string) (string, error) {
	var unknown error
	text, err := template.Expand(slices.Sorted(maps.Keys(a.values)), func(variable config.Variable) (string, error) {
		value, err := a.value(variable)
		unknown = cmp.Or(unknown, err)
		return escape(value), nil
	})
	if err != nil { // the parser has checked the name
		return "", ErrNotCaptured
	}
	return text, unknown
}

func (a attempt) expected(question config.Until) (string, error) {
	equals, _ := question.Equals.Known(slices.Collect(maps.Keys(a.values)))
	return a.expand(equals, verbatim)
}

var (
	// comparison matches what a JSON path's filter compares with.
	comparison = regexp.MustCompile(`[=!<>][^\]]*`)
	// plainValue matches what a JSON path can hold as text. The library has no escape for the rest.
	plainValue  = regexp.MustCompile(`^[\w.:@/-]+$`)
	escapeField = strings.NewReplacer(".", `\.`, "@", `\@`).Replace
)

// expandJSONPath keeps each value one field's name, or one text to compare with.
func (a attempt) expandJSONPath(template config.Template) (string, error) {
	var path strings.Builder
	plain, fields, comparisons := true, comparison.Split(string(template), -1), append(comparison.FindAllString(string(template), -1), "")
	write := func(part string, escape func(string) string) error {
		text, err := a.expand(config.Template(part), func(value string) string {
			plain = plain && plainValue.MatchString(value)
			return escape(value)
		})
		path.WriteString(text)
		return err
	}
	for i := range fields {
		if err := cmp.Or(write(fields[i], escapeField), write(comparisons[i], verbatim)); err != nil {
			return "", err
		}
	}
	if !plain || !config.IsJSONPath(path.String()) {
		return "", fmt.Errorf("a variable's value does not fit into %q; it may have letters, digits and _.:@/-", template)
	}
	return path.String(), nil
}

func (a attempt) value(variable config.Variable) (string, error) {
	switch variable {
	case config.PodName:
		return a.pod.Name, nil
	case config.PodNamespace:
		return a.pod.Namespace, nil
	case config.PodOrdinal:
		_, ordinal, ok := ownership.SplitOrdinal(a.pod.Name)
		if !ok {
			return "", fmt.Errorf("the hook uses $(%s), but the pod's name ends in no ordinal", variable)
		}
		return strconv.Itoa(ordinal), nil
	case config.PodIP:
		if !a.pod.IP.IsValid() {
			return "", fmt.Errorf("the hook uses $(%s), but the pod has no IP", variable)
		}
		return a.pod.IP.String(), nil
	case config.PeerName:
		return a.pod.PeerName, nil
	case config.PeerIP:
		return a.pod.PeerIP.String(), nil
	default:
		return a.values[variable], nil
	}
}
