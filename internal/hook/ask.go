package hook

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"teardown/config"
)

func actionOf(question config.Until) action {
	if question.Exec != nil {
		return command(question.Exec)
	}
	return request{method: http.MethodGet, path: question.Path}
}

// ask puts a question to the pod once.
func (a attempt) ask(ctx context.Context, question config.Until) (bool, error) {
	yes, err := a.answer(ctx, question)
	return err == nil && yes != question.Not, a.describe(actionOf(question), err)
}

// answer is the pod's own, before Not.
func (a attempt) answer(ctx context.Context, question config.Until) (bool, error) {
	get := actionOf(question)
	if !question.Compares() {
		err := get.do(ctx, a, io.Discard)
		if errors.Is(err, statusError(http.StatusServiceUnavailable)) || errors.As(err, new(ExitError)) {
			return false, nil // with no value to compare, this is how a pod says no
		}
		return err == nil, err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	reply, err := a.collect(ctx, get)
	if err != nil {
		return false, err
	}
	values, err := a.compared(reply, question)
	if err != nil {
		return false, err
	}
	if len(values) > 0 && (question.JSONPath != "" || question.Metric != "") {
		// They tell more than the reply's last line does.
		_, _ = fmt.Fprint(a.shown.beside(io.Discard), "\n", strings.Join(values, ", "))
	}
	if question.AtMost != nil || question.Metric != "" {
		return a.numbersSatisfy(values, question)
	}
	return a.textsSatisfy(values, question)
}

// compared returns the parts of a reply that the question is about.
func (a attempt) compared(reply []byte, question config.Until) ([]string, error) {
	if question.Metric == "" {
		return a.pick(reply, question.JSONPath)
	}
	sum, err := a.sum(reply, question.Metric)
	return []string{strconv.FormatFloat(sum, 'f', -1, 64)}, err
}

// numbersSatisfy takes a missing number for a failure, and never for a zero.
func (a attempt) numbersSatisfy(values []string, question config.Until) (bool, error) {
	if len(values) == 0 {
		return false, fmt.Errorf("the reply has nothing at %q", question.JSONPath)
	}
	numbers := make([]float64, len(values))
	for i, value := range values {
		var err error
		if numbers[i], err = config.ParseNumber(value); err != nil {
			return false, fmt.Errorf("%s is NaN, infinite or no number", cmp.Or(question.Metric, question.JSONPath, "the reply"))
		}
	}
	if question.AtMost != nil {
		return slices.Max(numbers) <= *question.AtMost, nil
	}
	text, err := a.expected(question)
	if err != nil {
		return false, err
	}
	expected, err := config.ParseNumber(text)
	if err != nil {
		return false, fmt.Errorf("equals: %w", err)
	}
	return numbers[0] == expected, nil
}

// textsSatisfy reports whether there is the awaited value, and no other.
func (a attempt) textsSatisfy(values []string, question config.Until) (bool, error) {
	if len(values) == 0 {
		return false, nil
	}
	if question.Equals != nil {
		expected, err := a.expected(question)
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
