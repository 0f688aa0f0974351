package plan

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"teardown/config"
	"teardown/internal/cli/term"
	"teardown/internal/planner"
)

// Text is the plan for people.
func (p Output) Text() []string {
	names := make([]string, len(p.Targets))
	for i, target := range p.Targets {
		names[i] = target.String()
	}
	lines := []string{fmt.Sprintf("Deleting %s (namespace %s, mode %s):", strings.Join(names, ", "), p.Namespace, cmp.Or(p.Mode, "none"))}
	if len(p.Teardowns) == 0 {
		lines = append(lines, "", "No teardown: the function would delete no pod.")
	}
	for _, t := range p.Teardowns {
		var rows [][]string
		for _, setting := range t.Settings {
			rows = append(rows, []string{setting.Name + ": " + setting.Value, "(" + setting.From + ")"})
		}
		lines = append(append(lines, "", "Teardown of "+t.Name), term.Table("  ", rows)...)
		if len(t.Stages) == 0 {
			lines = append(lines, "  It has no pods.")
		}
		for i, stage := range t.Stages {
			lines = append(lines, stage.text(i+1)...)
		}
	}
	if len(p.Spared) > 0 {
		var rows [][]string
		for _, pod := range p.Spared {
			rows = append(rows, []string{pod.Name, pod.Reason})
		}
		lines = append(append(lines, "", "Spared"), term.Table("  ", rows)...)
	}
	for _, note := range p.Notes {
		lines = append(lines, "", "Note: "+note)
	}
	return lines
}

func (s PlannedStage) text(number int) []string {
	heading := fmt.Sprintf("  Stage %d, %s: %s", number, s.Name, planner.DescribeStage(config.Stage{Order: s.Order, Batch: s.Batch, Grace: s.Grace, Drain: s.Drain}))
	if s.From != "" {
		heading += " (" + s.From + ")"
	}
	lines := []string{"", heading}
	if s.Drain != nil {
		lines = append(lines, "    Drain hook: "+DescribeHook(*s.Drain))
	}
	rows := [][]string{{"BATCH", "POD", "GRACE"}}
	for _, pod := range s.Pods {
		rows = append(rows, []string{strconv.Itoa(pod.Batch), pod.Name, fmt.Sprintf("%ds (%s)", pod.GraceSeconds, pod.GraceFrom)})
	}
	return append(lines, term.Table("    ", rows)...)
}

// DescribeHook says in one line what a hook calls.
func DescribeHook(hook config.Hook) string {
	text := fmt.Sprintf("%s %s://POD:%s%s", hook.Method, hook.Scheme, hook.Port.String(), hook.Path)
	if until := hook.Until; until != nil {
		text += fmt.Sprintf(", until %s", until.Path)
		if until.Equals != nil {
			text += fmt.Sprintf(" has %s = %q", cmp.Or(until.JSONPath, "its body"), *until.Equals)
		}
	}
	return fmt.Sprintf("%s; on failure, %s", text, hook.OnFailure)
}
