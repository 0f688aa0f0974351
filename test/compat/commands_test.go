package compat

import (
	"cmp"
	"regexp"
	"strings"
	"testing"
)

var (
	// flagLine matches cobra's help, and the flag package's once its lines are joined.
	flagLine = regexp.MustCompile(`(?m)^ +(?:(-\w), )?(--?[\w-]+)( \S+)?  +(.*)$`)
	// flagDefault skips a default that the help explains in words.
	flagDefault = regexp.MustCompile(`\(default ("[^"]*"|\S+)\)$`)
)

func (f facts) addFlags(command, help string) {
	for _, match := range flagLine.FindAllStringSubmatch(strings.ReplaceAll(help, "\n    \t", "  "), -1) {
		short, flag, value, usage := match[1], command+" "+match[2], match[3], match[4]
		f.add("%s takes a value: %t", flag, value != "")
		if short != "" {
			f.add("%s is also %s", flag, short)
		}
		var byDefault string
		if match := flagDefault.FindStringSubmatch(usage); match != nil {
			byDefault = match[1]
		}
		f.add("%s has the default %s", flag, cmp.Or(byDefault, "zero"))
	}
}

func TestCommandsAndFlags(t *testing.T) {
	t.Parallel()
	found := facts{}
	for line := range strings.Lines(run(t, command(t, nil, "teardown", "__complete", "")).output(t)) {
		if name, _, isCommand := strings.Cut(line, "\t"); isCommand {
			found.addFlags("teardown "+name, teardown(t, name+" --help").output(t))
		}
	}
	found.addFlags("reaper", run(t, command(t, nil, "reaper", "--help")).stderr)
	for _, line := range []string{
		"--help", "completion bash", "completion zsh", "completion fish", "completion powershell", "version -o yaml",
		"plan statefulset db -f testdata/workloads.yaml", "plan sts/db sts/boss -f testdata/workloads.yaml",
		"no-such-command", "version --no-such-flag", "validate", "validate testdata/refused.yaml", "validate testdata/no-such-file",
	} {
		found.add("teardown %s exits with %d", line, teardown(t, line).code)
	}
	found.mustKeep(t, "commands")
}
