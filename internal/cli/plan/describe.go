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
	var parts []string
	if !hook.WaitsOnly() {
		parts = append(parts, describeCall(hook, hook.Method, hook.Path, hook.Exec))
	}
	if hook.Once {
		parts = append(parts, "once for the stage")
	}
	if hook.Unless != nil {
		parts = append(parts, "unless "+DescribeQuestion(*hook.Unless))
	}
	for _, status := range hook.Accept {
		parts = append(parts, fmt.Sprintf("accepting %d", status))
	}
	for _, name := range slices.Sorted(maps.Keys(hook.Capture)) {
		parts = append(parts, fmt.Sprintf("capturing %s from %s", name, cmp.Or(hook.Capture[name], "its output")))
	}
	if hook.WaitsOnly() {
		parts = append(parts, "wait until "+describeCall(hook, "GET", hook.Until.Path, hook.Until.Exec)+" "+hook.Until.Condition())
	} else if hook.Until != nil {
		parts = append(parts, "until "+DescribeQuestion(*hook.Until))
	}
	if hook.AllPeers {
		parts = append(parts, "for every peer")
	}
	if hook.Deadline.Duration > 0 {
		parts = append(parts, "within "+short(hook.Deadline.Duration))
	}
	return fmt.Sprintf("%s; on failure, %s", strings.Join(parts, ", "), hook.OnFailure)
}

// DescribeProbe says in one line what a probe asks.
func DescribeProbe(probe config.Probe) string {
	return describeCall(probe.Hook(), "GET", probe.Path, probe.Exec) + " " + probe.Condition()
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

// DescribeQuestion says what is asked, and what counts as yes.
func DescribeQuestion(question config.Until) string {
	asked := string(question.Path)
	if question.Exec != nil {
		asked = DescribeCommand(question.Exec)
	}
	if question.Compares() || question.Not {
		asked += " " + question.Condition()
	}
	return asked
}
