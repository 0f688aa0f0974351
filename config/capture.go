package config

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// maxCaptures bounds what one step adds to a teardown's record for each pod.
const maxCaptures = 4

var variablePattern = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9_]{0,62}$`)

// readCapture takes a name for the whole output, or a mapping of names to JSON paths.
func (h *Hook) readCapture(n node, s *scope) error {
	h.Capture = map[Variable]Template{}
	add := func(key node, path Template) error {
		text, err := key.text()
		if err != nil {
			return err
		}
		name := Variable(strings.TrimSpace(text))
		if err := s.checkName(name, h.Capture); err != nil {
			return key.fail(err)
		}
		h.Capture[name] = path
		return nil
	}
	if n.Kind == yaml.ScalarNode {
		return add(n, "")
	}
	entries, err := n.entries()
	if err != nil {
		return err
	}
	if len(entries) == 0 || len(entries) > maxCaptures {
		return n.failf("it has %d names; give from 1 to %d, such as {MEMBER_ID: .member.id}", len(entries), maxCaptures)
	}
	for _, e := range entries {
		var path Template
		if err := scalar(&path, s.parseJSONPath)(n.child(e.value, "")); err != nil {
			return err
		}
		if err := add(e.key, path); err != nil {
			return err
		}
	}
	return nil
}

// checkName refuses a name that $(NAME) could not tell from another, since it ignores case and underscores.
func (s *scope) checkName(name Variable, siblings map[Variable]Template) error {
	if !variablePattern.MatchString(string(name)) {
		return fmt.Errorf("%s is not a variable's name; write NAME for the whole output, or {NAME: .json.path}", quote(string(name)))
	}
	earlier := slices.DeleteFunc(s.names(), func(other Variable) bool { return other == name })
	for _, other := range slices.Concat(builtIn, earlier, slices.Collect(maps.Keys(siblings))) {
		if fold(string(other)) == fold(string(name)) {
			return fmt.Errorf("$(%s) is taken; choose another name", other)
		}
	}
	return nil
}

// declare makes a step's captures known to what follows its call.
func (s *scope) declare(step Hook) {
	for name := range step.Capture {
		if s.captured == nil {
			s.captured = map[Variable][]Reason{}
		}
		s.captured[name] = append(s.captured[name], step.Reasons()...)
	}
}

// checkUses makes sure that the names which a step has used have a value whenever it runs.
func (s *scope) checkUses(n node, step Hook) error {
	used := s.used
	s.used = nil
	for _, name := range used {
		for _, reason := range step.Reasons() {
			if !slices.Contains(s.captured[name], reason) {
				return n.failf(`it uses $(%s), which no earlier step captures for %s; add %[2]s to that step's "when"`, name, reason)
			}
		}
	}
	return nil
}
