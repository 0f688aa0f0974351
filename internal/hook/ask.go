package hook

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"teardown/config"
)

// ask puts a question to the pod once.
func (a attempt) ask(ctx context.Context, question config.Until) (bool, error) {
	var get action = request{method: http.MethodGet, path: question.Path}
	if question.Exec != nil {
		get = command(question.Exec)
	}
	if !question.Compares() {
		err := get.do(ctx, a, io.Discard)
		if errors.Is(err, statusError(http.StatusServiceUnavailable)) || errors.As(err, new(ExitError)) {
			return false, nil // with no value to compare, this is how a pod says no
		}
		return err == nil, get.describe(a.hook, err)
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	reply, err := a.collect(ctx, get)
	if err != nil {
		return false, get.describe(a.hook, err)
	}
	yes, err := a.satisfies(reply, question)
	return yes, get.describe(a.hook, err)
}

// satisfies reports whether the reply has the awaited value, and no other, at the path.
func (a attempt) satisfies(reply []byte, question config.Until) (bool, error) {
	values, err := pick(reply, question.JSONPath)
	if err != nil || len(values) == 0 {
		return false, err
	}
	if question.Equals != nil {
		expected, err := a.expand(*question.Equals, verbatim)
		return err == nil && !slices.ContainsFunc(values, func(value string) bool { return value != expected }), err
	}
	text, err := a.expand(question.Matches, regexp.QuoteMeta)
	if err != nil {
		return false, err
	}
	pattern, err := config.CompilePattern(text)
	if err != nil {
		return false, fmt.Errorf("matches: %w", err)
	}
	return !slices.ContainsFunc(values, func(value string) bool {
		return !pattern.MatchString(strings.ReplaceAll(value, "\r\n", "\n")) // so that $ matches in either kind of line
	}), nil
}
