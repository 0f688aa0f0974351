package plan

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"teardown/config"
)

// DescribeHook says in one line what a step does.
func DescribeHook(hook config.Hook) string {
	parts := []string{describeCall(hook, hook.Method, hook.Path, hook.Exec)}
	if hook.Once {
		parts = append(parts, "once for the stage")
	}
	if hook.Unless != nil {
		parts = append(parts, "unless "+describeQuestion(*hook.Unless))
	}
	for _, status := range hook.Accept {
		parts = append(parts, fmt.Sprintf("accepting %d", status))
	}
	for _, name := range slices.Sorted(maps.Keys(hook.Capture)) {
		parts = append(parts, fmt.Sprintf("capturing %s from %s", name, cmp.Or(hook.Capture[name], "its output")))
	}
	if hook.Until != nil {
		parts = append(parts, "until "+describeQuestion(*hook.Until))
	}
	if hook.Deadline.Duration > 0 {
		parts = append(parts, "within "+short(hook.Deadline.Duration))
	}
	return fmt.Sprintf("%s; on failure, %s", strings.Join(parts, ", "), hook.OnFailure)
}

// DescribeProbe says in one line what a probe asks.
func DescribeProbe(probe config.Probe) string {
	return describeCall(probe.Hook(), "GET", probe.Path, probe.Exec) + cmp.Or(describeAnswer(probe.Until), " succeeds")
}

func describeCall(hook config.Hook, method string, path config.Template, command config.Command) string {
	switch {
	case command != nil && hook.Container != "":
		return DescribeCommand(command) + " in container " + hook.Container
	case command != nil:
		return DescribeCommand(command)
	case hook.Peer:
		return fmt.Sprintf("%s %s://PEER:%s%s", method, hook.Scheme, hook.Port.String(), path)
	default:
		return fmt.Sprintf("%s %s://POD:%s%s", method, hook.Scheme, hook.Port.String(), path)
	}
}

// DescribeCommand quotes the arguments whose ends would not show.
func DescribeCommand[Argument ~string](command []Argument) string {
	words := []string{"exec"}
	for _, argument := range command {
		word := string(argument)
		if word == "" || strings.ContainsAny(word, " \t\n\",") {
			word = strconv.Quote(word)
		}
		words = append(words, word)
	}
	return strings.Join(words, " ")
}

func describeQuestion(question config.Until) string {
	if question.Exec != nil {
		return DescribeCommand(question.Exec) + describeAnswer(question)
	}
	return string(question.Path) + describeAnswer(question)
}

func describeAnswer(question config.Until) string {
	whole := "its body"
	if question.Exec != nil {
		whole = "its output"
	}
	switch what := cmp.Or(question.JSONPath, whole); {
	case question.Equals != nil:
		return fmt.Sprintf(" has %s = %q", what, *question.Equals)
	case question.Matches != "":
		return fmt.Sprintf(" has %s matching %q", what, question.Matches)
	default:
		return ""
	}
}
