package hook

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"k8s.io/client-go/util/jsonpath"

	"teardown/config"
)

const (
	maxReplyBytes = 1 << 20
	// maxCapturedBytes bounds one value, which the teardown's record has to hold.
	maxCapturedBytes = 256
)

// capture takes a value for each name from a call's output.
func (a attempt) capture(output []byte) (config.Values, error) {
	captured, paths := config.Values{}, a.hook.Capture
	for _, name := range slices.Sorted(maps.Keys(paths)) {
		values, err := a.pick(output, paths[name])
		switch {
		case err != nil:
		case len(values) != 1:
			err = fmt.Errorf("the reply has %d values at %q, and it takes one", len(values), paths[name])
		case values[0] == "" || values[0] == "null":
			err = errors.New("the value is empty")
		case len(values[0]) > maxCapturedBytes:
			err = fmt.Errorf("the value is longer than %d bytes", maxCapturedBytes)
		case !utf8.ValidString(values[0]) || strings.ContainsFunc(values[0], unicode.IsControl):
			err = errors.New("the value is not one line of text")
		}
		if err != nil {
			return nil, fmt.Errorf("capturing %s: %w", name, err)
		}
		captured[name] = values[0]
	}
	return captured, nil
}

// pick returns what a reply has at a JSON path, or without one, the whole reply.
func (a attempt) pick(reply []byte, path config.Template) ([]string, error) {
	if path == "" {
		return []string{strings.TrimSpace(string(reply))}, nil
	}
	expression, err := a.expandJSONPath(path)
	if err != nil {
		return nil, err
	}
	var document any
	decoder := json.NewDecoder(bytes.NewReader(reply))
	decoder.UseNumber()
	if !json.Valid(reply) || decoder.Decode(&document) != nil {
		return nil, errors.New("the reply is not JSON; without jsonPath, the whole reply is compared")
	}
	values, ok := find(convertNumbers(document), expression)
	if !ok {
		return nil, fmt.Errorf("the reply has nothing at %q", path)
	}
	return values, nil
}

// convertNumbers gives numbers the types that a filter can compare. An integer
// beyond int64 stays as it was written, since a float would make it another ID.
func convertNumbers(value any) any {
	switch value := value.(type) {
	case map[string]any:
		for key, inner := range value {
			value[key] = convertNumbers(inner)
		}
	case []any:
		for i, inner := range value {
			value[i] = convertNumbers(inner)
		}
	case json.Number:
		if integer, err := value.Int64(); err == nil {
			return integer
		}
		if float, err := value.Float64(); err == nil && strings.ContainsAny(string(value), ".eE") {
			return float
		}
	}
	return value
}

// find returns strings as they are, and other values as JSON.
func find(document any, expression string) (values []string, ok bool) {
	// The library walks by reflection, and both its inputs are a tenant's. A panic
	// here would end every namespace's teardowns.
	defer func() { ok = recover() == nil && ok }()
	path := jsonpath.New("")
	if path.Parse(expression) != nil {
		return nil, false
	}
	results, err := path.FindResults(document)
	if err != nil || len(results) != 1 {
		return nil, false
	}
	for _, result := range results[0] {
		text, isText := result.Interface().(string)
		if !isText {
			encoded, _ := json.Marshal(result.Interface()) // it was JSON a moment ago
			text = string(encoded)
		}
		values = append(values, text)
	}
	return values, true
}
