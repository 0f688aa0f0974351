package config

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"regexp/syntax"
	"strings"
)

// maxPatternSize bounds a compiled pattern, since matching costs its size times the reply's.
const maxPatternSize = 512

// Until is a question to a pod: a GET or a command, and the answer that counts as yes.
// With neither Equals nor Matches, that is any 2xx, or exit code 0.
type Until struct {
	Path Template `json:"path,omitempty"`
	Exec Command  `json:"exec,omitempty"`
	// JSONPath picks what to compare from the reply. Empty means the whole reply.
	JSONPath string `json:"jsonPath,omitempty"`
	// Equals is the text that means yes.
	Equals *Template `json:"equals,omitempty"`
	// Matches is for CompilePattern, once its variables are expanded.
	Matches Template `json:"matches,omitempty"`
}

// Compares reports whether the answer depends on the reply's text.
func (u Until) Compares() bool { return u.Equals != nil || u.Matches != "" }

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
		"jsonPath": scalar(&u.JSONPath, parseJSONPath),
		"matches":  scalar(&u.Matches, s.parsePattern),
		"equals":   scalar(&u.Equals, s.parseEquals),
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
	case u.JSONPath != "" && !u.Compares():
		return n.at("equals").failf(`missing; add the value to wait for, such as "equals: idle"`)
	}
	return nil
}

func (s *scope) parseEquals(text string) (*Template, error) {
	if len(text) > maxHookLine {
		return nil, tooLong(len(text), maxHookLine)
	}
	equals := Template(strings.TrimSpace(text))
	_, err := s.sample(equals)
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
