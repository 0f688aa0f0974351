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
	doing := map[config.Reason]string{"": "Deleting", config.ReasonScaleIn: "Scaling in", config.ReasonScaleToZero: "Scaling to zero", config.ReasonRollout: "Rolling out", config.ReasonEviction: "Evicting"}[p.When]
	lines := []string{fmt.Sprintf("%s %s (namespace %s, mode %s):", doing, cmp.Or(strings.Join(names, ", "), "nothing"), p.Namespace, cmp.Or(p.Mode, "none"))}
	heading, none, spared := "Teardown of ", "No teardown: the function would delete no pod.", "Spared"
	if p.When != "" {
		heading, none, spared = "The ", "The function would drain no pod.", "Not drained"
	}
	if len(p.Teardowns) == 0 {
		lines = append(lines, "", none)
	}
	for _, t := range p.Teardowns {
		var rows [][]string
		for _, setting := range t.Settings {
			rows = append(rows, []string{setting.Name + ": " + setting.Value, "(" + setting.From + ")"})
		}
		lines = append(append(lines, "", heading+t.Name), term.Table("  ", rows)...)
		if len(t.Stages) == 0 {
			lines = append(lines, "  It has no pods.")
		}
		for i, stage := range t.Stages {
			lines = append(lines, stage.text(i+1, p.When)...)
		}
	}
	if len(p.Spared) > 0 {
		var rows [][]string
		for _, pod := range p.Spared {
			rows = append(rows, []string{pod.Name, pod.Reason})
		}
		lines = append(append(lines, "", spared), term.Table("  ", rows)...)
	}
	for _, note := range p.Notes {
		lines = append(lines, "", "Note: "+note)
	}
	return lines
}

func (s PlannedStage) text(number int, when config.Reason) []string {
	heading := fmt.Sprintf("  Stage %d, %s: %s", number, s.Name, planner.DescribeStage(config.Stage{Order: s.Order, Batch: s.Batch, Grace: s.Grace, Steps: s.Steps}))
	if when != "" {
		// The caller has chosen the order.
		heading = "  Stage " + s.Name
	}
	if s.From != "" {
		heading += " (" + s.From + ")"
	}
	lines := []string{"", heading}
	if s.Probe != nil {
		lines = append(lines, "    Probe: "+DescribeProbe(*s.Probe))
	}
	if len(s.WaitFor) > 0 {
		lines = append(lines, "    Waits until no object has the finalizers: "+strings.Join(s.WaitFor, ", "))
	}
	for i, step := range s.Steps {
		if len(s.Steps) == 1 {
			lines = append(lines, "    Drain hook: "+DescribeHook(step))
		} else {
			lines = append(lines, fmt.Sprintf("    Step %d: %s", i+1, DescribeHook(step)))
		}
	}
	for _, step := range s.OtherSteps {
		var reasons []string
		for _, reason := range step.Reasons() {
			reasons = append(reasons, string(reason))
		}
		lines = append(lines, fmt.Sprintf("    Only on %s: %s", strings.Join(reasons, ", "), DescribeHook(step)))
	}
	if len(s.Pods) == 0 {
		return append(lines, "    It takes from the other stages the pods that pass the probe, which is asked before each batch.")
	}
	rows := [][]string{{"BATCH", "POD", "GRACE"}}
	for _, pod := range s.Pods {
		rows = append(rows, []string{strconv.Itoa(pod.Batch), pod.Name, fmt.Sprintf("%ds (%s)", pod.GraceSeconds, pod.GraceFrom)})
	}
	return append(lines, term.Table("    ", rows)...)
}
