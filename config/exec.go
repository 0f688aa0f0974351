package config

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"k8s.io/apimachinery/pkg/util/validation"
)

// ExecRole is the ClusterRole that a namespace binds to let steps and probes run commands in its pods.
const ExecRole = "teardown-exec"

const (
	maxCommandArguments = 64
	// maxCommandBytes keeps a command within the URL that carries it.
	maxCommandBytes = 4096
)

// ErrExecNotAllowed is the answer to a command while Limits.AllowExecHooks is off.
var ErrExecNotAllowed = errors.New("the administrator has turned commands off; use an HTTP call, or ask for ALLOW_EXEC_HOOKS")

var shellVariable = regexp.MustCompile(`\$\{?(\w+)\}?`)

// Command is a program and its arguments. No shell reads it.
type Command []Template

func (s *scope) command(target *Command, limits Limits) func(node) error {
	return func(n node) error {
		if !limits.AllowExecHooks {
			return n.fail(ErrExecNotAllowed)
		}
		items, err := n.list("no shell splits a command, so write each argument as an item, such as [dbctl, leave, $(POD_NAME)]")
		if err != nil {
			return err
		}
		if len(items) == 0 || len(items) > maxCommandArguments {
			return n.failf("it has %d items; give a program and at most %d arguments", len(items), maxCommandArguments-1)
		}
		*target = make(Command, len(items))
		size := 0
		for i, item := range items {
			if err := scalar(&(*target)[i], s.parseArgument)(item); err != nil {
				return err
			}
			size += len((*target)[i])
		}
		switch program := string((*target)[0]); {
		case size > maxCommandBytes:
			return n.fail(tooLong(size, maxCommandBytes))
		case reference.MatchString(program):
			return items[0].failf("the program cannot come from a variable; name it")
		case program == "" || strings.Contains(program, " ") && !strings.HasPrefix(program, "/"):
			return items[0].failf("%s is not a program; no shell splits a command, so put a comma between its arguments", quote(program))
		}
		return nil
	}
}

func (s *scope) parseArgument(text string) (Template, error) {
	if strings.ContainsRune(text, 0) || !utf8.ValidString(text) {
		return "", errors.New("an argument must be text without a zero byte")
	}
	// With a space, it may be a script for a shell that the command names.
	if name := shellVariable.FindStringSubmatch(text); name != nil && !strings.ContainsAny(text, " \n") && slices.Contains(slices.Concat(builtIn, s.names()), Variable(name[1])) {
		return "", fmt.Errorf("no shell expands %s; write $(%s)", quote(name[0]), name[1])
	}
	_, err := s.sample(Template(text))
	return Template(text), err
}

func parseContainer(text string) (string, error) {
	if text = strings.TrimSpace(text); len(validation.IsDNS1123Label(text)) > 0 {
		return "", fmt.Errorf("%s is not a container's name; write one from the pod's spec", quote(text))
	}
	return text, nil
}
