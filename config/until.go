package config

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"regexp"
	"regexp/syntax"
	"strconv"
	"strings"
)

// maxPatternSize bounds a compiled pattern, since matching costs its size times the reply's.
const maxPatternSize = 512

// Until is a question to a pod: a GET or a command, and the answer that counts as yes.
// Without Equals, Matches or AtMost, that is any 2xx, or exit code 0.
type Until struct {
	Path Template `json:"path,omitempty"`
	Exec Command  `json:"exec,omitempty"`
	// JSONPath picks what to compare from the reply. Metric, for ParseMetric, picks
	// series of a Prometheus text reply, whose sum is compared. With neither, it is the whole reply.
	JSONPath Template `json:"jsonPath,omitempty"`
	Metric   Template `json:"metric,omitempty"`
	// Equals is the text that means yes.
	Equals *Template `json:"equals,omitempty"`
	// Matches is for CompilePattern, once its variables are expanded.
	Matches Template `json:"matches,omitempty"`
	// AtMost is the largest number that means yes.
	AtMost *float64 `json:"atMost,omitempty"`
	// Not turns yes into no, and no into yes. A failure stays a failure.
	Not bool `json:"not,omitempty"`
}

// Compares reports whether the answer depends on the reply's text.
func (u Until) Compares() bool { return u.Equals != nil || u.Matches != "" || u.AtMost != nil }

// Condition completes "whether the request ..." or "whether the command ...".
func (u Until) Condition() string {
	whole, has, succeeds := Template("its body"), "has", "succeeds"
	if u.Exec != nil {
		whole = "its output"
	}
	if u.Not {
		has, succeeds = "does not have", "does not succeed"
	}
	switch what := cmp.Or(u.JSONPath, u.Metric, whole); {
	case u.Equals != nil:
		return fmt.Sprintf("%s %s = %q", has, what, *u.Equals)
	case u.Matches != "":
		return fmt.Sprintf("%s %s matching %q", has, what, u.Matches)
	case u.AtMost != nil:
		return fmt.Sprintf("%s %s at most %v", has, what, *u.AtMost)
	default:
		return succeeds
	}
}

// ParseNumber reads a finite number. Its error does not repeat the text, which may be a pod's.
func ParseNumber(text string) (float64, error) {
	number, err := strconv.ParseFloat(strings.TrimSpace(text), 64)
	if err != nil || math.IsNaN(number) || math.IsInf(number, 0) {
		return 0, errors.New("it is not a number, such as 0 or 2.5")
	}
	return number, nil
}

// CompilePattern compiles an RE2 pattern in which ^ and $ match at each line.
// Its error repeats no part of the pattern, which may hold a captured value.
func CompilePattern(pattern string) (*regexp.Regexp, error) {
	pattern = "(?m)" + pattern
	parsed, err := syntax.Parse(pattern, syntax.Perl)
	if mistake, ok := errors.AsType[*syntax.Error](err); ok {
		return nil, fmt.Errorf("it is not an RE2 pattern (%s); put a backslash before a symbol that stands for itself", mistake.Code)
	}
	if program, err := syntax.Compile(parsed.Simplify()); err != nil || len(program.Inst) > maxPatternSize {
		return nil, errors.New("the pattern is too costly; shorten it, or lower its counts in { }")
	}
	return regexp.Compile(pattern)
}

// read takes the fields of a question from a mapping that may have others too.
func (u *Until) read(n node, s *scope, limits Limits, others fields) error {
	known := fields{
		"path":     scalar(&u.Path, s.parsePath),
		"exec":     s.command(&u.Exec, limits),
		"jsonPath": scalar(&u.JSONPath, s.parseJSONPath),
		"metric":   scalar(&u.Metric, s.parseMetric),
		"not":      scalar(&u.Not, parseBool),
		"atMost": scalar(&u.AtMost, func(text string) (*float64, error) {
			number, err := ParseNumber(text)
			return &number, err
		}),
		"matches": scalar(&u.Matches, s.parsePattern),
		"equals":  scalar(&u.Equals, s.parseEquals),
	}
	maps.Copy(known, others)
	switch err := n.decode(known); {
	case err != nil:
		return err
	case u.Path == "" && u.Exec == nil:
		return n.at("path").failf(`missing; add what to poll, such as "path: /status" or "exec: [dbctl, status]"`)
	case u.Path != "" && u.Exec != nil:
		return n.at("exec").failf(`it cannot go with "path"; remove one`)
	case u.Equals != nil && u.Matches != "":
		return n.at("matches").failf(`it cannot go with "equals"; remove one`)
	case u.AtMost != nil && (u.Equals != nil || u.Matches != ""):
		return n.at("atMost").failf(`it cannot go with "equals" or "matches"; remove one`)
	case u.Metric != "" && u.JSONPath != "":
		return n.at("metric").failf(`it cannot go with "jsonPath"; remove one`)
	case u.Metric != "" && u.AtMost == nil && (u.Equals == nil || !isNumber(*u.Equals)):
		return n.at("metric").failf(`its sum is a number; compare it with "atMost: 0" or "equals: 1"`)
	case u.JSONPath != "" && !u.Compares():
		return n.at("equals").failf(`missing; add the value to wait for, such as "equals: idle"`)
	}
	return nil
}

func isNumber(t Template) bool {
	_, err := ParseNumber(reference.ReplaceAllString(string(t), "0"))
	return err == nil
}

func (s *scope) parseEquals(text string) (*Template, error) {
	if len(text) > maxHookLine {
		return nil, tooLong(len(text), maxHookLine)
	}
	equals := Template(strings.TrimSpace(text))
	known, _ := equals.Known(s.names())
	_, err := s.sample(known)
	return &equals, err
}

func (s *scope) parsePattern(text string) (Template, error) {
	sample, err := s.sample(Template(text))
	switch {
	case err != nil:
		return "", err
	case text == "":
		return "", errors.New("an empty pattern matches everything; write one, or leave the field out")
	case len(text) > maxHookLine:
		return "", tooLong(len(text), maxHookLine)
	}
	_, err = CompilePattern(sample)
	return Template(text), err
}
